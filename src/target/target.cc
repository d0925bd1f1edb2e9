#include "lanewise/target.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <initializer_list>
#include <limits>

#include "lanewise/error.h"
#include "runtime/capabilities.h"
#include "runtime/executable.h"

namespace lanewise {
namespace {

using runtime::Api;
using runtime::Capabilities;
using runtime::Feature;

struct LimitRow {
  std::string_view name;
  std::int64_t runtime::Limits::* member;
  std::int64_t least;
};

constexpr auto kLimits = std::to_array<LimitRow>({
    {"threads", &runtime::Limits::threads, 1},
    {"shared_bytes", &runtime::Limits::shared_bytes, 0},
    {"buffers", &runtime::Limits::buffers, 1},
    {"buffer_bytes", &runtime::Limits::buffer_bytes, 16},
    {"grid_x", &runtime::Limits::grid_x, 1},
    {"grid_yz", &runtime::Limits::grid_yz, 1},
    {"subgroup_size", &runtime::Limits::subgroup_size, 1},
    {"processors", &runtime::Limits::processors, 1},
});

constexpr std::array kCudaArchitectures = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
/// From here on, an architecture also has an "a" form.
constexpr int kFirstSpecificArchitecture = 90;

/// The most that any device of a portable API could offer.
constexpr runtime::Limits kPortableCeiling = {.threads = 1024,
                                              .shared_bytes = 1 << 20,
                                              .buffers = 1 << 10,
                                              .buffer_bytes = std::int64_t{1} << 32,
                                              .grid_x = std::numeric_limits<std::int32_t>::max(),
                                              .grid_yz = std::numeric_limits<std::int32_t>::max(),
                                              .subgroup_size = 128,
                                              .processors = 1 << 10};

/// What a name stands for.
struct Resolved {
  Capabilities has;
  /// The most that adjustments may ask for.
  Capabilities ceiling;
  std::optional<Device> device;
};

Resolved exactly(const Capabilities& capabilities, std::optional<Device> device = std::nullopt) {
  return {capabilities, capabilities, device};
}

Resolved baseline(Api api, std::initializer_list<Feature> core,
                  std::initializer_list<Feature> optional) {
  Capabilities has;
  has.api = api;
  for (const Feature feature : core) has.set(feature);
  Capabilities ceiling = has;
  for (const Feature feature : optional) ceiling.set(feature);
  ceiling.limits = kPortableCeiling;
  return {has, ceiling, std::nullopt};
}

Resolved interpreter() {
  Capabilities all;
  all.features.set();
  all.limits = kPortableCeiling;
  all.padding_bytes = 1;
  return exactly(all, Device::host());
}

Resolved cuda_architecture(const std::string& name) {
  for (const int architecture : kCudaArchitectures) {
    const std::string plain = fmt::format("cuda:sm_{}", architecture);
    const bool specific = architecture >= kFirstSpecificArchitecture && name == plain + "a";
    if (name == plain || specific) {
      return exactly(runtime::cuda_capabilities(architecture, specific));
    }
  }
  throw TargetError(fmt::format(
      "There is no target \"{}\". The CUDA architectures are sm_{}; from sm_{} on, each also has "
      "an \"a\" form.",
      name, fmt::join(kCudaArchitectures, ", sm_"), kFirstSpecificArchitecture));
}

/// Whether `name` is a kind of device, alone or with a number.
bool names_device(const std::string& name) {
  const std::size_t colon = name.find(':');
  const std::string kind = name.substr(0, colon);
  const bool numbered = colon != std::string::npos && colon + 1 < name.size() &&
                        name.find_first_not_of("0123456789", colon + 1) == std::string::npos;
  return (kind == "cuda" || kind == "vulkan" || kind == "webgpu") &&
         (colon == std::string::npos || numbered);
}

Resolved resolve(const std::string& name) {
  using enum Feature;
  if (name == "reference") return interpreter();
  if (name == "vulkan:baseline") {
    return baseline(Api::Vulkan, {GlobalViews},
                    {F16, Int64, Float64, Storage8, Storage16, Dot4, Subgroups, CoopMat,
                     FloatControls, F16Controls});
  }
  if (name == "webgpu:baseline") return baseline(Api::WebGpu, {}, {F16, Dot4, Subgroups});
  if (name.starts_with("cuda:sm_")) return cuda_architecture(name);
  if (names_device(name)) {
    const Device device(name);
    return exactly(runtime::capabilities_of(device), device);
  }
  throw TargetError(fmt::format(
      "There is no target \"{}\". Name a device (\"cuda\", \"vulkan\", \"webgpu\", \"cuda:1\"), a "
      "CUDA architecture (\"cuda:sm_90a\"), \"vulkan:baseline\", \"webgpu:baseline\" or "
      "\"reference\".",
      name));
}

Target::Features names_of(const Capabilities& capabilities) {
  Target::Features names;
  for (std::size_t i = 0; i < capabilities.features.size(); ++i) {
    if (capabilities.features[i]) names.emplace_back(runtime::name_of(static_cast<Feature>(i)));
  }
  return names;
}

Feature find_feature(const std::string& name) {
  if (const std::optional<Feature> feature = runtime::feature_named(name)) return *feature;
  throw TargetError(fmt::format("There is no feature \"{}\". The features are {}.", name,
                                fmt::join(names_of(interpreter().has), ", ")));
}

const LimitRow& find_limit(const std::string& name) {
  std::vector<std::string_view> names;
  for (const LimitRow& row : kLimits) {
    if (row.name == name) return row;
    names.push_back(row.name);
  }
  throw TargetError(
      fmt::format("There is no limit \"{}\". The limits are {}.", name, fmt::join(names, ", ")));
}

void set_features(Resolved& target, const std::string& name, const Target::Features& enable,
                  const Target::Features& disable) {
  for (const std::string& feature : enable) {
    if (!target.ceiling.has(find_feature(feature))) {
      throw TargetError(fmt::format("{} cannot have the feature \"{}\". It offers: {}.", name,
                                    feature, fmt::join(names_of(target.ceiling), ", ")));
    }
    if (std::ranges::find(disable, feature) != disable.end()) {
      throw TargetError(
          fmt::format("The feature \"{}\" is both enabled and disabled. Choose one.", feature));
    }
    target.has.set(find_feature(feature));
  }
  for (const std::string& feature : disable) target.has.set(find_feature(feature), false);
  if (!target.has.has(Feature::FloatControls)) target.has.set(Feature::Ieee, false);
}

void set_limits(Resolved& target, const std::string& name, const Target::Limits& limits) {
  for (const auto& [limit, value] : limits) {
    const LimitRow& row = find_limit(limit);
    if (value == target.has.limits.*row.member) continue;  // Even an unknown subgroup size, 0.
    const std::int64_t most = target.ceiling.limits.*row.member;
    if (value < row.least || value > most) {
      throw TargetError(fmt::format("{} cannot have {} = {}. It allows {} to {}.", name, limit,
                                    value, row.least, most));
    }
    target.has.limits.*row.member = value;
  }
}

/// Shuffles are only right if the size is exactly the device's.
void check_subgroup_size(const Capabilities& target, const std::string& name, std::int64_t known) {
  const std::int64_t size = target.limits.subgroup_size;
  if (target.api == Api::Reference || !target.has(Feature::Subgroups)) return;
  if (known != 0 && size != known) {
    throw TargetError(fmt::format(
        "{} has subgroups of {} threads, not {}. Leave subgroup_size out.", name, known, size));
  }
  if (!std::has_single_bit(static_cast<std::uint64_t>(size))) {
    throw TargetError(fmt::format(
        "{} with subgroups needs their size, a power of two: pass limits={{\"subgroup_size\": n}}.",
        name));
  }
}

}  // namespace

Target::Target() : Target(Device::best()) {}

Target::Target(Device device)
    : Target(device.index() == 0 ? std::string(device.kind()) : device.label()) {}

Target::Target(const std::string& name, const Features& enable, const Features& disable,
               const Limits& limits)
    : name_(name) {
  Resolved target = resolve(name);
  const std::int64_t subgroup_size = target.has.limits.subgroup_size;
  set_features(target, name, enable, disable);
  set_limits(target, name, limits);
  check_subgroup_size(target.has, name, subgroup_size);
  device_ = target.device;
  capabilities_ = std::make_shared<const Capabilities>(target.has);
}

std::string_view Target::kind() const { return runtime::name_of(capabilities_->api); }

Target::Features Target::features() const { return names_of(*capabilities_); }

Target::Limits Target::limits() const {
  Limits limits;
  for (const LimitRow& row : kLimits) limits.emplace(row.name, capabilities_->limits.*row.member);
  return limits;
}

}  // namespace lanewise
