// What is proved about one logical access, and how it falls on units of memory. A unit is what one
// instruction moves: 8, 16, 32, 64 or 128 bits, at a multiple of its own size. All sizes are bits.
#pragma once

#include <vector>

#include "arith/analyzer.h"
#include "ir/program.h"
#include "legalize/words.h"

namespace lanewise::legalize {

inline constexpr int kWidestUnit = 128;

struct Access {
  int element_bits = 0;
  int lanes = 0;
  Expr index;
  /// The first bit lies `remainder` past a multiple of the power of two `modulus`.
  int modulus = 0;
  int remainder = 0;
  /// As in `ir::Address`, except that a defined `count` lies in [0, lanes].
  Expr predicate;
  Expr count;
  /// The lanes that take part start and end at multiples of this power of two.
  int granule = 0;

  int bits() const { return element_bits * lanes; }
  /// The largest power of two that divides the position of the first bit.
  int alignment() const;
};

Access describe(const ir::Address& address, int element_bits, int lanes, arith::Analyzer& analyzer);

/// One unit that an access touches.
struct Piece {
  int unit = 0;
  /// Counted from the unit of this size that holds the access's first bit.
  int number = 0;
  /// Where the unit starts among the access's bits, less the cover's `skew`. It may be negative.
  int begin = 0;
  /// Whether a full access is sure to fill it.
  bool whole = false;
};

/// The units that a full access may touch, in order.
struct Cover {
  std::vector<Piece> pieces;
  /// The number of elements before the access in its first unit, where only the run knows that. The
  /// last piece may then hold no lane at all.
  Expr skew;

  int widest() const;
  /// Whether a guard around each piece makes less code than a loop would.
  bool is_compact() const { return pieces.size() <= 2 || widest() >= kWordBits; }
};

/// Takes the widest of `units` (ascending) that the access fills or that is at most `reach`, and
/// the narrowest where there is none. If the access's place in that one is unknown, it is skewed.
Cover cover(const Access& access, const std::vector<int>& units, int reach,
            arith::Analyzer& analyzer);

/// The legal index of a piece.
Expr index_of(const Access& access, const Piece& piece, arith::Analyzer& analyzer);
/// Whether one of the first `count` lanes lies in the piece.
Expr takes_part(const Access& access, const Cover& cover, const Piece& piece, const Expr& count,
                arith::Analyzer& analyzer);
/// How far the skew moves the access's bits within a word, as a uint32.
Expr skew_bits(const Access& access, const Cover& cover);

/// For each word of the value, which of it lies in the first `count` lanes: a bool where elements
/// are whole words, and otherwise a uint32 mask.
Words lane_masks(const Access& access, const Expr& count, arith::Analyzer& analyzer);

/// A loop that visits the lanes that take part, a few at a time.
struct Steps {
  Expr counter;
  Expr extent;
  /// One step: a full access of at most one word, or of one element.
  Access access;
  /// Which word of the value a step lies in (which pair, for 64-bit elements), and the uint32
  /// position of its first bit there. That is undefined if steps are whole words.
  Expr word;
  Expr shift;
};

Steps steps_through(const Access& access, arith::Analyzer& analyzer);

/// Both conditions, either of which may be undefined for true.
Expr both(const Expr& a, const Expr& b);
/// Appends a statement. An If joins an If on the same condition that ends the block.
void append(ir::Block& block, ir::Stmt stmt);
/// Appends `body` under a condition, which may be undefined or constant.
void append_if(ir::Block& block, const Expr& condition, ir::Block body);

}  // namespace lanewise::legalize
