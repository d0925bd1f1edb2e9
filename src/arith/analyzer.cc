#include "arith/analyzer.h"

#include "arith/scope.h"

namespace lanewise::arith {

Analyzer::Analyzer()
    : context_(std::make_shared<Context>()),
      scope_(&context_->scopes.emplace_back(*context_, nullptr)) {}

Analyzer Analyzer::assuming(const Expr& fact) const {
  Analyzer inner = *this;
  inner.scope_ = &scope_->assuming(fact);
  return inner;
}

Expr Analyzer::simplify(const Expr& expr) { return scope_->simplify(expr); }

bool Analyzer::proves(const Expr& condition) { return ir::is_int(simplify(condition), 1); }

Range Analyzer::range(const Expr& expr) { return scope_->best_range(simplify(expr)); }

Congruence Analyzer::congruence(const Expr& index) { return scope_->congruence(simplify(index)); }

std::int64_t Analyzer::alignment(const Expr& index, std::int64_t limit) {
  const Congruence known = congruence(index);
  const std::int64_t bits = known.modulus | known.remainder;
  std::int64_t alignment = 1;
  while (alignment <= limit / 2 && (bits & alignment) == 0) alignment *= 2;
  return alignment;
}

}  // namespace lanewise::arith
