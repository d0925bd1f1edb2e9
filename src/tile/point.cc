#include "tile/point.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "define/extent.h"
#include "ir/rewrite.h"
#include "schedule/reductions.h"
#include "schedule/shape.h"
#include "tile/runs.h"

namespace lanewise::tile {
namespace {

using ir::Op;

/// The stage's axes that a read uses.
schedule::AxisSet axes_in(const Expr& read, const schedule::Stage& stage) {
  const std::vector<Expr> axes = schedule::all_axes(stage);
  schedule::AxisSet set = 0;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const std::size_t rank = stage.axes.size();
    const std::size_t bit = axis < rank ? axis : schedule::kFirstReduceBit + axis - rank;
    if (ir::uses(read, axes[axis])) set |= schedule::AxisSet{1} << bit;
  }
  return set;
}

/// The elements of each aligned run that the thread which writes `slot` writes all of.
std::int64_t owned_run(const Tile& tile, const Expr& slot, const Expr& lane,
                       arith::Analyzer& analyzer) {
  const auto divides = [](const Loop& loop) {
    return loop.mark == Mark::Block || (loop.mark == Mark::Thread && !loop.reduces);
  };
  if (tile.space() == ir::Space::Local || std::ranges::none_of(tile.loops, divides))
    return kOwnsAll;
  if (!slot.defined()) return 1;
  ir::ExprSet fixed;
  ir::visit(slot, [&](const Expr& node) { fixed.insert(node); });
  fixed.erase(lane);
  for (const Loop& loop : tile.loops) {
    // An update's index may hold loaded values, which change with any loop but the lanes.
    if (!tile.stage.is_update() && !divides(loop) && loop.extent->op == Op::Const)
      fixed.erase(loop.var);
  }
  const std::int64_t width = tile.stage.tensor->type.lanes();
  return layout::covered_run(analyzer.simplify(slot), fixed, 1024, analyzer) * (width & -width);
}

}  // namespace

Point::Point(Context& context, const Tile& tile, const Loop* loop, std::vector<Guard> guards,
             arith::Analyzer& facts, ir::Block& out)
    : context_(context),
      tile_(tile),
      lanes_(loop, context.analyzer),
      guards_(std::move(guards)),
      facts_(facts),
      out_(out),
      variables_(tile.values),
      slot_(tile.slot),
      scalars_(lanes_.count() + 1) {}

std::vector<Bound> Point::bounds(Guard::Kind kind) const {
  std::vector<Bound> bounds;
  for (const Guard& guard : guards_) {
    if (guard.kind == kind) bounds.push_back(guard.bound);
  }
  return bounds;
}

void Point::fix(const ir::ExprMap<Expr>& values) {
  const auto fixed = [&](Expr& expr) {
    if (expr.defined()) expr = context_.analyzer.simplify(ir::substitute(expr, values));
  };
  for (auto& [variable, value] : variables_) fixed(value);
  for (Guard& guard : guards_) {
    fixed(guard.bound.value);
    fixed(guard.bound.limit);
  }
  fixed(slot_);
}

Expr Point::zeroed(const Expr& value, Guard::Kind kind) const {
  const Mask mask = lanes_.mask(bounds(kind));
  const Expr zero = ir::make_bits(value->type, 0);
  const Expr kept =
      mask.varies() ? where(mask.lanes(value->type.lanes(), lanes_.count()), value, zero) : value;
  return ir::is_int(mask.predicate, 1) ? kept : where(mask.predicate, kept, zero);
}

void Point::bind(const Expr& var, const Expr& value) {
  vectors_[var] = value;
  traits_[var] = {lanes_.count() > 1, lanes_.count() > 1};
}

Point::Traits Point::traits(const Expr& node) {
  if (const auto found = traits_.find(node); found != traits_.end()) return found->second;
  Traits result;
  if (const auto variable = variables_.find(node); variable != variables_.end()) {
    result.varies = lanes_.varies(variable->second);
  } else {
    for (const Expr& operand : node->operands) {
      const Traits part = traits(operand);
      result = {result.varies || part.varies, result.is_opaque || part.is_opaque};
    }
    if (node->op == Op::Read || node->op == Op::Reduce) result.is_opaque = result.varies;
  }
  return traits_[node] = result;
}

Expr Point::at(const Expr& node, int step) {
  if (!traits(node).varies) step = Lanes::kAny;
  ir::ExprMap<Expr>& done = scalars_[step + 1];
  if (const auto found = done.find(node); found != done.end()) return found->second;
  Expr result = compute_at(node, step);
  return done[node] = std::move(result);
}

