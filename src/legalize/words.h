// Values as strings of bits, held in 32-bit words with the lowest first.
#pragma once

#include <vector>

#include "ir/node.h"
#include "ir/sizes.h"

namespace lanewise::legalize {

using ir::kWordBits;

/// Scalars of one 32-bit type. Only uint32 words may be cut anywhere but between two words.
using Words = std::vector<Expr>;

constexpr int words_in(int bits) { return (bits + kWordBits - 1) / kWordBits; }

/// The bits that `value` has in memory, as one vector of `word`s. The last is filled with zeros.
Expr pack_words(const Expr& value, DType word);
/// The value whose bits in memory start `words`. Those that follow it may be anything.
Expr unpack_words(const Words& words, DType type);

Words lanes_of(const Expr& vector);
Expr vector_of(const Words& words);

/// The lowest `bits` of a word.
Expr low_bits(const Expr& word, int bits);
/// `count` words that start at bit `begin`, which may lie outside: the bits there are zero.
Words slice_words(const Words& words, int begin, int count);
/// `count` words of the string moved by the uint32 `shift`, which is below 32.
Words shift_down(const Words& words, const Expr& shift, int count);
Words shift_up(const Words& words, const Expr& shift, int count);
/// `words[position]` for an index that is known at run time only.
Expr choose_word(const Words& words, const Expr& position);

/// Joins runs of bits.
class BitString {
 public:
  /// Adds the lowest `bits` of `words`. What lies above those must be zero, unless nothing follows.
  void append(const Words& words, int bits);
  const Words& words() const { return words_; }

 private:
  Words words_;
  int bits_ = 0;
};

}  // namespace lanewise::legalize
