// Float arithmetic. A target that is not Ieee may flush subnormals and assume that no NaN occurs,
// so there every operation whose result is promised exactly looks at its operands as integers.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "format/bits.h"
#include "format/codes.h"
#include "format/parts.h"
#include "ir/number.h"
#include "legalize/value_ops.h"

namespace lanewise::legalize {
namespace {

using format::as_float;
using format::as_signed;
using format::as_unsigned;
using format::bits_of;
using format::magnitude_of;
using ir::Op;
using runtime::Feature;

std::uint64_t infinity(const Expr& like) { return bits_of(like, HUGE_VAL); }
std::uint64_t minus_infinity(const Expr& like) { return bits_of(like, -HUGE_VAL); }

/// Calls a helper, named for the op and the type, on the bits of float32 or float64 operands.
Expr on_bits(Machine& machine, Op op, std::vector<Expr> operands,
             const std::function<Expr(Arguments)>& body) {
  const std::string name = fmt::format("{}_{}", ir::name_of(op), operands[0]->type.name());
  for (Expr& operand : operands) operand = as_unsigned(operand);
  return machine.call(name, std::move(operands), body);
}

bool is_normal_constant(const Expr& x) {
  return x->op == Op::Const && std::abs(ir::decode_float(x->type.format(), x->immediate)) >=
                                   std::ldexp(2, format::Codes(x->type.format()).lowest_exponent);
}

Expr compare(Machine& machine, Op op, Arguments operands) {
  // Flushing cannot move a number to the other side of a normal one.
  if (machine.has(Feature::Ieee) ||
      (machine.has(Feature::FloatControls) && std::ranges::any_of(operands, is_normal_constant))) {
    return ir::make(op, operands);
  }
  if (op == Op::Ne) return ~compare(machine, Op::Eq, operands);
  return on_bits(machine, op, operands, [&](Arguments x) {
    const auto rank = [](const Expr& bits) {
      const Expr magnitude = as_signed(magnitude_of(bits));
      return where(as_signed(bits) < 0, -magnitude, magnitude);
    };
    const Expr ordered = maximum(magnitude_of(x[0]), magnitude_of(x[1])) <= infinity(x[0]);
    return ordered & ir::make(op, {rank(x[0]), rank(x[1])});
  });
}

// As signed integers, floats with no sign are in order with their NaN on top. As unsigned ones, so
// are the magnitudes of those with a sign, above all the others.

Expr maximum_bits(Arguments x) {
  const Expr greater = maximum(as_signed(x[0]), as_signed(x[1]));
  const Expr deeper = maximum(x[0], x[1]);
  return where(deeper > minus_infinity(deeper), deeper,
               where(greater < 0, minimum(x[0], x[1]), as_unsigned(greater)));
}

Expr minimum_bits(Arguments x) {
  const Expr greater = maximum(as_signed(x[0]), as_signed(x[1]));
  const Expr deeper = maximum(x[0], x[1]);
  return where(greater > infinity(greater), as_unsigned(greater),
               where(as_signed(deeper) < 0, deeper, minimum(x[0], x[1])));
}

Expr extreme(Machine& machine, Op op, Arguments operands) {
  const std::string instruction =
      fmt::format("nan_{}_{}", ir::name_of(op), operands[0]->type.name());
  if (machine.has_instruction(instruction)) return machine.issue(instruction, operands);

  const auto is_clear = [&](const Expr& x) { return machine.is_sign_clear(x); };
  if (op == Op::Min || std::ranges::none_of(operands, is_clear)) {
    return as_float(on_bits(machine, op, operands, op == Op::Min ? minimum_bits : maximum_bits));
  }
  // Against a number with no sign, only a NaN with one is out of order. The result has no sign
  // either, so each further step of a running maximum of magnitudes is one instruction.
  const auto rank = [&](const Expr& x) {
    const Expr bits = as_unsigned(x);
    if (is_clear(x)) return as_signed(x);
    return as_signed(where(bits > minus_infinity(x), format::ones(x->type.bits() - 1), bits));
  };
  return as_float(maximum(rank(operands[0]), rank(operands[1])));
}

/// On processors without AVX-512, lavapipe rounds a float64 wrongly, though it finds its floor.
Expr round_by_floor(const Expr& positive) {
  const Expr below = floor(positive);
  const Expr rest = positive - below;
  const Expr is_odd = floor(below * 0.5) * 2 < below;
  return where((rest > 0.5) | ((rest == 0.5) & is_odd), below + 1, below);
}

/// Floor, Ceil or Round. Everything between 0 and 1/4 rounds alike, which spares the device
/// subnormals; and the sign is kept even where the result is zero.
Expr whole_number(Op op, const Expr& bits) {
  const Expr magnitude = magnitude_of(bits);
  const Expr sign = format::sign_of(bits);
  const Expr lifted = where(magnitude == 0, 0, maximum(magnitude, bits_of(bits, 0.25)));
  const Expr whole = op == Op::Round && bits->type.bits() == 64
                         ? round_by_floor(as_float(lifted))
                         : ir::make(op, {as_float(lifted | sign)});
  const Expr rounded = as_unsigned(whole) | sign;
  const double all_whole = std::ldexp(1, as_float(bits)->type.format().mantissa_bits);
  return where(magnitude < bits_of(bits, all_whole), rounded, bits);
}

/// Add, Sub, Mul, Fma or DivRn on the codes of `type`, in integer arithmetic.
Expr exact_arithmetic(Machine& machine, Op op, DType type, std::vector<Expr> codes) {
  machine.note(fmt::format("fallback: {} on {} is done in integers, to round exactly once",
                           ir::name_of(op), type.name()));
  const std::string name = fmt::format("exact_{}_{}", ir::name_of(op), type.name());
  return machine.call(name, std::move(codes), [&](Arguments x) {
    const auto split = [&](int at) { return format::split_code(type.format(), x[at]); };
    format::Parts a = split(0);
    format::Parts b = split(1);
    if (op == Op::Sub) b.negative = ~b.negative;
    if (op == Op::Add || op == Op::Sub) a = format::add(a, b);
    if (op == Op::Mul) a = is_field(type) ? format::multiply(a, b) : format::multiply_wide(a, b);
    if (op == Op::Fma) a = format::add(format::multiply(a, b), split(2));
    if (op == Op::DivRn) a = format::divide(a, b);
    return format::round_to_code(type.format(), a, false);
  });
}

/// `op` on float32 or float64 scalars.
Expr scalar_op(Machine& machine, Op op, Arguments operands) {
  const Expr& x = operands[0];
  const bool ieee = machine.has(Feature::Ieee);
  switch (op) {
    case Op::Eq:
    case Op::Ne:
    case Op::Lt:
    case Op::Le:
      return compare(machine, op, operands);
    case Op::IsNan:
      return magnitude_of(x) > infinity(x);
    case Op::Min:
    case Op::Max:
      return extreme(machine, op, operands);
    case Op::Abs:
      return ieee && machine.has(Feature::NanMinMax) ? abs(x) : as_float(magnitude_of(x));
    case Op::Neg:
      return ieee ? -x : as_float(as_unsigned(x) ^ bits_of(x, -0.0));
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
      if (ieee) break;
      return as_float(on_bits(machine, op, operands,
                              [&](Arguments bits) { return whole_number(op, bits[0]); }));
    case Op::DivRn:
      if (ieee) return x / operands[1];
      return as_float(
          exact_arithmetic(machine, op, x->type, {as_unsigned(x), as_unsigned(operands[1])}));
    case Op::AddRn:
    case Op::MulRn:
      op = op == Op::AddRn ? Op::Add : Op::Mul;
      if (ieee) break;
      return as_float(
          exact_arithmetic(machine, op, x->type, {as_unsigned(x), as_unsigned(operands[1])}));
    case Op::Exp:
    case Op::Log:
    case Op::Tanh:
    case Op::Erf:
    case Op::Sin:
    case Op::Cos:
      return transcendental(machine, op, x);
    default:
      break;
  }
  return ir::make(op, operands);
}

/// Whether a float32 sum, product or quotient still rounds to the right value of `record`: float32
/// needs twice the digits and two more, and must not flush what would matter. bfloat16 may flush.
bool computes_in_float32(const FloatFormat& record) {
  const FloatFormat& single = ir::float32().format();
  const bool clear_of_subnormals =
      format::Codes(record).finest_exponent > format::Codes(single).lowest_exponent;
  return record.is_signed && record.mantissa_bits > 0 && record.mantissa_bits <= 10 &&
         (clear_of_subnormals || record.name == "bfloat16");
}

/// Whether a driver that assumes finite values may simplify the operation, as in x - x or x * 0.
bool invites_algebra(Operands operands) {
  const FloatFormat& record = operands[0].type.format();
  const auto is_special = [&](const Lane& lane) {
    return lane.word->op == Op::Const &&
           !std::isnormal(ir::decode_float(record, lane.word->immediate >> lane.offset));
  };
  return std::ranges::any_of(operands[0].lanes, is_special) ||
         std::ranges::any_of(operands[1].lanes, is_special);
}

bool needs_exact_arithmetic(Machine& machine, Op op, Operands operands) {
  if (op == Op::Fma || (op == Op::DivRn && !machine.has(Feature::Ieee))) return true;
  if (op != Op::Add && op != Op::Sub && op != Op::Mul && op != Op::DivRn) return false;
  if (!computes_in_float32(operands[0].type.format())) return true;
  if (machine.has(Feature::FloatControls)) return false;
  const auto same_lane = [](const Lane& a, const Lane& b) { return ir::same(a.word, b.word); };
  return invites_algebra(operands) ||
         (op != Op::Mul && std::ranges::equal(operands[0].lanes, operands[1].lanes, same_lane));
}

/// Abs or Neg of a format in which that touches the sign bit alone.
Value with_sign_changed(Op op, Value value) {
  const int bits = value.type.bits();
  const std::uint32_t signs = replicate(std::uint64_t{1} << (bits - 1), bits);
  for (Lane& lane : value.lanes) {
    lane = {op == Op::Abs ? lane.word & ~signs : lane.word ^ signs, lane.offset};
  }
  return value;
}

Expr pair_at(Machine& machine, const Value& value, std::size_t at) {
  const Lane& low = value.lanes[at];
  const bool repeats = at + 1 < value.lanes.size() && low.word->op != Op::Const &&
                       ir::same(value.lanes[at + 1].word, low.word) &&
                       value.lanes[at + 1].offset == low.offset;
  if (!repeats) return pack(value, at, 2);
  return machine.issue(fmt::format("repeat_half_{}", low.offset / 16), {low.word});
}

Value in_paired_instructions(Machine& machine, const std::string& instruction, Operands operands) {
  const std::size_t count = operands[0].lanes.size();
  Words words;
  for (std::size_t at = 0; at < count; at += 2) {
    std::vector<Expr> pairs;
    for (const Value& operand : operands) pairs.push_back(pair_at(machine, operand, at));
    words.push_back(machine.issue(instruction, std::move(pairs)));
  }
  return from_words(words, operands[0].type.with_lanes(static_cast<int>(count)));
}

/// `rule` on each lane of the scalars that `view` gives of each operand.
std::vector<Expr> each_lane(Operands operands,
                            const std::function<std::vector<Expr>(const Value&)>& view,
                            const std::function<Expr(Arguments)>& rule) {
  std::vector<std::vector<Expr>> by_lane(operands[0].lanes.size());
  for (const Value& operand : operands) {
    const std::vector<Expr> scalars = view(operand);
    for (std::size_t at = 0; at < scalars.size(); ++at) by_lane[at].push_back(scalars[at]);
  }
  std::vector<Expr> results(by_lane.size());
  std::ranges::transform(by_lane, results.begin(), rule);
  return results;
}

}  // namespace

Value float_op(Machine& machine, Op op, Operands operands) {
  const DType type = operands[0].type;
  if (is_field(type)) {
    const bool plain_sign = format::Codes(type.format()).sign >> (type.bits() - 1) == 1 &&
                            type.format().specials != Specials::NanNegativeZero;
    if ((op == Op::Abs || op == Op::Neg) && plain_sign) return with_sign_changed(op, operands[0]);
    const std::string paired = fmt::format("{}_{}x2", ir::name_of(op), type.name());
    if (machine.has_instruction(paired)) return in_paired_instructions(machine, paired, operands);
    if (needs_exact_arithmetic(machine, op, operands)) {
      const auto rule = [&](Arguments codes) { return exact_arithmetic(machine, op, type, codes); };
      return value_of(type, each_lane(operands, scalars_of, rule), true);
    }
  }
  std::vector<Expr> results = each_lane(
      operands, [&](const Value& operand) { return decode(machine, operand); },
      [&](Arguments scalars) { return scalar_op(machine, op, scalars); });
  if (is_test(op)) return value_of(ir::boolean(), results);
  if (!is_field(type)) return value_of(type, results);
  const bool selects = op == Op::Min || op == Op::Max;
  return encode(machine, std::move(results), type, false, selects ? Fit::Exact : Fit::Unknown);
}

}  // namespace lanewise::legalize
