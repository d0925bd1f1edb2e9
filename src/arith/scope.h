// The analyzer's insides. A scope is one set of facts with all that has been worked out under it.
// It adds one fact to its parent, and leaves to the parent each expression that shares no variable
// with that fact, so that assuming something costs little.
//
// The index type may end up with only 32 bits. Sums and products survive wrapping, but divisions
// and comparisons do not, so no rule gives those a wider operand than they were known to have.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "arith/analyzer.h"
#include "arith/interval.h"
#include "arith/polynomial.h"

namespace lanewise::arith {

struct Traits {
  /// One bit for each variable that a node depends on, through bounds too. Variables share bits.
  std::uint64_t variables = 0;
  /// Above that of each operand, and of a variable's bounds.
  int level = 0;
  /// Whether it is integer arithmetic on at least one index, axis or extent.
  bool counts = false;
};

/// What the scopes of one analyzer share.
struct Context {
  const Traits& traits_of(const Expr& expr);

  PolynomialTable polynomials;
  ir::ExprMap<Traits> traits;
  /// The first has no facts.
  std::deque<Scope> scopes;
  /// How many more conditions may be assumed for the arms of a Where; negative outside all arms.
  int arms_left = -1;
  /// Steps of proofs that arms may still take. Each step outside them adds one, so that a body full
  /// of conditions takes at most about twice as long as it would without looking into arms.
  std::int64_t arm_steps_left = 2000;
};

inline bool is_scalar_index(const Expr& expr) { return expr->type == ir::index_type(); }
inline bool is_comparison(ir::Op op) { return op >= ir::Op::Eq && op <= ir::Op::Le; }
/// The comparison of integers that holds where `comparison` does not.
Expr opposite(const Expr& comparison);

/// Apart from `assuming` and `simplify`, members expect expressions that are already simplified.
class Scope {
 public:
  Scope(Context& context, Scope* parent) : context_(context), parent_(parent) {}

  Scope& assuming(const Expr& fact);
  Expr simplify(const Expr& expr);
  Range range(const Expr& expr);
  /// Also tries to prove what ranges of the parts cannot show: that an index is not negative.
  Range best_range(const Expr& expr);
  Congruence congruence(const Expr& expr);

 private:
  struct Fact {
    Polynomial non_negative;
    /// The scope before it was known.
    Scope* before;
  };
  /// The half-open bounds of a variable, as indices. Either may be undefined.
  struct Bounds {
    Expr start;
    Expr extent;
  };
  struct Proof;
  /// The goals with certain terms that were not proved, and the largest constant among them.
  struct Failure {
    int count = 0;
    std::int64_t constant = 0;
  };

  // facts.cc
  void learn(const Expr& condition, bool holds);
  void learn_comparison(const Expr& comparison);
  void learn_equality(const Polynomial& zero);
  void learn_non_negative(const Polynomial& fact, int consequences);
  bool is_unaffected(const Expr& expr);

  // ranges.cc
  Bounds bounds_of(const Expr& var);
  Range variable_range(const Expr& var);
  Range range_of_terms(const Polynomial& x);
  Range range_of_term(const Term& term, __int128 coefficient);
  Range range_of_rest(const Polynomial& x, const Polynomial& part, __int128 times);
  Range range_by_facts(const Polynomial& x, Range known);
  Range range(const Polynomial& x) { return range_by_facts(x, range_of_terms(x)); }
  Congruence derive_congruence(const Expr& expr);

  // prove.cc
  bool is_non_negative(const Polynomial& x);
  bool search(const Polynomial& goal, Proof& proof);
  std::optional<bool> eliminate(const Polynomial& goal, const Atom* atom, Proof& proof);
  std::vector<Polynomial> inequalities_of(const Atom* atom);
  int sign_of(const Polynomial& x);
  bool is_positive_divisor(const Polynomial& divisor, const Expr& dividend);
  bool is_nonzero_beside(const Atom* atom, const Expr& witness);
  bool fits(const Expr& index, DType type);

  // divide.cc
  const Division& divide(const Expr& x, const Expr& divisor);
  Division derive_division(const Expr& x, const Expr& divisor);
  Division divide_by_positive(const Polynomial& x, const Polynomial& divisor);
  Division divide_reduced(const Polynomial& x, const Polynomial& divisor);
  std::optional<Division> divide_exactly(const Polynomial& x, const Polynomial& divisor);
  Division leave_division(const Polynomial& x, const Polynomial& divisor);
  bool widens(const Polynomial& before, const Polynomial& after);
  const std::vector<Polynomial>& identities_of(const Atom* atom);
  std::optional<Polynomial> cancel_division(const Polynomial& x);
  Polynomial cancel_divisions(Polynomial x);
  Polynomial recombine(const Polynomial& x);

  // compare.cc
  Expr compare_indices(const Expr& comparison);
  Expr compare_integers(const Expr& comparison);
  Expr order(const Expr& comparison);
  Expr equate(const Expr& comparison);
  bool is_narrow(const Expr& index);
  Polynomial reduce_inequality(Polynomial x);
  std::optional<Polynomial> without_extreme(const Polynomial& x);
  std::optional<Polynomial> without_low_terms(const Polynomial& x);
  Polynomial slack_of(const Expr& comparison);

  // lift.cc
  Expr lift(const Expr& value);
  Expr lift_operation(const Expr& value);
  std::optional<Expr> lift_comparison(const Expr& comparison);

  // simplify.cc
  std::vector<Expr> simplify_operands(const Expr& expr);
  Expr simplify_arm(const Expr& arm, const Expr& condition, bool holds);
  Expr apply_rules(const Expr& expr);
  Expr index_rules(const Expr& expr);
  Expr extreme_rules(const Expr& expr);
  Expr integer_rules(const Expr& expr);
  Expr logic_rules(const Expr& expr);
  Expr where_rules(const Expr& expr);
  Expr cast_rules(const Expr& expr);

  const Polynomial& polynomial(const Expr& index) { return context_.polynomials.of(index); }
  Expr build(const Polynomial& x) { return context_.polynomials.build(x); }

  Context& context_;
  Scope* parent_;
  /// The variables of this scope's own fact.
  std::uint64_t variables_ = 0;

  // These include the parent's.
  std::vector<const Fact*> facts_;
  std::vector<std::pair<Expr, Range>> known_ranges_;
  std::vector<std::pair<Expr, Congruence>> known_congruences_;
  std::vector<std::unique_ptr<Fact>> own_facts_;

  ir::ExprMap<Scope*> children_;
  ir::ExprMap<Expr> simplified_;
  ir::ExprMap<Expr> lifted_;
  ir::ExprMap<Range> ranges_;
  ir::ExprMap<Failure> failures_;
  ir::ExprMap<Congruence> congruences_;
  /// By the FloorDiv node.
  ir::ExprMap<Division> divisions_;
  ir::ExprMap<std::vector<Polynomial>> identities_;
  /// For each atom, whether the existence of a variable shows that it is not zero.
  ir::ExprMap<ir::ExprMap<bool>> witnesses_;
};

}  // namespace lanewise::arith
