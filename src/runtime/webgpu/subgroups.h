#pragma once

#include <cstdint>

#include "runtime/backend.h"

namespace lanewise::runtime::webgpu {

/// Runs a small shader, because wgpu-native reports no subgroup size. Gives 0 unless subgroups are
/// runs of consecutive threads, all of one size.
std::int64_t probe_subgroup_size(Backend& backend);

}  // namespace lanewise::runtime::webgpu
