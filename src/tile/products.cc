// The tile of a group of threads is divided by the instruction's shape, which gives the
// instructions to issue. Where terms have scales, or the unit would truncate a long sum, each
// instruction's part goes through a partial total first:
//
//   partial = a[0] * b[0]; partial += a[1] * b[1]; ...
//   total += scale * partial
#include "tile/products.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "layout/fragment.h"
#include "tile/matrix.h"

namespace lanewise::tile {
namespace {

/// The longest run of terms that a truncating unit may sum.
constexpr int kLongestRun = 128;

ir::Place registers(const ir::Buffer& buffer, int first) {
  return {buffer, ir::make_index(first), 4};
}

Expr load(const ir::Buffer& buffer, int index, ir::Block& out) {
  return load_lanes(buffer, index, 1, buffer->name + "_value", out);
}

void store_zeros(const ir::Buffer& buffer, ir::Block& out) {
  const Expr zero = ir::make_bits(buffer->type, 0);
  for (int at = 0; at < buffer->size; ++at) store_owned(buffer, at, zero, out);
}

}  // namespace

Products::Products(Context& context, const Expr& thread)
    : context_(context),
      tile_(context.kernel.tiles.front()),
      matrix_(*tile_.matrix),
      member_(thread % matrix_.shape.threads),
      group_(floordiv(thread, matrix_.shape.threads)),
      each_(matrix_.shape.rows * matrix_.shape.columns / matrix_.shape.threads),
      total_(ir::make_buffer(tile_.stage.name() + ".total", ir::Space::Local,
                             matrix_.shape.total.type, each_ * parts(0) * parts(1))),
      held_(matrix_.shape.total.fragment) {
  const ir::MatrixShape& shape = matrix_.shape;
  if (matrix_.is_opaque()) {
    held_ = {{{shape.columns / each_, 1, each_}, {shape.rows, 0, 1}}, {{each_, 1, 1}}};
  }
  if (matrix_.keeps_order) held_ = layout::with_rows_together(held_);
  held_.elements.push_back({parts(1), 1, shape.columns});
  held_.elements.push_back({parts(0), 0, shape.rows});
}

int Products::parts(int direction) const {
  const ir::MatrixShape& shape = matrix_.shape;
  return matrix_.extents.at(direction) /
         std::array{shape.rows, shape.columns, shape.depth}.at(direction);
}

void Products::clear(ir::Block& out) const {
  if (!matrix_.is_opaque()) {
    store_zeros(total_, out);
    return;
  }
  for (int first = 0; first < total_->size; first += each_) {
    out.emplace_back(ir::Issue{target::clear_total(matrix_.shape), {registers(total_, first)}});
  }
}

Point Products::point_at(const std::array<Expr, 3>& position, const Loop* lanes,
                         const std::vector<Guard>& guards, ir::Block& out) {
  Point point(context_, tile_, lanes, guards, *facts_, out);
  ir::ExprMap<Expr> values;
  for (std::size_t at = 0; at < position.size(); ++at)
    values.emplace(matrix_.vars.at(at), position.at(at));
  point.fix(values);
  return point;
}

void Products::issue(const ir::Buffer& total, int first, const std::array<int, 3>& part, bool adds,
                     ir::Block& out) {
  ir::MatrixShape shape = matrix_.shape;
  shape.adds = adds;
  ir::Issue issue = {nullptr, {registers(total, first)}};
  for (int side = 0; side < 2; ++side) {
    if (!matrix_.is_shared.at(side)) {
      issue.operands.push_back(registers_.at(side)[part.at(side)][part[2]]);
      if (shape.late) out.emplace_back(ir::Issue{target::present_operand(), {}, issue.operands});
      continue;
    }
    const int size = side == 0 ? shape.rows : shape.columns;
    const auto [place, rows] = find_operand(context_.kernel, side, part.at(side) * size,
                                            part[2] * shape.depth, context_.analyzer);
    issue.places.push_back(place);
    (side == 0 ? shape.a : shape.b).shared = rows;
  }
  issue.instruction = target::multiply(matrix_.unit, shape);
  out.emplace_back(std::move(issue));
}

void Products::group(const ir::Buffer& total, ir::Block instructions, ir::Block& out) const {
  const auto around = [&](const auto& row, const ir::Buffer& held) {
    if (!matrix_.shape.late) return;
    out.emplace_back(
        ir::Issue{row(held->type, static_cast<int>(held->size)), {registers(held, 0)}});
  };
  // The last partial total is added before the next begins, so that they can share registers.
  around(target::open_multiplies, total_);
  append(out, std::move(instructions));
  around(target::await_multiplies, total);
}

void Products::promote(const std::vector<Expr>& scales, ir::Block& out) {
  const ir::Buffer partial =
      ir::make_buffer(tile_.stage.name() + ".partial", ir::Space::Local, total_->type, each_);
  const int run = target::truncates(matrix_.shape) ? kLongestRun / matrix_.shape.depth : parts(2);
  for (int part = 0; part < parts(0) * parts(1); ++part) {
    for (int start = 0; start < parts(2); start += run) {
      // Only late instructions have a form that ignores the old total.
      if (!matrix_.shape.late) store_zeros(partial, out);
      ir::Block instructions;
      for (int step = start; step < std::min(start + run, parts(2)); ++step) {
        issue(partial, 0, {part / parts(1), part % parts(1), step},
              step > start || !matrix_.shape.late, instructions);
      }
      group(partial, std::move(instructions), out);
      for (int at = 0; at < each_; ++at) {
        const int own = part * each_ + at;
        const Expr added = load(partial, at, out);
        const Expr old = load(total_, own, out);
        store_owned(total_, own,
                    scales.empty()            ? old + added
                    : total_->type.is_float() ? fma(scales[own], added, old)
                                              : old + scales[own] * added,
                    out);
      }
    }
  }
}

void Products::multiply(const std::vector<Guard>& guards, arith::Analyzer& facts, ir::Block& out) {
  facts_ = &facts;
  // Guards only ever fail from some depth on, so one that fails at the first fails throughout.
  Expr has_terms = ir::make_bool(true);
  std::vector<Guard> open;
  for (const Guard& guard : guards) {
    const bool is_of_terms = guard.kind == Guard::Kind::Terms;
    const Expr holds = context_.analyzer.simplify(guard.bound.holds());
    const bool is_whole = is_of_terms && !ir::uses(holds, matrix_.vars[2]);
    if (is_of_terms && (ir::uses(holds, matrix_.vars[0]) || ir::uses(holds, matrix_.vars[1]))) {
      refuse_tensorize(tile_, "the length of the reduction differs within the tile.");
    }
    if (is_whole) has_terms = has_terms & holds;
    if (!is_whole) open.push_back(guard);
    if (!is_of_terms || is_whole) continue;
    for (int side = 0; side < 2; ++side) {
      if (!matrix_.is_shared.at(side)) continue;
      find_operand(context_.kernel, side, 0, 0, context_.analyzer);
      if (is_zero_outside(context_.kernel, side, guard, context_.bindings, context_.analyzer))
        continue;
      refuse_tensorize(tile_,
                       "the reduction ends inside a tile, but not where its operands end. Split "
                       "it by factors that divide it.");
    }
  }
  if (!matrix_.scales.empty()) {
    // A step with no term must not let its scale, which may be anything, reach the total.
    Expr any = ir::make_bool(true);
    for (const Guard& guard : open) {
      if (guard.kind == Guard::Kind::Terms) any = any & guard.bound.holds();
    }
    has_terms = has_terms & ir::substitute(any, {{matrix_.vars[2], ir::make_index(0)}});
  }

  ir::Block body;
  const std::vector<Expr> scales = load_scales(open, body);
  for (int side = 0; side < 2; ++side) {
    if (!matrix_.is_shared.at(side)) registers_.at(side) = load_operand(side, open, body);
  }
  if (matrix_.promotes) {
    promote(scales, body);
  } else {
    ir::Block instructions;
    for (int step = 0; step < parts(2); ++step) {
      for (int part = 0; part < parts(0) * parts(1); ++part) {
        issue(total_, part * each_, {part / parts(1), part % parts(1), step}, true, instructions);
      }
    }
    group(total_, std::move(instructions), body);
  }
  out.emplace_back(ir::If{has_terms, std::move(body), {}});
}

/// Opaque totals reach their threads through shared memory, one instruction's at a time.
ir::Buffer Products::spill(ir::Block& out) {
  const int size = each_ * matrix_.shape.threads;
  const ir::Buffer scratch = ir::make_buffer(tile_.stage.name() + ".spilled", ir::Space::Shared,
                                             total_->type, context_.kernel.thread_count() * each_);
  ir::Buffer results = ir::make_buffer(tile_.stage.name() + ".results", ir::Space::Local,
                                       total_->type, total_->size);
  for (int first = 0; first < total_->size; first += each_) {
    out.emplace_back(ir::Issue{target::spill_total(matrix_.shape),
                               {registers(total_, first), {scratch, group_ * (size / 4), 16}}});
    out.emplace_back(ir::Barrier{});
    const Expr own = load_lanes(scratch, group_ * size + member_ * each_, each_, "own", out);
    out.emplace_back(ir::Barrier{});
    store_owned(results, first, own, out);
  }
  return results;
}

Held Products::finish(ir::Block& out) {
  return {matrix_.is_opaque() ? spill(out) : total_, held_, member_};
}

}  // namespace lanewise::tile
