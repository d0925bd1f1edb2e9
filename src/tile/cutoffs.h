// Skips the work past each stage's cutoff.
#pragma once

#include "tile/tile.h"

namespace lanewise::tile {

/// Adds guards that all the threads of a block agree on, and lists the `limits` that they need.
/// It adds at most `spare_buffers` to those that the kernel binds.
void guard_cutoffs(TileKernel& kernel, std::int64_t spare_buffers, arith::Analyzer& analyzer);

}  // namespace lanewise::tile
