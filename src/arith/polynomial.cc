#include "arith/polynomial.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <numeric>
#include <tuple>
#include <utility>

namespace lanewise::arith {
namespace {

using ir::Op;

constexpr std::int64_t kLargestCoefficient = std::int64_t{1} << 61;
constexpr std::size_t kMostTerms = 48;
/// Enough for the offset into a tensor of the highest rank.
constexpr std::size_t kMostFactors = 20;

std::int64_t checked(__int128 value) {
  if (value > kLargestCoefficient || value < -kLargestCoefficient) throw TooLarge();
  return static_cast<std::int64_t>(value);
}

bool atom_before(const Atom* a, const Atom* b) {
  return a->expr->hash != b->expr->hash ? a->expr->hash < b->expr->hash : a->serial < b->serial;
}

bool term_before(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() < b.factors.size();
  return std::lexicographical_compare(a.factors.begin(), a.factors.end(), b.factors.begin(),
                                      b.factors.end(), atom_before);
}

Polynomial add_scaled(const Polynomial& a, const Polynomial& b, __int128 scale) {
  Polynomial sum = checked(a.constant + scale * b.constant);
  sum.terms.reserve(a.terms.size() + b.terms.size());
  auto left = a.terms.begin();
  for (const Term& term : b.terms) {
    while (left != a.terms.end() && term_before(*left, term)) sum.terms.push_back(*left++);
    __int128 coefficient = scale * term.coefficient;
    if (left != a.terms.end() && left->factors == term.factors) coefficient += left++->coefficient;
    if (coefficient != 0) sum.terms.push_back({term.factors, checked(coefficient)});
  }
  sum.terms.insert(sum.terms.end(), left, a.terms.end());
  if (sum.terms.size() > kMostTerms) throw TooLarge();
  return sum;
}

Term product(const Term& a, const Term& b) {
  Term result = {{}, checked(static_cast<__int128>(a.coefficient) * b.coefficient)};
  std::merge(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
             std::back_inserter(result.factors), atom_before);
  if (result.factors.size() > kMostFactors) throw TooLarge();
  return result;
}

/// The `multiple_of` of a variable, or of one that is cast to the index type; else 1.
int declared_multiple(const Expr& index) {
  const Expr& var = index->op == Op::Cast ? index->operands[0] : index;
  return var->op == Op::Var ? var->variable->multiple_of : 1;
}

/// The term without its sign.
Expr build_term(const Term& term) {
  std::int64_t scale = std::abs(term.coefficient);
  Expr result;
  for (const Atom* atom : term.factors) {
    const bool restore = atom->exact_divisor != 0 && scale % atom->exact_divisor == 0;
    if (restore) scale /= atom->exact_divisor;
    const Expr& factor = restore ? atom->expr->operands[0] : atom->expr;
    result = result.defined() ? ir::make(Op::Mul, {result, factor}) : factor;
  }
  return scale == 1 ? result : ir::make(Op::Mul, {result, ir::make_index(scale)});
}

}  // namespace

std::int64_t floor_div(std::int64_t a, std::int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

bool Term::has(const Atom* atom) const {
  return std::find(factors.begin(), factors.end(), atom) != factors.end();
}

std::optional<Term> exact_quotient(const Term& a, const Term& b) {
  if (a.coefficient % b.coefficient != 0) return std::nullopt;
  Term quotient = {{}, a.coefficient / b.coefficient};
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(quotient.factors), atom_before);
  if (quotient.factors.size() + b.factors.size() != a.factors.size()) return std::nullopt;
  return quotient;
}

Term common_factor(const Term& a, const Term& b) {
  Term common = {{}, std::gcd(a.coefficient, b.coefficient)};
  std::set_intersection(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                        std::back_inserter(common.factors), atom_before);
  return common;
}

Polynomial::Polynomial(std::int64_t constant) : constant(checked(constant)) {}

Polynomial::Polynomial(const Term& term) {
  if (term.factors.empty()) {
    constant = term.coefficient;
  } else {
    terms.push_back(term);
  }
}

std::optional<Term> Polynomial::as_term() const {
  if (terms.empty()) return Term{{}, constant};
  if (terms.size() == 1 && constant == 0) return terms[0];
  return std::nullopt;
}

std::int64_t Polynomial::coefficient_of(const Term& like) const {
  for (const Term& term : terms) {
    if (term.factors == like.factors) return term.coefficient;
  }
  return 0;
}

std::int64_t Polynomial::content() const {
  std::int64_t common = 0;
  for (const Term& term : terms) common = std::gcd(common, term.coefficient);
  return common;
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) { return add_scaled(a, b, 1); }
Polynomial operator-(const Polynomial& a, const Polynomial& b) { return add_scaled(a, b, -1); }
Polynomial operator-(const Polynomial& a) { return add_scaled({}, a, -1); }

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  if (a.is_constant()) return add_scaled({}, b, a.constant);
  Polynomial result = add_scaled({}, a, b.constant);
  for (const Term& right : b.terms) {
    result = add_scaled(result, right, a.constant);
    for (const Term& left : a.terms) result = result + product(left, right);
  }
  return result;
}

