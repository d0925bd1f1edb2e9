// A logical value as machine scalars.
//
// A lane of fewer than 32 bits is a field of some word, wherever it happens to lie. So moving
// lanes, reinterpreting and truncating cost nothing, and bits are only shifted and masked when an
// operation needs a number or a store needs its words:
//
//   reinterpret<int8x4>(w)     is     (w, 0) (w, 8) (w, 16) (w, 24)     and packs to w again
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "arith/analyzer.h"
#include "ir/node.h"
#include "legalize/words.h"

namespace lanewise::legalize {

struct Lane {
  /// For a narrow type, a uint32 whose other bits may be anything. Otherwise the lane itself.
  Expr word;
  /// Of the lowest bit; a multiple of the type's width.
  int offset = 0;
  /// Whether `word` is the narrow lane's own value: sign-extended if the type is a signed integer,
  /// and otherwise zero-extended.
  bool extended = false;

  /// The word, moved so that the lane starts at bit 0.
  Expr lowered() const { return offset == 0 ? word : word >> offset; }
};

struct Value {
  /// Of one lane. Never the index type.
  DType type;
  std::vector<Lane> lanes;
  /// Of an integer or a bool. Narrower than the type's own only for an operation that can use it.
  arith::Range range = {};
};

inline bool is_field(DType type) { return !type.is_bool() && type.bits() < kWordBits; }

/// A lane as a machine scalar: a narrow integer as an int32 or uint32, a narrow float as its code.
Expr scalar_of(DType type, const Lane& lane);
std::vector<Expr> scalars_of(const Value& value);
/// The inverse. Unless `extended`, a narrow lane is the low bits of its scalar.
Lane lane_of(DType type, const Expr& scalar, bool extended);
Value value_of(DType type, const std::vector<Expr>& scalars, bool extended = false);

/// The `bits` of a lane at bit `destination` of a word that is otherwise zero.
Expr place(const Lane& lane, int bits, int destination);
/// The `count` narrow lanes from `first`, or as many as there are, side by side with the first
/// lowest. The bits above the last may be anything.
Expr pack(const Value& value, std::size_t first, std::size_t count);

/// The lanes without repeats, and where among them each lane is.
std::pair<Value, std::vector<std::size_t>> distinct_lanes(const Value& value);

/// The value's bits as uint32 words. The bits after its end may be anything.
Words words_of(const Value& value);
/// The value of `type`, a vector or not, with which `words` start.
Value from_words(const Words& words, DType type);

/// Whether the values are narrow vectors that lie in whole words already, or constants. An
/// operation can then take a word at a time at no cost for packing.
bool are_packed(std::span<const Value> values);
/// `lane` in every field of a word.
std::uint32_t replicate(std::uint64_t lane, int bits);

}  // namespace lanewise::legalize
