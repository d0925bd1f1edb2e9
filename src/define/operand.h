// How plain numbers and scalars take the type of what stands beside them.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/node.h"

namespace lanewise::define {

/// An expression as it is, or a number as a scalar of the element type of `type`.
Expr typed(const Operand& operand, DType type);

/// The operands of one operation: numbers take the type of the first expression, and scalars
/// broadcast to the widest operand. Numbers alone are floats if any is, or if `prefer_float`.
std::vector<Expr> unify(std::span<const Operand> operands, bool prefer_float = false);

/// A scalar broadcast to `lanes`; a vector as it is.
Expr widen(const Expr& value, int lanes);

/// Throws unless users may write a type of this many lanes.
void check_lanes(DType type);

/// Throws if this node of what a user wrote for `name` is too deep or has too many lanes.
void check_limits(const Expr& node, std::string_view name);

/// `value` as what is stored in `name`, which holds the element type of `type`.
Expr stored_value(const Operand& value, DType type, std::string_view name);

inline bool has_role(const Expr& expr, ir::Role role) {
  return expr.defined() && expr->op == ir::Op::Var && expr->variable->role == role;
}

}  // namespace lanewise::define
