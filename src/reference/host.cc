#include "reference/host.h"

#include <fmt/format.h>

#include <array>
#include <limits>

#include "lanewise/error.h"
#include "reference/value.h"

namespace lanewise::reference {
namespace {

using ir::Op;

std::int64_t value_of(const Expr& expr, const Symbols& symbols, Symbols& known) {
  if (expr->op == Op::Const) return ir::Encoding(expr->type).extend(expr->immediate);
  if (expr->op == Op::Var) {
    if (const auto found = symbols.find(expr); found != symbols.end()) return found->second;
    throw InternalError(fmt::format("The interpreter has no value for {}.", expr->variable->name));
  }
  if (const auto found = known.find(expr); found != known.end()) return found->second;
  std::array<Bits, 3> operands{};
  for (std::size_t i = 0; i < expr->operands.size(); ++i) {
    const Expr& operand = expr->operands[i];
    const std::int64_t value = value_of(operand, symbols, known);
    // Only a uint64 can be too large for the host's integers.
    const bool is_too_large = value < 0 && operand->type == ir::integer(64, false);
    operands.at(i) =
        static_cast<Bits>(is_too_large ? std::numeric_limits<std::int64_t>::max() : value);
  }
  const ir::LaneOp op(expr->op, expr->type.is_bool() ? ir::boolean() : ir::int64(), ir::int64());
  return known[expr] = static_cast<std::int64_t>(op(operands[0], operands[1], operands[2]));
}

}  // namespace

std::int64_t host_value(const Expr& expr, const Symbols& symbols) {
  Symbols known;
  return value_of(expr, symbols, known);
}

}  // namespace lanewise::reference