Expr Point::compute_at(const Expr& node, int step) {
  if (const auto found = variables_.find(node); found != variables_.end()) {
    return lanes_.at(found->second, step);
  }
  if (node->op == Op::Const) return node;
  if (node->op == Op::Reduce) return reduce(node, step);
  if (node->op == Op::Read && step == Lanes::kAny) return read(node);
  if (node->op == Op::Read || node->op == Op::Var) {
    const int width = node->type.lanes();
    return slice(node->op == Op::Var ? vectors_.at(node) : value(node), std::max(step, 0) * width,
                 width);
  }
  std::vector<Expr> operands;
  for (const Expr& operand : node->operands) operands.push_back(at(operand, step));
  if (node->op == Op::Checked) return where(operands[0], operands[1], ir::make_bits(node->type, 0));
  return ir::remake(node, std::move(operands));
}

Expr Point::value(const Expr& expr) {
  if (const auto found = vectors_.find(expr); found != vectors_.end()) return found->second;
  Expr result = compute_all(expr);
  return vectors_[expr] = std::move(result);
}

Expr Point::compute_all(const Expr& node) {
  const int steps = lanes_.count();
  const auto for_each_step = [&](const auto& part) {
    std::vector<Expr> parts;
    parts.reserve(steps);
    for (int step = 0; step < steps; ++step) parts.push_back(part(step));
    return join(parts);
  };
  const auto has_index_type = [](const Expr& expr) { return ir::is_index(expr->type); };
  if (!traits(node).is_opaque || node->op == Op::Reduce || has_index_type(node) ||
      (node->op != Op::Read && std::ranges::any_of(node->operands, has_index_type))) {
    return for_each_step([&](int step) { return at(node, step); });
  }
  const DType type = node->type.with_lanes(node->type.lanes() * steps);
  if (node->op == Op::Read) {
    const Expr loaded = read(node);
    return loaded->type == type ? loaded : join(std::vector<Expr>(steps, loaded));
  }
  if (node->op == Op::Lookup) {
    return ir::make(Op::Lookup, {node->operands[0], value(node->operands[1])});
  }
  std::vector<Expr> operands;
  for (const Expr& operand : node->operands) operands.push_back(value(operand));
  if (node->op == Op::Checked) {
    const Expr inside = for_each_step([&](int step) {
      return join(std::vector<Expr>(node->type.lanes(), ir::make_lane(operands[0], step)));
    });
    return where(inside, operands[1], ir::make_bits(type, 0));
  }
  if (node->op == Op::Cast || node->op == Op::CastSaturate || node->op == Op::Reinterpret) {
    return ir::make(node->op, type, operands[0]);
  }
  if (ir::is_lanewise(node->op)) return ir::make(node->op, std::move(operands));
  return for_each_step([&](int step) {
    std::vector<Expr> parts = operands;
    for (Expr& part : parts) {
      const int width = part->type.lanes() / steps;
      part = slice(part, step * width, width);
    }
    return ir::remake(node, std::move(parts));
  });
}

Expr Point::reduce(const Expr& node, int step) {
  const auto [reducer, result] = schedule::to_reducer(node);
  const DType type = reducer.total->type;
  const auto total = ir::make_buffer("total", ir::Space::Local, type.element(), type.lanes());
  const Expr first = ir::make_index(0);

  std::vector<Guard> guards = guards_;
  for (Guard& guard : guards) guard.bound = lanes_.at(std::vector{guard.bound}, step)[0];
  if (step == Lanes::kAny && lanes_.count() > 1) {
    // One run serves all the steps, so it may read wherever any of them may.
    for (Guard& guard : guards) {
      const Expr margin = guard.bound.limit - guard.bound.value;
      guard.bound = {ir::make_index(0), lanes_.at(margin, 0)};
      for (int other = 1; other < lanes_.count(); ++other) {
        guard.bound.limit = maximum(guard.bound.limit, lanes_.at(margin, other));
      }
    }
  }
  ir::Block body;
  Point inner(context_, tile_, nullptr, std::move(guards), facts_, body);
  ir::visit(node, [&](const Expr& part) {
    if (variables_.contains(part) || (part->op == Op::Var && vectors_.contains(part))) {
      inner.variables_[part] = at(part, step);
    }
  });
  // Otherwise an argmax would find its maximum again for each term.
  for (const auto& [part, when] : schedule::uses_in(reducer.term)) {
    const auto changes = [&](const Expr& axis) { return ir::uses(part, axis); };
    if (part->op != Op::Reduce || std::ranges::any_of(reducer.axes, changes)) continue;
    if (!schedule::may_stray(part, facts_)) inner.variables_[part] = at(part, step);
  }
  std::vector<Expr> counters;
  for (const Expr& axis : reducer.axes) {
    const Expr& counter = counters.emplace_back(
        ir::make_counter(axis->variable->name, at(schedule::extent_of(axis), step)));
    inner.variables_.merge(
        schedule::bind_axes({axis}, {at(schedule::start_of(axis), step) + counter}));
  }
  if (checked_reductions_.contains(node)) inner.check(reducer.term);
  const Expr sum = accumulate(reducer.op, inner.load(total, type, first), reducer.term,
                              [&](const Expr& expr) { return inner.value(expr); });
  inner.store(total, first, sum);
  for (const Expr& counter : std::views::reverse(counters)) {
    ir::For loop = {counter, counter->variable->extent, std::move(body)};
    body = {std::move(loop)};
  }

  store_owned(total, first, schedule::identity_of(reducer.op, type), out_);
  append(out_, std::move(body));
  const Expr loaded = load_lanes(total, first, type.lanes(), "total", out_);
  return ir::substitute(result, {{reducer.total, loaded}});
}

