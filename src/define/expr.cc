// The operators and functions of expr.h. They settle numbers and lanes; ir::make checks types.
#include "lanewise/expr.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "define/operand.h"
#include "ir/evaluate.h"
#include "ir/node.h"
#include "ir/op.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise {
namespace {

using ir::Op;

template <typename... Operands>
Expr apply(Op op, const Operands&... operands) {
  const std::array<Operand, sizeof...(operands)> list = {Operand(operands)...};
  return ir::make(op, define::unify(list, ir::info_of(op).domain == ir::Domain::Floats));
}

/// An integer is whole already, as in NumPy.
Expr to_whole(Op op, const Operand& x) {
  const Expr value = x.expr();
  return value->type.is_integer() ? value : ir::make(op, {value});
}

/// Lane `lane` of `vector`, or zero bits if there is none.
Expr select_lane(const Expr& vector, const Expr& lane) {
  const Expr table = ir::rewrite(vector, ir::fold);
  const auto is_constant = [](const Expr& entry) { return entry->op == Op::Const; };
  if (table->op == Op::Vector && std::ranges::all_of(table->operands, is_constant) &&
      !table->type.is_bool() && std::max(table->type.bits(), lane->type.bits()) <= 32) {
    return ir::make(Op::Lookup, {table, lane});
  }
  const Expr position = lane->type.bits() < 32 ? lane.astype(ir::int32()) : lane;
  Expr result = ir::make_bits(vector->type.element(), 0);
  for (int candidate = vector->type.lanes() - 1; candidate >= 0; --candidate) {
    result = where(position == candidate, ir::make_lane(vector, candidate), result);
  }
  return result;
}

}  // namespace

Expr Expr::astype(DType dtype, bool saturate) const {
  const DType type = dtype.is_vector() ? dtype : dtype.with_lanes(this->dtype().lanes());
  return ir::make(saturate && !type.is_bool() ? Op::CastSaturate : Op::Cast, type,
                  Operand(*this).expr());
}

Expr Expr::reinterpret(DType dtype) const {
  if (this->dtype().is_bool() || dtype.is_bool()) {
    throw DefinitionError(
        fmt::format("reinterpret of {} from {} to {}: bool has no fixed bits. Use astype.",
                    ir::print_briefly(*this), this->dtype().name(), dtype.name()));
  }
  return ir::make(Op::Reinterpret, dtype, *this);
}

Expr Expr::operator[](const Operand& lane) const {
  const int lanes = dtype().lanes();
  const Expr position = lane.expr();
  if (!position->type.is_integer() || position->type.is_vector()) {
    throw DefinitionError(fmt::format("A lane of {} must be a scalar integer, not {}.",
                                      ir::print_briefly(*this), position->type.name()));
  }
  const std::optional<std::int64_t> fixed = ir::as_int(position);
  if (!fixed) return select_lane(*this, position);
  if (*fixed < 0 || *fixed >= lanes) {
    throw DefinitionError(fmt::format("{} is {} and has no lane {}. Use 0 to {}.",
                                      ir::print_briefly(*this), dtype().name(), *fixed, lanes - 1));
  }
  return ir::make_lane(*this, static_cast<int>(*fixed));
}

Expr var(const std::string& name, int multiple_of) {
  if (multiple_of < 1) {
    throw DefinitionError(
        fmt::format("var(\"{}\"): multiple_of must be 1 or more, not {}.", name, multiple_of));
  }
  return ir::make_var(ir::int32(), {name, ir::Role::Extent, Expr(), Expr(), multiple_of});
}

Expr scalar(const std::string& name, DType dtype) {
  if (dtype.lanes() != 1) {
    throw DefinitionError(
        fmt::format("scalar(\"{}\") cannot be the vector {}. Pass a tensor, or broadcast a scalar.",
                    name, dtype.name()));
  }
  return ir::make_var(dtype, {name, ir::Role::Scalar, Expr(), Expr()});
}

Expr constant(const Operand& value, DType dtype) {
  Expr result = define::widen(define::typed(value, dtype), dtype.lanes());
  if (result->type != dtype) {
    throw DefinitionError(fmt::format("const takes a number, but {} is {}. Use astype(\"{}\").",
                                      ir::print_briefly(result), result->type.name(),
                                      dtype.name()));
  }
  return result;
}

