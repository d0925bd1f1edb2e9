// Brief kernels that need nothing of each other share a launch.
#pragma once

#include <vector>

#include "ir/program.h"
#include "runtime/capabilities.h"

namespace lanewise::tile {

struct Launch {
  /// With its buffers and parameters listed.
  ir::Kernel kernel;
  bool may_merge;
};

/// The same work in as many launches or fewer.
std::vector<ir::Kernel> merge_launches(std::vector<Launch> launches,
                                       const runtime::Capabilities& target);

}  // namespace lanewise::tile
