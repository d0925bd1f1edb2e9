// A reduction that is computed once for each element of its stage becomes that stage's own. Others
// become stages, over just the axes that they use:
//
//   Y[i, j] = X[i, j] - max(X[i, k])      becomes      Y.max[i] = max(X[i, k])
//                                                      Y[i, j] = X[i, j] - Y.max[i]
//
// One that nothing would reuse, inside another that already has work for many threads, stays where
// it is and runs as a plain loop.
#include "schedule/reductions.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "define/operand.h"
#include "ir/number.h"
#include "ir/op.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "schedule/shape.h"

namespace lanewise::schedule {
namespace {

using ir::Op;
using ir::Reduction;

/// A stage with this many elements fills a device without help from its inner reductions.
constexpr std::int64_t kManyElements = 1 << 14;

std::vector<Expr> axes_of(const Expr& reduce) {
  return {reduce->operands.begin() + 1, reduce->operands.end()};
}

Reduction kind_of(const Expr& reduce) { return static_cast<Reduction>(reduce->immediate); }

Expr first_value(const Expr& axis) {
  const Expr& start = axis->variable->start;
  return start.defined() ? start : ir::make_int(ir::int32(), 0);
}

/// The same reduction over variables that nothing else uses.
Expr with_new_axes(const Expr& reduce) {
  ir::ExprMap<Expr> renamed;
  for (const Expr& axis : axes_of(reduce)) {
    renamed.emplace(axis, ir::make_var(axis->type, *axis->variable));
  }
  return ir::substitute(reduce, renamed);
}

/// The least position at which the maximum stands.
Expr expand_argmax(const Expr& reduce) {
  const Expr& value = reduce->operands[0];
  const std::vector<Expr> axes = axes_of(reduce);
  Expr position = axes[0];
  if (axes.size() > 1) {
    position = ir::make_int(ir::int32(), 0);
    for (const Expr& axis : axes)
      position = position * axis->variable->extent + (axis - first_value(axis));
  }
  Expr found = value == with_new_axes(ir::make_reduce(Reduction::Max, value, axes));
  if (value->type.is_float()) found = found | isnan(value);
  position = define::widen(position, value->type.lanes());
  return ir::make_reduce(Reduction::Min,
                         where(found, position, std::numeric_limits<std::int32_t>::max()), axes);
}

Expr remove_special_cases(const Expr& node) {
  if (node->op != Op::Reduce) return node;
  Expr reduce = kind_of(node) == Reduction::ArgMax ? expand_argmax(node) : node;
  const auto is_empty = [](const Expr& axis) { return ir::is_int(axis->variable->extent, 0); };
  if (std::ranges::none_of(axes_of(reduce), is_empty)) return reduce;
  const auto [reducer, value] = to_reducer(reduce);
  return ir::substitute(value, {{reducer.total, identity_of(reducer.op, reducer.total->type)}});
}

/// The axes that `expr` uses and does not reduce over: those in `first`, in order, then the others.
std::vector<Expr> free_axes(const Expr& expr, const std::vector<Expr>& first) {
  ir::ExprSet used;
  ir::ExprSet reduced;
  std::vector<Expr> others;
  ir::visit(expr, [&](const Expr& node) {
    if (node->op == Op::Reduce) reduced.insert(node->operands.begin() + 1, node->operands.end());
    if (define::has_role(node, ir::Role::ReduceAxis)) others.push_back(node);
    if (node->op == Op::Var) used.insert(node);
  });
  std::vector<Expr> axes;
  std::ranges::copy_if(first, std::back_inserter(axes),
                       [&](const Expr& axis) { return used.contains(axis); });
  std::ranges::copy_if(others, std::back_inserter(axes),
                       [&](const Expr& axis) { return !reduced.contains(axis); });
  return axes;
}

bool uses_every_axis(const Expr& expr, const std::vector<Expr>& axes) {
  return std::ranges::all_of(axes, [&](const Expr& axis) {
    return ir::is_int(axis->variable->extent, 1) || ir::uses(expr, axis);
  });
}

/// Those of `axes` that may have no step although each of `others` has one.
std::vector<Expr> maybe_empty(std::vector<Expr> axes, const std::vector<Expr>& others) {
  arith::Analyzer analyzer;
  std::erase_if(axes, [&](const Expr& axis) {
    const auto is_alike = [&](const Expr& other) {
      return ir::same(extent_of(other), extent_of(axis));
    };
    return std::ranges::any_of(others, is_alike) || analyzer.proves(0 < extent_of(axis));
  });
  return axes;
}

class Normalizer {
 public:
  Normalizer(State& state, Stage& stage) : state_(state), stage_(stage) {}

