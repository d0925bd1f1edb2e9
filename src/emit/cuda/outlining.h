// Decides which helpers are called, and not copied to each use.
//
// A wide vector repeats its operations for every lane. Where the operation is long, such as a sine
// with its argument reduction, the copies take NVRTC seconds and save next to nothing.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/program.h"

namespace lanewise::emit {

/// The names of the long helpers that one of `kernels` uses many times.
std::set<std::string> outlined_helpers(const std::vector<ir::Kernel>& kernels);

}  // namespace lanewise::emit
