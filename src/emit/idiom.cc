#include "emit/idiom.h"

#include <fmt/format.h>

#include <bit>
#include <limits>

#include "lanewise/error.h"

namespace lanewise::emit {

using ir::Op;

Expr idiomatic(const Expr& expr) {
  if (expr->op != Op::Add && expr->op != Op::FloorDiv && expr->op != Op::FloorMod) return expr;
  const std::int64_t right = ir::as_int(expr->operands[1]).value_or(0);
  const auto with = [&](Op op, std::int64_t value) {
    return ir::make(op, {expr->operands[0], ir::make_int(expr->type, value)});
  };
  if (expr->op == Op::Add) {
    return right < 0 && right > std::numeric_limits<std::int32_t>::min() ? with(Op::Sub, -right)
                                                                         : expr;
  }
  const auto divisor = static_cast<std::uint64_t>(right);
  if (right <= 0 || !std::has_single_bit(divisor)) return expr;
  return expr->op == Op::FloorDiv ? with(Op::Shr, std::countr_zero(divisor))
                                  : with(Op::And, right - 1);
}

void throw_not_legal(const Expr& expr) {
  throw InternalError(
      fmt::format("{} on {} is not in a legal kernel", ir::name_of(expr->op), expr->type.name()));
}

}  // namespace lanewise::emit