Expr operator+(const Operand& a, const Operand& b) { return apply(Op::Add, a, b); }
Expr operator-(const Operand& a, const Operand& b) { return apply(Op::Sub, a, b); }
Expr operator*(const Operand& a, const Operand& b) { return apply(Op::Mul, a, b); }
Expr operator/(const Operand& a, const Operand& b) { return apply(Op::Div, a, b); }
Expr floordiv(const Operand& a, const Operand& b) { return apply(Op::FloorDiv, a, b); }
Expr operator%(const Operand& a, const Operand& b) { return apply(Op::FloorMod, a, b); }
Expr operator<<(const Operand& a, const Operand& b) { return apply(Op::Shl, a, b); }
Expr operator>>(const Operand& a, const Operand& b) { return apply(Op::Shr, a, b); }
Expr operator&(const Operand& a, const Operand& b) { return apply(Op::And, a, b); }
Expr operator|(const Operand& a, const Operand& b) { return apply(Op::Or, a, b); }
Expr operator^(const Operand& a, const Operand& b) { return apply(Op::Xor, a, b); }
Expr operator~(const Expr& a) { return apply(Op::Not, a); }
Expr operator-(const Expr& a) { return apply(Op::Neg, a); }
Expr operator==(const Operand& a, const Operand& b) { return apply(Op::Eq, a, b); }
Expr operator!=(const Operand& a, const Operand& b) { return apply(Op::Ne, a, b); }
Expr operator<(const Operand& a, const Operand& b) { return apply(Op::Lt, a, b); }
Expr operator<=(const Operand& a, const Operand& b) { return apply(Op::Le, a, b); }
Expr operator>(const Operand& a, const Operand& b) { return apply(Op::Lt, b, a); }
Expr operator>=(const Operand& a, const Operand& b) { return apply(Op::Le, b, a); }

Expr where(const Operand& condition, const Operand& a, const Operand& b) {
  const Expr mask = condition.expr();
  const std::vector<Expr> arms = define::unify(std::array{a, b});
  const int lanes = std::max(mask->type.lanes(), arms[0]->type.lanes());
  return ir::make(Op::Where, {define::widen(mask, lanes), define::widen(arms[0], lanes),
                              define::widen(arms[1], lanes)});
}

Expr minimum(const Operand& a, const Operand& b) { return apply(Op::Min, a, b); }
Expr maximum(const Operand& a, const Operand& b) { return apply(Op::Max, a, b); }
Expr abs(const Operand& x) { return apply(Op::Abs, x); }
Expr floor(const Operand& x) { return to_whole(Op::Floor, x); }
Expr ceil(const Operand& x) { return to_whole(Op::Ceil, x); }
Expr round(const Operand& x) { return to_whole(Op::Round, x); }
Expr sqrt(const Operand& x) { return apply(Op::Sqrt, x); }
Expr rsqrt(const Operand& x) { return apply(Op::Rsqrt, x); }
Expr exp(const Operand& x) { return apply(Op::Exp, x); }
Expr log(const Operand& x) { return apply(Op::Log, x); }
Expr tanh(const Operand& x) { return apply(Op::Tanh, x); }
Expr erf(const Operand& x) { return apply(Op::Erf, x); }
Expr sin(const Operand& x) { return apply(Op::Sin, x); }
Expr cos(const Operand& x) { return apply(Op::Cos, x); }
Expr fma(const Operand& a, const Operand& b, const Operand& c) { return apply(Op::Fma, a, b, c); }
Expr div_rn(const Operand& a, const Operand& b) { return apply(Op::DivRn, a, b); }
Expr popcount(const Operand& x) { return apply(Op::Popcount, x); }

Expr isnan(const Operand& x) {
  const Expr value = x.expr();
  if (value->type.is_float()) return ir::make(Op::IsNan, {value});
  return ir::make_bits(ir::boolean().with_lanes(value->type.lanes()), 0);
}

Expr vector(const std::vector<Operand>& lanes) {
  return ir::make(Op::Vector, define::unify(lanes));
}

Expr broadcast(const Operand& x, int lanes) {
  const Expr value = x.expr();
  if (lanes < 1) define::check_lanes(value->type.with_lanes(lanes));
  return ir::make(Op::Broadcast, value->type.with_lanes(lanes), value);
}

Expr dot4(const Expr& a, const Expr& b, const Operand& acc) {
  return ir::make(Op::Dot4, {Operand(a).expr(), Operand(b).expr(), acc.expr()});
}

}  // namespace lanewise
