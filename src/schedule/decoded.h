// Float sums of products in which one side is decoded from narrow codes. Along the sum, its scales
// and offsets change only from one group of terms to the next:
//
//   X[k] * S[k // 32] * (D[n, k // 256] * (Low[n, k] + 16 * High[n, k] - 16) + M[n, k // 32])
//   other  common        scale            weight, made of codes                offset
#pragma once

#include <optional>
#include <vector>

#include "schedule/state.h"

namespace lanewise::schedule {

/// The fewest terms out of which a factor is worth moving.
inline constexpr int kSmallestGroup = 8;

/// A number of at most 8 bits whose digits lie in several tensors, less a whole number.
struct Codes {
  struct Field {
    Expr read;
    int shift;
  };
  /// From the lowest bit up, with no gaps. Only the last may be signed.
  std::vector<Field> fields;
  int bits;
  /// A small int32 that a group shares.
  Expr zero;

  /// With codes `width` bits apart in words, how many words take neighbouring steps in turn. The
  /// widest field then needs only a mask: its 8 nibbles are 4 even bytes and 4 odd ones.
  int phases(int width, int group) const;
};

struct Decoded {
  Expr depth;
  /// The factor that is decoded, and its parts. `scale` and `offset` may be undefined.
  Expr factor;
  Expr weight;
  Expr scale = {};
  Expr offset = {};
  std::optional<Codes> codes = {};
  /// The product of the other factors that change at each step. It lacks an axis of the weight.
  Expr other = {};
  /// The product of the rest, or undefined.
  Expr common = {};
  /// A power of two: aligned runs of this many steps share all but `weight` and `other`.
  int group = ir::kMaxLanes;
};

std::optional<Decoded> find_decoded(const Stage& stage);

/// The int8 or uint8 that `value` is a cast of; undefined if there is none.
Expr as_byte(const Expr& value);
/// The product of those that are defined.
Expr times(const Expr& a, const Expr& b);

}  // namespace lanewise::schedule
