// Restates arithmetic on a type that wraps as arithmetic on indices, wherever nothing does wrap.
//
//   index(int32(i) * 4 + 1)         becomes     i * 4 + 1      for i in [0, 1000)
#include <algorithm>
#include <bit>

#include "arith/scope.h"

namespace lanewise::arith {

using ir::Op;

/// The index that a scalar integer equals.
Expr Scope::lift(const Expr& value) {
  if (is_scalar_index(value)) return value;
  if (is_unaffected(value)) return parent_->lift(value);
  if (const auto found = lifted_.find(value); found != lifted_.end()) return found->second;
  Expr index = lift_operation(value);
  if (!index.defined() || !fits(index, value->type)) {
    index = ir::make(Op::Cast, ir::index_type(), value);
  }
  return lifted_[value] = index;
}

/// The result before it wraps, or undefined.
Expr Scope::lift_operation(const Expr& value) {
  if (const Range values = range(value); is_point(values)) return ir::make_index(values.min);
  const Op op = value->op;
  const std::vector<Expr>& operands = value->operands;
  if (op == Op::Cast || op == Op::CastSaturate) {
    return operands[0]->type.is_integer() && (op == Op::Cast || operands[0]->type != ir::uint64())
               ? lift(operands[0])
               : Expr();
  }
  const bool survives_wrapping = op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Neg ||
                                 op == Op::Shl || op == Op::Where;
  if (op == Op::Shl || op == Op::Shr || op == Op::And) {
    const std::int64_t constant = ir::as_int(operands[1]).value_or(-1);
    if (constant < 0 || (op != Op::Shl && range(operands[0]).min < 0)) return {};
    if (op == Op::And ? !std::has_single_bit(static_cast<std::uint64_t>(constant) + 1)
                      : constant >= std::min(value->type.bits(), 31)) {
      return {};
    }
  } else if (!survives_wrapping && op != Op::FloorDiv && op != Op::FloorMod && op != Op::Min &&
             op != Op::Max) {
    return {};
  }
  std::vector<Expr> lifted;
  for (const Expr& operand : operands) {
    lifted.push_back(operand->type.is_bool() ? operand : lift(operand));
    if (!survives_wrapping && !fits(lifted.back(), ir::int32())) return {};
  }
  return simplify(ir::make(op, std::move(lifted)));
}

std::optional<Expr> Scope::lift_comparison(const Expr& comparison) {
  std::vector<Expr> sides;
  for (const Expr& side : comparison->operands) {
    if (!side->type.is_integer() || side->type.is_vector()) return std::nullopt;
    sides.push_back(lift(side));
    if (!within(range(sides.back()), kNarrowIndex) && !within(range(side), kNarrowIndex)) {
      return std::nullopt;
    }
  }
  return ir::make(comparison->op, std::move(sides));
}

}  // namespace lanewise::arith
