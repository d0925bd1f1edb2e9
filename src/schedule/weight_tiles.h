// How a product with repacked weights is divided among blocks and their groups of threads.
#pragma once

#include <cstdint>
#include <vector>

#include "schedule/arrangement.h"
#include "schedule/state.h"

namespace lanewise::schedule {

struct WeightProblem {
  std::int64_t rows;
  std::int64_t batch;
  std::int64_t terms;
  /// The terms that a group takes in each step.
  std::int64_t depth;
  /// Whether totals are scaled several times in a step.
  bool scales_often;
  std::vector<Plane> planes;
};

struct WeightTiling {
  target::Unit unit;
  /// What one group of threads takes.
  std::int64_t rows;
  std::int64_t columns;
  /// The groups of a block.
  std::int64_t row_groups;
  std::int64_t depth_groups;
  /// The blocks that share each sum.
  std::int64_t parts = 1;
  /// 0 if not even one fits.
  std::int64_t slots = 0;
};

WeightTiling tile_weights(const Stage& stage, const WeightProblem& problem,
                          const runtime::Capabilities& target);

}  // namespace lanewise::schedule
