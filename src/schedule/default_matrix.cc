// The default for contractions that a matrix unit can take. Both operands, whatever computes them,
// go through a ring of shared tiles, and the rest of the stage is the epilogue.
#include <algorithm>
#include <numeric>

#include "ir/rewrite.h"
#include "ir/sizes.h"
#include "schedule/defaults.h"
#include "schedule/loops.h"
#include "schedule/products.h"
#include "schedule/stages.h"

namespace lanewise::schedule {
namespace {

using target::Unit;

/// Blocks that run together take this many columns of tiles, so that they share operands in L2.
constexpr std::int64_t kPatchColumns = 8;
/// The fewest steps of the ring for which a part of a split sum is worth a block.
constexpr std::int64_t kFewestSteps = 8;
/// The same, if adding the parts takes a second launch.
constexpr std::int64_t kStepsForLaunch = 48;
/// A device has room for pairs of blocks on all its processors, but not for larger clusters.
constexpr std::int64_t kPair = 2;
constexpr std::int64_t kNarrowestTile = 32;
/// Kept free for the rings of scales, a word for each row and column of a slot.
constexpr std::int64_t kScaleBytes = 12 << 10;
/// From this length on, a sum takes long enough to repay the compile time of further variants.
constexpr std::int64_t kLongSum = 2048;
/// A side of several axes is fused unless its longest is at least this long.
constexpr std::int64_t kLongSide = 1024;

/// The largest divisor of `number` up to `most`.
std::int64_t divisor_of(std::int64_t number, std::int64_t most) {
  std::int64_t divisor = std::max<std::int64_t>(std::min(number, most), 1);
  while (number % divisor != 0) --divisor;
  return divisor;
}

/// How one side of the result is divided.
struct Side {
  std::vector<Expr> axes;
  /// The groups of threads in a block, and what each takes.
  std::int64_t groups = 1;
  std::int64_t each = 0;
  /// If not 0, a run-time side is planned for as if it had this length.
  std::int64_t assumed = 0;

  bool is_known() const { return assumed != 0 || is_constant(axes); }
  std::int64_t length() const { return assumed != 0 ? assumed : estimate(axes); }
  std::int64_t tile() const { return groups * each; }
  std::int64_t blocks() const { return ir::parts_of(length(), tile()); }
};

struct Plan {
  Unit unit;
  ir::MatrixShape shape;
  Operands operands;
  Expr depth_axis;
  std::int64_t depth;
  Side rows = {};
  Side columns = {};
  /// The results that lie on neither side.
  std::int64_t batch = 1;
  /// Whether a pair of blocks takes each tile, half of the sum each.
  bool is_paired = false;

