#include "arith/analyzer.h"

#include <utility>

#include "arith/scope.h"

namespace lanewise::arith {

class Analyzer::Engine {
 public:
  std::shared_ptr<Context> context;
  Scope* scope;
};

Analyzer::Analyzer() {
  auto context = std::make_shared<Context>();
  Scope* root = &context->scopes.emplace_back(*context, nullptr);
  engine_ = std::make_unique<Engine>(Engine{std::move(context), root});
}

Analyzer::Analyzer(std::unique_ptr<Engine> engine) : engine_(std::move(engine)) {}
Analyzer::~Analyzer() = default;
Analyzer::Analyzer(Analyzer&&) noexcept = default;
Analyzer& Analyzer::operator=(Analyzer&&) noexcept = default;

Analyzer Analyzer::assuming(const Expr& fact) const {
  return Analyzer(
      std::make_unique<Engine>(Engine{engine_->context, &engine_->scope->assuming(fact)}));
}

Expr Analyzer::simplify(const Expr& expr) { return engine_->scope->simplify(expr); }

bool Analyzer::proves(const Expr& condition) { return ir::is_int(simplify(condition), 1); }

Range Analyzer::range(const Expr& expr) { return engine_->scope->best_range(simplify(expr)); }

Congruence Analyzer::congruence(const Expr& index) {
  return engine_->scope->congruence(simplify(index));
}

std::int64_t Analyzer::alignment(const Expr& index, std::int64_t limit) {
  const Congruence known = congruence(index);
  const std::int64_t bits = known.modulus | known.remainder;
  std::int64_t alignment = 1;
  while (alignment <= limit / 2 && (bits & alignment) == 0) alignment *= 2;
  return alignment;
}

}  // namespace lanewise::arith