bool Point::is_regular(const std::vector<Expr>& index) {
  return std::ranges::none_of(index, [&](const Expr& e) { return traits(e).is_opaque; });
}

Element Point::element_of(const Tensor& tensor, const std::vector<Expr>& index, int step) {
  std::vector<Expr> positions = index;
  for (Expr& position : positions) position = at(position, step);
  const Tile* held = context_.kernel.find(tensor);
  Element element;
  element.slot = held != nullptr ? held->slot_of(positions)
                                 : flatten(positions, context_.bindings.shape_of(tensor));
  for (const Bound& bound : schedule::unproved_bounds(index, tensor->shape, facts_)) {
    element.checks.push_back({at(bound.value, step), at(bound.limit, step)});
  }
  return element;
}

Expr Point::read(const Expr& node) {
  const Tile* held = context_.kernel.find(node->tensor);
  const schedule::AxisSet axes = axes_in(node, tile_.stage);
  const ir::Buffer buffer =
      held != nullptr ? held->buffer : context_.bindings.buffer_of(node->tensor);
  std::vector<Bound> guards;
  for (const Guard& guard : guards_) {
    // An idle thread of an update must not read the element that another writes.
    const bool matters =
        (guard.axes & axes) != 0 || guard.axes == Guard::kEveryRead || buffer == tile_.buffer;
    if (matters && (held == nullptr || !held->covers_reads)) guards.push_back(guard.bound);
  }
  const auto element = [&](int step) {
    Element wanted = element_of(node->tensor, node->operands, step);
    wanted.guards = lanes_.at(guards, step);
    return wanted;
  };
  return gather(
      lanes_.accesses(buffer, node->type.lanes(), true, is_regular(node->operands), element),
      node->type);
}

Expr Point::gather(const std::vector<Piece>& pieces, DType type) {
  if (pieces.size() > 1) return load_in_runs(pieces, type, context_.analyzer, out_);
  Expr value = ir::make_value(type.with_lanes(type.lanes() * pieces[0].steps),
                              pieces[0].address.buffer->name + "_value");
  out_.emplace_back(ir::Load{value, pieces[0].address});
  return value;
}

void Point::scatter(const std::vector<Piece>& pieces, const Expr& value, std::int64_t owned) {
  const int width = value->type.lanes() / lanes_.count();
  const std::string limit =
      fmt::format("a thread is proved to own only {} neighbouring element{} of {}", owned,
                  owned > 1 ? "s" : "", tile_.stage.name());
  for (const Piece& piece : pieces) {
    out_.emplace_back(ir::Store{
        piece.address, slice(value, piece.first * width, piece.steps * width), owned, limit});
  }
}

Expr Point::load(const ir::Buffer& buffer, DType type, const Expr& slot) {
  const auto element = [&](int step) { return Element{lanes_.at(slot, step), {}, {}}; };
  return gather(lanes_.accesses(buffer, type.lanes(), true, true, element), type);
}

void Point::store(const ir::Buffer& buffer, const Expr& slot, const Expr& value) {
  const auto element = [&](int step) { return Element{lanes_.at(slot, step), {}, {}}; };
  if (!lanes_.varies(slot)) {
    store_owned(buffer, slot * value->type.lanes(), value, out_);
    return;
  }
  const int width = value->type.lanes() / lanes_.count();
  scatter(lanes_.accesses(buffer, width, false, true, element), value, kOwnsAll);
}

