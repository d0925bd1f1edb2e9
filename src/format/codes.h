// What follows from the record of a float format.
#pragma once

#include <cstdint>

#include "lanewise/dtype.h"

namespace lanewise::format {

struct Codes {
  explicit Codes(const FloatFormat& format);

  /// The code, without a sign, that anything too large becomes.
  std::uint64_t overflow(bool saturate) const { return saturate ? largest : unsaturated; }

  int magnitude_bits;
  std::uint64_t sign;         ///< Zero if there is no sign.
  std::uint64_t largest;      ///< The largest finite value's code.
  std::uint64_t unsaturated;  ///< Infinity, else NaN, else `largest`.
  std::uint64_t nan;          ///< Zero if there is no NaN.
  int lowest_exponent;        ///< Of the smallest normal value.
  int highest_exponent;       ///< Of the largest finite value.
  int finest_exponent;        ///< Of the smallest positive value.
};

/// Whether each code of `narrow` is the top of the code for the same value in `wide`, as bfloat16's
/// are in float32.
bool is_prefix(const FloatFormat& narrow, const FloatFormat& wide);

/// Whether the magnitude of every finite value of `narrow` is one of `wide`.
bool is_subset(const FloatFormat& narrow, const FloatFormat& wide);

}  // namespace lanewise::format
