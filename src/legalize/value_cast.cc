// Conversions. Each rounds once: one that float32 would round on the way goes through
// format::Parts.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "arith/interval.h"
#include "format/bits.h"
#include "format/codes.h"
#include "format/parts.h"
#include "ir/evaluate.h"
#include "ir/number.h"
#include "legalize/value_ops.h"

namespace lanewise::legalize {
namespace {

using arith::Range;
using arith::range_of;
using format::as_float;
using format::as_signed;
using format::as_unsigned;
using format::ones;
using runtime::Feature;

/// The machine type in which a lane of an integer type is computed.
DType carrier_of(DType type) {
  return ir::integer(std::max(type.bits(), kWordBits), type.is_signed_integer());
}

std::uint64_t highest(DType type) { return ones(type.bits() - (type.is_signed_integer() ? 1 : 0)); }

bool is_below(const Range& range, DType to) { return range.min < range_of(to).min; }

bool is_above(const Value& value, DType to) {
  return value.range.max < Range::kUnbounded ? value.range.max > range_of(to).max
                                             : highest(value.type) > highest(to);
}

/// Whether each whole number in the range has at most `digits` digits.
bool has_digits(const Range& range, int digits) {
  return range.within(-(std::int64_t{1} << digits), std::int64_t{1} << digits);
}

Value from_bool(const Value& value, DType to) {
  const DType carrier = is_field(to) ? ir::uint32() : to;
  const auto constant = [&](bool truth) {
    return ir::make_bits(carrier, ir::fold(ir::make_bool(truth).astype(to))->immediate);
  };
  std::vector<Expr> scalars = scalars_of(value);
  for (Expr& x : scalars) x = where(x, constant(true), constant(false));
  return value_of(to, scalars, true);
}

Value to_bool(Machine& machine, const Value& value) {
  const bool is_float = value.type.is_float();
  std::vector<Expr> scalars = is_float ? decode(machine, value) : scalars_of(value);
  for (Expr& x : scalars) x = (is_float ? format::magnitude_of(x) : x) != 0;
  return value_of(ir::boolean(), scalars);
}

Value integer_to_integer(const Value& value, DType to, bool saturate) {
  const bool below = is_below(value.range, to);
  const bool above = is_above(value, to);
  const bool fits = !below && !above;
  if (is_field(value.type) && to.bits() <= value.type.bits() && (fits || !saturate)) {
    Value truncated = {to, value.lanes};
    for (Lane& lane : truncated.lanes) lane.extended = lane.extended && fits;
    return truncated;
  }
  std::vector<Expr> scalars = scalars_of(value);
  for (Expr& x : scalars) {
    if (saturate && below) x = maximum(x, range_of(to).min);
    if (saturate && above) x = minimum(x, highest(to));
    if (x->type.bits() != carrier_of(to).bits()) x = x.astype(carrier_of(to));
  }
  return value_of(to, scalars, fits || saturate);
}

/// A float32 or float64 as an integer of 32 or 64 bits.
Expr truncate(Machine& machine, const Expr& scalar, DType to) {
  if (scalar->type == ir::float32() && machine.has_instruction("to_" + to.name())) {
    return machine.issue("to_" + to.name(), {scalar});
  }
  const auto body = [&](Arguments x) {
    const FloatFormat& from = x[0]->type.format();
    const bool is_signed = to.is_signed_integer();
    const Expr magnitude = format::magnitude_of(x[0]);
    const Expr negative = as_signed(x[0]) < 0;
    const std::uint64_t limit = ir::encode_float(from, std::ldexp(1, to.bits() - is_signed));
    const Expr end = where(negative, ir::make_bits(to, ~highest(to)), highest(to));
    const Expr clamped = where(magnitude > format::Codes(from).unsaturated, 0, end);
    return where((is_signed ? magnitude : as_unsigned(x[0])) < limit, x[0].astype(to), clamped);
  };
  return machine.call(fmt::format("truncate_{}_to_{}", scalar->type.name(), to.name()), {scalar},
                      body);
}

Value float_to_integer(Machine& machine, const Value& value, DType to) {
  Value whole = {carrier_of(to), {}, range_of(carrier_of(to))};
  for (const Expr& x : decode(machine, value)) {
    whole.lanes.push_back({truncate(machine, x, whole.type)});
  }
  return integer_to_integer(whole, to, true);
}

/// Any machine number to any format, in integer arithmetic.
Value round_exactly(Machine& machine, std::vector<Expr> scalars, DType to, bool saturate) {
  const DType from = scalars[0]->type;
  const std::string name =
      fmt::format("{}_{}_as_{}", saturate ? "clamp" : "convert", from.name(), to.name());
  machine.note(fmt::format("fallback: {} becomes {} by integer arithmetic, to round exactly once",
                           from.name(), to.name()));
  for (Expr& scalar : scalars) {
    scalar = machine.call(name, {from.is_float() ? as_unsigned(scalar) : scalar}, [&](Arguments x) {
      const format::Parts parts =
          from.is_float() ? format::split_code(from.format(), x[0]) : format::split_integer(x[0]);
      return format::round_to_code(to.format(), parts, saturate);
    });
  }
  return value_of(to, scalars, true);
}

/// The nearest float32 to a 32-bit integer, or to any if the target is Ieee.
Expr nearest_float(Machine& machine, const Expr& x, const Range& range) {
  if (x->type.is_signed_integer() || machine.has(Feature::Ieee)) return x.astype(ir::float32());
  const auto convert = [](const Expr& part) { return as_signed(part).astype(ir::float32()); };
  if (range.max <= range_of(ir::int32()).max) return convert(x);
  // SwiftShader rounds a uint32 of 2^31 or more twice.
  return fma(convert(x >> 16), 65536, convert(x & 0xffff));
}

Value integer_to_float(Machine& machine, const Value& value, DType to, bool saturate) {
  constexpr int kDigits = 24;
  std::vector<Expr> scalars = scalars_of(value);
  if (to == ir::float64()) {
    for (Expr& x : scalars) x = x.astype(to);
    return value_of(to, scalars);
  }
  const double largest = ir::largest_finite(to.format());
  const bool converts =
      value.type.bits() <= kWordBits || (machine.has(Feature::Ieee) && machine.has(Feature::Int64));
  // float32 rounds only numbers of over 24 digits, and those may all overflow anyway.
  const bool rounds_once = to == ir::float32() || has_digits(value.range, kDigits) ||
                           largest < std::ldexp(1, kDigits - 1);
  if (!converts || !rounds_once) return round_exactly(machine, std::move(scalars), to, saturate);

  for (Expr& x : scalars) x = nearest_float(machine, x, value.range);
  if (to == ir::float32()) return value_of(to, scalars);
  const int digits = to.format().mantissa_bits + 1;
  const bool exact = to.format().specials == Specials::Ieee && to.format().is_signed &&
                     has_digits(value.range, digits) && std::ldexp(1, digits) <= largest &&
                     format::Codes(to.format()).lowest_exponent <= 0;
  return encode(machine, std::move(scalars), to, saturate && !exact,
                exact ? Fit::SmallInteger : Fit::Unknown);
}

Value float_to_float(Machine& machine, const Value& value, DType to, bool saturate) {
  const FloatFormat& from = value.type.format();
  const bool exact = format::is_subset(from, to.format());
  if (exact && from.specials != Specials::Ieee && to.format().specials == Specials::Ieee) {
    saturate = false;
  }
  if (to.name() == "float16" && !saturate) {
    if (Value wide = widen_to_float16(machine, value); wide.type == to) return wide;
  }

  std::vector<Expr> scalars = decode(machine, value);
  const DType decoded = scalars[0]->type;
  if (is_field(to) && decoded == ir::float32()) {
    return encode(machine, std::move(scalars), to, saturate, exact ? Fit::Exact : Fit::Unknown);
  }
  if (is_field(to) || (decoded != to && !machine.has(Feature::Ieee))) {
    return round_exactly(machine, std::move(scalars), to, saturate);
  }
  for (Expr& x : scalars) {
    x = x.astype(to);
    if (!saturate) continue;
    const Expr infinite = format::magnitude_of(x) == format::Codes(to.format()).unsaturated;
    x = as_float(where(infinite, as_unsigned(x) - 1, as_unsigned(x)));
  }
  return value_of(to, scalars);
}

}  // namespace

Value cast(Machine& machine, const Value& value, DType to, bool saturate) {
  // Instructions that convert two lanes must not spend both on one that is repeated.
  const auto [distinct, picks] = distinct_lanes(value);
  if (distinct.lanes.size() < value.lanes.size() && value.type.is_float()) {
    const Value converted = cast(machine, distinct, to, saturate);
    Value all = {converted.type, {}};
    for (const std::size_t pick : picks) all.lanes.push_back(converted.lanes[pick]);
    return all;
  }
  if (value.type.is_bool()) return from_bool(value, to);
  if (to.is_bool()) return to_bool(machine, value);
  if (auto halves = cast_in_halves(machine, value, to)) return *std::move(halves);
  if (value.type.is_float()) {
    return to.is_float() ? float_to_float(machine, value, to, saturate)
                         : float_to_integer(machine, value, to);
  }
  return to.is_float() ? integer_to_float(machine, value, to, saturate)
                       : integer_to_integer(value, to, saturate);
}

}  // namespace lanewise::legalize
