#include "runtime/capabilities.h"

#include <array>
#include <cstddef>
#include <limits>

namespace lanewise::runtime {
namespace {

constexpr std::array<std::string_view, 4> kApiNames = {"cuda", "vulkan", "webgpu", "reference"};

constexpr std::array<std::string_view, static_cast<std::size_t>(Feature::Count)> kFeatureNames = {
    "f16",
    "bf16",
    "fp8",
    "int64",
    "float64",
    "storage8",
    "storage16",
    "dot4",
    "subgroups",
    "coopmat",
    "float_controls",
    "ieee",
    "nan_minmax",
    "global_views",
    "shared_views",
    "wide_offsets",
    "mma",
    "wgmma",
    "async_copy",
    "tma",
    "f16_controls"};

/// The most that a block may opt in to.
std::int64_t shared_kibibytes(int architecture) {
  switch (architecture) {
    case 80:
    case 87:
      return 163;
    case 90:
    case 100:
    case 103:
    case 110:
      return 227;
    default:
      return architecture < 80 ? 64 : 99;
  }
}

}  // namespace

std::string_view name_of(Api api) { return kApiNames.at(static_cast<std::size_t>(api)); }

std::string_view name_of(Feature feature) {
  return kFeatureNames.at(static_cast<std::size_t>(feature));
}

std::optional<Feature> feature_named(std::string_view name) {
  for (std::size_t i = 0; i < kFeatureNames.size(); ++i) {
    if (kFeatureNames[i] == name) return static_cast<Feature>(i);
  }
  return std::nullopt;
}

Capabilities cuda_capabilities(int architecture, bool architecture_specific) {
  Capabilities result;
  result.api = Api::Cuda;
  result.architecture = architecture;
  result.architecture_specific = architecture_specific;
  result.padding_bytes = 1;
  result.features.set();
  result.set(Feature::CoopMat, false);  // Vulkan's form of the matrix units.
  result.set(Feature::Bf16, architecture >= 80);
  result.set(Feature::NanMinMax, architecture >= 80);
  result.set(Feature::Fp8, architecture >= 89);
  result.set(Feature::Mma, architecture >= 80);
  result.set(Feature::AsyncCopy, architecture >= 80);
  result.set(Feature::Wgmma, architecture == 90 && architecture_specific);
  result.set(Feature::Tma, architecture == 90 && architecture_specific);
  result.limits = {.threads = 1024,
                   .shared_bytes = shared_kibibytes(architecture) * 1024,
                   .buffers = 256,  // Half of the 4 KiB of parameters.
                   .buffer_bytes = std::int64_t{1} << 48,
                   .grid_x = std::numeric_limits<std::int32_t>::max(),
                   .grid_yz = 65535,
                   .subgroup_size = 32};
  return result;
}

}  // namespace lanewise::runtime
