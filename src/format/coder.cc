#include "format/coder.h"

#include "format/bits.h"
#include "format/codes.h"
#include "format/parts.h"

namespace lanewise::format {
namespace {

constexpr int kMantissa = 23;
constexpr int kBias = 127;
constexpr std::uint32_t kInfinity = 0x7f800000;
constexpr std::uint32_t kNan = 0x7fc00000;

const FloatFormat& single() { return ir::float32().format(); }

std::uint64_t power_of_two(int exponent) {
  return static_cast<std::uint64_t>(exponent + kBias) << kMantissa;
}

Expr float_with(std::uint64_t bits) { return ir::make_bits(ir::float32(), bits); }

/// Whether float32 has normal numbers from half the smallest value up to the largest value's
/// rounding constant.
bool is_well_inside_float32(const FloatFormat& format) {
  const Codes codes(format);
  return format.is_signed && format.mantissa_bits > 0 && codes.finest_exponent > 1 - kBias &&
         codes.highest_exponent >= codes.lowest_exponent &&
         codes.highest_exponent + 1 + kMantissa - format.mantissa_bits <= kBias;
}

Expr encode_prefix(const FloatFormat& format, const Expr& bits, bool saturate) {
  const Codes codes(format);
  const int dropped = kMantissa - format.mantissa_bits;
  const Expr magnitude = magnitude_of(bits);
  const Expr x = saturate ? minimum(magnitude, codes.largest << dropped) | sign_of(bits) : bits;
  const Expr code = (x + ones(dropped - 1) + ((x >> dropped) & 1)) >> dropped;
  return where(magnitude > kInfinity, codes.nan, code);
}

/// Adding 2^dropped times a number's own power of two rounds it to the format's digits, and leaves
/// them at the bottom of the sum. Subnormals use the smallest normal's power instead.
///
/// Where there is a choice the steps are sums and products, which a GPU runs beside its masks,
/// comparisons and selections: those are what limits a cast.
Expr encode_by_addition(const FloatFormat& format, const Expr& bits, bool saturate) {
  const Codes codes(format);
  const int mantissa = format.mantissa_bits;
  const int dropped = kMantissa - mantissa;
  const std::uint64_t overflow = codes.overflow(saturate);
  const int lowest_field = codes.lowest_exponent + kBias;
  const Expr magnitude = magnitude_of(bits);
  const Expr clamped = minimum(magnitude, (overflow << dropped) + power_of_two(-format.bias));
  const Expr field = maximum(clamped >> kMantissa, lowest_field);
  const Expr sum = as_float(field * (1 << kMantissa) + (dropped << kMantissa)) + as_float(clamped);

  // The sum's own exponent comes off, and the code's goes on.
  const Expr code = as_unsigned(sum) - field * ((1 << kMantissa) - (1 << mantissa)) -
                    ((dropped << kMantissa) + (lowest_field << mantissa));
  const Expr signed_code = code + (bits >> 31) * codes.sign;
  if (format.specials == Specials::NanNegativeZero) {
    const Expr number = where((code & (codes.sign - 1)) == 0, code, signed_code);
    return saturate ? where(magnitude > kInfinity, codes.nan, number) : number;
  }
  if (format.specials == Specials::None) return where(magnitude > kInfinity, 0, signed_code);
  const Expr one_if_nan = (magnitude + ones(kMantissa)) >> 31;
  return signed_code + one_if_nan * (codes.nan - overflow);
}

/// Moves the fields into place and changes the bias. That reads a subnormal as `(n + x) / 2`, with
/// n the smallest normal value; twice that less n is then right, and is otherwise the larger.
Expr decode_in_place(const FloatFormat& format, const Expr& code) {
  const Codes codes(format);
  const Expr magnitude = code & ones(codes.magnitude_bits);
  const Expr moved = magnitude << (kMantissa - format.mantissa_bits);
  Expr value = moved + power_of_two(-format.bias);
  if (format.mantissa_bits > 0) {
    const Expr minus_normal = float_with(power_of_two(codes.lowest_exponent) | 1U << 31);
    value = minimum(value, as_unsigned(fma(as_float(value), 2, minus_normal)));
  } else if (format.bias == kBias) {
    value = maximum(value, 1U << (kMantissa - 1));
  }
  if (format.specials == Specials::Ieee) {
    value = where(magnitude > codes.largest, moved | kInfinity, value);
  } else if (format.specials == Specials::NanAllOnes) {
    value = where(magnitude == codes.nan, kNan, value);
  } else if (format.specials == Specials::NanNegativeZero) {
    value = where((code & ones(codes.magnitude_bits + 1)) == codes.nan, kNan, value);
  }
  return format.is_signed ? value | sign_of(code << (31 - codes.magnitude_bits)) : value;
}

}  // namespace

Expr encode(const FloatFormat& format, const Expr& bits, bool saturate) {
  if (is_prefix(format, single())) return encode_prefix(format, bits, saturate);
  if (is_well_inside_float32(format)) return encode_by_addition(format, bits, saturate);
  return round_to_code(format, split_code(single(), bits), saturate);
}

Expr decode(const FloatFormat& format, const Expr& code) {
  if (is_prefix(format, single())) return code << (kMantissa - format.mantissa_bits);
  if (is_well_inside_float32(format) || (format.mantissa_bits == 0 && format.bias <= kBias)) {
    return decode_in_place(format, code);
  }
  return round_to_code(single(), split_code(format, code), false);
}

}  // namespace lanewise::format
