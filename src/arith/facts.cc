// Turns an assumed condition into what the other parts look up: ranges and congruences of single
// nodes, and polynomials that are not negative.
#include <algorithm>

#include "arith/scope.h"

namespace lanewise::arith {
namespace {

using ir::Op;

/// How many divisions, minima and maxima deep a fact is restated about their operands.
constexpr int kConsequences = 2;
/// A deeper expression is worked out once, without facts. Otherwise a chain with a condition on
/// each link would be walked again under every one.
constexpr int kDeepestRevisited = 48;

}  // namespace

const Traits& Context::traits_of(const Expr& expr) {
  if (const auto found = traits.find(expr); found != traits.end()) return found->second;
  Traits result;
  const auto include = [&](const Expr& part) {
    if (!part.defined()) return;
    const Traits& inner = traits_of(part);
    result = {result.variables | inner.variables, std::max(result.level, inner.level + 1),
              result.counts || inner.counts};
  };
  for (const Expr& operand : expr->operands) include(operand);
  if (expr->op == Op::Var) {
    include(expr->variable->start);
    include(expr->variable->extent);
  }
  if (expr->op == Op::Var || expr->op == Op::Read) {
    // Data is plentiful and seldom the subject of a fact, so it keeps to bits of its own.
    result.counts = expr->op == Op::Var && expr->variable->role != ir::Role::Value &&
                    expr->variable->role != ir::Role::Scalar;
    result.variables |= std::uint64_t{1} << (result.counts ? expr->hash % 56 : 56 + expr->hash % 8);
  }
  const bool is_arithmetic = expr->op == Op::Var || ir::is_lanewise(expr->op);
  result.counts = is_scalar_index(expr) || (result.counts && is_arithmetic &&
                                            expr->type.is_integer() && !expr->type.is_vector());
  return traits.emplace(expr, result).first->second;
}

Expr opposite(const Expr& comparison) {
  const std::vector<Expr>& sides = comparison->operands;
  const Op op = comparison->op;
  if (op == Op::Eq || op == Op::Ne) return ir::make(op == Op::Eq ? Op::Ne : Op::Eq, sides);
  return ir::make(op == Op::Lt ? Op::Le : Op::Lt, {sides[1], sides[0]});
}

Scope& Scope::assuming(const Expr& fact) {
  const Expr condition = simplify(fact);
  if (condition->op == Op::Const) return *this;
  Scope*& child = children_[condition];
  if (child != nullptr) return *child;
  Scope& scope = *(child = &context_.scopes.emplace_back(context_, this));
  scope.variables_ = context_.traits_of(condition).variables;
  scope.facts_ = facts_;
  scope.known_ranges_ = known_ranges_;
  scope.known_congruences_ = known_congruences_;
  scope.learn(condition, true);
  return scope;
}

bool Scope::is_unaffected(const Expr& expr) {
  return parent_ != nullptr && (expr->depth > kDeepestRevisited ||
                                (context_.traits_of(expr).variables & variables_) == 0);
}

// While it learns, a scope asks only its parent, so that it remembers no answer too early.

void Scope::learn(const Expr& condition, bool holds) {
  known_ranges_.emplace_back(condition, point(holds ? 1 : 0));
  const Op op = condition->op;
  if (op == Op::Not) {
    learn(condition->operands[0], !holds);
  } else if (op == (holds ? Op::And : Op::Or)) {
    for (const Expr& part : condition->operands) {
      const auto is_part = [&](const auto& known) { return ir::same(known.first, part); };
      if (std::ranges::none_of(known_ranges_, is_part)) learn(part, holds);
    }
  } else if (is_comparison(op) && condition->operands[0]->type.is_integer()) {
    known_ranges_.emplace_back(opposite(condition), point(holds ? 0 : 1));
    try {
      learn_comparison(holds ? condition : opposite(condition));
    } catch (const TooLarge&) {
      return;  // Knowing less is safe.
    }
  }
}

void Scope::learn_comparison(const Expr& comparison) {
  const Op op = comparison->op;
  const Expr& a = comparison->operands[0];
  const Expr& b = comparison->operands[1];
  if (!is_scalar_index(a)) {
    const Range gap = {op == Op::Lt ? 1 : 0, op == Op::Eq ? 0 : Range::kUnbounded};
    if (op != Op::Ne) {
      known_ranges_.emplace_back(a, parent_->range(b) + -gap);
      known_ranges_.emplace_back(b, parent_->range(a) + gap);
    }
    if (const auto lifted = parent_->lift_comparison(comparison)) learn_comparison(*lifted);
    return;
  }
  const Polynomial slack = slack_of(comparison);
  if (op == Op::Eq) {
    learn_equality(slack);
  } else if (op != Op::Ne) {
    learn_non_negative(slack, kConsequences);
  } else if (const int sign = parent_->sign_of(slack); sign != 0) {
    learn_non_negative(slack * sign - 1, kConsequences);
  }
}

void Scope::learn_equality(const Polynomial& zero) {
  learn_non_negative(zero, kConsequences);
  learn_non_negative(-zero, kConsequences);
  if (zero.terms.size() != 1 || zero.content() != 1 || zero.terms[0].atom() == nullptr) return;
  const Expr& expr = zero.terms[0].atom()->expr;
  if (expr->op != Op::FloorMod) return;
  if (const std::int64_t modulus = ir::as_int(expr->operands[1]).value_or(0); modulus > 0) {
    const std::int64_t value = -zero.constant * zero.terms[0].coefficient;
    known_congruences_.emplace_back(expr->operands[0],
                                    Congruence{modulus, floor_mod(value, modulus)});
  }
}

void Scope::learn_non_negative(const Polynomial& fact, int consequences) {
  if (fact.is_constant()) return;
  facts_.push_back(own_facts_.emplace_back(std::make_unique<Fact>(Fact{fact, parent_})).get());
  for (const Term& term : fact.terms) {
    const Atom* atom = term.atom();
    if (atom == nullptr) continue;
    const Polynomial rest = fact - term;
    const std::int64_t scale = std::abs(term.coefficient);
    if (const Range others = parent_->range_of_terms(rest); has_max(others)) {
      const Range limit = {-Range::kUnbounded, floor_div(others.max, scale)};
      known_ranges_.emplace_back(atom->expr, term.coefficient < 0 ? limit : -limit);
    }
    const Op op = atom->expr->op;
    if (consequences == 0 || (op != Op::FloorDiv && op != Op::Min && op != Op::Max)) continue;
    for (const Polynomial& inequality : parent_->inequalities_of(atom)) {
      const std::optional<Polynomial> slope = slope_of(inequality, atom);
      const int sign = slope ? parent_->sign_of(*slope) : 0;
      if (sign * term.coefficient >= 0) continue;
      learn_non_negative(fact * (*slope * sign) + inequality * scale, consequences - 1);
    }
  }
}

}  // namespace lanewise::arith
