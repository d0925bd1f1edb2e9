// Groups of threads that share a tensorized reduction each end with totals for the same results.
#pragma once

#include "tile/tile.h"

namespace lanewise::tile {

/// Adds the `totals` of all such groups into the first's, in a fixed order. That group then runs
/// `epilogue`. If no groups share the root's reduction, there is only the epilogue.
void gather_totals(const TileKernel& kernel, const Expr& thread, const ir::Buffer& totals,
                   ir::Block epilogue, ir::Block& out);

}  // namespace lanewise::tile
