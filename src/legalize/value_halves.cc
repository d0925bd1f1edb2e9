// Casts to 16 bits, two lanes at a time. They apply where each two neighbouring lanes lie 16 bits
// apart in one word, as storage that is laid out for a matrix unit has them:
//
//   uint4 lanes (w, 4) (w, 20)      as uint16 are the word      (w >> 4) & 0x000f000f
#include <fmt/format.h>

#include <cmath>

#include "format/bits.h"
#include "format/codes.h"
#include "ir/number.h"
#include "legalize/value_ops.h"

namespace lanewise::legalize {
namespace {

constexpr int kHalf = 16;

bool lies_in_halves(const Value& value) {
  for (std::size_t at = 0; at < value.lanes.size(); at += 2) {
    const Lane& low = value.lanes[at];
    if (at + 1 == value.lanes.size() || !ir::same(value.lanes[at + 1].word, low.word) ||
        value.lanes[at + 1].offset != low.offset + kHalf) {
      return false;
    }
  }
  return true;
}

/// With its sign at the top, and the rest where the two mantissas end alike, a code is its value
/// over a power of two.
Expr widen_floats(Machine& machine, const Lane& low, DType from, DType to) {
  const FloatFormat& record = from.format();
  const int bits = from.bits();
  const int rest = to.format().mantissa_bits - record.mantissa_bits;
  const int sign = kHalf - bits;
  // Lanes that need no move down share the word that is not shifted.
  const int kept = low.offset % 8 <= rest ? low.offset % 8 : 0;
  const Expr codes =
      Lane{low.word, low.offset - kept}.lowered() & replicate(format::ones(bits) << kept, kHalf);
  const Expr twice = sign - rest >= bits ? codes * ((1U << (sign - kept)) + (1U << (rest - kept)))
                                         : (codes << (sign - kept)) | (codes << (rest - kept));
  const Expr small = twice & replicate(0x8000 | format::ones(bits - 1) << rest, kHalf);
  const double factor = std::ldexp(1, to.format().bias - record.bias);
  return machine.issue(
      fmt::format("mul_{}x2", to.name()),
      {small, format::bits_like(small, replicate(ir::encode_float(to.format(), factor), kHalf))});
}

bool widens_by_product(Machine& machine, DType from, DType to) {
  if (!from.is_float() || !machine.has_instruction(fmt::format("mul_{}x2", to.name())))
    return false;
  const FloatFormat& record = from.format();
  const int gap = kHalf - from.bits() - to.format().mantissa_bits + record.mantissa_bits;
  return record.specials == Specials::None && record.mantissa_bits > 0 && record.bias >= 0 &&
         record.bias <= to.format().bias && format::is_subset(record, to.format()) &&
         format::Codes(record).magnitude_bits + 1 == from.bits() && record.is_signed &&
         gap >= from.bits() - 1;
}

}  // namespace

std::optional<Value> cast_in_halves(Machine& machine, const Value& value, DType to) {
  const DType from = value.type;
  if (to.bits() != kHalf || !is_field(from) || !lies_in_halves(value)) return std::nullopt;
  const bool extends = from.is_integer() && !from.is_signed_integer() && to.is_integer();
  if (from.bits() == kHalf || (!extends && !widens_by_product(machine, from, to)))
    return std::nullopt;
  Words words;
  for (std::size_t at = 0; at < value.lanes.size(); at += 2) {
    const Lane& low = value.lanes[at];
    words.push_back(extends ? low.lowered() & replicate(format::ones(from.bits()), kHalf)
                            : widen_floats(machine, low, from, to));
  }
  return from_words(words, to.with_lanes(static_cast<int>(value.lanes.size())));
}

}  // namespace lanewise::legalize
