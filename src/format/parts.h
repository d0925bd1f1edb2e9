// Floats taken apart into integers, so that any number can be rounded once into any format,
// whatever the device's own floats do with subnormals, infinities and NaN.
//
// Every function here builds scalar expressions that a legal kernel may hold once they are folded.
#pragma once

#include "lanewise/dtype.h"
#include "lanewise/expr.h"

namespace lanewise::format {

struct Parts {
  Expr negative;
  /// An int32: the power of two for which the leading one stands.
  Expr exponent;
  /// A uint32 or uint64. Zero, or else its leading one is the second bit from the top. A one in its
  /// low bits also stands for any that were lost below them.
  Expr significand;
  /// `nan` overrides `infinite`, and both override the members above them.
  Expr infinite;
  Expr nan;

  Expr is_zero() const { return (significand == 0) & ~infinite; }
};

/// `code` is a uint32, or a uint64 for float64. Bits above the code may be anything.
Parts split_code(const FloatFormat& format, const Expr& code);
/// `integer` has 32 or 64 bits.
Parts split_integer(const Expr& integer);
/// The nearest code, by the rules for conversions: a uint32, or a uint64 for float64.
Expr round_to_code(const FloatFormat& format, const Parts& parts, bool saturate);

// Arithmetic that loses nothing that `round_to_code` needs.

/// For operands of at most 30 significant bits, and a result of at most 24.
Parts add(const Parts& a, const Parts& b);
/// For operands of at most 16 significant bits.
Parts multiply(const Parts& a, const Parts& b);
/// For operands of at most 24 significant bits.
Parts multiply_wide(const Parts& a, const Parts& b);
/// For operands with no more digits than the float type as wide as their significands.
Parts divide(const Parts& a, const Parts& b);

}  // namespace lanewise::format
