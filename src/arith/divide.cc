// Floor division of indices. Each rule gives the quotient and the remainder together, so that the
// two can cancel again in a sum:
//
//   (16 * t + lane) // (16 * q)     becomes     t // q
//   (16 * t + lane) % (16 * q)      becomes     16 * (t % q) + lane
//   (t // q) * q + t % q            becomes     t
#include <algorithm>
#include <bit>

#include "arith/scope.h"

namespace lanewise::arith {
namespace {

using ir::Op;

/// What a division adds to the cost of a sum, where each factor adds 1.
constexpr int kDivisionCost = 16;

bool is_division(const Atom* atom) {
  return (atom->expr->op == Op::FloorDiv && atom->exact_divisor == 0) ||
         atom->expr->op == Op::FloorMod;
}

int cost_of(const Polynomial& x) {
  int cost = 0;
  for (const Term& term : x.terms) {
    for (const Atom* atom : term.factors) cost += is_division(atom) ? 1 + kDivisionCost : 1;
  }
  return cost;
}

/// The node of `op` that `x` equals but for its constant, or null.
const Expr* lone(const Polynomial& x, Op op) {
  if (x.terms.size() != 1 || x.terms[0].coefficient != 1) return nullptr;
  const Atom* atom = x.terms[0].atom();
  return atom != nullptr && is_division(atom) && atom->expr->op == op ? &atom->expr : nullptr;
}

/// The factors other than 1 that the divisor shares with terms of `x`, the largest first.
std::vector<Term> shared_factors(const Polynomial& x, const Polynomial& divisor) {
  Term all = divisor.is_constant() ? Term{{}, divisor.constant} : divisor.terms[0];
  for (const Term& term : divisor.terms) all = common_factor(all, term);
  if (divisor.constant != 0) all = common_factor(all, {{}, divisor.constant});
  std::vector<Term> factors;
  for (const Term& term : x.terms) {
    Term factor = common_factor(all, term);
    if (!factor.factors.empty() || factor.coefficient > 1) factors.push_back(std::move(factor));
  }
  std::sort(factors.begin(), factors.end(), [](const Term& a, const Term& b) {
    return std::pair(a.factors.size(), a.coefficient) > std::pair(b.factors.size(), b.coefficient);
  });
  return factors;
}

/// `x` less the multiple of `zero` that removes `term`, by way of one of its factors.
std::optional<Polynomial> remove_term(const Polynomial& x, const Term& term, const Atom* atom,
                                      const Polynomial& zero) {
  for (const Term& own : zero.terms) {
    if (!own.has(atom)) continue;
    if (const std::optional<Term> times = exact_quotient(term, own)) return x - zero * *times;
  }
  return std::nullopt;
}

}  // namespace

const Division& Scope::divide(const Expr& x, const Expr& divisor) {
  const Expr key = ir::make(Op::FloorDiv, {x, divisor});
  if (is_unaffected(key)) return parent_->divide(x, divisor);
  if (const auto found = divisions_.find(key); found != divisions_.end()) return found->second;
  return divisions_.emplace(key, derive_division(x, divisor)).first->second;
}

Division Scope::derive_division(const Expr& x, const Expr& divisor) {
  const Polynomial& dividend = polynomial(x);
  const Polynomial& by = polynomial(divisor);
  if (dividend.is_zero() || by.is_zero()) return {};
  if (is_positive_divisor(by, x)) return divide_by_positive(dividend, by);

  Division result = leave_division(dividend, by);
  if (range(divisor).min < 0) return result;
  // A zero divisor gives zero on both sides of this rule for the quotient alone.
  for (const Term& factor : shared_factors(dividend, by)) {
    if (!factor.factors.empty()) continue;
    if (const std::optional<Division> parts = divide_exactly(dividend, factor)) {
      result.quotient = divide(build(parts->quotient), build(split(by, factor).quotient)).quotient;
      break;
    }
  }
  return result;
}

/// The division, if taking out multiples leaves a rest whose quotient is a known constant.
std::optional<Division> Scope::divide_exactly(const Polynomial& x, const Polynomial& divisor) {
  const Division parts = split(x, divisor);
  const Polynomial& rest = parts.remainder;
  if (!divisor.is_constant()) {
    for (const int times : {0, -1}) {
      const Polynomial remainder = rest - divisor * times;
      if (!is_non_negative(remainder)) continue;
      if (!is_non_negative(divisor - 1 - remainder)) break;
      return Division{parts.quotient + times, remainder};
    }
    return std::nullopt;
  }
  const Range values = range(rest);
  const std::int64_t times = floor_div(values.min, divisor.constant);
  if (!has_min(values) || !has_max(values) || times != floor_div(values.max, divisor.constant)) {
    return std::nullopt;
  }
  return Division{parts.quotient + times, rest - divisor * times};
}

Division Scope::divide_by_positive(const Polynomial& x, const Polynomial& divisor) {
  if (std::optional<Division> decided = divide_exactly(x, divisor)) return *std::move(decided);
  const Division parts = split(x, divisor);
  const Polynomial& rest = parts.remainder;

  // (c * high + low) // (c * d) is high // d, for low in [0, c).
  for (const Term& factor : shared_factors(rest, divisor)) {
    if (sign_of(factor) <= 0) continue;
    const std::optional<Division> digits = divide_exactly(rest, factor);
    if (!digits || widens(x, digits->quotient)) continue;
    const Division high = divide_by_positive(digits->quotient, split(divisor, factor).quotient);
    return {parts.quotient + high.quotient, high.remainder * factor + digits->remainder};
  }

  // Only a power of two divides a negative number as cheaply as a positive one.
  const bool by_shift =
      divisor.is_constant() && std::has_single_bit(static_cast<std::uint64_t>(divisor.constant));
  if (widens(x, rest) || (!by_shift && range(rest).min < 0 && range(x).min >= 0)) {
    return leave_division(x, divisor);
  }
  const Division inner = divide_reduced(rest, divisor);
  return {parts.quotient + inner.quotient, inner.remainder};
}

/// For a dividend with no multiple of the positive divisor left in it.
Division Scope::divide_reduced(const Polynomial& x, const Polynomial& divisor) {
  Division result = leave_division(x, divisor);
  if (divisor.is_constant()) {
    const Congruence known = congruence(build(x));
    if (known.modulus % divisor.constant == 0) {
      result.remainder = floor_mod(known.remainder, divisor.constant);
    }
  }
  if (const Expr* inner = lone(x, Op::FloorDiv); inner && range((*inner)->operands[1]).min > 0) {
    // (y // a + k) // b is (y + k * a) // (a * b).
    const Polynomial& y = polynomial((*inner)->operands[0]);
    const Polynomial& first = polynomial((*inner)->operands[1]);
    const Polynomial dividend = y + first * x.constant;
    if (within(range(first * divisor), kNarrowIndex) && !widens(y, dividend)) {
      result.quotient = divide_by_positive(dividend, first * divisor).quotient;
    }
  } else if (const Expr* wrapped = lone(x, Op::FloorMod); wrapped && x.constant == 0) {
    // (y % (a * b)) % a is y % a, and (y % (a * b)) // a is (y // a) % b.
    const Expr& y = (*wrapped)->operands[0];
    const Polynomial& modulus = polynomial((*wrapped)->operands[1]);
    const Division ratio = split(modulus, divisor);
    if (ratio.remainder.is_zero() && is_positive_divisor(modulus, y)) {
      const Division low = divide_by_positive(polynomial(y), divisor);
      return {divide_by_positive(low.quotient, ratio.quotient).remainder, low.remainder};
    }
  }
  return result;
}

Division Scope::leave_division(const Polynomial& x, const Polynomial& divisor) {
  const std::vector<Expr> operands = {build(x), build(divisor)};
  return {polynomial(ir::make(Op::FloorDiv, operands)),
          polynomial(ir::make(Op::FloorMod, operands))};
}

bool Scope::widens(const Polynomial& before, const Polynomial& after) {
  return !within(range(after), kNarrowIndex) && within(range(before), kNarrowIndex);
}

/// Polynomials that hold a division and are zero: forms of x - d * (x // d) - x % d.
const std::vector<Polynomial>& Scope::identities_of(const Atom* atom) {
  const Expr& expr = atom->expr;
  if (is_unaffected(expr)) return parent_->identities_of(atom);
  if (const auto found = identities_.find(expr); found != identities_.end()) return found->second;
  std::vector<Polynomial> zeros;
  const Polynomial& x = polynomial(expr->operands[0]);
  const Polynomial& divisor = polynomial(expr->operands[1]);
  if (is_positive_divisor(divisor, expr->operands[0])) {
    const Division& parts = divide(expr->operands[0], expr->operands[1]);
    if (expr->op == Op::FloorDiv) {
      zeros.push_back(x - divisor * atom - parts.remainder);
    } else {
      zeros.push_back(x - divisor * parts.quotient - atom);
      const Expr* inner = x.constant == 0 ? lone(x, Op::FloorDiv) : nullptr;
      if (inner != nullptr && range((*inner)->operands[1]).min >= 0) {
        const Expr product = build(polynomial((*inner)->operands[1]) * divisor);
        zeros.push_back(x - divisor * divide((*inner)->operands[0], product).quotient - atom);
      }
    }
  }
  return identities_.emplace(expr, std::move(zeros)).first->second;
}

/// A cheaper sum that one identity gives. It must lose a term or two divisions, or keep its range.
std::optional<Polynomial> Scope::cancel_division(const Polynomial& x) {
  if (x.terms.size() < 2) return std::nullopt;
  for (const Term& term : x.terms) {
    for (const Atom* atom : term.factors) {
      if (!is_division(atom)) continue;
      for (const Polynomial& zero : identities_of(atom)) {
        std::optional<Polynomial> other = remove_term(x, term, atom, zero);
        if (!other || cost_of(*other) >= cost_of(x)) continue;
        if (cost_of(x) - cost_of(*other) > 3 * kDivisionCost / 2 ||
            other->terms.size() < x.terms.size() ||
            within(range_of_terms(*other), range_of_terms(x))) {
          return other;
        }
      }
    }
  }
  return std::nullopt;
}

Polynomial Scope::cancel_divisions(Polynomial x) {
  while (std::optional<Polynomial> cheaper = cancel_division(x)) x = *std::move(cheaper);
  return x;
}

Polynomial Scope::recombine(const Polynomial& x) {
  Polynomial best = cancel_divisions(x);
  // Neighbouring digits, as in 4 * (x // 4 % 8) + x % 4, cancel only if both are written out.
  std::vector<std::pair<const Term*, const Atom*>> digits;
  for (const Term& term : best.terms) {
    const auto digit = std::ranges::find_if(
        term.factors, [](const Atom* atom) { return atom->expr->op == Op::FloorMod; });
    if (digit != term.factors.end()) digits.emplace_back(&term, *digit);
  }
  if (digits.size() < 2) return best;
  Polynomial expanded = best;
  for (const auto& [term, atom] : digits) {
    const std::vector<Polynomial>& zeros = identities_of(atom);
    if (!zeros.empty()) expanded = remove_term(expanded, *term, atom, zeros[0]).value_or(expanded);
  }
  expanded = cancel_divisions(std::move(expanded));
  const bool better =
      cost_of(expanded) < cost_of(best) && within(range_of_terms(expanded), range_of_terms(best));
  return better ? expanded : best;
}

}  // namespace lanewise::arith
