#include "legalize/words.h"

#include <bit>

namespace lanewise::legalize {
namespace {

using ir::Op;

Expr reinterpret(const Expr& value, DType type) { return ir::make(Op::Reinterpret, type, value); }

/// Whether one unsigned integer narrower than a word has the size of `type`.
bool fits_narrow_integer(DType type) {
  return type.total_bits() < kWordBits &&
         std::has_single_bit(static_cast<unsigned>(type.total_bits()));
}

DType bytes_like(DType type) { return ir::integer(8, false).with_lanes(type.lanes()); }

/// Either may be undefined, which stands for zero.
Expr merge(const Expr& a, const Expr& b) {
  if (a.defined() && b.defined()) return a | b;
  if (a.defined() || b.defined()) return a.defined() ? a : b;
  return ir::make_bits(ir::uint32(), 0);
}

bool holds(const Words& words, int position) {
  return position >= 0 && position < static_cast<int>(words.size());
}

}  // namespace

Expr pack_words(const Expr& value, DType word) {
  const DType type = value.dtype();
  if (type.is_bool()) return pack_words(ir::make(Op::Cast, bytes_like(type), value), word);
  if (fits_narrow_integer(type)) {
    return ir::make(Op::Cast, word, reinterpret(value, ir::integer(type.total_bits(), false)));
  }
  const DType packed = word.with_lanes(words_in(type.total_bits()));
  if (packed.total_bits() == type.total_bits()) return reinterpret(value, packed);
  Words lanes = lanes_of(value);
  lanes.resize(packed.total_bits() / type.bits(), ir::make_bits(type.element(), 0));
  return reinterpret(vector_of(lanes), packed);
}

Expr unpack_words(const Words& words, DType type) {
  if (type.is_bool()) {
    const DType bytes = bytes_like(type);
    return ir::make(Op::Ne, {unpack_words(words, bytes), ir::make_bits(bytes, 0)});
  }
  if (fits_narrow_integer(type)) {
    return reinterpret(ir::make(Op::Cast, ir::integer(type.total_bits(), false), words[0]), type);
  }
  const int count = words_in(type.total_bits());
  Expr padded = reinterpret(vector_of(slice_words(words, 0, count)),
                            type.with_lanes(count * kWordBits / type.bits()));
  if (padded.dtype() == type) return padded;
  Words lanes = lanes_of(padded);
  lanes.resize(type.lanes());
  return vector_of(lanes);
}

Words lanes_of(const Expr& vector) {
  Words lanes;
  for (int lane = 0; lane < vector.dtype().lanes(); ++lane) {
    lanes.push_back(ir::make_lane(vector, lane));
  }
  return lanes;
}

Expr vector_of(const Words& words) { return ir::make(Op::Vector, words); }

Expr low_bits(const Expr& word, int bits) {
  return bits >= kWordBits ? word : word & ((1U << bits) - 1);
}

Words slice_words(const Words& words, int begin, int count) {
  const int shift = begin & (kWordBits - 1);
  const int first = (begin - shift) / kWordBits;
  Words slice;
  for (int at = first; at < first + count; ++at) {
    if (shift == 0) {
      slice.push_back(holds(words, at) ? words[at] : ir::make_bits(words[0].dtype(), 0));
    } else {
      slice.push_back(merge(holds(words, at) ? words[at] >> shift : Expr(),
                            holds(words, at + 1) ? words[at + 1] << (kWordBits - shift) : Expr()));
    }
  }
  return slice;
}

// The neighbour moves in two steps, so that no count reaches the width when `shift` is zero.

Words shift_down(const Words& words, const Expr& shift, int count) {
  Words moved;
  for (int at = 0; at < count; ++at) {
    moved.push_back(merge(words[at] >> shift,
                          holds(words, at + 1) ? (words[at + 1] << 1) << (31 - shift) : Expr()));
  }
  return moved;
}

Words shift_up(const Words& words, const Expr& shift, int count) {
  Words moved;
  for (int at = 0; at < count; ++at) {
    moved.push_back(merge(holds(words, at) ? words[at] << shift : Expr(),
                          holds(words, at - 1) ? (words[at - 1] >> 1) >> (31 - shift) : Expr()));
  }
  return moved;
}

Expr choose_word(const Words& words, const Expr& position) {
  Expr chosen = words.back();
  for (int at = static_cast<int>(words.size()) - 2; at >= 0; --at) {
    if (!ir::same(words[at], chosen)) chosen = where(position == at, words[at], chosen);
  }
  return chosen;
}

void BitString::append(const Words& words, int bits) {
  const int used = bits_ % kWordBits;
  const Words moved = slice_words(words, -used, words_in(used + bits));
  if (used != 0) words_.back() = words_.back() | moved[0];
  words_.insert(words_.end(), moved.begin() + (used != 0 ? 1 : 0), moved.end());
  bits_ += bits;
}

}  // namespace lanewise::legalize
