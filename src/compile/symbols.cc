#include "compile/symbols.h"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "ir/definition.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise::compile {
namespace {

using ir::Op;
using runtime::Formula;
using Kind = Formula::Kind;

/// And and Or are on 0 and 1 here.
constexpr auto kKinds = std::to_array<std::pair<Op, Kind>>({
    {Op::Add, Kind::Add},
    {Op::Sub, Kind::Sub},
    {Op::Mul, Kind::Mul},
    {Op::FloorDiv, Kind::FloorDiv},
    {Op::FloorMod, Kind::FloorMod},
    {Op::Min, Kind::Min},
    {Op::Max, Kind::Max},
    {Op::And, Kind::Min},
    {Op::Or, Kind::Max},
    {Op::Eq, Kind::Eq},
    {Op::Lt, Kind::Lt},
    {Op::Le, Kind::Le},
    {Op::Where, Kind::Where},
});

Formula constant(std::int64_t value) { return {Kind::Constant, value, {}}; }

Formula is_zero(Formula formula) { return {Kind::Eq, 0, {std::move(formula), constant(0)}}; }

class SymbolFinder {
 public:
  void search(const Expr& expr) {
    if (!expr.defined() || !seen_.insert(expr).second) return;
    for (const Expr& operand : expr->operands) search(operand);
    if (expr->op != Op::Var) return;
    const ir::Variable& variable = *expr->variable;
    if (variable.role == ir::Role::Extent || variable.role == ir::Role::Scalar) {
      found_.push_back(expr);
    }
    search(variable.start);
    search(variable.extent);
  }
  void search(const std::vector<Expr>& exprs) {
    for (const Expr& expr : exprs) search(expr);
  }

  void operator()(const ir::Placeholder&) {}
  void operator()(const ir::Compute& compute) { search(compute.body); }
  void operator()(const ir::Update& update) {
    search(update.axes);
    search(update.index);
    search(update.value);
  }
  void operator()(const ir::Extern& external) {
    for (const Tensor& sibling : external.siblings) search(sibling.shape());
    const ir::Kernel& kernel = external.source->kernel;
    for (const Expr& extent : kernel.grid) search(extent);
    ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
      ir::for_each_operand(stmt, [&](const Expr& operand) { search(operand); });
    });
  }

  const std::vector<Expr>& found() const { return found_; }

 private:
  ir::ExprSet seen_;
  std::vector<Expr> found_;
};

}  // namespace

int Symbols::add(const Expr& variable) {
  const auto [entry, added] = positions_.emplace(variable, static_cast<int>(variables_.size()));
  if (added) variables_.push_back(variable);
  return entry->second;
}

Formula Symbols::formula(const Expr& host) const {
  if (const auto value = ir::as_int(host)) return constant(*value);
  if (contains(host)) return {Kind::Symbol, positions_.at(host), {}};

  std::vector<Formula> operands;
  operands.reserve(host->operands.size());
  for (const Expr& operand : host->operands) operands.push_back(formula(operand));
  switch (host->op) {
    case Op::Cast:
      return operands[0];
    case Op::Neg:
      return {Kind::Sub, 0, {constant(0), operands[0]}};
    case Op::Not:
      return is_zero(operands[0]);
    case Op::Ne:
      return is_zero({Kind::Eq, 0, std::move(operands)});
    default:
      break;
  }
  const bool bitwise = (host->op == Op::And || host->op == Op::Or) && !host->type.is_bool();
  for (const auto& [op, kind] : kKinds) {
    if (op == host->op && !bitwise) return {kind, 0, std::move(operands)};
  }
  throw InternalError(fmt::format("The host cannot compute {} for a launch.", ir::print(host)));
}

ir::ExprMap<std::int64_t> Symbols::with_values(std::span<const std::int64_t> values) const {
  ir::ExprMap<std::int64_t> result;
  for (std::size_t i = 0; i < variables_.size(); ++i) result.emplace(variables_[i], values[i]);
  return result;
}

std::vector<Expr> symbols_of(const Tensor& tensor) {
  SymbolFinder finder;
  finder.search(tensor.shape());
  std::visit(finder, tensor->definition);
  return finder.found();
}

}  // namespace lanewise::compile
