// The walk over an expression, and the rules that look at one node and its simplified operands.
#include <algorithm>
#include <bit>

#include "arith/scope.h"
#include "ir/evaluate.h"

namespace lanewise::arith {
namespace {

using ir::Op;

/// An arm is simplified again under its condition only up to this depth, and only so many arms
/// within one: shared operands would otherwise be visited once for every path to them.
constexpr int kDeepestArm = 32;
constexpr int kMostArms = 12;

/// Whether a condition says anything about indices.
bool bounds_an_index(const Expr& condition, int depth = 8) {
  if (is_comparison(condition->op)) return is_scalar_index(condition->operands[0]);
  if (depth == 0 || condition->type != ir::boolean()) return false;
  return std::ranges::any_of(condition->operands,
                             [&](const Expr& part) { return bounds_an_index(part, depth - 1); });
}

bool is_not_of(const Expr& a, const Expr& b) {
  return a->op == Op::Not && ir::same(a->operands[0], b);
}

}  // namespace

Expr Scope::simplify(const Expr& expr) {
  if (expr->op == Op::Const) return expr;
  if (is_unaffected(expr)) return parent_->simplify(expr);
  if (const auto found = simplified_.find(expr); found != simplified_.end()) return found->second;
  Expr result = apply_rules(ir::fold(ir::remake(expr, simplify_operands(expr))));
  simplified_.try_emplace(result, result);
  return simplified_[expr] = result;
}

std::vector<Expr> Scope::simplify_operands(const Expr& expr) {
  std::vector<Expr> operands = expr->operands;
  const Op op = expr->op;
  const bool is_logic = (op == Op::And || op == Op::Or) && expr->type == ir::boolean();
  // The axes of a reduction must stay variables.
  const std::size_t count = op == Op::Reduce ? 1 : operands.size();
  for (std::size_t at = 0; at < count; ++at) {
    operands[at] = at > 0 && (is_logic || op == Op::Where)
                       ? simplify_arm(operands[at], operands[0], op != Op::Or && at == 1)
                       : simplify(operands[at]);
  }
  return operands;
}

Expr Scope::simplify_arm(const Expr& arm, const Expr& condition, bool holds) {
  int& left = context_.arms_left;
  if (left == 0 || context_.arm_steps_left <= 0 || arm->op == Op::Const ||
      std::max(arm->depth, condition->depth) > kDeepestArm || !bounds_an_index(condition) ||
      (context_.traits_of(arm).variables & context_.traits_of(condition).variables) == 0) {
    return simplify(arm);
  }
  const bool outermost = left < 0;
  left = outermost ? kMostArms : left - 1;
  Expr result = assuming(holds ? condition : ir::make(Op::Not, {condition})).simplify(arm);
  if (outermost) left = -1;
  return result;
}

Expr Scope::apply_rules(const Expr& expr) {
  const Op op = expr->op;
  if (op == Op::Const) return expr;
  if (op == Op::Checked) return ir::is_int(expr->operands[0], 1) ? expr->operands[1] : expr;
  const auto decide = [&](const Expr& node) {
    const Range values = range(node);
    return is_point(values) ? ir::make_int(node->type, values.min) : node;
  };
  if (const Expr decided = decide(expr); !ir::same(decided, expr)) return decided;
  if (!ir::is_lanewise(op)) return expr;
  if (op == Op::Where) return where_rules(expr);
  const Expr& first = expr->operands[0];
  if (expr->type.is_float() || first->type.is_float()) return expr;
  try {
    if (op == Op::Cast || op == Op::CastSaturate) return cast_rules(expr);
    if (first->type.is_bool()) return logic_rules(expr);
    if (is_comparison(op)) {
      return decide(is_scalar_index(first) ? compare_indices(expr) : compare_integers(expr));
    }
    return is_scalar_index(expr) ? decide(index_rules(expr)) : integer_rules(expr);
  } catch (const TooLarge&) {
    return expr;
  }
}

Expr Scope::index_rules(const Expr& expr) {
  const Expr& a = expr->operands[0];
  const Expr& b = expr->operands.back();
  const std::int64_t constant = ir::as_int(b).value_or(-1);
  const auto by_power = [&](Op op) {
    if (constant < 0 || constant > 30) return expr;
    return index_rules(ir::make(op, {a, ir::make_index(std::int64_t{1} << constant)}));
  };
  switch (expr->op) {
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Neg:
      return build(recombine(polynomial(expr)));
    case Op::FloorDiv:
      return build(divide(a, b).quotient);
    case Op::FloorMod:
      return build(divide(a, b).remainder);
    case Op::Shl:
      return by_power(Op::Mul);
    case Op::Shr:
      return by_power(Op::FloorDiv);
    case Op::And:
      if (constant < 0 || constant >= kNarrowIndex.max ||
          !std::has_single_bit(static_cast<std::uint64_t>(constant) + 1)) {
        return integer_rules(expr);
      }
      return build(divide(a, ir::make_index(constant + 1)).remainder);
    case Op::Min:
    case Op::Max:
      return extreme_rules(expr);
    default:
      return integer_rules(expr);
  }
}

Expr Scope::extreme_rules(const Expr& expr) {
  const auto beats = [&](const Expr& a, const Expr& b) {
    const Polynomial& first = polynomial(a);
    const Polynomial gap = polynomial(b) - first;
    return is_non_negative(expr->op == Op::Min ? gap : -gap);
  };
  Expr a = expr->operands[0];
  Expr b = expr->operands[1];
  if (a->op == Op::Const) std::swap(a, b);
  if (beats(a, b)) return a;
  if (beats(b, a)) return b;
  if (a->op == expr->op && beats(b, a->operands[1])) a = Expr(a->operands[0]);
  return ir::make(expr->op, {a, b});
}

/// Identities that hold although the type wraps, in every lane.
Expr Scope::integer_rules(const Expr& expr) {
  const Expr& a = expr->operands[0];
  const Expr& b = expr->operands.back();
  const Range left = range(a);
  const Range right = range(b);
  const auto is_mask_over = [](Range mask, Range value) {
    return is_point(mask) && value.within(0, mask.max) &&
           std::has_single_bit(static_cast<std::uint64_t>(mask.max) + 1);
  };
  const Op op = expr->op;
  const auto unless_neutral = [&](std::int64_t neutral, bool commutes) {
    if (right.within(neutral, neutral)) return a;
    return commutes && left.within(neutral, neutral) ? b : expr;
  };
  switch (op) {
    case Op::Add:
    case Op::Or:
    case Op::Xor:
      return unless_neutral(0, true);
    case Op::Sub:
      return ir::same(a, b) ? ir::make_int(expr->type, 0) : unless_neutral(0, false);
    case Op::Shl:
    case Op::Shr:
      return unless_neutral(0, false);
    case Op::Mul:
    case Op::FloorDiv:
      return unless_neutral(1, op == Op::Mul);
    case Op::FloorMod:
      return left.min >= 0 && left.max < right.min ? a : expr;
    case Op::And: {
      const Expr ones = ir::make_int(expr->type, -1);
      if (ir::same(b, ones) || is_mask_over(right, left)) return a;
      return ir::same(a, ones) || is_mask_over(left, right) ? b : expr;
    }
    case Op::Abs:
      return left.min >= 0 ? a : expr;
    case Op::Min:
    case Op::Max:
      if (ir::same(a, b) || left.max <= right.min) return op == Op::Min ? a : b;
      if (right.max <= left.min) return op == Op::Min ? b : a;
      return expr;
    default:
      return expr;
  }
}

Expr Scope::logic_rules(const Expr& expr) {
  const Op op = expr->op;
  const Expr& a = expr->operands[0];
  if (op == Op::Not) {
    if (a->op == Op::Not) return a->operands[0];
    const bool flips = is_comparison(a->op) && a->operands[0]->type.is_integer();
    return flips ? simplify(opposite(a)) : expr;
  }
  if (op != Op::And && op != Op::Or) return expr;
  const Expr& b = expr->operands[1];
  const int neutral = op == Op::And ? 1 : 0;
  if (range(a).within(neutral, neutral)) return b;
  if (range(b).within(neutral, neutral) || ir::same(a, b)) return a;
  if (is_not_of(a, b) || is_not_of(b, a)) return ir::make_int(expr->type, 1 - neutral);
  const auto holds_b = [&](const Expr& part) { return ir::same(part, b); };
  return a->op == op && std::ranges::any_of(a->operands, holds_b) ? a : expr;
}

Expr Scope::where_rules(const Expr& expr) {
  const Expr& condition = expr->operands[0];
  if (const Range known = range(condition); is_point(known)) return expr->operands[2 - known.min];
  const auto arm = [&](int at) {
    const Expr& value = expr->operands[at];
    const bool repeats = value->op == Op::Where && ir::same(value->operands[0], condition);
    return repeats ? value->operands[at] : value;
  };
  Expr taken = arm(1);
  const Expr other = arm(2);
  if (ir::same(taken, other)) return taken;
  if (expr->type.is_bool() && ir::is_int(taken, 1) && ir::is_int(other, 0)) return condition;
  return ir::remake(expr, {condition, taken, other});
}

Expr Scope::cast_rules(const Expr& expr) {
  const Expr& value = expr->operands[0];
  if (!value->type.is_integer() || !expr->type.is_integer()) return expr;
  if (expr->op == Op::CastSaturate) {
    if (!has_max(range(value)) || !holds(expr->type, range(value))) return expr;
    return cast_rules(ir::make(Op::Cast, expr->type, value));
  }
  if (is_scalar_index(expr)) return lift(value);
  if (value->op != Op::Cast || !value->operands[0]->type.is_integer()) return expr;
  // The cast in the middle may go if it loses nothing, or only bits that the outer one drops.
  const Expr& source = value->operands[0];
  const bool drops_more = expr->type.bits() <= value->type.bits() && !ir::is_index(expr->type);
  const bool lossless = has_max(range(source)) && holds(value->type, range(source));
  return drops_more || lossless ? ir::make(Op::Cast, expr->type, source) : expr;
}

}  // namespace lanewise::arith
