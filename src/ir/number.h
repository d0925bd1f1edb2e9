// Float formats on the host, in exact arithmetic.
#pragma once

#include <cstdint>

#include "lanewise/dtype.h"

namespace lanewise::ir {

/// The value of a code. Every format's values fit a double.
double decode_float(const FloatFormat& format, std::uint64_t bits);
/// The code nearest to `value`, by the rules for conversions in docs/numerics.md.
std::uint64_t encode_float(const FloatFormat& format, double value, bool saturate = false);
double largest_finite(const FloatFormat& format);

}  // namespace lanewise::ir
