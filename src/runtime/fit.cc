#include "runtime/fit.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <string>

#include "lanewise/error.h"
#include "runtime/backend.h"

namespace lanewise::runtime {
namespace {

/// A cubin also runs on later minor versions, unless it uses what only its own has.
bool runs_cubin(const Capabilities& device, const Capabilities& code) {
  if (code.architecture_specific) return device.architecture == code.architecture;
  return device.architecture / 10 == code.architecture / 10 &&
         device.architecture >= code.architecture;
}

}  // namespace

std::string architecture_name(const Capabilities& cuda) {
  return fmt::format("sm_{}{}", cuda.architecture, cuda.architecture_specific ? "a" : "");
}

void check_fit(const Plan& plan, Device device) {
  const Capabilities& has = device.backend().capabilities();
  const Capabilities& needs = plan.capabilities;
  const auto refuse = [&](const std::string& need, const std::string& offer) {
    throw TargetError(fmt::format("This kernel needs {}; {} ({}) {}. Build it for target=\"{}\".",
                                  need, device.label(), device.name(), offer, device.label()));
  };
  const auto check_limit = [&](std::int64_t needed, std::int64_t limit, std::string_view unit) {
    if (needed > limit) refuse(fmt::format("{} {}", needed, unit), fmt::format("allows {}", limit));
  };

  if (!runs_cubin(has, needs)) {
    refuse(architecture_name(needs), fmt::format("is sm_{}", has.architecture));
  }
  for (std::size_t i = 0; i < needs.features.size(); ++i) {
    if (needs.features[i] && !has.features[i]) {
      refuse(fmt::format("the feature \"{}\"", name_of(static_cast<Feature>(i))), "lacks it");
    }
  }
  if (needs.has(Feature::Subgroups) && needs.limits.subgroup_size != has.limits.subgroup_size) {
    refuse(fmt::format("subgroups of {} threads", needs.limits.subgroup_size),
           fmt::format("has subgroups of {}", has.limits.subgroup_size));
  }
  for (const MatrixSupport& matrix : needs.matrices) {
    if (!needs.has(Feature::CoopMat) || std::ranges::count(has.matrices, matrix) > 0) continue;
    refuse(fmt::format("cooperative matrices of {} x {} x {} for {} and {} into {}", matrix.rows,
                       matrix.columns, matrix.depth, matrix.a, matrix.b, matrix.total),
           "lacks them");
  }
  for (const Variant& variant : plan.variants) {
    for (const Launch& launch : variant.launches) {
      check_limit(launch.threads, has.limits.threads, "threads in a block");
      check_limit(launch.shared_bytes, has.limits.shared_bytes, "bytes of shared memory");
      check_limit(std::ssize(launch.bindings), has.limits.buffers, "buffers in a launch");
    }
  }
}

}  // namespace lanewise::runtime
