// The default for a matrix of narrow codes times a few vectors, on cooperative matrices. Their
// layout is hidden, so threads decode a strip of the weights into shared memory, while the codes of
// later strips are on their way. Several blocks may share each sum, to have enough bytes in flight.
#include <algorithm>
#include <numeric>

#include "ir/rewrite.h"
#include "ir/sizes.h"
#include "schedule/decoded.h"
#include "schedule/defaults.h"
#include "schedule/loops.h"
#include "schedule/products.h"
#include "schedule/stages.h"
#include "schedule/tables.h"

namespace lanewise::schedule {
namespace {

using ir::Op;

constexpr std::int64_t kMostVectors = 16;
/// The weights that a thread decodes from one load.
constexpr std::int64_t kShare = 32;
constexpr std::int64_t kDepth = 64;
constexpr std::int64_t kBlocksOnProcessor = 4;
constexpr std::int64_t kFewestSteps = 4;

struct Strips {
  Expr vector;
  Expr row;
  ir::MatrixShape shape;
  std::int64_t depth;
  /// The rows of one subgroup, and the subgroups of a block.
  std::int64_t rows = 0;
  std::int64_t groups = 0;
};

std::optional<Operands> operands_of(const Stage& stage, const Expr& vector, const Expr& row) {
  const std::array axes = {vector, row, stage.reducer->axes[0]};
  return find_operands(*stage.reducer,
                       [&](const Expr& factor, int way) { return ir::uses(factor, axes.at(way)); });
}

/// The parts of the weights, as they are before they are rounded.
std::optional<Decoded> decoded_of(Stage stage, const Operands& operands) {
  if (operands.b->op != Op::Cast || operands.b->operands[0]->type != ir::float32()) return {};
  stage.reducer->term = operands.a.astype(ir::float32()) * operands.b->operands[0];
  return find_decoded(stage);
}

std::optional<Strips> plan_strips(const Stage& stage, const runtime::Capabilities& target) {
  if (!target.has(runtime::Feature::CoopMat) || stage.axes.size() != 2 || stage.is_update() ||
      !is_constant(all_axes(stage)) || !is_long(stage.axes[0]) ||
      estimate({stage.axes[0]}) > kMostVectors || !stage.reducer->within.empty() ||
      !find_decoded(stage) || stage.tensor->type.is_vector()) {
    return std::nullopt;
  }
  const std::optional<Operands> operands = operands_of(stage, stage.axes[0], stage.axes[1]);
  const std::int64_t length = estimate(stage.reducer->axes);
  if (!operands || !decoded_of(stage, *operands) || length % kShare != 0) return std::nullopt;
  const auto shape = find_shape(
      target::Unit::CoopMat,
      {operands->a->type, operands->b->type, stage.reducer->total->type, kMostVectors, 64, kShare},
      target);
  if (!shape || shape->b.type.bits() != 16) return std::nullopt;

  const bool is_wide = shape->threads >= kSubgroup;
  Strips strips = {stage.axes[0], stage.axes[1], *shape,
                   std::gcd(length, is_wide ? kDepth : kShare)};
  strips.depth = choose(stage, "depth", strips.depth, doublings(kShare, std::gcd(length, 512)));
  strips.rows = choose(stage, "rows", shape->columns, doublings(shape->columns, 64));
  strips.groups = choose(stage, "groups", 4, {1, 2, 4, 8});
  const std::int64_t lines = strips.rows * strips.groups + std::max<int>(kMostVectors, shape->rows);
  const std::int64_t bytes =
      lines * (2 * strips.depth + 16) + strips.groups * shape->rows * shape->columns * 4 + 1024;
  const bool fits = bytes <= target.limits.shared_bytes &&
                    strips.groups * shape->threads <= target.limits.threads;
  return fits ? std::optional(strips) : std::nullopt;
}

/// Eight threads' stores go to the banks together: two shares of each of four rows do not meet.
void share_out(Stage& strip, const Strips& strips) {
  std::vector<int> loops = loops_of(strip, strip.axes);
  peel(strip, loops.back(), kShare, Mark::Vector);
  const auto [far, near] =
      split(strip, loops.back(), std::min<std::int64_t>(strips.depth / kShare, 2));
  const auto [fours, in_four] = split(strip, loops.end()[-2], 4);
  loops.resize(loops.size() - 2);
  loops.insert(loops.end(), {fours, far, in_four, near});
  reorder(strip, loops);
  int rest = fuse(strip, loops);
  peel(strip, rest, strips.groups * strips.shape.threads, Mark::Thread, kAllThreads);
  mark(strip, rest, Mark::Unroll);
}

/// Puts repacked weights in the order of `share_out`, so that a subgroup's load is a few whole
/// cache lines, and not a piece of one for each row.
void arrange_planes(State& state, const Stage& stage, const Strips& strips) {
  constexpr int kRows = 16;
  const int shares = static_cast<int>(strips.depth / kShare);
  if (estimate({strips.row}) % kRows != 0) return;
  const ir::Fragment fragment = {.threads = {{std::min(shares, 2), 1, kShare},
                                             {4, 0, 1},
                                             {std::max(shares / 2, 1), 1, 2 * kShare},
                                             {kRows / 4, 0, 4}},
                                 .elements = {{kShare, 1, 1}}};
  for (const Expr& read : reads_in(stage.reducer->term)) {
    if (const auto plane = as_plane(read, strips.row, stage.reducer->axes[0])) {
      arrange(state.arrangements, *plane, fragment, false);
    }
  }
}

void apply(State& state, Stage& stage, const Strips& strips) {
  Operands operands = *operands_of(stage, strips.vector, strips.row);
  const std::optional<Decoded> parts = decoded_of(stage, operands);
  const Expr k = stage.reducer->axes[0];
  std::vector<int> blocks = loops_of(stage, stage.axes);
  const std::int64_t height =
      std::max<std::int64_t>(power_of_two(estimate({strips.vector})), strips.shape.rows);
  const int vectors = peel(stage, blocks.end()[-2], height, Mark::Matrix, 0);
  const int rows = peel(stage, blocks.back(), strips.rows, Mark::Matrix, 1);
  const int group = peel(stage, blocks.back(), strips.groups, Mark::Thread, 1);
  int ring = loop_of(stage, k);
  const int depth = peel(stage, ring, strips.depth, Mark::Matrix, 2);
  // The parts of a sum run together, so that they read neighbouring memory.
  std::ranges::reverse(blocks);
  std::vector<int> order = blocks;
  order.insert(order.end(), {group, ring, vectors, rows, depth});
  reorder(stage, order);
  mark(stage, fuse(stage, blocks), Mark::Block);
  mark(stage, ring, Mark::Pipeline, 1);
  stage.unit = target::Unit::CoopMat;
  stage.loads_sooner = true;

  if (const auto table = parts && !parts->codes ? find_table(parts->weight) : std::nullopt) {
    operands.b =
        ir::substitute(operands.b, {{parts->weight, share_table(state, stage, group, *table)}});
  }
  Reducer& reducer = *stage.reducer;
  const auto staged = [&](const Expr& operand, const Expr& side, DType type) {
    return stage_operand(state, stage, ring, operand.astype(type), {side}, k, true, reducer.needed);
  };
  const Expr a = staged(operands.a, strips.vector, strips.shape.a.type);
  const Expr b = staged(operands.b, strips.row, strips.shape.b.type);
  share_out(*state.find(b->tensor), strips);
  reducer.term = a.astype(ir::float32()) * b.astype(ir::float32());
  for (const Expr& scale : operands.scales) {
    stage.body = ir::substitute(stage.body, {{reducer.total, reducer.total * scale}});
  }
}

}  // namespace

bool schedule_strips(State& state, Stage& stage, const runtime::Capabilities& target) {
  const std::optional<Strips> strips = plan_strips(stage, target);
  if (!strips) return false;
  arrange_planes(state, stage, *strips);
  const std::int64_t steps = estimate(stage.reducer->axes) / strips->depth;
  const std::int64_t tile = strips->rows * strips->groups;
  const std::int64_t blocks = ir::parts_of(estimate({strips->row}), tile);
  const std::int64_t wanted = power_of_two(kBlocksOnProcessor * target.limits.processors / blocks);
  const std::int64_t most = std::gcd(steps, 16);
  const std::int64_t own = std::min({wanted, most, power_of_two(steps / kFewestSteps + 1) / 2});
  const std::int64_t parts =
      choose(stage, "parts", std::max<std::int64_t>(own, 1), doublings(1, most));
  if (parts == 1) {
    apply(state, stage, *strips);
    return true;
  }
  apply(state, rfactor(state, stage, split(stage, stage.reduce_loops[0], parts, true).first),
        *strips);
  schedule_stream(stage, target);
  return true;
}

}  // namespace lanewise::schedule
