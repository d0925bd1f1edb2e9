// Proves that a polynomial is not negative. The innermost atom is replaced by one of its bounds,
// again and again, until constant ranges settle the rest. For i in [0, n * m):
//
//   n - 1 - i // m >= 0      follows from     n * m - 1 - i >= 0     as m * (i // m) <= i
//                            follows from     0 >= 0                 as i <= n * m - 1
#include <algorithm>
#include <tuple>

#include "arith/scope.h"
#include "ir/rewrite.h"

namespace lanewise::arith {
namespace {

using ir::Op;

/// Most goals that take longer are false.
constexpr int kMostSteps = 48;
/// Further than the constants of most unrolled copies lie apart.
constexpr std::int64_t kLeap = 1 << 16;

/// The variable that an atom is, or is a cast of; else null.
const Expr* variable_in(const Atom* atom) {
  const Expr& expr = atom->expr->op == Op::Cast ? atom->expr->operands[0] : atom->expr;
  return expr->op == Op::Var && expr->type.is_integer() ? &expr : nullptr;
}

bool is_choice(Op op) { return op == Op::Min || op == Op::Max || op == Op::Where; }

}  // namespace

struct Scope::Proof {
  int steps_left = kMostSteps;
  /// Each serves once on the way to a goal.
  std::vector<const Fact*> used;
};

/// Unrolled copies ask about goals that differ only in their constant. Where one fails, those with
/// a smaller constant are not tried, and a much larger one is tried once for all that lie between.
bool Scope::is_non_negative(const Polynomial& x) {
  const Range known = range(x);
  if (known.min >= 0 || known.max < 0) return known.min >= 0;
  const auto proves = [&](const Polynomial& goal) {
    Proof proof;
    return search(goal, proof);
  };
  const Expr terms = build(x - x.constant);
  const auto earlier = failures_.find(terms);
  if (earlier != failures_.end() && x.constant <= earlier->second.constant) return false;
  if (proves(x)) return true;
  Failure& failure = failures_[terms];
  const bool leaps = ++failure.count == 2 && std::abs(x.constant) < kNarrowIndex.max;
  failure.constant = x.constant + (leaps && !proves(x + kLeap) ? kLeap : 0);
  return false;
}

bool Scope::search(const Polynomial& goal, Proof& proof) {
  context_.arm_steps_left += context_.arms_left < 0 ? 1 : -1;
  const Range known = range(goal);
  if (known.min >= 0) return true;
  if (known.max < 0 || proof.steps_left-- <= 0) return false;

  std::vector<const Atom*> atoms;
  for (const Term& term : goal.terms) {
    for (const Atom* atom : term.factors) {
      if (std::find(atoms.begin(), atoms.end(), atom) == atoms.end()) atoms.push_back(atom);
    }
  }
  const auto rank = [&](const Atom* atom) {
    return std::tuple(context_.traits_of(atom->expr).level, atom->expr->hash, atom->serial);
  };
  std::sort(atoms.begin(), atoms.end(),
            [&](const Atom* a, const Atom* b) { return rank(a) > rank(b); });
  try {
    const Polynomial reduced = split(goal, goal.content()).quotient;
    for (const Atom* atom : atoms) {
      if (const std::optional<bool> proved = eliminate(reduced, atom, proof)) return *proved;
    }
  } catch (const TooLarge&) {
    return false;
  }
  return false;
}

/// Nothing, if no more is known of the atom than the ranges have used.
std::optional<bool> Scope::eliminate(const Polynomial& goal, const Atom* atom, Proof& proof) {
  const std::optional<Polynomial> slope = slope_of(goal, atom);
  const int sign = slope ? sign_of(*slope) : 0;
  if (sign == 0) return std::nullopt;

  bool tried = !slope->is_constant();
  // With both weights at least zero, weight * (goal + 1) > slope * inequality >= 0 gives the goal.
  const auto follows_from = [&](const Polynomial& inequality) {
    const std::optional<Polynomial> weight = slope_of(inequality, atom);
    if (!weight || sign_of(*weight) != sign) return false;
    tried = true;
    return search((*weight * (goal + 1) - *slope * inequality) * sign - 1, proof);
  };
  for (auto fact = facts_.rbegin(); fact != facts_.rend(); ++fact) {
    if (std::find(proof.used.begin(), proof.used.end(), *fact) != proof.used.end()) continue;
    proof.used.push_back(*fact);
    if (follows_from((*fact)->non_negative)) return true;
    proof.used.pop_back();
  }
  for (const Polynomial& inequality : inequalities_of(atom)) {
    if (follows_from(inequality)) return true;
  }

  const auto holds_at = [&](const Polynomial& value) {
    return search(goal + *slope * (value - atom), proof);
  };
  const Expr& expr = atom->expr;
  if (is_choice(expr->op) && expr->op != (sign > 0 ? Op::Max : Op::Min)) {
    const std::vector<Expr>& operands = expr->operands;
    if (holds_at(polynomial(operands.back())) &&
        holds_at(polynomial(operands[operands.size() - 2]))) {
      return true;
    }
    tried = true;
  }
  if (!tried) return std::nullopt;
  const Range values = range(expr);
  return sign > 0 ? has_min(values) && holds_at(values.min)
                  : has_max(values) && holds_at(values.max);
}

/// Polynomials that the meaning of an atom keeps from being negative, beyond its constant range.
std::vector<Polynomial> Scope::inequalities_of(const Atom* atom) {
  std::vector<Polynomial> found;
  const Polynomial self = atom;
  if (const Expr* var = variable_in(atom)) {
    const Bounds bounds = bounds_of(*var);
    if (!bounds.start.defined()) return found;
    const Polynomial& start = polynomial(bounds.start);
    if (!start.is_constant()) found.push_back(self - start);
    if (!bounds.extent.defined()) return found;
    const Polynomial stop = start + polynomial(bounds.extent);
    if (!stop.is_constant()) found.push_back(stop - 1 - self);
    return found;
  }
  const Op op = atom->expr->op;
  const std::vector<Expr>& operands = atom->expr->operands;
  if (op == Op::Min || op == Op::Max) {
    for (const Expr& operand : operands) {
      if (operand->op == Op::Const) continue;
      found.push_back(op == Op::Min ? polynomial(operand) - self : self - polynomial(operand));
    }
  } else if ((op == Op::FloorDiv || op == Op::FloorMod) && range(operands[1]).min >= 0) {
    const Polynomial& x = polynomial(operands[0]);
    const Polynomial& divisor = polynomial(operands[1]);
    const bool positive = is_positive_divisor(divisor, operands[0]);
    const bool natural = range(operands[0]).min >= 0;
    const Polynomial remainder = op == Op::FloorMod ? self : x - divisor * self;
    if (op == Op::FloorDiv && (positive || natural)) found.push_back(remainder);
    if (positive && !(op == Op::FloorMod && divisor.is_constant())) {
      found.push_back(divisor - 1 - remainder);
    }
    if (natural && (op == Op::FloorMod || !divisor.is_constant())) found.push_back(x - self);
  }
  return found;
}

/// 1 if `x` is never negative, -1 if it is never positive, and 0 if it is both or neither.
int Scope::sign_of(const Polynomial& x) {
  const Range values = range_of_terms(x);
  return (values.min >= 0 ? 1 : 0) - (values.max <= 0 ? 1 : 0);
}

bool Scope::is_positive_divisor(const Polynomial& divisor, const Expr& dividend) {
  const Range values = range(divisor);
  if (values.min != 0) return values.min > 0;
  const std::optional<Term> term = divisor.as_term();
  if (!term || term->factors.empty()) return false;
  return std::ranges::all_of(term->factors, [&](const Atom* atom) {
    return range(atom->expr).min > 0 || is_nonzero_beside(atom, dividend);
  });
}

/// Whether a zero would break a fact, or leave no value for a variable that `witness` uses.
bool Scope::is_nonzero_beside(const Atom* atom, const Expr& witness) {
  for (const Fact* fact : facts_) {
    Polynomial rest = fact->non_negative;
    if (std::erase_if(rest.terms, [&](const Term& term) { return term.has(atom); }) > 0 &&
        range_of_terms(rest).max < 0) {
      return true;
    }
  }
  if (const auto found = witnesses_[atom->expr].find(witness);
      found != witnesses_[atom->expr].end()) {
    return found->second;
  }
  bool shown = false;
  if (witness->op == Op::Var && witness->variable->extent.defined()) {
    const Expr extent = bounds_of(witness).extent;
    const Expr& subject = atom->exact_divisor != 0 ? atom->expr->operands[0] : atom->expr;
    shown = range(ir::substitute(extent, {{subject, ir::make_index(0)}})).max <= 0 ||
            is_nonzero_beside(atom, extent);
  } else if (witness->op != Op::Reduce) {
    shown = std::ranges::any_of(witness->operands,
                                [&](const Expr& part) { return is_nonzero_beside(atom, part); });
  }
  return witnesses_[atom->expr][witness] = shown;
}

bool Scope::fits(const Expr& index, DType type) {
  const Range values = range(index);
  if (holds(type, values)) return true;
  if (type.bits() == 64) return false;
  const Range limits = range_of(type);
  const Polynomial& x = polynomial(index);
  return (values.max <= limits.max || is_non_negative(limits.max - x)) &&
         (values.min >= limits.min || is_non_negative(x - limits.min));
}

}  // namespace lanewise::arith
