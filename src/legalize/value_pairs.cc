#include "legalize/value_pairs.h"

#include <fmt/format.h>

#include "format/bits.h"
#include "lanewise/error.h"

namespace lanewise::legalize {
namespace {

using format::as_float;
using format::as_signed;
using format::as_unsigned;
using ir::Op;

constexpr double kWordRange = 4294967296.0;

struct Pair {
  Pair(Expr low, Expr high) : low(std::move(low)), high(std::move(high)) {}
  explicit Pair(const Expr& pair) : Pair(ir::make_lane(pair, 0), ir::make_lane(pair, 1)) {}

  Expr joined() const { return ir::make(Op::Vector, {low, high}); }

  Expr low;
  Expr high;
};

Expr word(std::uint64_t bits) { return ir::make_bits(ir::uint32(), bits); }
Expr carry(const Expr& condition) { return where(condition, word(1), 0); }
Expr sign_fill(const Expr& x) { return as_unsigned(as_signed(x) >> 31); }

Pair select(const Expr& condition, const Pair& a, const Pair& b) {
  return {where(condition, a.low, b.low), where(condition, a.high, b.high)};
}

Pair subtract(const Pair& a, const Pair& b) {
  return {a.low - b.low, a.high - b.high - carry(a.low < b.low)};
}

Pair negate(const Pair& a) { return subtract({word(0), word(0)}, a); }

Expr less(const Pair& a, const Pair& b, bool is_signed) {
  const Expr by_high = is_signed ? as_signed(a.high) < as_signed(b.high) : a.high < b.high;
  return by_high | ((a.high == b.high) & (a.low < b.low));
}

Expr high_product(Arguments x) {
  const Expr a0 = x[0] & 0xffff;
  const Expr a1 = x[0] >> 16;
  const Expr b0 = x[1] & 0xffff;
  const Expr b1 = x[1] >> 16;
  const Expr middle = a1 * b0 + ((a0 * b0) >> 16);
  return a1 * b1 + (middle >> 16) + ((a0 * b1 + (middle & 0xffff)) >> 16);
}

// The bits that cross between words move in two steps, so that no count reaches 32.

Pair shift_left(const Pair& a, const Expr& count) {
  const Expr by = count & 31;
  const Expr moved = a.low << by;
  return select(count < 32, {moved, (a.high << by) | ((a.low >> 1) >> (31 - by))},
                {word(0), moved});
}

Pair shift_right(const Pair& a, const Expr& count, bool is_signed) {
  const Expr by = count & 31;
  const Expr moved = is_signed ? as_unsigned(as_signed(a.high) >> as_signed(by)) : a.high >> by;
  return select(count < 32, {(a.low >> by) | ((a.high << 1) << (31 - by)), moved},
                {moved, is_signed ? sign_fill(a.high) : word(0)});
}

/// Every step is exact, so a driver may fuse them.
Pair from_float(const Expr& x, bool is_signed) {
  const Expr magnitude = as_float(format::magnitude_of(x));
  const Expr high = floor(magnitude * (1 / kWordRange));
  const Pair whole((magnitude - high * kWordRange).astype(ir::uint32()), high.astype(ir::uint32()));
  return is_signed ? select(as_signed(x) < 0, negate(whole), whole) : whole;
}

Expr convert(DType to, DType from, const Expr& operand) {
  if (from.is_float()) return from_float(operand, to.is_signed_integer()).joined();
  if (from.bits() == 64) {
    return to.bits() == 64 ? operand : ir::make(Op::Reinterpret, to, Pair(operand).low);
  }
  return Pair(as_unsigned(operand), from.is_signed_integer() ? sign_fill(operand) : word(0))
      .joined();
}

Pair arithmetic(Machine& machine, Op op, const Pair& a, const Pair& b, bool is_signed) {
  switch (op) {
    case Op::Add:
      return {a.low + b.low, a.high + b.high + carry(a.low + b.low < a.low)};
    case Op::Sub:
      return subtract(a, b);
    case Op::Mul:
      return {a.low * b.low, machine.call("high_product", {a.low, b.low}, high_product) +
                                 a.low * b.high + a.high * b.low};
    case Op::Neg:
      return negate(a);
    case Op::Abs:
      return select(as_signed(a.high) < 0, negate(a), a);
    case Op::Shl:
      return shift_left(a, b.low);
    case Op::Shr:
      return shift_right(a, b.low, is_signed);
    case Op::And:
    case Op::Or:
    case Op::Xor:
      return {ir::make(op, {a.low, b.low}), ir::make(op, {a.high, b.high})};
    case Op::Not:
      return {~a.low, ~a.high};
    case Op::Min:
      return select(less(a, b, is_signed), a, b);
    case Op::Max:
      return select(less(a, b, is_signed), b, a);
    default:
      throw InternalError(fmt::format("`{}` has no form on pairs of words.", ir::name_of(op)));
  }
}

Expr approximate(const Expr& x) {
  const auto half = [](const Expr& bits) {
    return bits.astype(ir::uint32()).astype(ir::float32());
  };
  return half(x >> 32) * kWordRange + half(x);
}

}  // namespace

Expr in_pairs(Machine& machine, const Expr& node, Arguments operands) {
  const Op op = node->op;
  if (op == Op::Const) return Pair(word(node->immediate), word(node->immediate >> 32)).joined();
  const DType type = node->operands.at(0)->type;
  if (op == Op::Cast || op == Op::Reinterpret) return convert(node->type, type, operands[0]);
  if (op == Op::Where) return select(operands[0], Pair(operands[1]), Pair(operands[2])).joined();

  const Pair a(operands.front());
  const Pair b(operands.back());
  const bool is_signed = type.is_signed_integer();
  if (op == Op::Eq) return (a.low == b.low) & (a.high == b.high);
  if (op == Op::Ne) return (a.low != b.low) | (a.high != b.high);
  if (op == Op::Lt) return less(a, b, is_signed);
  if (op == Op::Le) return ~less(b, a, is_signed);
  return arithmetic(machine, op, a, b, is_signed).joined();
}

// Each round takes off a float estimate that is sure to be low, and right to 17 bits. After four,
// the quotient is at most one short.
Expr estimate_quotient(const Expr& dividend, const Expr& divisor) {
  constexpr int kRounds = 4;
  constexpr int kMarginUlps = 32;
  Expr quotient = format::bits_like(dividend, 0);
  Expr remainder = dividend;
  for (int pass = 0; pass < kRounds; ++pass) {
    const Expr estimate = as_unsigned(approximate(remainder) / approximate(divisor));
    const Expr part = as_float(maximum(estimate, kMarginUlps) - kMarginUlps).astype(ir::uint64());
    quotient = quotient + part;
    remainder = remainder - part * divisor;
  }
  return where(remainder < divisor, quotient, quotient + 1);
}

}  // namespace lanewise::legalize
