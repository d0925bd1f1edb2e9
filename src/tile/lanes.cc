#include "tile/lanes.h"

#include <algorithm>

#include "ir/rewrite.h"

namespace lanewise::tile {
namespace {

std::vector<Bound> all_bounds(const Element& element) {
  std::vector<Bound> bounds = element.guards;
  bounds.insert(bounds.end(), element.checks.begin(), element.checks.end());
  return bounds;
}

Expr unless_true(const Expr& predicate) { return ir::is_int(predicate, 1) ? Expr() : predicate; }

}  // namespace

Expr slice(const Expr& vector, int first, int count) {
  if (count == vector->type.lanes()) return vector;
  std::vector<Expr> lanes;
  lanes.reserve(count);
  for (int lane = first; lane < first + count; ++lane) lanes.push_back(ir::make_lane(vector, lane));
  return ir::make(ir::Op::Vector, std::move(lanes));
}

Expr join(const std::vector<Expr>& parts) {
  if (parts.size() == 1) return parts[0];
  std::vector<Expr> lanes;
  for (const Expr& part : parts) {
    for (int lane = 0; lane < part->type.lanes(); ++lane)
      lanes.push_back(ir::make_lane(part, lane));
  }
  const DType type = lanes[0]->type.with_lanes(static_cast<int>(lanes.size()));
  const auto is_first = [&](const Expr& lane) { return ir::same(lane, lanes[0]); };
  return std::ranges::all_of(lanes, is_first) ? ir::make(ir::Op::Broadcast, type, lanes[0])
                                              : ir::make(ir::Op::Vector, std::move(lanes));
}

Expr Mask::at(int step) const {
  if (!count.defined()) return each.empty() ? ir::make_bool(true) : each[step];
  return each.empty() ? step < count : (step < count) & each[step];
}

Expr Mask::lanes(int lanes, int steps) const {
  std::vector<Expr> kept;
  for (int step = 0; step < steps; ++step) kept.insert(kept.end(), lanes / steps, at(step));
  return join(kept);
}

Lanes::Lanes(const Loop* loop, arith::Analyzer& analyzer) : analyzer_(analyzer) {
  if (loop == nullptr) return;
  var_ = loop->var;
  count_ = static_cast<int>(*ir::as_int(loop->extent));
}

bool Lanes::varies(const Expr& expr) const { return var_.defined() && ir::uses(expr, var_); }

Expr Lanes::at(const Expr& expr, int step) const {
  if (step == kAny || !var_.defined()) return expr;
  return ir::substitute(expr, {{var_, ir::make_index(step)}});
}

std::vector<Bound> Lanes::at(std::vector<Bound> bounds, int step) const {
  for (Bound& bound : bounds) bound = {at(bound.value, step), at(bound.limit, step)};
  return bounds;
}

bool Lanes::steps_by_one(const Expr& index) const {
  return ir::is_int(analyzer_.simplify(index - at(index, 0) - var_), 0);
}

Mask Lanes::mask(const std::vector<Bound>& bounds) const {
  Mask mask;
  for (const Bound& bound : bounds) {
    const Expr holds = analyzer_.simplify(bound.holds());
    const Expr excess = bound.value - bound.limit;
    if (!varies(holds)) {
      mask.predicate = analyzer_.simplify(mask.predicate & holds);
    } else if (steps_by_one(excess)) {
      const Expr room = -at(excess, 0);
      mask.count = analyzer_.simplify(mask.count.defined() ? minimum(mask.count, room) : room);
    } else {
      mask.each.resize(count_, ir::make_bool(true));
      for (int step = 0; step < count_; ++step) mask.each[step] = mask.each[step] & at(holds, step);
    }
  }
  return mask;
}

std::optional<Piece> Lanes::single_access(const ir::Buffer& buffer, int width, bool is_load,
                                          const Element& element) const {
  const Expr slot = analyzer_.simplify(element.slot);
  const Mask inside = mask(all_bounds(element));
  if (!varies(slot)) {
    if (count_ > 1 && (!is_load || mask(element.checks).varies())) return std::nullopt;
    Expr any = inside.at(0);
    for (int step = 1; step < std::ssize(inside.each); ++step) any = any | inside.at(step);
    const Expr predicate = analyzer_.simplify(inside.predicate & any);
    return Piece{{buffer, slot * width, unless_true(predicate), {}}, 0, 1};
  }
  if (!inside.each.empty() || !steps_by_one(slot)) return std::nullopt;
  const Expr count = inside.count.defined() ? inside.count * width : Expr();
  return Piece{{buffer, at(slot, 0) * width, unless_true(inside.predicate), count}, 0, count_};
}

std::vector<Piece> Lanes::accesses(const ir::Buffer& buffer, int width, bool is_load,
                                   bool is_regular,
                                   const std::function<Element(int step)>& element) const {
  if (is_regular) {
    if (auto piece = single_access(buffer, width, is_load, element(kAny))) return {*piece};
  }
  std::vector<Piece> pieces;
  for (int step = 0; step < count_; ++step) {
    const Element wanted = element(step);
    const Expr predicate = unless_true(schedule::all_hold(all_bounds(wanted)));
    pieces.push_back({{buffer, wanted.slot * width, predicate, {}}, step, 1});
  }
  return pieces;
}

}  // namespace lanewise::tile
