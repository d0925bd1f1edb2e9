#pragma once

#include <string>

#include "lanewise/device.h"
#include "runtime/plan.h"

namespace lanewise::runtime {

/// Such as "sm_90a".
std::string architecture_name(const Capabilities& cuda);

/// Throws TargetError if `device`, which is of the plan's API, lacks a feature that the plan was
/// compiled for or cannot hold one of its launches.
void check_fit(const Plan& plan, Device device);

}  // namespace lanewise::runtime
