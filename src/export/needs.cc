// A target has every feature of its device, and most code uses few. A bundle asks only for those
// that the code declares, so that it runs on as many devices as it can.
#include <algorithm>
#include <array>
#include <cstring>
#include <spirv/unified1/spirv.hpp11>
#include <vector>

#include "export/parts.h"

namespace lanewise::exporting {
namespace {

using runtime::Api;
using runtime::Capabilities;
using runtime::Feature;
using spv::Capability;

struct Directive {
  Feature feature;
  std::string_view text;
};

constexpr auto kDirectives = std::to_array<Directive>({
    {Feature::F16, "enable f16;"},
    {Feature::Dot4, "requires packed_4x8_integer_dot_product;"},
    {Feature::Subgroups, "enable subgroups;"},
});

struct Declaration {
  Feature feature;
  Capability capability;
};

constexpr auto kDeclarations = std::to_array<Declaration>({
    {Feature::GlobalViews, Capability::Shader},
    {Feature::FloatControls, Capability::SignedZeroInfNanPreserve},
    {Feature::F16, Capability::Float16},
    {Feature::F16Controls, Capability::RoundingModeRTE},
    {Feature::F16Controls, Capability::DenormPreserve},
    {Feature::Int64, Capability::Int64},
    {Feature::Float64, Capability::Float64},
    {Feature::Storage8, Capability::StorageBuffer8BitAccess},
    {Feature::Storage16, Capability::StorageBuffer16BitAccess},
    {Feature::Dot4, Capability::DotProduct},
    {Feature::Dot4, Capability::DotProductInput4x8BitPacked},
    {Feature::Subgroups, Capability::GroupNonUniformShuffle},
});

/// A module's first instructions, after its header.
std::vector<Capability> declared_in(std::string_view spirv) {
  constexpr std::size_t kHeaderBytes = 20;
  constexpr std::uint32_t kOpening = (2 << 16) | static_cast<std::uint32_t>(spv::Op::OpCapability);
  std::vector<Capability> declared;
  std::array<std::uint32_t, 2> words{};
  for (std::size_t at = kHeaderBytes; at + sizeof words <= spirv.size(); at += sizeof words) {
    std::memcpy(words.data(), &spirv[at], sizeof words);
    if (words[0] != kOpening) break;
    declared.push_back(static_cast<Capability>(words[1]));
  }
  return declared;
}

}  // namespace

Capabilities needs_of(const Capabilities& target, std::string_view code) {
  Capabilities needs = target;
  // The architecture says it all, and an older runtime may not know every feature's name.
  if (target.api == Api::Cuda) needs.features.reset();
  if (target.api == Api::WebGpu) {
    for (const auto& [feature, text] : kDirectives) {
      if (code.find(text) == std::string_view::npos) needs.set(feature, false);
    }
  }
  if (target.api == Api::Vulkan) {
    needs.features.reset();
    for (const Capability capability : declared_in(code)) {
      const auto* row = std::ranges::find(kDeclarations, capability, &Declaration::capability);
      // Cooperative matrices, for one, lean on several features.
      if (row == kDeclarations.end()) return target;
      needs.set(row->feature);
    }
    needs.features &= target.features;
  }
  return needs;
}

}  // namespace lanewise::exporting
