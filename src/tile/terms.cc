#include "tile/terms.h"

#include <fmt/format.h>

#include <algorithm>

#include "lanewise/error.h"
#include "schedule/reductions.h"
#include "tile/groups.h"

namespace lanewise::tile {
namespace {

constexpr int kDotLanes = 4;

/// The four bytes from step `first`, with zeros for the steps outside the mask.
Expr masked_bytes(const Expr& bytes, const Mask& mask, int first) {
  if (!mask.varies()) return bytes;
  if (mask.each.empty()) {
    const Expr kept = maximum(minimum(mask.count - first, kDotLanes), 0).astype(ir::uint32());
    const Expr dropped = ir::make_bits(ir::uint32(), 0xffffffff) << (kept * 8);
    return (bytes.reinterpret(ir::uint32()) & ~dropped).reinterpret(bytes->type);
  }
  std::vector<Expr> kept;
  for (int step = first; step < first + kDotLanes; ++step) kept.push_back(mask.at(step));
  return where(join(kept), bytes, 0);
}

Expr add_dots(const schedule::Reducer& reducer, Expr sum, const Mask& mask, Point& point) {
  const auto [left, right] = *dot_operands(reducer);
  const Expr a = point.value(left);
  const Expr b = point.value(right);
  for (int first = 0; first < point.lanes().count(); first += kDotLanes) {
    sum = dot4(masked_bytes(slice(a, first, kDotLanes), mask, first), slice(b, first, kDotLanes),
               sum);
  }
  return sum;
}

/// Each step is another term of one total. The mask goes on the terms: on the totals, it would
/// nest the condition of each step inside the next, for the simplifier to revisit.
Expr add_in_turn(const Tile& tile, Expr sum, const Mask& mask, Point& point) {
  if (Expr all = mask.varies() ? Expr() : add_groups(tile, sum, point); all.defined()) return all;
  const schedule::Reducer& reducer = *tile.stage.reducer;
  for (int step = 0; step < point.lanes().count(); ++step) {
    sum = accumulate(reducer.op, sum, reducer.term, [&](const Expr& expr) {
      const int width = expr->type.lanes();
      Expr part = slice(point.value(expr), step * width, width);
      if (!mask.varies()) return part;
      return where(mask.at(step), part, schedule::identity_of(reducer.op, part->type));
    });
  }
  return sum;
}

/// Each step has a total of its own.
Expr add_side_by_side(const schedule::Reducer& reducer, const Expr& sum, const Mask& mask,
                      Point& point) {
  const Expr next = accumulate(reducer.op, sum, reducer.term,
                               [&](const Expr& expr) { return point.value(expr); });
  return mask.varies() ? where(mask.lanes(sum->type.lanes(), point.lanes().count()), next, sum)
                       : next;
}

}  // namespace

Accumulator make_accumulator(const Tile& tile, const std::vector<Loop>& results) {
  const DType type = tile.stage.reducer->total->type;
  Accumulator total = {nullptr, 1, ir::make_index(0)};
  for (const Loop& loop : results) {
    const std::int64_t steps = ir::as_int(loop.extent).value_or(kMaxLocalBytes);
    total.count *= std::min(steps, kMaxLocalBytes);
    total.slot = total.slot * steps + loop.var;
    if (total.count * type.total_bits() / 8 > kMaxLocalBytes) {
      throw ScheduleError(fmt::format(
          "reorder puts {} inside the reduction, so a thread needs more than {} bytes of partial "
          "results. Split it by a small factor, and keep the outer part outside or bound.",
          loop.name, kMaxLocalBytes));
    }
  }
  total.buffer = ir::make_buffer(tile.stage.name() + ".total", ir::Space::Local, type.element(),
                                 total.count * type.lanes());
  return total;
}

void add_terms(const Tile& tile, const Loop* lanes, const Accumulator& total, Point& point) {
  const schedule::Reducer& reducer = *tile.stage.reducer;
  if (tile.stage.needed && reducer.needed) point.check(reducer.term);
  const Mask mask = point.lanes().mask(point.bounds(Guard::Kind::Terms));
  const Expr old = point.load(total.buffer, reducer.total->type, total.slot);
  const bool in_turn = lanes != nullptr && lanes->reduces;
  const Expr sum = !in_turn                    ? add_side_by_side(reducer, old, mask, point)
                   : lanes->mark == Mark::Dot4 ? add_dots(reducer, old, mask, point)
                                               : add_in_turn(tile, old, mask, point);
  point.store(total.buffer, total.slot, where(mask.predicate, sum, old));
}

}  // namespace lanewise::tile
