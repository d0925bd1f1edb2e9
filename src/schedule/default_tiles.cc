// The default for large contractions. Each operand, whatever computes it, becomes a shared stage;
// each thread accumulates a small square of results.
#include <fmt/format.h>

#include <algorithm>

#include "ir/rewrite.h"
#include "schedule/defaults.h"
#include "schedule/loops.h"
#include "schedule/reductions.h"
#include "schedule/stages.h"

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

/// Makes the factor a shared stage at `loop`, and returns the read that stands for it.
Expr stage_factor(State& state, Stage& host, int loop, const Factor& factor, const Expr& depth,
                  bool depth_last) {
  std::vector<Expr> used = all_axes(host);
  std::erase_if(used, [&](const Expr& axis) {
    return !ir::uses(factor.value, axis) || ir::same(axis, factor.side) || ir::same(axis, depth);
  });
  used.push_back(depth_last ? factor.side : depth);
  used.push_back(depth_last ? depth : factor.side);

  arith::Analyzer analyzer;
  std::vector<Expr> axes;
  std::vector<Expr> shape;
  std::vector<Expr> inside;
  std::vector<Expr> outside;
  for (const Expr& axis : used) {
    const Expr first = start_of(axis);
    axes.push_back(make_axis(axis, ir::Role::Axis));
    shape.push_back(axis->variable->extent);
    inside.push_back(analyzer.simplify(position_of(axes.back()) + first));
    outside.push_back(analyzer.simplify(position_of(axis) - first));
  }
  const std::string name = fmt::format("{}.shared", reads_in(factor.value).back()->tensor->name);
  const Expr body = with_positions(ir::substitute(factor.value, bind_axes(used, inside)), analyzer);
  Stage stage = make_stage(make_internal_tensor(name, shape, body->type), axes, body);
  stage.space = ir::Space::Shared;
  stage.needed = factor.needed;
  stage.step = fmt::format("The default schedule of {}", host.name());
  Stage& added = state.add(std::move(stage), &host);
  compute_at(state, added, host, loop);
  return ir::make_read(added.tensor, outside);
}

struct Side {
  int block;
  int thread;
  int own;
};

/// A thread's steps are neighbours, or else `threads` apart, which spreads the threads over the
/// banks of shared memory.
Side split_side(Stage& stage, const Expr& axis, std::int64_t threads, std::int64_t each,
                int dimension, bool neighbours, Mark mark) {
  Side side = {loop_of(stage, axis), 0, 0};
  if (neighbours) side.own = peel(stage, side.block, each, mark);
  side.thread = peel(stage, side.block, threads, Mark::Thread, dimension);
  if (!neighbours) side.own = peel(stage, side.block, each, mark);
  return side;
}

}  // namespace

bool schedule_tiles(State& state, Stage& stage, const Contraction& axes,
                    const runtime::Capabilities& target) {
  Reducer& reducer = *stage.reducer;
  const auto is_reduce = [](const Expr& node) { return node->op == Op::Reduce; };
  if (!reducer.within.empty() || size_of(stage) > kLargestTerm || block_threads(target) < 64 ||
      reducer.total->type.total_bits() > 64 || all_axes(stage).size() > ir::kMaxRank ||
      ir::contains(reducer.term, is_reduce)) {
    return false;
  }
  std::vector<Factor> factors;
  ir::ExprSet seen;
  find_factors(reducer.term, axes, reducer.needed, seen, factors);
  std::int64_t bits = 0;
  for (const Factor& factor : factors) bits += factor.value->type.total_bits();
  if (bits == 0) return false;

  const bool dots = dot_operands(reducer).has_value();
  const std::int64_t shorter = std::min(estimate({axes.row}), estimate({axes.column}));
  const bool large = shorter >= kLargeSide && is_constant({axes.column});
  const std::int64_t each = large ? 8 : 4;
  const std::int64_t threads = block_threads(target) >= 256 && shorter > 32 ? 16 : 8;
  std::int64_t depth = std::min<std::int64_t>(dots ? 32 : 16, round_up(estimate({axes.depth})));
  const std::int64_t room = target.limits.shared_bytes * 8 / (threads * each * bits);
  while (depth > room) depth /= 2;
  if (depth < 4) return false;

  const bool depth_lanes = dots || std::ranges::all_of(factors, is_along_depth);
  const Side row = split_side(stage, axes.row, threads, each, 1, false, Mark::Unroll);
  const Side column = split_side(stage, axes.column, threads, each, 0,
                                 !depth_lanes || word_lanes(stage.tensor->type) > 1,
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

  ir::ExprMap<Expr> reads;
  for (const Factor& factor : factors) {
    const bool depth_last =
        depth_lanes || (ir::same(factor.side, axes.row) && is_along_depth(factor));
    reads.emplace(factor.value, stage_factor(state, stage, chunk, factor, axes.depth, depth_last));
  }
  reducer.term = ir::substitute(reducer.term, reads);
  return true;
}

}  // namespace lanewise::schedule