  void run() {
    for_each_expression(stage_, [](Expr& expr) { expr = ir::rewrite(expr, remove_special_cases); });
    for_each_expression(std::as_const(stage_), [&](const Expr& expr) { note_needed(expr, {}); });
    take_own_reduction();
    for_each_expression(stage_,
                        [&](Expr& expr) { expr = with_positions(extract(expr), analyzer_); });
    stage_.index = to_positions(stage_.index, stage_.tensor->shape, analyzer_);
    reset_loops(stage_);
  }

 private:
  /// `around` are the axes of the reductions that hold `expr`. One that may have no step may leave
  /// an inner reduction unused.
  void note_needed(const Expr& expr, const std::vector<Expr>& around) {
    for (const auto& [node, when] : uses_in(expr)) {
      if (node->op != Op::Reduce || !ir::is_int(when, 1)) continue;
      std::vector<Expr> axes = free_axes(node, stage_.axes);
      std::ranges::copy(axes_of(node), std::back_inserter(axes));
      if (maybe_empty(around, axes).empty() && needed_.insert(node).second) {
        note_needed(node->operands[0], axes);
      }
    }
  }

  void take_own_reduction() {
    const std::vector<Use> uses = uses_in(stage_.body);
    const auto is_inside_another = [&](const Expr& reduce) {
      const auto holds = [&](const Expr& other) { return ir::uses(other, reduce); };
      return std::ranges::any_of(stage_.index, holds) ||
             std::ranges::any_of(uses, [&](const Use& other) {
               return other.node->op == Op::Reduce && holds(other.node->operands[0]);
             });
    };
    for (const auto& [node, when] : std::views::reverse(uses)) {
      if (node->op != Op::Reduce || !uses_every_axis(node, stage_.axes) ||
          is_inside_another(node)) {
        continue;
      }
      auto [reducer, value] = to_reducer(node);
      reducer.needed = ir::is_int(when, 1);
      stage_.reducer = std::move(reducer);
      stage_.body = ir::substitute(stage_.body, {{node, value}});
      return;
    }
  }

  /// Inner reductions come first, so an outer one finds them gone or renamed.
  Expr extract(const Expr& expr) {
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    std::vector<Expr> operands;
    for (const Expr& operand : expr->operands) operands.push_back(extract(operand));
    Expr result = operands.empty() ? expr : ir::remake(expr, std::move(operands));
    if (expr->op == Op::Reduce) {
      const std::vector<Expr> axes = free_axes(result, stage_.axes);
      result = deserves_stage(result, axes) ? make_stage_of(result, axes, needed_.contains(expr))
                                            : with_new_axes(result);
    }
    return done_[expr] = result;
  }

  bool deserves_stage(const Expr& reduce, const std::vector<Expr>& axes) const {
    const auto is_scalar = [](const Expr& node) {
      return define::has_role(node, ir::Role::Scalar);
    };
    const auto has_shape = [&](const Expr& axis) {
      return !ir::contains(axis->variable->extent, is_scalar);
    };
    if (axes.size() > ir::kMaxRank || !std::ranges::all_of(axes, has_shape)) return false;
    const bool nested = !axes.empty() && define::has_role(axes.back(), ir::Role::ReduceAxis);
    if (!nested || !uses_every_axis(reduce, stage_.axes)) return true;
    double elements = 1;
    for (const Expr& axis : stage_.axes) {
      elements *= static_cast<double>(ir::as_int(axis->variable->extent).value_or(kManyElements));
    }
    return elements < kManyElements;
  }

  Expr make_stage_of(const Expr& reduce, const std::vector<Expr>& axes, bool needed) {
    std::vector<Expr> own_axes;
    std::vector<Expr> index;
    ir::ExprMap<Expr> renamed;
    for (const Expr& axis : axes) {
      const Expr& own = own_axes.emplace_back(make_axis(axis, ir::Role::Axis));
      const Expr start = first_value(axis);
      index.push_back(ir::is_int(start, 0) ? axis : axis - start);
      renamed.emplace(axis, ir::is_int(start, 0) ? own : own + start);
    }
    auto [reducer, value] = to_reducer(ir::substitute(reduce, renamed));
    reducer.term = with_positions(reducer.term, analyzer_);
    reducer.needed = needed;
    const std::string name = fmt::format("{}.{}", stage_.name(), ir::name_of(kind_of(reduce)));
    Stage part = make_stage(name, own_axes, value, std::move(reducer));
    excuse_when_empty(part, stage_);
    return ir::make_read(state_.add(std::move(part), &stage_).tensor, std::move(index));
  }

