// Loading the elements that a vector's steps want, when they are not neighbours in that order.
#pragma once

#include <vector>

#include "tile/lanes.h"

namespace lanewise::tile {

/// The values of `pieces`, one `type` each, joined. Those that lie side by side, in any order and
/// with any repeats, come from one load.
Expr load_in_runs(const std::vector<Piece>& pieces, DType type, arith::Analyzer& analyzer,
                  ir::Block& out);

}  // namespace lanewise::tile
