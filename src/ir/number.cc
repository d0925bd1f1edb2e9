#include "ir/number.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace lanewise::ir {
namespace {

constexpr int kDoubleMantissa = 52;
constexpr int kDoubleBias = 1023;

std::uint64_t ones(int count) { return (std::uint64_t{1} << count) - 1; }

int magnitude_bits(const FloatFormat& format) {
  return format.exponent_bits + format.mantissa_bits;
}

std::uint64_t sign_bit(const FloatFormat& format) {
  return format.is_signed ? std::uint64_t{1} << magnitude_bits(format) : 0;
}

std::uint64_t largest_code(const FloatFormat& format) {
  const std::uint64_t all = ones(magnitude_bits(format));
  if (format.specials == Specials::Ieee) return all - ones(format.mantissa_bits) - 1;
  return format.specials == Specials::NanAllOnes ? all - 1 : all;
}

/// What NaN becomes: a quiet NaN, or zero if the format has none.
std::uint64_t nan_code(const FloatFormat& format, std::uint64_t sign) {
  switch (format.specials) {
    case Specials::Ieee:
      return sign | (largest_code(format) + 1) | ((ones(format.mantissa_bits) + 1) >> 1);
    case Specials::NanAllOnes:
      return sign | ones(magnitude_bits(format));
    case Specials::NanNegativeZero:
      return sign_bit(format);
    case Specials::None:
      break;
  }
  return 0;
}

std::uint64_t overflow_code(const FloatFormat& format, std::uint64_t sign, bool saturate) {
  if (saturate || format.specials == Specials::None) return sign | largest_code(format);
  if (format.specials == Specials::Ieee) return sign | (largest_code(format) + 1);
  return nan_code(format, sign);
}

/// `std::ldexp`, without the library call where a multiplication is exact.
double scale(double value, int exponent) {
  if (std::abs(exponent) >= kDoubleBias) return std::ldexp(value, exponent);
  return value * std::bit_cast<double>(static_cast<std::uint64_t>(exponent + kDoubleBias)
                                       << kDoubleMantissa);
}

/// The code nearest to a finite `magnitude`, as if the exponent field had no upper end.
std::uint64_t round_magnitude(const FloatFormat& format, double magnitude) {
  if (magnitude == 0) return 0;
  const int lowest = (format.mantissa_bits > 0 ? 1 : 0) - format.bias;
  const int exponent = std::max(std::ilogb(magnitude), lowest);
  // A tie goes to an even number of steps, which is upward when there is no mantissa.
  const auto steps =
      static_cast<std::uint64_t>(std::nearbyint(scale(magnitude, format.mantissa_bits - exponent)));
  const auto binades = static_cast<std::uint64_t>(exponent - lowest);
  if (format.mantissa_bits == 0) return binades + (steps == 2 ? 1 : 0);
  return (binades << format.mantissa_bits) + steps;
}

}  // namespace

double decode_float(const FloatFormat& format, std::uint64_t bits) {
  const std::uint64_t code = bits & ones(magnitude_bits(format));
  const bool negative = (bits & sign_bit(format)) != 0;
  const auto exponent = static_cast<int>(code >> format.mantissa_bits);
  double magnitude = std::numeric_limits<double>::quiet_NaN();
  if (code > largest_code(format)) {
    if (format.specials == Specials::Ieee && code == largest_code(format) + 1) {
      magnitude = std::numeric_limits<double>::infinity();
    }
  } else if (format.specials != Specials::NanNegativeZero || !negative || code != 0) {
    const bool subnormal = exponent == 0 && format.mantissa_bits > 0;
    const std::uint64_t fraction = code & ones(format.mantissa_bits);
    const std::uint64_t steps = subnormal ? fraction : fraction + ones(format.mantissa_bits) + 1;
    magnitude = scale(static_cast<double>(steps),
                      (subnormal ? 1 : exponent) - format.bias - format.mantissa_bits);
  }
  return negative ? -magnitude : magnitude;
}

std::uint64_t encode_float(const FloatFormat& format, double value, bool saturate) {
  const std::uint64_t sign = std::signbit(value) ? sign_bit(format) : 0;
  const bool has_no_code =
      (value < 0 && !format.is_signed) || (value == 0 && format.mantissa_bits == 0);
  if (std::isnan(value) || has_no_code) return nan_code(format, sign);
  if (std::isinf(value)) return overflow_code(format, sign, saturate);
  const std::uint64_t code = round_magnitude(format, std::abs(value));
  if (code > largest_code(format)) return overflow_code(format, sign, saturate);
  return code == 0 && format.specials == Specials::NanNegativeZero ? 0 : sign | code;
}

double largest_finite(const FloatFormat& format) {
  return decode_float(format, largest_code(format));
}

}  // namespace lanewise::ir