  State& state_;
  Stage& stage_;
  arith::Analyzer analyzer_;
  ir::ExprSet needed_;
  ir::ExprMap<Expr> done_;
};

}  // namespace

void add_stage(State& state, const Tensor& tensor) {
  Stage stage;
  stage.tensor = tensor;
  if (const auto* compute = std::get_if<ir::Compute>(&tensor->definition)) {
    stage.axes = compute->axes;
    stage.body = compute->body;
  } else if (const auto* update = std::get_if<ir::Update>(&tensor->definition)) {
    stage.axes = update->axes;
    stage.index = update->index;
    stage.body = update->value;
  } else {
    stage.reads = std::get<ir::Extern>(tensor->definition).source->reads;
    state.add(std::move(stage));
    return;
  }
  Normalizer(state, state.add(std::move(stage))).run();
}

void excuse_when_empty(Stage& part, const Stage& whole) {
  arith::Analyzer analyzer;
  const std::vector<Expr> axes = maybe_empty(whole.axes, all_axes(part));
  if (axes.empty() || !may_stray(part.reducer->term, analyzer)) return;
  for (const Expr& axis : axes)
    part.reducer->within.push_back({ir::make_index(0), extent_of(axis)});
}

Expr identity_of(Op op, DType type) {
  if (op == Op::Add) return ir::make_bits(type, 0);
  if (type.is_float()) {
    const double infinity = op == Op::Min ? INFINITY : -INFINITY;
    return ir::make_bits(type, ir::encode_float(type.format(), infinity));
  }
  const std::uint64_t ones = ~std::uint64_t{0} >> (64 - type.bits());
  const std::uint64_t highest = type.is_signed_integer() ? ones >> 1 : ones;
  return ir::make_bits(type, op == Op::Min ? highest : ones ^ highest);
}

std::pair<Reducer, Expr> to_reducer(const Expr& reduce) {
  const Reduction kind = kind_of(reduce);
  const Op op = kind == Reduction::Max ? Op::Max : kind == Reduction::Min ? Op::Min : Op::Add;
  const DType type = reduce->type;
  DType wide = type.element();
  if (type.bits() < 32) wide = type.is_float() ? ir::float32() : ir::int32();
  const Expr total = ir::make_value(wide.with_lanes(type.lanes()), "total");
  // Only the extremum of nothing lies outside the type; it becomes the nearest value.
  const bool has_infinity = type.is_float() && type.format().specials == Specials::Ieee;
  const bool saturate = op != Op::Add && !has_infinity && wide != type.element();
  const Expr value = type.is_bool() ? 0 < total : total.astype(type, saturate);
  return {{op,
           reduce->operands[0].astype(wide),
           axes_of(reduce),
           {},
           total,
           true,
           kind == Reduction::FastSum},
          value};
}

std::optional<std::pair<Expr, Expr>> dot_operands(const Reducer& reducer) {
  const Expr& term = reducer.term;
  const bool is_word = term->type == ir::int32() || term->type == ir::uint32();
  if (reducer.op != Op::Add || term->op != Op::Mul || !is_word) return std::nullopt;
  const auto byte_of = [](const Expr& factor) {
    const Expr& narrow = factor->op == Op::Cast ? factor->operands[0] : factor;
    const DType type = narrow->type;
    const bool fits = type.is_integer() && type.bits() <= 8;
    return fits ? narrow.astype(ir::integer(8, type.is_signed_integer())) : Expr();
  };
  const Expr a = byte_of(term->operands[0]);
  const Expr b = byte_of(term->operands[1]);
  if (!a.defined() || !b.defined()) return std::nullopt;
  return std::pair(a, b);
}

ScheduleError not_a_dot_product(const Stage& stage) {
  return ScheduleError(fmt::format(
      "tensorize({}, \"dp4a\"): the term is {}. It must be the sum of a product of two integers of "
      "at most 8 bits, each converted to int32 or uint32.",
      stage.name(), ir::print_briefly(stage.reducer->term)));
}

}  // namespace lanewise::schedule