void Point::store_result(const Expr& value) {
  const schedule::Stage& stage = tile_.stage;
  std::vector<Bound> guards = bounds(Guard::Kind::Points);
  std::ranges::copy(bounds(Guard::Kind::Writers), std::back_inserter(guards));
  const auto element = [&](int step) {
    Element wanted = stage.is_update() ? element_of(stage.tensor, stage.index, step)
                                       : Element{lanes_.at(slot_, step), {}, {}};
    wanted.guards = lanes_.at(guards, step);
    return wanted;
  };
  if (stage.is_update()) {
    for (const Expr& position : stage.index) check(position);
    require(schedule::all_hold(schedule::unproved_bounds(stage.index, stage.tensor->shape, facts_)),
            fmt::format("{} writes out of bounds for the shape {}", stage.name(),
                        define::print_shape(stage.tensor->shape)));
  }
  const bool regular = is_regular(stage.index);
  const Expr slot = regular ? element(Lanes::kAny).slot : Expr();
  scatter(lanes_.accesses(tile_.buffer, stage.tensor->type.lanes(), false, regular, element), value,
          owned_run(tile_, slot, lanes_.var(), context_.analyzer));
}

void Point::check(const Expr& expr) {
  for (const auto& [node, when] : schedule::uses_in(expr)) {
    if (node->op == Op::Reduce) {
      if (ir::is_int(when, 1)) checked_reductions_.insert(node);
      continue;
    }
    const Expr inside = node->op == Op::Checked ? node->operands[0]
                                                : schedule::all_hold(schedule::unproved_bounds(
                                                      node->operands, node->tensor->shape, facts_));
    if (ir::is_int(inside, 1)) continue;
    require(ir::is_int(when, 1) ? inside : ~when | inside,
            fmt::format("{} reads {} out of bounds for the shape {}", tile_.stage.name(),
                        node->tensor->name, define::print_shape(node->tensor->shape)));
  }
}

void Point::require(const Expr& condition, const std::string& message) {
  if (ir::is_int(condition, 1)) return;
  std::vector<Bound> guards(guards_.size());
  std::ranges::transform(guards_, guards.begin(), &Guard::bound);
  const Expr active = schedule::all_hold(guards);
  const Expr holds = value(condition);
  Expr all = ir::make_bool(true);
  for (int step = 0; step < lanes_.count(); ++step) {
    all = all & (~lanes_.at(active, step) | ir::make_lane(holds, step));
  }
  out_.emplace_back(ir::Check{all, message});
}

void append(ir::Block& out, ir::Block more) { std::ranges::move(more, std::back_inserter(out)); }

Expr load_lanes(const ir::Buffer& buffer, const Operand& index, int lanes, std::string name,
                ir::Block& out) {
  Expr value = ir::make_value(buffer->type.with_lanes(lanes), std::move(name));
  out.emplace_back(ir::Load{value, {buffer, ir::make_index(0) + index, {}, {}}});
  return value;
}

void store_owned(const ir::Buffer& buffer, const Operand& index, const Expr& value,
                 ir::Block& out) {
  out.emplace_back(ir::Store{{buffer, ir::make_index(0) + index, {}, {}}, value, kOwnsAll, {}});
}

void repeat(const Expr& var, bool unroll, ir::Block body, ir::Block& out) {
  const Expr& extent = var->variable->extent;
  if (!unroll) {
    out.emplace_back(ir::For{var, extent, std::move(body)});
    return;
  }
  for (std::int64_t step = 0; step < *ir::as_int(extent); ++step) {
    append(out, ir::substitute(body, {{var, ir::make_index(step)}}));
  }
}

Expr accumulate(Op op, const Expr& total, const Expr& term,
                const std::function<Expr(const Expr&)>& value_of) {
  if (op == Op::Add && term->op == Op::Mul && term->type.is_float()) {
    const Expr first = value_of(term->operands[0]);
    return fma(first, value_of(term->operands[1]), total);
  }
  // The instruction adds to whatever it is given.
  if (op == Op::Add && term->op == Op::Dot4 && ir::is_int(term->operands[2], 0) &&
      !total->type.is_vector()) {
    const Expr first = value_of(term->operands[0]);
    return dot4(first, value_of(term->operands[1]), total);
  }
  return ir::make(op, {total, value_of(term)});
}

}  // namespace lanewise::tile
