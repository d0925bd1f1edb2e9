// The default for products with repacked weights that are decoded to a matrix unit's type.
//
// The weights take the instruction's rows, which is the operand that may be in registers, and the
// batch takes its columns, of which there may be as few as eight. The planes go through the ring as
// they are stored, and each thread decodes just its own fragments. A block of few rows has too
// little work for its warps, so they share the reduction.
#include <algorithm>
#include <numeric>

#include "blocks/decoding.h"
#include "ir/rewrite.h"
#include "schedule/defaults.h"
#include "schedule/loops.h"
#include "schedule/products.h"
#include "schedule/stages.h"
#include "schedule/weight_tiles.h"

namespace lanewise::schedule {
namespace {

using target::Unit;

/// The terms that a thread loads at a time. At 4 bits they are two accesses for its two rows.
constexpr std::int64_t kDepth = 128;
constexpr std::int64_t kLeastDepth = 32;

struct Product {
  Expr row;
  Expr column;
  Expr depth_axis;
  Operands operands;
  std::vector<Plane> planes;
  /// Of one warp's instruction.
  ir::MatrixShape shape;
  std::int64_t depth;
  /// The terms over which the scales stay the same.
  std::int64_t steady;
};

/// The terms, up to `kDepth`, over which a factor stays the same.
std::int64_t run_of(const Expr& factor, const Expr& row, const Expr& k) {
  std::int64_t run = kDepth;
  const Expr rest = ir::rewrite(factor, [&](const Expr& node) {
    const auto plane = node->op == ir::Op::Read ? as_plane(node, row, k) : std::nullopt;
    if (plane) run = std::min(run, plane->run);
    return plane ? ir::make_bits(node->type, 0) : node;
  });
  return ir::uses(rest, k) ? 1 : run;
}

std::optional<Product> find_product(const Stage& stage, const Expr& row,
                                    const runtime::Capabilities& target) {
  const Expr& k = stage.reducer->axes[0];
  std::vector<Expr> others = stage.axes;
  std::erase_if(others, [&](const Expr& axis) { return ir::same(axis, row); });
  if (others.empty() || !is_constant({row, k}) || !ir::is_int(start_of(k), 0)) return std::nullopt;
  const Expr column = std::ranges::max(others, {}, [](const Expr& e) { return estimate({e}); });
  const std::int64_t depth = std::gcd(estimate({k}), kDepth);
  if (depth < kLeastDepth) return std::nullopt;
  const std::array axes = {row, column};
  const std::optional<Operands> operands =
      find_operands(*stage.reducer, [&](const Expr& factor, int way) {
        if (way < 2) return ir::uses(factor, axes.at(way));
        // The instruction is chosen for the simplified term, which may have lost its codes.
        return run_of(arith::Analyzer().simplify(factor), row, k) < kLeastDepth;
      });
  if (!operands) return std::nullopt;
  std::vector<Expr> reads = reads_in(operands->a);
  std::int64_t steady = depth;
  for (const Expr& scale : operands->scales) {
    steady = std::min(steady, run_of(scale, row, k));
    std::ranges::copy(reads_in(scale), std::back_inserter(reads));
  }
  std::vector<Plane> planes;
  for (const Expr& read : reads) {
    if (!ir::uses(read, k)) continue;
    const std::optional<Plane> plane = as_plane(read, row, k);
    if (!plane || std::ranges::count(planes, plane->tensor, &Plane::tensor) > 0)
      return std::nullopt;
    planes.push_back(*plane);
  }
  const auto shape = find_shape(Unit::Mma,
                                {operands->a->type, operands->b->type, stage.reducer->total->type,
                                 64, 64, static_cast<int>(depth)},
                                target);
  if (planes.empty() || !shape || shape->a.type.bits() != 16) return std::nullopt;
  if (operands->a->op == ir::Op::Read && operands->a->type == shape->a.type) return std::nullopt;
  // Plain threads decode other weights faster, and have little to multiply in a thin product.
  const bool is_thin = is_constant(others) && estimate(others) < shape->columns;
  if (is_thin && !blocks::is_nibble(operands->a, position_of(k))) return std::nullopt;
  return Product{row, column, k, *operands, planes, *shape, depth, steady};
}

/// Returns the loop of the ring.
int make_loops(Stage& stage, const Product& product, const WeightTiling& tiling) {
  std::vector<int> order;
  for (const Expr& axis : stage.axes) {
    if (!ir::same(axis, product.row) && !ir::same(axis, product.column))
      order.push_back(loop_of(stage, axis));
  }
  int row = loop_of(stage, product.row);
  int column = loop_of(stage, product.column);
  int step = loop_of(stage, product.depth_axis);
  const int rows = peel(stage, row, tiling.rows, Mark::Matrix, 0);
  const int columns = peel(stage, column, tiling.columns, Mark::Matrix, 1);
  const int depth = peel(stage, step, product.steady, Mark::Matrix, 2);
  const int run = peel(stage, step, product.depth / product.steady, Mark::Unroll);
  const int row_group = peel(stage, row, tiling.row_groups, Mark::Thread, 1);
  const int depth_group = peel(stage, step, tiling.depth_groups, Mark::Thread, 2);
  // Blocks that read the same weights run together, so that those come from memory once.
  order.insert(order.end(), {row, column});
  const std::vector<int> tiles = order;
  order.insert(order.end(), {row_group, step, depth_group, run, rows, columns, depth});
  reorder(stage, order);
  mark(stage, fuse(stage, tiles), Mark::Block);
  if (tiling.parts > 1) {
    const auto [part, rest] = split(stage, step, tiling.parts, true);
    mark(stage, part, Mark::Block, ir::kCluster);
    step = rest;
  }
  if (tiling.slots > 1) mark(stage, step, Mark::Pipeline, static_cast<int>(tiling.slots));
  stage.unit = tiling.unit;
  return step;
}

void stage_operands(State& state, Stage& stage, const Product& product, int ring) {
  ir::Fragment fragment = layout::with_rows_together(product.shape.a.fragment);
  const int depth = product.shape.depth;
  fragment.elements.push_back({static_cast<int>(product.depth) / depth, 1, depth});
  for (const Plane& plane : product.planes) arrange(state.arrangements, plane, fragment, true);
  Reducer& reducer = *stage.reducer;
  const DType total = reducer.total->type;
  const Expr batch =
      stage_operand(state, stage, ring, product.operands.b.astype(product.shape.b.type),
                    {product.column}, product.depth_axis, true, reducer.needed);
  reducer.term =
      read_arranged(product.operands.a, state.arrangements).astype(total) * batch.astype(total);
  for (const Expr& scale : product.operands.scales)
    reducer.term = reducer.term * read_arranged(scale, state.arrangements);
  move_scales_out(stage);
  for (const Plane& plane : product.planes) {
    const Tensor& stored =
        std::ranges::find(state.arrangements, plane.tensor, &Arrangement::plane)->stored;
    compute_at(state, cache_read(state, stored, ir::Space::Shared, {&stage}), stage, ring);
  }
}

}  // namespace

bool schedule_weights(State& state, Stage& stage, const runtime::Capabilities& target) {
  if (stage.reducer->axes.size() != 1 || !stage.reducer->within.empty() || stage.is_update() ||
      size_of(stage) > kLargestStage || stage.tensor->type.is_vector() ||
      has_plain_reduction(stage)) {
    return false;
  }
  for (const Expr& row : stage.axes) {
    const std::optional<Product> product = find_product(stage, row, target);
    if (!product) continue;
    const Expr& column = product->column;
    const std::int64_t bound =
        is_constant({column}) ? 0 : assume_rows(state, column, {16, 32, 64, 128, 256});
    const WeightProblem problem = {
        estimate({row}), bound != 0 ? bound : estimate({column}), estimate({product->depth_axis}),
        product->depth,  product->steady < product->depth,        product->planes};
    const WeightTiling tiling = tile_weights(stage, problem, target);
    if (tiling.slots == 0) return false;
    stage_operands(state, stage, *product, make_loops(stage, *product, tiling));
    return true;
  }
  return false;
}

}  // namespace lanewise::schedule
