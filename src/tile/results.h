// The way from the totals of a tensorized stage to its results in memory.
#pragma once

#include <vector>

#include "tile/point.h"

namespace lanewise::tile {

/// A matrix in the registers of one instruction's threads.
struct Held {
  ir::Buffer buffer;
  ir::Fragment fragment;
  /// The thread's place in its instruction.
  Expr member;
  /// Where the matrix starts among the tensorized rows and columns.
  std::array<Expr, 2> origin = {ir::make_index(0), ir::make_index(0)};
};

/// Applies the root's body to its totals, and stores what that gives.
void store_results(Context& context, Held totals, const std::vector<Guard>& guards,
                   arith::Analyzer& facts, ir::Block& out);

}  // namespace lanewise::tile
