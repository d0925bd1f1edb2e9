// The default for large contractions. Each operand, whatever computes it, becomes a shared stage;
// each thread accumulates a small block of results.
#include <algorithm>

#include "ir/rewrite.h"
#include "schedule/defaults.h"
#include "schedule/loops.h"
#include "schedule/products.h"
#include "schedule/reductions.h"

namespace lanewise::schedule {
namespace {

using ir::Op;

/// From this many rows and columns, tiles twice as large still make enough blocks.
constexpr std::int64_t kLargeSide = 2048;
constexpr std::int64_t kLargestTerm = 256;

struct Factor {
  Expr value;
  /// The row or the column.
  Expr side;
  bool needed;
};

/// The largest parts of a term that use the depth and one side, before any widening cast.
void find_factors(const Expr& node, const Contraction& axes, bool needed, ir::ExprSet& seen,
                  std::vector<Factor>& factors) {
  if (!seen.insert(node).second || !ir::uses(node, axes.depth) || reads_in(node).empty()) return;
  const bool has_row = ir::uses(node, axes.row);
  const bool widens = node->op == Op::Cast && node->operands[0]->type.bits() <= node->type.bits();
  if (has_row != ir::uses(node, axes.column) && !widens && !ir::is_index(node->type)) {
    factors.push_back({node, has_row ? axes.row : axes.column, needed});
  } else if (node->op != Op::Read) {
    const bool picks = node->op == Op::Where || node->op == Op::Checked;
    for (const Expr& operand : node->operands) {
      find_factors(operand, axes, needed && !picks, seen, factors);
    }
  }
}

bool is_along_depth(const Factor& factor) {
  return !steps_through(reads_in(factor.value).back(), factor.side);
}

/// The threads along one side of a tile, and the results of each.
struct Share {
  std::int64_t threads;
  std::int64_t each;
};

struct Side {
  int block;
  int thread;
  int own;
};

/// A thread's steps are neighbours, or else interleaved, which spreads the threads over the
/// banks of shared memory.
Side split_side(Stage& stage, const Expr& axis, const Share& share, int dimension, bool neighbours,
                Mark mark) {
  Side side = {loop_of(stage, axis), 0, 0};
  if (neighbours) side.own = peel(stage, side.block, share.each, mark);
  side.thread = peel(stage, side.block, share.threads, Mark::Thread, dimension);
  if (!neighbours) side.own = peel(stage, side.block, share.each, mark);
  return side;
}

}  // namespace

bool schedule_tiles(State& state, Stage& stage, const Contraction& axes,
                    const runtime::Capabilities& target) {
  Reducer& reducer = *stage.reducer;
  if (!reducer.within.empty() || size_of(stage) > kLargestTerm || block_threads(target) < 64 ||
      reducer.total->type.total_bits() > 64 || all_axes(stage).size() > ir::kMaxRank ||
      has_plain_reduction(stage) || estimate({axes.row}) < kSmallestTile) {
    return false;
  }
  std::vector<Factor> factors;
  ir::ExprSet seen;
  find_factors(reducer.term, axes, reducer.needed, seen, factors);
  if (factors.empty()) return false;

  const bool dots = dot_operands(reducer).has_value();
  const std::int64_t shorter = std::min(estimate({axes.row}), estimate({axes.column}));
  const bool large = shorter >= kLargeSide && is_constant({axes.column});
  const std::int64_t side = block_threads(target) >= 256 && shorter > 32 ? 16 : 8;
  // A subgroup along one row of threads reads each element of the rows' operand at once.
  const bool is_flat = large && side == 16;
  const Share rows = {is_flat ? 8 : side, choose(stage, "rows", large ? 8 : 4, {2, 4, 8})};
  const Share columns = {is_flat ? 32 : side, choose(stage, "columns", 4, {2, 4, 8})};
  std::int64_t bits = 0;
  for (const Factor& factor : factors) {
    const Share& share = ir::same(factor.side, axes.row) ? rows : columns;
    bits += share.threads * share.each * factor.value->type.total_bits();
  }
  const std::int64_t room = target.limits.shared_bytes * 8 / bits;
  std::int64_t depth = std::min<std::int64_t>(dots ? 32 : 16, power_of_two(estimate({axes.depth})));
  while (depth > room) depth /= 2;
  if (depth < 4) return false;
  // Rows of three accesses spread over the banks.
  if (large && dots && depth == 32 && room >= 2 * 48) depth = 48;
  depth = choose(stage, "depth", depth, doublings(8, std::min<std::int64_t>(room, 128)));

  const bool depth_lanes = dots || std::ranges::all_of(factors, is_along_depth);
  const Side row = split_side(stage, axes.row, rows, 1, false, Mark::Unroll);
  const Side column =
      split_side(stage, axes.column, columns, 0, !depth_lanes || word_lanes(stage.tensor->type) > 1,
                 depth_lanes ? Mark::Unroll : Mark::Vector);
  const auto [chunk, within] = split(stage, loop_of(stage, axes.depth), depth);
  int step = within;
  const int lanes = peel(stage, step, std::min<std::int64_t>(depth, dots ? 16 : 4),
                         dots          ? Mark::Dot4
                         : depth_lanes ? Mark::Vector
                                       : Mark::Unroll);

  std::vector<int> blocks;
  std::vector<int> outer;
  for (const Expr& axis : all_axes(stage)) {
    if (ir::same(axis, axes.row) || ir::same(axis, axes.column) || ir::same(axis, axes.depth))
      continue;
    const int loop = loop_of(stage, axis);
    (stage.loops[loop].reduces() ? outer : blocks).push_back(loop);
  }
  blocks.insert(blocks.end(), {row.block, column.block});
  std::vector<int> order = blocks;
  order.insert(order.end(), {row.thread, column.thread});
  order.insert(order.end(), outer.begin(), outer.end());
  order.insert(order.end(), {chunk, step, lanes, row.own, column.own});
  reorder(stage, order);
  mark(stage, fuse(stage, blocks), Mark::Block);
  if (2 * depth <= room && choose(stage, "slots", large ? 2 : 1, {1, 2}) == 2)
    mark(stage, chunk, Mark::Pipeline, 2);

  ir::ExprMap<Expr> reads;
  for (const Factor& factor : factors) {
    const bool depth_last =
        depth_lanes || (ir::same(factor.side, axes.row) && is_along_depth(factor));
    reads.emplace(factor.value, stage_operand(state, stage, chunk, factor.value, {factor.side},
                                              axes.depth, depth_last, factor.needed));
  }
  reducer.term = ir::substitute(reducer.term, reads);
  return true;
}

}  // namespace lanewise::schedule
