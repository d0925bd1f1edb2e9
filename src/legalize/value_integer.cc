// Integers and bools. A narrow result is left unwrapped in its word until something reads it.
#include <fmt/format.h>

#include <bit>
#include <optional>

#include "format/bits.h"
#include "legalize/value_ops.h"
#include "legalize/value_pairs.h"

namespace lanewise::legalize {
namespace {

using arith::Range;
using format::as_signed;
using format::as_unsigned;
using format::ones;
using ir::Op;

Expr bool_op(Op op, const Expr& a, const Expr& b) {
  // clang-format off
  switch (op) {
    case Op::Not: return ~a;
    case Op::Lt: return ~a & b;
    case Op::Le: return ~a | b;
    case Op::Min: return a & b;
    case Op::Max: return a | b;
    default: return ir::make(op, {a, b});
  }
  // clang-format on
}

bool fits_word(const Range& range) { return range.within(0, ones(kWordBits)); }

/// The machine's own FloorDiv or FloorMod, for a dividend and a divisor that are not negative.
Expr plain_division(Machine& machine, Op op, const Expr& a, const Expr& b) {
  if (a->type.bits() < 64 || machine.has(runtime::Feature::Int64)) return ir::make(op, {a, b});
  const Expr quotient = machine
                            .call("divide_uint64", {as_unsigned(a), as_unsigned(b)},
                                  [](Arguments x) { return estimate_quotient(x[0], x[1]); })
                            .reinterpret(a->type);
  return op == Op::FloorDiv ? quotient : a - quotient * b;
}

Expr signed_quotient(Machine& machine, const Expr& a, const Expr& b) {
  return machine.call("floor_divide_" + a->type.name(), {a, b}, [&](Arguments x) {
    const Expr dividend = as_unsigned(abs(x[0]));
    const Expr divisor = as_unsigned(abs(x[1]));
    const Expr quotient = plain_division(machine, Op::FloorDiv, dividend, divisor);
    const Expr below = where(quotient * divisor == dividend, -quotient, ~quotient);
    return as_signed(where((x[0] ^ x[1]) < 0, below, quotient));
  });
}

/// Right unless the divisor is zero.
Expr division(Machine& machine, Op op, const Expr& a, const Expr& b, const Range& dividend,
              const Range& divisor) {
  const auto largest = static_cast<std::uint64_t>(divisor.max);
  if (divisor.min == divisor.max && divisor.max > 0 && divisor.max < Range::kUnbounded &&
      std::has_single_bit(largest)) {
    return op == Op::FloorDiv ? a >> std::countr_zero(largest) : a & (largest - 1);
  }
  if (a->type.bits() == 64 && fits_word(dividend) && fits_word(divisor)) {
    return ir::make(op, {a.astype(ir::uint32()), b.astype(ir::uint32())}).astype(a->type);
  }
  if (dividend.min >= 0 && divisor.min >= 0) return plain_division(machine, op, a, b);

  Expr quotient;
  if (divisor.min >= 0) {
    // For a negative a, a // b is ~(~a // b).
    const Expr flip = a >> (a->type.bits() - 1);
    quotient = plain_division(machine, Op::FloorDiv, a ^ flip, b) ^ flip;
  } else {
    quotient = signed_quotient(machine, a, b);
  }
  return op == Op::FloorDiv ? quotient : a - quotient * b;
}

Expr shift(Op op, const Expr& a, const Expr& count, const Range& counts, int bits) {
  const Expr by = count.reinterpret(a->type);
  if (counts.within(0, bits - 1)) return ir::make(op, {a, by});
  if (op == Op::Shr && a->type.is_signed_integer()) {
    return a >> as_signed(minimum(as_unsigned(count), bits - 1));
  }
  return where(as_unsigned(count) < bits, ir::make(op, {a, by}), 0);
}

/// Vulkan counts the bits of 32-bit integers only.
Expr count_ones(DType type, const Lane& lane) {
  if (is_field(type)) return popcount(place(lane, type.bits(), 0));
  if (type.bits() == kWordBits) return popcount(lane.word);
  const Words halves = words_of({type, {lane}});
  return (popcount(halves[0]) + popcount(halves[1])).astype(type);
}

Lane lane_op(Machine& machine, Op op, Operands operands, std::size_t at) {
  const DType type = operands[0].type;
  const Lane& left = operands.front().lanes[at];
  const Lane& right = operands.back().lanes[at];
  const Range& second = operands.back().range;
  if (type.is_bool()) return {bool_op(op, left.word, right.word)};

  // The low bits of these results depend on no higher ones.
  switch (op) {
    case Op::Neg:
    case Op::Not:
      return {ir::make(op, {left.lowered()})};
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
      return {ir::make(op, {left.lowered(), right.lowered()})};
    case Op::And:
    case Op::Or:
    case Op::Xor:
      return {ir::make(op, {left.lowered(), right.lowered()}), 0, left.extended && right.extended};
    case Op::Shl:
      return {shift(op, left.lowered(), scalar_of(type, right), second, type.bits())};
    case Op::Popcount:
      return lane_of(type, count_ones(type, left), false);
    default:
      break;
  }

  const Expr a = scalar_of(type, left);
  const Expr b = scalar_of(type, right);
  switch (op) {
    case Op::Shr:
      return lane_of(type, shift(op, a, b, second, type.bits()), true);
    case Op::FloorDiv:
    case Op::FloorMod: {
      const Expr result = division(machine, op, a, b, operands[0].range, second);
      const bool never_zero = second.min > 0 || second.max < 0;
      return lane_of(type, never_zero ? result : where(b == 0, 0, result), second.min >= 0);
    }
    case Op::Abs:
      return type.is_signed_integer() ? lane_of(type, abs(a), false) : left;
    case Op::Min:
    case Op::Max:
      return lane_of(type, ir::make(op, {a, b}), true);
    default:
      return {ir::make(op, {a, b})};
  }
}

/// `op` on all the lanes of a word at once, if it has such a form.
Expr word_op(Op op, DType type, const Expr& a, const Expr& b, const Range& second) {
  const int bits = type.bits();
  const std::uint32_t tops = replicate(std::uint64_t{1} << (bits - 1), bits);
  const bool fixed_count = second.min == second.max && second.within(0, bits - 1);
  switch (op) {
    case Op::Not:
      return ~a;
    case Op::And:
    case Op::Or:
    case Op::Xor:
      return ir::make(op, {a, b});
    // The top bit of each lane stays out of the sum, so that no carry crosses into the next.
    case Op::Add:
      return ((a & ~tops) + (b & ~tops)) ^ ((a ^ b) & tops);
    case Op::Sub:
      return ((a | tops) - (b & ~tops)) ^ ((a ^ ~b) & tops);
    case Op::Shl:
      if (!fixed_count) return {};
      return (a << second.min) & replicate(ones(bits) << second.min, bits);
    case Op::Shr:
      if (!fixed_count || type.is_signed_integer()) return {};
      return (a >> second.min) & replicate(ones(bits) >> second.min, bits);
    default:
      return {};
  }
}

bool masks(const Expr& word) { return word->op == Op::And && word->operands[1]->op == Op::Const; }

std::optional<Value> packed_op(Machine& machine, Op op, Operands operands) {
  if (!are_packed(operands)) return std::nullopt;
  const DType type = operands[0].type;
  Words words = words_of(operands.front());
  const Words others = words_of(operands.back());
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (op == Op::Xor && masks(words[at]) && machine.has_instruction("mask_and_flip")) {
      const std::vector<Expr>& parts = words[at]->operands;
      words[at] = machine.issue("mask_and_flip", {parts[0], parts[1], others[at]});
      continue;
    }
    words[at] = word_op(op, type, words[at], others[at], operands.back().range);
    if (!words[at].defined()) return std::nullopt;
  }
  return from_words(words, type.with_lanes(static_cast<int>(operands[0].lanes.size())));
}

/// The int32 sum of four products by one of the portable APIs' instructions, if there is one.
Expr packed_products(Machine& machine, const Value& a, const Value& b) {
  const bool a_signed = a.type.is_signed_integer();
  const bool b_signed = b.type.is_signed_integer();
  if (!machine.has_instruction("dot4_ss")) return {};
  if (!a_signed && b_signed) return packed_products(machine, b, a);
  const Expr x = words_of(a)[0];
  const Expr y = words_of(b)[0];
  if (a_signed == b_signed) {
    return as_signed(machine.issue(a_signed ? "dot4_ss" : "dot4_uu", {x, y}));
  }
  if (machine.has_instruction("dot4_su")) return machine.issue("dot4_su", {x, y});
  // Flipping its top bit makes an unsigned byte a signed one that is 128 less.
  machine.note("fallback: a dot product of mixed signs takes a second one as a correction");
  const Expr tops = format::bits_like(x, replicate(0x80, 8));
  return machine.issue("dot4_ss", {x, y ^ tops}) - machine.issue("dot4_ss", {x, tops});
}

Expr plain_products(Machine& machine, const Value& a, const Value& b) {
  machine.note("fallback: four-way dot products are plain arithmetic, as the target has no dot4");
  const auto body = [&](Arguments x) {
    const std::vector<Expr> left = scalars_of(from_words({x[0]}, a.type.with_lanes(4)));
    const std::vector<Expr> right = scalars_of(from_words({x[1]}, b.type.with_lanes(4)));
    Expr total = ir::make_int(ir::int32(), 0);
    for (std::size_t at = 0; at < left.size(); ++at) {
      total = total + as_signed(left[at]) * as_signed(right[at]);
    }
    return total;
  };
  return machine.call(fmt::format("dot_{}_{}", a.type.name(), b.type.name()),
                      {words_of(a)[0], words_of(b)[0]}, body);
}

}  // namespace

Value integer_op(Machine& machine, Op op, Operands operands) {
  if (std::optional<Value> packed = packed_op(machine, op, operands)) return *std::move(packed);
  Value result = {is_test(op) ? ir::boolean() : operands[0].type, {}};
  for (std::size_t at = 0; at < operands[0].lanes.size(); ++at) {
    result.lanes.push_back(lane_op(machine, op, operands, at));
  }
  return result;
}

Value dot_product(Machine& machine, const Value& a, const Value& b, const Value& accumulator) {
  const auto letter = [](const Value& x) { return x.type.is_signed_integer() ? 's' : 'u'; };
  const std::string fused = fmt::format("dp4a_{}{}", letter(a), letter(b));
  const Expr start = as_signed(accumulator.lanes[0].word);
  if (machine.has_instruction(fused)) {
    return value_of(accumulator.type,
                    {machine.issue(fused, {words_of(a)[0], words_of(b)[0], start})});
  }
  const Expr products = packed_products(machine, a, b);
  return value_of(accumulator.type,
                  {start + (products.defined() ? products : plain_products(machine, a, b))});
}

}  // namespace lanewise::legalize
