#include "tile/matrix.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "ir/print.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"
#include "schedule/halves.h"
#include "schedule/loops.h"
#include "schedule/products.h"
#include "schedule/shape.h"

namespace lanewise::tile {
namespace {

using target::Unit;

/// The totals that a thread can keep in registers, and the most columns for which it can keep a
/// second, partial set.
constexpr int kMostTotals = 256;
constexpr int kMostPromotedColumns = 128;
constexpr int kWidestSwizzle = 128;
constexpr std::array kDirections = {"rows", "columns", "depth"};

const Tile* tile_of(const TileKernel& kernel, const Expr& operand) {
  const Tile* held = operand->op == ir::Op::Read ? kernel.find(operand->tensor) : nullptr;
  return held != nullptr && held->space() == ir::Space::Shared && is_operand(*held) ? held
                                                                                    : nullptr;
}

std::vector<Expr> index_of(const Tile& root, const Expr& read) {
  std::vector<Expr> index = read->operands;
  for (Expr& position : index) position = ir::substitute(position, root.values);
  return index;
}

bool is_placed(const Expr& operand, const schedule::State& state) {
  const schedule::Stage* stage =
      operand->op == ir::Op::Read ? state.find(operand->tensor) : nullptr;
  return stage != nullptr && stage->site && stage->space != ir::Space::Local;
}

/// Whether the operand reads memory in which neighbouring terms lie apart.
bool is_shuffled(const Expr& operand, const schedule::Reducer& reducer) {
  const auto takes_digit = [&](const Expr& node) {
    return node->op == ir::Op::FloorMod && ir::is_index(node->type) &&
           ir::uses(node, reducer.axes.back());
  };
  return ir::contains(operand, takes_digit);
}

/// Whether the loop over the rows, the columns or the depth is a part of an axis of several steps.
bool has_long_axis(const schedule::Stage& stage, int direction) {
  const auto tensorized = std::ranges::find_if(stage.loops, [&](const schedule::Loop& loop) {
    return loop.mark == Mark::Matrix && loop.dimension == direction;
  });
  return std::ranges::any_of(all_axes(stage), [&](const Expr& axis) {
    return schedule::is_long(axis) &&
           (stage.loops[loop_of(stage, axis)].axes & tensorized->axes) != 0;
  });
}

void check_loops(const Tile& tile) {
  for (std::size_t at = 0; at < tile.loops.size(); ++at) {
    const Loop& loop = tile.loops[at];
    if (loop.mark == Mark::Matrix) continue;
    const bool is_bound = schedule::is_bound(loop.mark);
    const bool is_opaque = tile.stage.unit == Unit::CoopMat;
    if (schedule::is_lanes(loop.mark) || (is_bound && loop.reduces && is_opaque) ||
        (at >= tile.first_reduce && !is_bound && !loop.reduces)) {
      refuse_tensorize(tile, fmt::format("the instruction lays out the lanes and the totals, so {} "
                                         "must be a plain loop outside the reduction.",
                                         loop.name));
    }
    if (loop.mark == Mark::Thread && loop.dimension == 0) {
      refuse_tensorize(tile, "the instruction's own threads are threadIdx.x. Bind to .y and .z.");
    }
  }
}

}  // namespace

void refuse_tensorize(const Tile& tile, const std::string& problem) {
  throw ScheduleError(fmt::format("tensorize({}, \"{}\"): {}", tile.stage.name(),
                                  info_of(*tile.stage.unit).name, problem));
}

void choose_instruction(Tile& tile, const schedule::State& state,
                        const runtime::Capabilities& target, arith::Analyzer& analyzer) {
  const Unit unit = *tile.stage.unit;
  if (!target.has(info_of(unit).feature)) refuse_tensorize(tile, "the target lacks that feature.");
  check_loops(tile);
  std::array<Expr, 3> vars;
  std::array<int, 3> extents = {1, 1, 1};
  for (const Loop& loop : tile.loops) {
    if (loop.mark != Mark::Matrix) continue;
    vars.at(loop.dimension) = loop.var;
    extents.at(loop.dimension) = static_cast<int>(*ir::as_int(loop.extent));
  }
  const schedule::Reducer& reducer = *tile.stage.reducer;
  const Expr term = analyzer.simplify(ir::substitute(reducer.term, tile.values));
  for (int direction = 0; direction < 3; ++direction) {
    const bool is_single = extents.at(direction) == 1;
    const bool changes =
        is_single ? has_long_axis(tile.stage, direction) : ir::uses(term, vars.at(direction));
    if (!changes && (unit != Unit::Mma || direction == 2)) {
      refuse_tensorize(tile, fmt::format("the term does not change along the {}, as when that axis "
                                         "has one element. Leave such a product to plain loops.",
                                         kDirections.at(direction)));
    }
    if (is_single) {
      refuse_tensorize(tile, fmt::format("the loop over the {} has one step. Split that axis by a "
                                         "multiple of the instruction's extent.",
                                         kDirections.at(direction)));
    }
  }
  const auto operands = find_operands(reducer, [&](const Expr& factor, int direction) {
    return ir::uses(analyzer.simplify(ir::substitute(factor, tile.values)), vars.at(direction));
  });
  if (!operands || tile.stage.tensor->type.is_vector()) {
    refuse_tensorize(tile,
                     fmt::format("the term is {}. It must be a sum of scalar products, of one "
                                 "factor for the rows, one for the columns, and any that the "
                                 "third axis leaves alone.",
                                 ir::print_briefly(reducer.term)));
  }
  target::Product product = {operands->a->type, operands->b->type, reducer.total->type,
                             extents[0],        extents[1],        extents[2]};
  std::optional<ir::MatrixShape> shape = find_shape(unit, product, target);
  if (!shape) {
    refuse_tensorize(
        tile, fmt::format("the target has no instruction that divides {} x {} x {} and "
                          "sums products of {} and {} in {}. See the manual's table.",
                          extents[0], extents[1], extents[2], product.a.name(), product.b.name(),
                          product.total.name()));
  }
  const bool promotes = !operands->scales.empty() || (target::truncates(*shape) && !reducer.fast);
  if (promotes && unit == Unit::CoopMat) {
    refuse_tensorize(tile,
                     "its totals cannot be scaled on the way. Scale an operand or the result.");
  }
  if (promotes && shape->columns > kMostPromotedColumns && shape->columns % 32 == 0) {
    product.columns = shape->columns / 2;
    shape = find_shape(unit, product, target);
  }
  if (extents[0] * extents[1] / shape->threads > kMostTotals) {
    refuse_tensorize(tile,
                     fmt::format("{} x {} totals are more than {} for each of {} threads. Bind "
                                 "a part of the tile to threadIdx.y or .z.",
                                 extents[0], extents[1], kMostTotals, shape->threads));
  }
  const std::array values = {schedule::in_halves(operands->a.astype(shape->a.type), target),
                             schedule::in_halves(operands->b.astype(shape->b.type), target)};
  const bool reads_shared = info_of(unit).reads_shared;
  const bool holds_a = !shape->a.fragment.elements.empty() && !is_placed(values[0], state);
  const Expr slot = tile.slot.defined() ? tile.slot : ir::make_index(0);
  const Expr next_row = ir::substitute(slot, {{vars[0], vars[0] + 1}});
  tile.matrix = {
      .unit = unit,
      .shape = *shape,
      .operands = values,
      .scales = operands->scales,
      .promotes = promotes,
      .vars = vars,
      .extents = extents,
      .is_shared = {reads_shared && !holds_a, reads_shared},
      .keeps_order = holds_a && (reads_shared || is_shuffled(values[0], *tile.stage.reducer)),
      .is_turned = holds_a && ir::is_int(analyzer.simplify(next_row - slot), 1)};
}

bool is_operand(const Tile& guest) {
  return guest.host->matrix &&
         std::ranges::any_of(guest.host->matrix->operands, [&](const Expr& e) {
           return e->op == ir::Op::Read && e->tensor == guest.stage.tensor;
         });
}

void arrange_operand(Tile& guest, bool may_be_fetched) {
  const Tile& host = *guest.host;
  guest.is_zeroed = std::ranges::any_of(host.guards, [&](const Guard& guard) {
    return guard.kind == Guard::Kind::Terms && ir::uses(guard.bound.holds(), host.matrix->vars[2]);
  });
  if (guest.region.empty()) return;
  const int element_bytes = guest.stage.tensor->type.bits() / 8;
  const std::int64_t bytes = guest.region.back().size() * element_bytes;
  const Unit unit = host.matrix->unit;
  if (unit == Unit::Mma && !host.matrix->keeps_order) return;
  if (unit == Unit::Mma && guest.lines() == 1) {
    const std::int64_t length = guest.region.back().size();
    if (length > kLongestBox && length % kLongestBox == 0) guest.panel = kLongestBox;
  } else if (unit == Unit::Wgmma ||
             (may_be_fetched && unit == Unit::Mma && bytes % 32 == 0 && guest.lines() % 8 == 0)) {
    guest.swizzle_bytes = static_cast<int>(std::gcd(bytes, kWidestSwizzle));
    if (guest.swizzle_bytes < 32) {
      refuse_tensorize(host,
                       fmt::format("the rows of {} have {} bytes, which is no multiple of 32.",
                                   guest.stage.name(), bytes));
    }
    if (guest.swizzle_bytes < bytes) guest.panel = guest.swizzle_bytes / element_bytes;
  } else if (bytes % 32 == 0) {
    // Rows that are an odd number of accesses apart spread over the banks.
    guest.padding = 16 / element_bytes;
  }
}

std::pair<ir::Place, ir::Rows> find_operand(const TileKernel& kernel, int side, int first,
                                            int depth, arith::Analyzer& analyzer) {
  const Tile& root = kernel.tiles.front();
  const Matrix& matrix = *root.matrix;
  const Expr& operand = matrix.operands.at(side);
  const Tile* held = tile_of(kernel, operand);
  if (held == nullptr || held->region.empty() || !held->covers_reads ||
      !schedule::unproved_bounds(operand->operands, operand->tensor->shape, analyzer).empty()) {
    refuse_tensorize(root, fmt::format("{} must be a plain read of a shared stage of {}, placed in "
                                       "this one. Use cache_read, on a stage of that type.",
                                       ir::print_briefly(operand), operand->type.name()));
  }
  const int bytes = operand->type.bits() / 8;
  const Expr across = ir::make_counter(
      "across", ir::make_index(side == 0 ? matrix.shape.rows : matrix.shape.columns));
  const Expr along = ir::make_counter("along", ir::make_index(matrix.shape.depth));
  const Expr slot = held->slot_of(index_of(root, operand)) * bytes;
  const auto offset = [&](const Operand& row, const Operand& step) {
    const Expr zero = ir::make_index(0);
    return analyzer.simplify(ir::substitute(slot, {{matrix.vars.at(side), zero + row + first},
                                                   {matrix.vars.at(1 - side), zero},
                                                   {matrix.vars[2], zero + step + depth}}));
  };
  const Expr origin = offset(0, 0);
  ir::Rows rows = {static_cast<int>(held->pitch()) * bytes,
                   !ir::is_int(analyzer.simplify(offset(0, 1) - origin), bytes)};
  if (rows.transposed && held->panel != 0)
    rows.panel = static_cast<int>(held->lines()) * rows.pitch;
  const int unit = std::gcd(static_cast<int>(analyzer.alignment(origin, 16)), rows.pitch);
  const int run = bytes * (rows.transposed ? static_cast<int>(*ir::as_int(across->variable->extent))
                                           : matrix.shape.depth);
  bool fits =
      unit >= std::min(run, 16) &&
      ir::is_int(
          analyzer.simplify(offset(across, along) - origin - rows.offset(across, along, bytes)), 0);
  if (matrix.unit == Unit::Wgmma) {
    // The swizzle repeats every eight rows.
    fits = fits && (bytes == 2 || !rows.transposed) &&
           analyzer.proves(floordiv(origin, rows.pitch) % 8 == 0);
  }
  if (!fits) {
    refuse_tensorize(root,
                     fmt::format("the instruction cannot read {} where it lies. It wants aligned, "
                                 "dense rows; for 8-bit types on wgmma, along the reduction.",
                                 ir::print_briefly(operand)));
  }
  return {{held->buffer, analyzer.simplify(floordiv(origin, unit)), unit}, rows};
}

bool is_zero_outside(const TileKernel& kernel, int side, const Guard& guard,
                     const Bindings& bindings, arith::Analyzer& analyzer) {
  const Tile& root = kernel.tiles.front();
  const Expr& operand = root.matrix->operands.at(side);
  const Tile* held = tile_of(kernel, operand);
  if (held == nullptr || !held->is_zeroed || !held->covers_reads) return false;
  const std::vector<Expr> index = index_of(root, operand);
  const std::vector<Expr> shape = bindings.shape_of(operand->tensor);
  const Expr excess = guard.bound.value - guard.bound.limit;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    if (ir::is_int(analyzer.simplify(index[axis] - shape[axis] - excess), 0)) return true;
  }
  return false;
}

}  // namespace lanewise::tile
