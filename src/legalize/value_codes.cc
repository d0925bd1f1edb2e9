// Between narrow floats and float32: by moving bits, by an instruction, or by the format's coder.
#include <fmt/format.h>

#include <cmath>

#include "format/bits.h"
#include "format/coder.h"
#include "format/codes.h"
#include "ir/number.h"
#include "legalize/value_ops.h"

namespace lanewise::legalize {
namespace {

using format::as_float;
using format::as_unsigned;

DType float16() {
  static const DType type = "float16";
  return type;
}

/// Whether a lane of `narrow`, all of it, is the top of the same value in `wide`.
bool is_top_of(DType narrow, DType wide) {
  return format::is_prefix(narrow.format(), wide.format()) &&
         format::Codes(narrow.format()).magnitude_bits + 1 == narrow.bits();
}

void note_coder(Machine& machine, DType type, std::string_view how) {
  machine.note(
      fmt::format("fallback: {} is {} by integer arithmetic, as no instruction does it "
                  "exactly on this target",
                  type.name(), how));
}

bool decodes_float16(Machine& machine) {
  return machine.has_instruction("from_float16") || machine.has_instruction("from_float16x2");
}

Expr decode_lane(Machine& machine, DType type, const Lane& lane) {
  if (is_top_of(type, ir::float32())) {
    return as_float(place(lane, type.bits(), kWordBits - type.bits()));
  }
  if (type == float16() && decodes_float16(machine)) {
    if (machine.has_instruction("from_float16")) {
      return machine.issue("from_float16", {lane.lowered()});
    }
    return ir::make_lane(machine.issue("from_float16x2", {lane.word}), lane.offset / type.bits());
  }
  note_coder(machine, type, "decoded");
  return as_float(machine.call("decode_" + type.name(), {lane.lowered()},
                               [&](Arguments x) { return format::decode(type.format(), x[0]); }));
}

/// The value that `convert` makes of each two scalars, as two fields at the bottom of a word.
Value in_twos(std::vector<Expr> scalars, DType to,
              const std::function<Expr(const Expr&, const Expr&)>& convert) {
  const std::size_t count = scalars.size();
  scalars.push_back(ir::make_bits(ir::float32(), 0));
  Value value = {to, {}};
  for (std::size_t at = 0; at < count; at += 2) {
    const Expr word = convert(scalars[at], scalars[at + 1]);
    value.lanes.insert(value.lanes.end(), {{word, 0}, {word, to.bits()}});
  }
  value.lanes.resize(count);
  return value;
}

/// Whether `x` is a number that rounds past the largest finite value of `to`.
Expr overflows(const Expr& x, DType to) {
  const FloatFormat& record = to.format();
  const format::Codes codes(record);
  const double tie =
      ir::largest_finite(record) + std::ldexp(0.5, codes.highest_exponent - record.mantissa_bits);
  return codes.largest % 2 == 0 ? abs(x) > tie : abs(x) >= tie;
}

/// The instruction always saturates. The code after the largest is what overflow should give.
Value encode_saturating(Machine& machine, const std::string& instruction, std::vector<Expr> scalars,
                        DType to, bool saturate) {
  return in_twos(std::move(scalars), to, [&](const Expr& low, const Expr& high) {
    if (saturate) return machine.issue(instruction, {low, high});
    return machine.call(fmt::format("round_to_{}x2", to.name()), {low, high}, [&](Arguments x) {
      const Expr word = machine.issue(instruction, x);
      const auto step = [&](int lane) {
        return where(overflows(x[lane], to), format::bits_like(word, 1U << (lane * to.bits())), 0);
      };
      return (word + step(0) + step(1)) & format::ones(2 * to.bits());
    });
  });
}

Expr clamp_to(Machine& machine, const Expr& scalar, DType to) {
  return machine.call("clamp_to_" + to.name(), {scalar}, [&](Arguments x) {
    const double largest = ir::largest_finite(to.format());
    return where(x[0] > largest, largest, where(x[0] < -largest, -largest, x[0]));
  });
}

}  // namespace

Value widen_to_float16(Machine& machine, const Value& value) {
  const std::string instruction = fmt::format("widen_{}x2", value.type.name());
  Value wide = {float16(), {}};
  if (machine.has_instruction(instruction)) {
    for (std::size_t at = 0; at < value.lanes.size(); at += 2) {
      const Expr word = machine.issue(instruction, {pack(value, at, 2)});
      wide.lanes.insert(wide.lanes.end(), {{word, 0}, {word, 16}});
    }
    wide.lanes.resize(value.lanes.size());
    return wide;
  }
  const int bits = value.type.bits();
  if (bits >= 16 || !is_top_of(value.type, float16())) return value;
  for (const Lane& lane : value.lanes)
    wide.lanes.push_back({place(lane, bits, 16 - bits), 0, true});
  return wide;
}

std::vector<Expr> decode(Machine& machine, const Value& value) {
  if (!is_field(value.type)) return scalars_of(value);
  const Value source = decodes_float16(machine) ? widen_to_float16(machine, value) : value;
  std::vector<Expr> scalars;
  scalars.reserve(source.lanes.size());
  for (const Lane& lane : source.lanes) scalars.push_back(decode_lane(machine, source.type, lane));
  return scalars;
}

Value encode(Machine& machine, std::vector<Expr> scalars, DType to, bool saturate, Fit fit) {
  const std::string name = to.name();
  Value value = {to, {}};
  if (fit != Fit::Unknown && !saturate && is_top_of(to, ir::float32())) {
    for (const Expr& x : scalars) value.lanes.push_back({as_unsigned(x), kWordBits - to.bits()});
    return value;
  }
  if (const std::string instruction = fmt::format("exactly_to_{}x2", name);
      fit == Fit::SmallInteger && machine.has_instruction(instruction)) {
    return in_twos(std::move(scalars), to, [&](const Expr& low, const Expr& high) {
      return machine.issue(instruction, {vector_of({low, high})});
    });
  }
  if (const std::string instruction = fmt::format("saturate_to_{}x2", name);
      machine.has_instruction(instruction)) {
    return encode_saturating(machine, instruction, std::move(scalars), to, saturate);
  }

  const std::string paired = fmt::format("to_{}x2", name);
  if (machine.has_instruction(paired) || machine.has_instruction("to_" + name)) {
    for (Expr& x : scalars) x = saturate ? clamp_to(machine, x, to) : x;
    if (machine.has_instruction(paired)) {
      return in_twos(std::move(scalars), to, [&](const Expr& low, const Expr& high) {
        return machine.issue(paired, {low, high});
      });
    }
    for (Expr& x : scalars) x = machine.issue("to_" + name, {x});
    return value_of(to, scalars, true);
  }

  note_coder(machine, to, "encoded");
  for (Expr& x : scalars) {
    x = machine.call(
        (saturate ? "saturate_" : "encode_") + name, {as_unsigned(x)},
        [&](Arguments bits) { return format::encode(to.format(), bits[0], saturate); });
  }
  return value_of(to, scalars, true);
}

}  // namespace lanewise::legalize