Division split(const Polynomial& x, const Polynomial& divisor) {
  if (divisor.is_constant()) {
    const std::int64_t by = divisor.constant;
    Division parts = {floor_div(x.constant, by), floor_mod(x.constant, by)};
    for (const Term& term : x.terms) {
      if (term.coefficient % by == 0) {
        parts.quotient.terms.push_back({term.factors, term.coefficient / by});
      } else {
        parts.remainder.terms.push_back(term);
      }
    }
    return parts;
  }
  Division parts = {{}, x};
  for (const Term& term : x.terms) {
    const std::optional<Term> times = exact_quotient(term, divisor.terms.back());
    if (!times) continue;
    Polynomial rest = parts.remainder - divisor * *times;
    if (rest.terms.size() < parts.remainder.terms.size()) {
      parts = {parts.quotient + *times, std::move(rest)};
    }
  }
  return parts;
}

std::optional<Polynomial> slope_of(const Polynomial& x, const Atom* atom) {
  Polynomial slope;
  for (const Term& term : x.terms) {
    if (!term.has(atom)) continue;
    const Term rest = *exact_quotient(term, {{atom}});
    if (rest.has(atom)) return std::nullopt;
    slope = slope + rest;
  }
  return slope;
}

const Polynomial& PolynomialTable::of(const Expr& index) {
  if (const auto found = polynomials_.find(index); found != polynomials_.end()) {
    return found->second;
  }
  try {
    return polynomials_.emplace(index, expand(index)).first->second;
  } catch (const TooLarge&) {
    return polynomials_.emplace(index, atom(index)).first->second;
  }
}

Polynomial PolynomialTable::expand(const Expr& index) {
  const std::vector<Expr>& operands = index->operands;
  if (index->op == Op::Const) return *ir::as_int(index);
  if (index->op == Op::Neg) return -of(operands[0]);
  if (index->op == Op::Add || index->op == Op::Sub || index->op == Op::Mul) {
    const Polynomial& a = of(operands[0]);
    const Polynomial& b = of(operands[1]);
    return index->op == Op::Mul ? a * b : add_scaled(a, b, index->op == Op::Add ? 1 : -1);
  }
  // Written as 16 * (n // 16), a multiple of 16 needs no rules of its own.
  const int multiple = declared_multiple(index);
  if (multiple == 1) return atom(index);
  return Term{{atom(ir::make(Op::FloorDiv, {index, ir::make_index(multiple)}))}, multiple};
}

const Atom* PolynomialTable::atom(const Expr& expr) {
  const int multiple = expr->op == Op::FloorDiv ? declared_multiple(expr->operands[0]) : 1;
  const bool exact = multiple > 1 && ir::is_int(expr->operands[1], multiple);
  return &atoms_.try_emplace(expr, Atom{expr, atoms_.size(), exact ? multiple : 0}).first->second;
}

Expr PolynomialTable::build(const Polynomial& polynomial) {
  std::vector<const Term*> terms;
  terms.reserve(polynomial.terms.size());
  for (const Term& term : polynomial.terms) terms.push_back(&term);
  const auto rank = [&](const Term* term) {
    return std::tuple(term->coefficient > 0, term->factors.size(), std::abs(term->coefficient),
                      polynomial.terms.data() - term);
  };
  std::sort(terms.begin(), terms.end(),
            [&](const Term* a, const Term* b) { return rank(a) > rank(b); });

  std::int64_t constant = polynomial.constant;
  Expr sum;
  if (terms.empty() || terms[0]->coefficient < 0) sum = ir::make_index(std::exchange(constant, 0));
  const auto add = [&](std::int64_t sign, const Expr& part) {
    sum = sum.defined() ? ir::make(sign > 0 ? Op::Add : Op::Sub, {sum, part}) : part;
  };
  for (const Term* term : terms) add(term->coefficient, build_term(*term));
  if (constant != 0) add(constant, ir::make_index(std::abs(constant)));
  polynomials_.try_emplace(sum, polynomial);
  return sum;
}

}  // namespace lanewise::arith
