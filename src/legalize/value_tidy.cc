#include "legalize/value_tidy.h"

#include "format/bits.h"
#include "ir/evaluate.h"

namespace lanewise::legalize {
namespace {

using format::ones;
using ir::Op;

bool is_constant(const Expr& expr) { return expr->op == Op::Const; }

std::uint64_t all_ones(DType type) { return type.is_bool() ? 1 : ones(type.bits()); }

bool commutes(Op op) {
  return op == Op::Add || op == Op::Mul || op == Op::And || op == Op::Or || op == Op::Xor;
}

/// The vector whose lanes these are, in order; or else `vector` itself.
Expr rejoin(const Expr& vector) {
  const std::vector<Expr>& lanes = vector->operands;
  for (std::size_t at = 0; at < lanes.size(); ++at) {
    if (lanes[at]->op != Op::Lane || lanes[at]->immediate != at ||
        !ir::same(lanes[at]->operands[0], lanes[0]->operands[0])) {
      return vector;
    }
  }
  return lanes[0]->operands[0]->type == vector->type ? lanes[0]->operands[0] : vector;
}

}  // namespace

Expr Tidier::tidy(const Expr& expr) {
  if (Expr folded = ir::fold(expr); !ir::same(folded, expr)) {
    if (folded->op != Op::Broadcast) return folded;
    return ir::make(Op::Vector, std::vector(folded->type.lanes(), folded->operands[0]));
  }
  const std::vector<Expr>& operands = expr->operands;
  if (expr->op == Op::Vector) return rejoin(expr);
  if (expr->op == Op::Where) {
    if (is_constant(operands[0])) return operands[operands[0]->immediate != 0 ? 1 : 2];
    return ir::same(operands[1], operands[2]) ? operands[1] : expr;
  }
  if (expr->op == Op::Cast && operands[0]->op == Op::Cast) {
    const Expr& original = operands[0]->operands[0];
    const DType between = operands[0]->type;
    const bool round_trip = original->type == expr->type && expr->type.is_integer() &&
                            between.is_integer() && between.bits() >= expr->type.bits();
    return round_trip ? original : expr;
  }
  if (operands.size() != 2 || expr->op == Op::Call || operands[0]->type.is_float()) return expr;
  if (is_constant(operands[1])) return with_constant(expr, operands[0], operands[1]->immediate);
  if (is_constant(operands[0]) && commutes(expr->op)) {
    return with_constant(expr, operands[1], operands[0]->immediate);
  }
  return expr;
}

Expr Tidier::with_constant(const Expr& expr, const Expr& x, std::uint64_t constant) {
  const Op op = expr->op;
  const bool repeats = x->op == op && is_constant(x->operands.back());
  const std::uint64_t inner = repeats ? x->operands.back()->immediate : 0;
  const auto merged = [&](std::uint64_t bits) {
    return tidy(ir::make(op, {x->operands[0], format::bits_like(x, bits)}));
  };
  switch (op) {
    case Op::And:
      if ((possible_ones(x) & constant) == 0) return format::bits_like(x, 0);
      if ((possible_ones(x) & ~constant) == 0) return x;
      return repeats ? merged(inner & constant) : expr;
    case Op::Or:
      if (constant == all_ones(x->type)) return format::bits_like(x, constant);
      return constant == 0 ? x : expr;
    case Op::Shl:
    case Op::Shr: {
      const auto width = static_cast<std::uint64_t>(x->type.bits());
      if (constant == 0) return x;
      return repeats && inner < width && constant < width - inner ? merged(inner + constant) : expr;
    }
    case Op::Add:
    case Op::Sub:
    case Op::Xor:
      return constant == 0 ? x : expr;
    case Op::Mul:
      if (constant == 0) return format::bits_like(x, 0);
      return constant == 1 ? x : expr;
    default:
      return expr;
  }
}

std::uint64_t Tidier::possible_ones(const Expr& expr) {
  if (is_constant(expr)) return expr->immediate;
  if (const auto found = ones_.find(expr); found != ones_.end()) return found->second;
  const std::uint64_t mask = derive_ones(expr) & all_ones(expr->type);
  ones_.emplace(expr, mask);
  return mask;
}

std::uint64_t Tidier::derive_ones(const Expr& expr) {
  constexpr std::uint64_t kAny = ~std::uint64_t{0};
  const auto of = [&](std::size_t operand) { return possible_ones(expr->operands[operand]); };
  const std::uint64_t top = std::uint64_t{1} << (expr->type.bits() - 1);
  const bool is_signed = expr->type.is_signed_integer();
  switch (expr->op) {
    case Op::And:
      return of(0) & of(1);
    case Op::Or:
    case Op::Xor:
      return of(0) | of(1);
    case Op::Lane:
      return expr->operands[0]->op == Op::Var ? of(0) : kAny;
    case Op::Where:
      return of(1) | of(2);
    case Op::Max:
      return is_signed && (of(0) & of(1) & top) == 0 ? ~top : kAny;
    case Op::Shl:
    case Op::Shr: {
      const Expr& count = expr->operands[1];
      if (!is_constant(count) || count->immediate >= 64) return kAny;
      if (expr->op == Op::Shl) return of(0) << count->immediate;
      return is_signed && (of(0) & top) != 0 ? kAny : of(0) >> count->immediate;
    }
    case Op::Reinterpret:
      return expr->operands[0]->type.is_vector() ? kAny : of(0);
    case Op::Cast: {
      const DType from = expr->operands[0]->type;
      return expr->type.is_integer() && from.is_integer() && !from.is_signed_integer() ? of(0)
                                                                                       : kAny;
    }
    case Op::Call:
      return possible_ones(expr->function->body);
    default:
      return kAny;
  }
}

}  // namespace lanewise::legalize
