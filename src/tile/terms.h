// The accumulator of a stage's reduction, and the step that adds terms to it.
#pragma once

#include <cstdint>
#include <vector>

#include "tile/point.h"

namespace lanewise::tile {

struct Accumulator {
  ir::Buffer buffer;
  /// The number of results that it holds, and the one of the current point.
  std::int64_t count;
  Expr slot;
};

/// One total for each point of `results`, the spatial loops inside the reduction.
Accumulator make_accumulator(const Tile& tile, const std::vector<Loop>& results);

/// Takes in the terms of a point. `lanes` is its vectorized loop, if any.
void add_terms(const Tile& tile, const Loop* lanes, const Accumulator& total, Point& point);

}  // namespace lanewise::tile
