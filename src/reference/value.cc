#include "reference/value.h"

#include <bit>
#include <cmath>

namespace lanewise::reference {
namespace {

using ir::Op;

constexpr Bits kAll = ~Bits{0};

/// The unsigned numbers that a value may stand for lie between these two.
Bits least(const Value& x) { return x.bits & ~x.undefined; }
Bits most(const Value& x) { return x.bits | x.undefined; }

/// A carry is certain where the smallest and the largest sum agree.
Bits undefined_in_sum(const Value& a, const Value& b) {
  return ((least(a) + least(b)) ^ (most(a) + most(b))) | a.undefined | b.undefined;
}

Bits undefined_in_difference(const Value& a, const Value& b) {
  return ((least(a) - most(b)) ^ (most(a) - least(b))) | a.undefined | b.undefined;
}

/// Long multiplication, so that a product which spreads packed lanes keeps them apart.
Bits undefined_in_product(const Value& a, const Value& b) {
  Value total;
  for (Bits digits = most(b); digits != 0; digits &= digits - 1) {
    const int place = std::countr_zero(digits);
    const bool certain = (b.undefined >> place & 1) == 0;
    const Value term = {a.bits << place, (certain ? a.undefined : most(a)) << place, {}};
    total = {total.bits + term.bits, undefined_in_sum(total, term), {}};
  }
  return total.undefined;
}

Bits undefined_in_integer(const ir::LaneOp& op, const Value& a, const Value& b) {
  const Bits either = a.undefined | b.undefined;
  switch (op.op) {
    case Op::And:
      return either & most(a) & most(b);
    case Op::Or:
      return either & ~least(a) & ~least(b);
    case Op::Xor:
    case Op::Not:
      return either;
    case Op::Shl:
    case Op::Shr:
      if (b.undefined == 0) return op(a.undefined, b.bits);
      return most(a) == 0 ? 0 : kAll;
    case Op::Add:
      return undefined_in_sum(a, b);
    case Op::Sub:
      return undefined_in_difference(a, b);
    case Op::Neg:
      return undefined_in_difference({}, a);
    case Op::Mul:
      return a.undefined == 0 ? undefined_in_product(b, a) : undefined_in_product(a, b);
    case Op::Eq:
    case Op::Ne:
      return ((a.bits ^ b.bits) & ~either) != 0 ? 0 : kAll;
    case Op::Cast:
      if (op.result.format != nullptr) return kAll;
      return op.result.is_bool && least(a) != 0 ? 0 : op(a.undefined);
    default:
      return kAll;
  }
}

/// As a word is cut down to one of its fields, the blame moves to that field.
Cause blame(const ir::LaneOp& op, const Value& a, const Value& b, const Value& c, Bits undefined) {
  const Value& source = a.undefined != 0 ? a : b.undefined != 0 ? b : c;
  Cause cause = source.cause;
  const bool masks = op.op == Op::And && (a.undefined == 0 || b.undefined == 0);
  const bool shifts = (op.op == Op::Shl || op.op == Op::Shr) && b.undefined == 0;
  if (cause.is_in_order && (masks || shifts) && undefined != 0) {
    const int moved = masks ? 0 : static_cast<int>(op.op == Op::Shr ? b.bits : -b.bits);
    cause.number += std::countr_zero(undefined) + moved - std::countr_zero(source.undefined);
  }
  cause.is_in_order &= masks || (shifts && (op.op == Op::Shl || op.operand.sign == 0));
  return cause;
}

bool keeps_contract(const ir::LaneOp& op, Bits a, Bits b) {
  if (op.op == Op::Shl || op.op == Op::Shr) return b < static_cast<Bits>(op.operand.bits);
  if (op.op != Op::Cast) return b != 0 && ((a | b) & op.operand.sign) == 0;
  const double whole = std::trunc(op.operand.decode(a));
  const int digits = op.result.bits - (op.result.sign != 0 ? 1 : 0);
  return whole >= -static_cast<double>(op.result.sign) && whole < std::ldexp(1.0, digits);
}

}  // namespace

bool has_contract(const ir::LaneOp& op) {
  if (op.op == Op::Cast) {
    return op.operand.format != nullptr && op.result.format == nullptr && !op.result.is_bool;
  }
  return op.op == Op::Shl || op.op == Op::Shr || op.op == Op::FloorDiv || op.op == Op::FloorMod;
}

Value apply(const ir::LaneOp& op, Rules rules, const Value& a, const Value& b, const Value& c) {
  if (op.op == Op::Where && a.undefined == 0) return a.bits != 0 ? b : c;
  Value result = {op(a.bits, b.bits, c.bits), 0, {}};
  if ((a.undefined | b.undefined | c.undefined) != 0) {
    result.undefined = kAll;
    if (rules != Rules::Definition && op.op == Op::Where) {
      result.undefined = (b.bits ^ c.bits) | b.undefined | c.undefined;
    } else if (rules != Rules::Definition && op.operand.format == nullptr) {
      result.undefined = undefined_in_integer(op, a, b);
    }
    result.undefined &= op.result.mask;
    result.cause = blame(op, a, b, c, result.undefined);
  }
  if (rules == Rules::Legal && result.undefined != op.result.mask && has_contract(op) &&
      !keeps_contract(op, a.bits, b.bits)) {
    result.undefined = op.result.mask;
    result.cause = {.subject = static_cast<std::uint8_t>(op.op), .kind = Cause::Contract};
  }
  return result;
}

}  // namespace lanewise::reference