  std::int64_t tiles() const { return batch * rows.blocks() * columns.blocks(); }
};

std::optional<Operands> operands_in_steps(const Stage& stage, const Contraction& axes,
                                          std::int64_t depth) {
  arith::Analyzer analyzer;
  const Expr steps = analyzer.simplify(ceil_div(extent_of(axes.depth), depth));
  const Expr within = ir::make_counter("within", ir::make_index(depth));
  const auto values = bind_axes(
      {axes.depth}, {start_of(axes.depth) + ir::make_counter("step", steps) * depth + within});
  return find_operands(*stage.reducer, [&](const Expr& factor, int direction) {
    if (direction < 2) return ir::uses(factor, direction == 0 ? axes.row : axes.column);
    return ir::uses(analyzer.simplify(ir::substitute(with_positions(factor, analyzer), values)),
                    within);
  });
}

/// The unit's instruction, and the deepest step over which the term is a plain product.
std::optional<Plan> plan_on(Unit unit, const Stage& stage, const Contraction& axes,
                            const runtime::Capabilities& target) {
  const int row_bits = unit == Unit::Wgmma ? 1024 : 512;
  for (std::int64_t depth = std::min<std::int64_t>(128, power_of_two(estimate({axes.depth})));
       depth >= 16; depth /= 2) {
    const std::optional<Operands> operands = operands_in_steps(stage, axes, depth);
    if (!operands) continue;
    const auto shape = find_shape(unit,
                                  {operands->a->type, operands->b->type, stage.reducer->total->type,
                                   64, 64, static_cast<int>(depth)},
                                  target);
    if (!shape || depth * shape->a.type.bits() > row_bits) continue;
    if (shape->threads < kSubgroup && depth > std::max(2 * shape->depth, 16)) continue;
    const auto changes = [&](const Expr& scale) {
      return std::ranges::any_of(stage.reducer->axes,
                                 [&](const Expr& k) { return ir::uses(scale, k); });
    };
    if (unit == Unit::CoopMat && std::ranges::any_of(operands->scales, changes)) continue;
    return Plan{unit, *shape, *operands, axes.depth, depth};
  }
  return std::nullopt;
}

std::vector<Expr> side_of(const Stage& stage, const Expr& main, const Expr& own,
                          const Expr& other) {
  std::vector<Expr> axes = long_axes(stage);
  std::erase_if(axes, [&](const Expr& axis) {
    return !ir::same(axis, main) && (!ir::uses(own, axis) || ir::uses(other, axis));
  });
  const std::int64_t length = estimate({main});
  const bool fuses = is_constant(axes) && length < kLongSide && length % 128 != 0 &&
                     estimate(axes) < std::int64_t{1} << 30;
  return fuses ? axes : std::vector{main};
}

/// Whether wgmma has to apply scales that change along the sum.
bool is_scaled(const Plan& plan) {
  return plan.unit == Unit::Wgmma && std::ranges::any_of(plan.operands.scales, [&](const Expr& e) {
           return ir::uses(e, plan.depth_axis);
         });
}

/// As large as the unit's registers allow, and no larger than the side.
void size_side(Side& side, std::int64_t least, std::int64_t each, std::int64_t groups) {
  const std::int64_t length = std::max(power_of_two(side.length()), least);
  side.each = std::min(each, length);
  side.groups = std::min(groups, length / side.each);
}

void size_tiles(Plan& plan, const runtime::Capabilities& target) {
  const ir::MatrixShape& shape = plan.shape;
  if (shape.threads < kSubgroup) {
    size_side(plan.rows, shape.rows, shape.rows, 4);
    size_side(plan.columns, 2 * shape.columns, 2 * shape.columns, 2);
    return;
  }
  if (plan.unit != Unit::Wgmma) {
    const bool is_mma = plan.unit == Unit::Mma;
    size_side(plan.rows, shape.rows, 4 * shape.rows, 2);
    size_side(plan.columns, std::max(shape.columns, 16), 4 * shape.columns, is_mma ? 4 : 2);
    return;
  }
  size_side(plan.rows, shape.rows, shape.rows, 2);
  // Scales that change along the sum need registers that the widest tile does not leave.
  size_side(plan.columns, 64, is_scaled(plan) ? 128 : 256, 1);
  // A narrower tile moves more bytes for each product, so it pays only by filling more processors.
  const auto time = [&] {
    return ir::parts_of(plan.tiles(), target.limits.processors) * (plan.columns.each + 32);
  };
  if (plan.columns.each == 256 && plan.rows.is_known()) {
    const std::int64_t wide = time();
    plan.columns.each = 128;
    if (time() >= wide) plan.columns.each = 256;
  }
}

std::optional<Plan> make_plan(const Stage& stage, const Contraction& axes,
                              const runtime::Capabilities& target) {
  for (const target::UnitInfo& info : target::kUnits) {
    std::optional<Plan> plan = plan_on(info.unit, stage, axes, target);
    if (!plan) continue;
    plan->rows.axes = side_of(stage, axes.row, plan->operands.a, plan->operands.b);
    plan->columns.axes = side_of(stage, axes.column, plan->operands.b, plan->operands.a);
    plan->batch = std::max<std::int64_t>(
        estimate(stage.axes) / estimate(plan->rows.axes) / estimate(plan->columns.axes), 1);
    size_tiles(*plan, target);
    return plan;
  }
  return std::nullopt;
}

/// 0 if not even one pair of tiles fits beside what else the kernel needs.
std::int64_t ring_slots(const Plan& plan, const runtime::Capabilities& target) {
  const std::int64_t groups = plan.rows.groups * plan.columns.groups;
  if (groups * plan.shape.threads > target.limits.threads) return 0;
  std::int64_t bytes =
      (plan.rows.tile() + plan.columns.tile()) * plan.depth * plan.shape.a.type.bits() / 8;
  std::int64_t room = target.limits.shared_bytes - 1024;
  if (plan.unit == Unit::CoopMat) {
    bytes +=
        16 * (std::max(plan.rows.tile(), plan.depth) + std::max(plan.columns.tile(), plan.depth));
    room -= groups * plan.shape.rows * plan.shape.columns * 4;
  }
  if (is_scaled(plan)) room -= kScaleBytes;
  if (plan.is_paired) room -= plan.rows.tile() * plan.columns.tile() * 4;
  // Loads that wait in registers cost more blocks on a processor than they hide time.
  const std::int64_t copied = target.has(runtime::Feature::AsyncCopy) ? 3 : 1;
  const std::int64_t most = plan.unit == Unit::Wgmma ? 10 : copied;
  return std::clamp<std::int64_t>(room / bytes, 0, most);
}

bool has_clusters(const Plan& plan, const runtime::Capabilities& target) {
  return plan.unit == Unit::Wgmma && target.has(runtime::Feature::Tma);
}

/// Spreads a small result over the device, by narrower tiles and by cutting the sum. Returns the
/// number of equal parts that a second launch is to add.
std::int64_t fill_device(Plan& plan, const Stage& stage, const runtime::Capabilities& target) {
  const bool is_known = plan.rows.assumed != 0 || is_constant(all_axes(stage));
  const std::int64_t length = estimate({plan.depth_axis});
  const std::int64_t steps = estimate(stage.reducer->axes) / plan.depth;
  const bool may_factor = is_known && stage.reducer->axes.size() == 1 && length % plan.depth == 0 &&
                          stage.axes.size() + 2 < ir::kMaxRank;
  const auto room = [&](const Plan& of) {
    return is_known ? target.limits.processors / of.tiles() : 0;
  };
  std::int64_t parts =
      may_factor ? divisor_of(steps, std::min(room(plan), steps / kFewestSteps)) : 1;
  std::int64_t columns = plan.columns.each;
  if (has_clusters(plan, target)) {
    Plan narrow = plan;
    const std::int64_t pair = room(plan) >= kPair && steps >= kPair * kFewestSteps ? kPair : 1;
    // A pair needs shared memory for a tile of totals.
    while (narrow.columns.each > kNarrowestTile &&
           (room(narrow) >= 2 * pair || (pair > 1 && narrow.columns.each > 128))) {
      narrow.columns.each /= 2;
    }
    if (parts <= kPair || room(narrow) < 2 * pair || steps < 2 * pair * kStepsForLaunch) {
      parts = room(narrow) >= pair ? pair : 1;
      columns = narrow.columns.each;
    }
  }
  const std::int64_t widest = plan.columns.each;
  plan.columns.each =
      choose(stage, "columns", columns, doublings(std::max<std::int64_t>(widest / 4, 16), widest));
  if (may_factor) parts = choose(stage, "parts", parts, doublings(1, std::gcd(steps, 16)));
  plan.is_paired = has_clusters(plan, target) && parts == kPair;
  return plan.is_paired ? 1 : parts;
}

/// What the tuner may change of a tile that groups of 32 threads take.
void offer_tiles(Plan& plan, const Stage& stage) {
  if (plan.unit == Unit::Wgmma) return;
  Side& rows = plan.rows;
  rows.each = choose(stage, "rows", rows.each, doublings(plan.shape.rows, 2 * rows.each));
  rows.groups = choose(stage, "row_groups", rows.groups, doublings(1, 4));
  plan.columns.groups = choose(stage, "column_groups", plan.columns.groups, doublings(1, 4));
  if (!plan.operands.scales.empty()) return;
  plan.depth = choose(stage, "depth", plan.depth, doublings(plan.shape.depth, 2 * plan.depth));
}

/// Whether blocks whose tiles lie below each other should fetch their columns together.
bool shares_columns(const Plan& plan, const Stage& stage, const runtime::Capabilities& target) {
  if (!has_clusters(plan, target) || plan.is_paired || !is_constant(plan.rows.axes) ||
      plan.rows.blocks() % kPair != 0 || target.limits.processors < kPair) {
    return false;
  }
  const bool is_long = estimate(stage.reducer->axes) >= kFewestSteps * plan.depth;
  return choose(stage, "multicast", is_long && plan.columns.each >= 128 ? 1 : 0, {0, 1}) == 1;
}

/// Where few rows would leave most of the device idle, asks for variants that know them to be few,
/// and plans for that in such a variant.
void plan_for_few_rows(State& state, const Stage& stage, Plan& plan,
                       const runtime::Capabilities& target) {
  const Expr& row = plan.rows.axes.front();
  std::vector<Expr> others = all_axes(stage);
  std::erase_if(others, [&](const Expr& axis) { return ir::same(axis, row); });
  if (plan.unit != Unit::Wgmma || plan.rows.is_known() || !is_constant(others) ||
      estimate(stage.reducer->axes) < kLongSum ||
      2 * plan.batch * plan.columns.blocks() > target.limits.processors) {
    return;
  }
  plan.rows.assumed = assume_rows(state, row, {128, 512});
  size_tiles(plan, target);
}

struct SideLoops {
  int block;
  int group;
  int own;
};

SideLoops split_side(Stage& stage, const Side& side, int direction) {
  SideLoops loops = {fuse_outermost(stage, side.axes), 0, 0};
  int tile = 0;
  std::tie(loops.block, tile) = split(stage, loops.block, side.tile());
  loops.own = peel(stage, tile, side.each, Mark::Matrix, direction);
  mark(stage, loops.group = tile, Mark::Thread, 2 - direction);
  return loops;
}

/// A scale that moves out of the sum may be anything, yet a sum of no terms is zero.
Expr unless_empty(Expr scale, const Reducer& reducer) {
  const auto is_used = [&](const Expr& axis) { return ir::uses(scale, axis); };
  if (std::ranges::any_of(reducer.axes, is_used)) return scale;
  for (const Expr& axis : reducer.axes) {
    if (!is_constant({axis})) scale = where(0 < extent_of(axis), scale, 0);
  }
  return scale;
}

void apply(State& state, Stage& stage, const Plan& plan, const runtime::Capabilities& target) {
  std::vector<int> tiles;
  std::vector<int> steps;
  for (const Expr& axis : all_axes(stage)) {
    const auto is_on = [&](const Side& side) {
      return std::ranges::count(side.axes, axis.get(), &Expr::get) > 0;
    };
    if (is_on(plan.rows) || is_on(plan.columns) || ir::same(axis, plan.depth_axis)) continue;
    const int loop = loop_of(stage, axis);
    (stage.loops[loop].reduces() ? steps : tiles).push_back(loop);
  }
  SideLoops rows = split_side(stage, plan.rows, 0);
  const std::int64_t cluster = shares_columns(plan, stage, target) ? kPair : 1;
  std::vector<int> bound;
  if (cluster > 1) bound.push_back(peel(stage, rows.block, cluster, Mark::Block, ir::kCluster));
  const SideLoops columns = split_side(stage, plan.columns, 1);
  int step = loop_of(stage, plan.depth_axis);
  const int depth = peel(stage, step, plan.depth, Mark::Matrix, 2);
  steps.push_back(step);
  const std::int64_t width =
      is_constant(plan.columns.axes) ? divisor_of(plan.columns.blocks(), kPatchColumns) : 1;
  const auto [patch, in_patch] = split(stage, columns.block, width);
  tiles.insert(tiles.end(), {patch, rows.block, in_patch});

  std::vector<int> order = tiles;
  bound.insert(bound.end(), {rows.group, columns.group});
  order.insert(order.end(), bound.begin(), bound.end());
  order.insert(order.end(), steps.begin(), steps.end());
  order.insert(order.end(), {rows.own, columns.own, depth});
  reorder(stage, order);
  int blocks = fuse(stage, tiles);
  if (plan.unit == Unit::Wgmma && !plan.is_paired &&
      (!is_constant(stage.axes) || plan.tiles() > target.limits.processors)) {
    // Blocks stay on their processors, so the ring fills for the next tile during an epilogue.
    // As few as take the same number of rounds leave more of the cache and the power to each.
    const std::int64_t work = plan.tiles() / cluster;
    std::int64_t count = target.limits.processors / cluster;
    if (is_constant(stage.axes)) count = ir::parts_of(work, ir::parts_of(work, count));
    const auto [round, block] = split(stage, blocks, count);
    reorder(stage, {block, round});
    blocks = block;
  }
  mark(stage, blocks, Mark::Block);
  int ring = fuse(stage, steps);
  if (plan.is_paired) {
    const auto [half, rest] = split(stage, ring, kPair, true);
    mark(stage, half, Mark::Block, ir::kCluster);
    ring = rest;
  }
  if (const std::int64_t slots = choose(stage, "slots", ring_slots(plan, target), {2, 3, 4, 6, 8});
      slots > 1) {
    mark(stage, ring, Mark::Pipeline, static_cast<int>(slots));
  }
  stage.unit = plan.unit;

  Reducer& reducer = *stage.reducer;
  const auto staged = [&](const Expr& operand, const Side& side, DType type) {
    const std::vector<Expr> reads = reads_in(operand);
    const bool may_turn =
        plan.unit == Unit::CoopMat || (plan.unit == Unit::Wgmma && type.bits() == 16);
    const bool is_turned =
        may_turn && !reads.empty() && steps_through(reads.back(), side.axes.back());
    return stage_operand(state, stage, ring, operand.astype(type), side.axes, plan.depth_axis,
                         !is_turned, reducer.needed)
        .astype(reducer.total->type);
  };
  const Expr a = staged(plan.operands.a, plan.rows, plan.shape.a.type);
  reducer.term = a * staged(plan.operands.b, plan.columns, plan.shape.b.type);
  for (const Expr& scale : plan.operands.scales)
    reducer.term = reducer.term * unless_empty(scale, reducer);
  move_scales_out(stage);
  if (is_scaled(plan) && has_clusters(plan, target) && plan.rows.axes.size() == 1 &&
      plan.columns.axes.size() == 1) {
    stage_scales(state, stage, ring, plan.rows.axes[0], plan.columns.axes[0]);
  }
}

std::optional<Plan> fitting_plan(const Stage& stage, const Contraction& axes,
                                 const runtime::Capabilities& target) {
  if (!stage.reducer->within.empty() || size_of(stage) > kLargestStage ||
      all_axes(stage).size() > ir::kMaxRank || stage.tensor->type.is_vector() ||
      has_plain_reduction(stage)) {
    return std::nullopt;
  }
  const std::optional<Plan> plan = make_plan(stage, axes, target);
  return plan && ring_slots(*plan, target) > 0 ? plan : std::nullopt;
}

}  // namespace

bool suits_matrix(const Stage& stage, const Contraction& axes,
                  const runtime::Capabilities& target) {
  return fitting_plan(stage, axes, target).has_value();
}

bool schedule_matrix(State& state, Stage& stage, const Contraction& axes,
                     const runtime::Capabilities& target) {
  std::optional<Plan> plan = fitting_plan(stage, axes, target);
  if (!plan) return false;
  plan_for_few_rows(state, stage, *plan, target);
  offer_tiles(*plan, stage);
  const std::int64_t parts = fill_device(*plan, stage, target);
  if (parts == 1) {
    apply(state, stage, *plan, target);
    return true;
  }
  Stage& partial = rfactor(state, stage, split(stage, stage.reduce_loops[0], parts, true).first);
  const Contraction part = {axes.row, axes.column, partial.reducer->axes[0]};
  Plan each = *plan;
  each.operands = *operands_in_steps(partial, part, plan->depth);
  each.depth_axis = part.depth;
  each.batch *= parts;
  apply(state, partial, each, target);
  schedule_stream(stage, target);
  return true;
}

}  // namespace lanewise::schedule
