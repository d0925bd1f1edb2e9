// Index expressions as sums of products. Whatever is not +, - or * is an atom.
#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <vector>

#include "ir/node.h"

namespace lanewise::arith {

/// Thrown where a coefficient would overflow, or a polynomial grow too long. It never leaves this
/// folder: the expression in question stays as it is.
struct TooLarge : std::exception {};

std::int64_t floor_div(std::int64_t a, std::int64_t b);
inline std::int64_t floor_mod(std::int64_t a, std::int64_t b) { return a - floor_div(a, b) * b; }

struct Atom {
  Expr expr;
  /// Orders atoms of one hash, such as variables of one name, by when they were first met.
  std::size_t serial = 0;
  /// If not zero, `expr` divides a variable by this, its `multiple_of`.
  std::int64_t exact_divisor = 0;
};

struct Term {
  /// In order. Empty only where a term stands for a constant divisor.
  std::vector<const Atom*> factors;
  std::int64_t coefficient = 1;

  /// The one factor, or null.
  const Atom* atom() const { return factors.size() == 1 ? factors[0] : nullptr; }
  bool has(const Atom* atom) const;
};

std::optional<Term> exact_quotient(const Term& a, const Term& b);
Term common_factor(const Term& a, const Term& b);

struct Polynomial {
  Polynomial(std::int64_t constant = 0);
  Polynomial(const Term& term);
  Polynomial(const Atom* atom) : Polynomial(Term{{atom}}) {}

  bool is_constant() const { return terms.empty(); }
  bool is_zero() const { return terms.empty() && constant == 0; }
  /// The polynomial as one term, if it is a constant or a single product.
  std::optional<Term> as_term() const;
  /// The coefficient of the term that has the factors of `like`, or zero.
  std::int64_t coefficient_of(const Term& like) const;
  /// The greatest common divisor of the terms' coefficients.
  std::int64_t content() const;

  /// By degree, then by their factors. No coefficient is zero.
  std::vector<Term> terms;
  std::int64_t constant = 0;
};

Polynomial operator+(const Polynomial& a, const Polynomial& b);
Polynomial operator-(const Polynomial& a, const Polynomial& b);
Polynomial operator*(const Polynomial& a, const Polynomial& b);
Polynomial operator-(const Polynomial& a);

struct Division {
  Polynomial quotient;
  Polynomial remainder;
};

/// `x` as `quotient * divisor + remainder`, taking out the terms that are multiples. A constant
/// divisor must be positive, and leaves a constant below itself.
Division split(const Polynomial& x, const Polynomial& divisor);
/// The polynomial that multiplies `atom` in `x`, or nothing if `x` holds a higher power of it.
std::optional<Polynomial> slope_of(const Polynomial& x, const Atom* atom);

/// Converts between scalar index expressions and polynomials, and owns their atoms.
class PolynomialTable {
 public:
  const Polynomial& of(const Expr& index);
  /// Large strides come first and the constant last, so that unrolled copies share the rest.
  Expr build(const Polynomial& polynomial);

 private:
  Polynomial expand(const Expr& index);
  const Atom* atom(const Expr& expr);

  ir::ExprMap<Polynomial> polynomials_;
  ir::ExprMap<Atom> atoms_;
};

}  // namespace lanewise::arith
