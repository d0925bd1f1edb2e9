// Comparisons of integers: decided where they can be, and otherwise brought to one form.
//
//   16 * t + lane < 16 * q          becomes     t < q          for lane in [0, 16)
//   3 < minimum(n - i, 8)           becomes     i + 3 < n
#include <algorithm>
#include <functional>
#include <numeric>

#include "arith/scope.h"

namespace lanewise::arith {
namespace {

using ir::Op;

/// The terms of one sign, made positive.
Polynomial terms_of(const Polynomial& x, int sign) {
  Polynomial part;
  for (const Term& term : x.terms) {
    if (term.coefficient * sign > 0) part.terms.push_back({term.factors, term.coefficient * sign});
  }
  return part;
}

}  // namespace

/// What is not negative where an ordering holds, or zero where the sides are equal.
Polynomial Scope::slack_of(const Expr& comparison) {
  const Polynomial& low = polynomial(comparison->operands[0]);
  return polynomial(comparison->operands[1]) - low - (comparison->op == Op::Lt ? 1 : 0);
}

Expr Scope::compare_indices(const Expr& comparison) {
  const bool is_order = comparison->op == Op::Lt || comparison->op == Op::Le;
  return is_order ? order(comparison) : equate(comparison);
}

Expr Scope::order(const Expr& comparison) {
  const Polynomial written = recombine(slack_of(comparison));
  const Polynomial slack = reduce_inequality(written);
  if (is_non_negative(slack)) return ir::make_bool(true);
  if (is_non_negative(-slack - 1)) return ir::make_bool(false);

  // low < high + margin
  const Polynomial low = terms_of(slack, -1);
  const Polynomial high = terms_of(slack, 1);
  const std::int64_t margin = slack.constant + 1;
  const bool was_narrow = is_narrow(comparison->operands[0]) && is_narrow(comparison->operands[1]);
  const auto attempt = [&](Op op, const Polynomial& a, const Polynomial& b) {
    if (was_narrow && !within(join(range(a), range(b)), kNarrowIndex)) return Expr();
    return ir::make(op, {build(a), build(b)});
  };
  Expr result;
  if (margin == 1 && !high.is_zero()) {
    result = attempt(Op::Le, low, high);
  } else if (low.is_zero() || (margin < 0 && !high.is_zero())) {
    result = attempt(Op::Lt, low - margin, high);
    if (!result.defined()) result = attempt(Op::Lt, low, high + margin);
  } else {
    result = attempt(Op::Lt, low, high + margin);
    if (!result.defined()) result = attempt(Op::Lt, low - margin, high);
  }
  return result.defined() ? result : comparison;
}

/// Whether an index is known to fit 32 bits, and not just by being clamped.
bool Scope::is_narrow(const Expr& index) {
  const bool clamps = index->op == Op::Min || index->op == Op::Max;
  return within(range(index), kNarrowIndex) && (!clamps || is_narrow(index->operands[0]));
}

/// A smaller polynomial that is negative exactly where `x` is.
Polynomial Scope::reduce_inequality(Polynomial x) {
  while (!x.is_constant()) {
    std::optional<Polynomial> smaller = without_extreme(x);
    if (!smaller) smaller = without_low_terms(x);
    if (!smaller) break;
    x = *std::move(smaller);
  }
  return x;
}

/// Replaces a minimum or maximum by one operand, if the other never decides the sign.
std::optional<Polynomial> Scope::without_extreme(const Polynomial& x) {
  for (const Term& term : x.terms) {
    const Atom* atom = term.atom();
    if (atom == nullptr || (atom->expr->op != Op::Min && atom->expr->op != Op::Max)) continue;
    const bool needs_both = (atom->expr->op == Op::Min) == (term.coefficient > 0);
    const auto with = [&](int operand) {
      return x - term + polynomial(atom->expr->operands[operand]) * term.coefficient;
    };
    for (const int operand : {1, 0}) {
      const Range values = range(with(operand));
      if (needs_both ? values.min >= 0 : values.max < 0) return with(1 - operand);
    }
  }
  return std::nullopt;
}

/// Divides by a factor of the large coefficients, if the other terms cannot add up to it.
std::optional<Polynomial> Scope::without_low_terms(const Polynomial& x) {
  std::vector<std::int64_t> sizes;
  sizes.reserve(x.terms.size());
  for (const Term& term : x.terms) sizes.push_back(std::abs(term.coefficient));
  std::sort(sizes.begin(), sizes.end(), std::greater());
  std::int64_t factor = 0;
  for (const std::int64_t size : sizes) {
    const std::int64_t tried = std::exchange(factor, std::gcd(factor, size));
    if (factor == 1 || factor == tried) continue;
    if (std::optional<Division> parts = divide_exactly(x, factor)) return parts->quotient;
  }
  return std::nullopt;
}

Expr Scope::equate(const Expr& comparison) {
  const auto answer = [&](bool equal) {
    return ir::make_bool(equal == (comparison->op == Op::Eq));
  };
  Polynomial gap = recombine(slack_of(comparison));
  if (gap.is_constant()) return answer(gap.constant == 0);
  const Congruence known = congruence(build(gap));
  if (known.remainder != 0 || is_non_negative(gap - 1) || is_non_negative(-gap - 1)) {
    return answer(false);
  }
  if (is_non_negative(gap) && is_non_negative(-gap)) return answer(true);

  if (gap.constant % gap.content() == 0) gap = split(gap, gap.content()).quotient;
  if (gap.terms.back().coefficient < 0) gap = -gap;
  const Polynomial left = terms_of(gap, 1);
  return ir::make(comparison->op, {build(left), build(left - gap)});
}

Expr Scope::compare_integers(const Expr& comparison) {
  if (ir::same(comparison->operands[0], comparison->operands[1])) {
    return ir::make_int(comparison->type, comparison->op == Op::Eq || comparison->op == Op::Le);
  }
  // Data stays in its own type, and is not worth a proof.
  const auto counts = [&](const Expr& side) { return context_.traits_of(side).counts; };
  if (!std::ranges::any_of(comparison->operands, counts)) return comparison;
  const std::optional<Expr> lifted = lift_comparison(comparison);
  return lifted ? simplify(*lifted) : comparison;
}

}  // namespace lanewise::arith
