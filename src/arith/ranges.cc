// Ranges and congruences of nodes, from those of their operands and from the facts.
#include <algorithm>
#include <numeric>

#include "arith/scope.h"

namespace lanewise::arith {
namespace {

using ir::Op;

/// Where a modulus grows too large, or a value wraps, a power of two up to this one is kept.
constexpr int kKeptBits = 32;

Congruence wrapped(__int128 modulus, __int128 remainder, int bits) {
  const std::int64_t limit = std::int64_t{1} << std::min(bits, kKeptBits);
  const std::int64_t low = static_cast<std::int64_t>(modulus & (limit - 1)) | limit;
  return {low & -low, static_cast<std::int64_t>(remainder & ((low & -low) - 1))};
}

Congruence congruent(__int128 modulus, __int128 remainder) {
  if (modulus != 0) remainder = (remainder % modulus + modulus) % modulus;
  if (!is_point(point(modulus)) || !is_point(point(remainder))) {
    return wrapped(modulus, remainder, kKeptBits);
  }
  return {static_cast<std::int64_t>(modulus), static_cast<std::int64_t>(remainder)};
}

__int128 wide_gcd(__int128 a, __int128 b) {
  while (b != 0) a = std::exchange(b, a % b);
  return a < 0 ? -a : a;
}

Congruence product(Congruence a, Congruence b) {
  const __int128 modulus = a.modulus;
  const __int128 remainder = a.remainder;
  return congruent(wide_gcd(modulus * std::gcd(b.modulus, b.remainder), remainder * b.modulus),
                   remainder * b.remainder);
}

Congruence either(Congruence a, Congruence b) {
  return congruent(std::gcd(std::gcd(a.modulus, b.modulus), a.remainder - b.remainder),
                   a.remainder);
}

/// Before the result wraps.
Congruence combine(Op op, Congruence a, Congruence b) {
  const std::int64_t constant = b.modulus == 0 ? b.remainder : 0;
  switch (op) {
    case Op::Add:
      return congruent(std::gcd(a.modulus, b.modulus), a.remainder + b.remainder);
    case Op::Sub:
      return congruent(std::gcd(a.modulus, b.modulus), a.remainder - b.remainder);
    case Op::Mul:
      return product(a, b);
    case Op::FloorDiv:
      if (constant <= 0 || a.modulus % constant != 0) return {};
      return congruent(a.modulus / constant, floor_div(a.remainder, constant));
    case Op::FloorMod: {
      if (constant > 0 && a.modulus % constant == 0) return {0, floor_mod(a.remainder, constant)};
      const std::int64_t step = std::gcd(a.modulus, std::gcd(b.modulus, b.remainder));
      const Congruence result = congruent(step, a.remainder);
      return b.remainder != 0 ? result : either(result, {0, 0});
    }
    case Op::Shl:
      return constant > 0 && constant < kKeptBits ? product(a, {0, std::int64_t{1} << constant})
                                                  : Congruence();
    case Op::And: {
      const auto zeros = [](Congruence c) {
        return wrapped(c.modulus | c.remainder, 0, kKeptBits).modulus;
      };
      return {std::max(zeros(a), zeros(b)), 0};
    }
    case Op::Min:
    case Op::Max:
    case Op::Where:
      return either(a, b);
    default:
      return {};
  }
}

}  // namespace

Scope::Bounds Scope::bounds_of(const Expr& var) {
  const auto as_index = [&](const Expr& bound) {
    if (!bound.defined()) return bound;
    return context_.scopes.front().simplify(ir::make(Op::Cast, ir::index_type(), bound));
  };
  const ir::Variable& variable = *var->variable;
  const bool from_zero = variable.extent.defined() && !variable.start.defined();
  return {from_zero ? ir::make_index(0) : as_index(variable.start), as_index(variable.extent)};
}

Range Scope::variable_range(const Expr& var) {
  Range result = range_of(var->type);
  if (var->variable->role == ir::Role::Extent) result = meet(result, {0, kNarrowIndex.max});
  const Bounds bounds = bounds_of(var);
  if (!bounds.start.defined()) return result;
  const Range extent = bounds.extent.defined() ? range(bounds.extent) : Range();
  const Range offset = {0, std::max<std::int64_t>((extent + point(-1)).max, 0)};
  return meet(result, range(bounds.start) + offset);
}

Range Scope::range(const Expr& expr) {
  if (expr->type.is_float()) return {};
  if (expr->op == Op::Const) return range_of(*expr.get(), {});
  if (is_unaffected(expr)) return parent_->range(expr);
  if (const auto found = ranges_.find(expr); found != ranges_.end()) return found->second;

  std::vector<Range> operands;
  operands.reserve(expr->operands.size());
  for (const Expr& operand : expr->operands) operands.push_back(range(operand));
  Range result = expr->op == Op::Var ? variable_range(expr) : range_of(*expr.get(), operands);
  for (const auto& [subject, known] : known_ranges_) {
    if (ir::same(subject, expr)) result = meet(result, known);
  }
  const bool is_compound = expr->op == Op::Add || expr->op == Op::Sub || expr->op == Op::Mul;
  if (is_compound && is_scalar_index(expr) && !facts_.empty()) {
    result = range_by_facts(polynomial(expr), result);
  }
  return ranges_[expr] = result;
}

Range Scope::best_range(const Expr& expr) {
  Range result = range(expr);
  if (result.min >= 0 || result.max < 0 || !expr->type.is_integer() || expr->type.is_vector()) {
    return result;
  }
  const Expr& index = expr->op == Op::Cast ? expr->operands[0] : expr;
  if (is_scalar_index(index) && holds(expr->type, range(index)) &&
      is_non_negative(polynomial(index))) {
    result.min = 0;
  }
  return result;
}

Range Scope::range_of_term(const Term& term, __int128 coefficient) {
  Range product = point(coefficient);
  if (coefficient == 0) return product;
  for (const Atom* atom : term.factors) product = product * range(atom->expr);
  return product;
}

Range Scope::range_of_terms(const Polynomial& x) {
  Range sum = point(x.constant);
  for (const Term& term : x.terms) sum = sum + range_of_term(term, term.coefficient);
  return sum;
}

/// That of the terms of `x - part * times`, which proofs ask for too often to build it.
Range Scope::range_of_rest(const Polynomial& x, const Polynomial& part, __int128 times) {
  Range sum = point(x.constant - times * part.constant);
  for (const Term& term : x.terms) {
    sum = sum + range_of_term(term, term.coefficient - times * part.coefficient_of(term));
  }
  for (const Term& term : part.terms) {
    if (x.coefficient_of(term) == 0) sum = sum + range_of_term(term, -times * term.coefficient);
  }
  return sum;
}

/// Where `x` is a multiple of a fact plus a rest, the rest bounds it on one side.
Range Scope::range_by_facts(const Polynomial& x, Range known) {
  for (const Fact* fact : facts_) {
    std::int64_t tried = 0;
    for (const Term& term : fact->non_negative.terms) {
      const std::int64_t coefficient = x.coefficient_of(term);
      const std::int64_t times = coefficient / term.coefficient;
      if (times == 0 || times == tried || coefficient % term.coefficient != 0) continue;
      tried = times;
      const Range rest = fact->before->range_of_rest(x, fact->non_negative, times);
      known = meet(known, rest + Range{0, Range::kUnbounded} * point(times));
    }
  }
  return known;
}

Congruence Scope::congruence(const Expr& expr) {
  if (!expr->type.is_integer() || expr->type.is_vector()) return {};
  if (known_congruences_.empty() && parent_ != nullptr) return parent_->congruence(expr);
  if (const auto found = congruences_.find(expr); found != congruences_.end()) return found->second;
  Congruence result = derive_congruence(expr);
  for (const auto& [subject, known] : known_congruences_) {
    if (ir::same(subject, expr) && result.modulus != 0 && known.modulus > result.modulus) {
      result = known;
    }
  }
  return congruences_[expr] = result;
}

Congruence Scope::derive_congruence(const Expr& expr) {
  const std::vector<Expr>& operands = expr->operands;
  if (expr->op == Op::Var) return {expr->variable->multiple_of, 0};
  if (expr->op == Op::Const) {
    return expr->type.is_signed_integer() ? congruent(0, *ir::as_int(expr))
                                          : congruent(0, expr->immediate);
  }
  if (!ir::is_lanewise(expr->op)) return {};
  Congruence result;
  if (expr->op == Op::Cast) {
    result = congruence(operands[0]);
  } else if (operands.size() >= 2) {
    result =
        combine(expr->op, congruence(operands[operands.size() - 2]), congruence(operands.back()));
  }
  return is_scalar_index(expr) ? result
                               : wrapped(result.modulus, result.remainder, expr->type.bits());
}

}  // namespace lanewise::arith
