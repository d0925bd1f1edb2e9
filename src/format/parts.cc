#include "format/parts.h"

#include "format/bits.h"
#include "format/codes.h"

namespace lanewise::format {
namespace {

constexpr int kFloatDigits = 24;
constexpr int kDoubleDigits = 53;

Expr int32(int value) { return ir::make_int(ir::int32(), value); }

Expr one_if(const Expr& condition, const Expr& like) {
  return where(condition, bits_like(like, 1), 0);
}

Expr to_float(const Expr& word) { return as_signed(word).astype(ir::float32()); }

/// The int32 position of the highest one among the lowest `width` bits; 0 if there is none.
Expr leading_bit(const Expr& x, int width) {
  if (x->type.bits() == 64) {
    const Expr high = (x >> 32).astype(ir::uint32());
    const Expr word = where(high != 0, high, x.astype(ir::uint32()));
    return leading_bit(word, 32) + where(high != 0, 32, 0);
  }
  if (width <= kFloatDigits) return as_signed(as_unsigned(to_float(x | 1)) >> 23) - 127;
  const Expr large = (x >> kFloatDigits) != 0;
  return leading_bit(where(large, x >> 8, x), kFloatDigits) + where(large, 8, 0);
}

/// `x >> count`, with a one at the bottom if any was shifted out.
Expr shift_sticky(const Expr& x, const Expr& count) {
  const Expr kept = x >> count;
  return kept | one_if((kept << count) != x, x);
}

Expr with_width(const Expr& significand, int bits) {
  if (significand->type.bits() == bits) return significand;
  if (bits == 64) return significand.astype(ir::uint64()) << 32;
  return shift_sticky(significand, bits_like(significand, 32)).astype(ir::uint32());
}

/// `x / 2^count` to the nearest, ties to even. The top bit of `x` is clear, and `count` positive.
Expr shift_to_nearest(const Expr& x, const Expr& count) {
  const Expr shift = count.astype(x->type);
  const Expr below_half = (bits_like(x, 1) << (shift - 1)) - 1;
  return where(count < x->type.bits(), (x + below_half + ((x >> shift) & 1)) >> shift, 0);
}

struct Quotient {
  Expr whole;
  Expr remainder;
  int fraction_bits;
};

/// The device's own division gives an estimate, and exact remainders correct it. It may be 30 units
/// in the last place off before the first remainder overflows.
Quotient divide_floats(const Expr& dividend, const Expr& divisor) {
  constexpr int kFraction = kFloatDigits + 1;
  const Expr step = as_signed(divisor);
  const Expr ratio = to_float(dividend) / to_float(divisor);
  Expr whole = (ratio * double{1 << kFraction}).astype(ir::int32());
  Expr remainder = as_signed(dividend << kFraction) - whole * step;

  const Expr missing = floor(to_float(remainder) / to_float(divisor)).astype(ir::int32());
  remainder = remainder - missing * step;
  const Expr last = where(remainder < 0, -1, where(remainder >= step, 1, 0));
  return {as_unsigned(whole + missing + last), remainder - last * step, kFraction};
}

/// Long division, with digits as large as the word has room for.
Quotient divide_doubles(const Expr& dividend, const Expr& divisor) {
  constexpr int kDigit = 64 - kDoubleDigits;
  const Expr first = dividend >= divisor;
  Quotient result = {one_if(first, dividend), where(first, dividend - divisor, dividend), 0};
  while (result.fraction_bits <= kDoubleDigits) {
    const Expr rest = result.remainder << kDigit;
    const Expr digit = floordiv(rest, divisor);
    result = {(result.whole << kDigit) | digit, rest - digit * divisor,
              result.fraction_bits + kDigit};
  }
  return result;
}

/// The number `magnitude * 2^scale`. Only the lowest `width` bits of `magnitude` may be set.
Parts normalize(const Expr& negative, const Expr& magnitude, const Expr& scale, int width) {
  const int bits = magnitude->type.bits();
  const Expr lead = leading_bit(magnitude, width);
  Expr significand = magnitude << (bits - 2 - lead).astype(magnitude->type);
  if (width == bits) {
    significand = where(lead == bits - 1, (magnitude >> 1) | (magnitude & 1), significand);
  }
  return {negative, scale + lead, significand, ir::make_bool(false), ir::make_bool(false)};
}

}  // namespace

Parts split_code(const FloatFormat& format, const Expr& code) {
  const Codes codes(format);
  const int mantissa = format.mantissa_bits;
  const Expr magnitude = code & ones(codes.magnitude_bits);
  Expr field = (magnitude >> mantissa).astype(ir::int32());
  Expr steps = bits_like(code, 1);
  if (mantissa > 0) {
    steps = (code & ones(mantissa)) | (one_if(field != 0, code) << mantissa);
    field = maximum(field, 1);
  }
  Parts parts =
      normalize((code & codes.sign) != 0, steps, field - (format.bias + mantissa), mantissa + 1);
  if (format.specials == Specials::Ieee) {
    parts.infinite = magnitude == codes.unsaturated;
    parts.nan = magnitude > codes.unsaturated;
  } else if (format.specials == Specials::NanAllOnes) {
    parts.nan = magnitude == codes.nan;
  } else if (format.specials == Specials::NanNegativeZero) {
    parts.nan = parts.negative & (magnitude == 0);
  }
  return parts;
}

Parts split_integer(const Expr& integer) {
  const Expr negative = integer->type.is_signed_integer() ? integer < 0 : ir::make_bool(false);
  const Expr magnitude = as_unsigned(where(negative, -integer, integer));
  return normalize(negative, magnitude, int32(0), integer->type.bits());
}

Expr round_to_code(const FloatFormat& format, const Parts& parts, bool saturate) {
  const Codes codes(format);
  const int mantissa = format.mantissa_bits;
  const int bits = codes.magnitude_bits < 32 ? 32 : 64;
  const Expr significand = with_width(parts.significand, bits);
  const Expr exponent = maximum(parts.exponent, codes.lowest_exponent);
  const Expr steps =
      shift_to_nearest(significand, exponent - parts.exponent + (bits - 2 - mantissa));
  const Expr binades =
      minimum(exponent - codes.lowest_exponent, 1 << format.exponent_bits).astype(steps->type);

  // A carry out of the mantissa lands in the exponent, and one out of that passes `largest`.
  Expr code = mantissa > 0 ? (binades << mantissa) + steps : binades + (steps >> 1);
  const std::uint64_t overflow = codes.overflow(saturate);
  code = where(parts.infinite, overflow, where(significand == 0, 0, minimum(code, overflow)));

  Expr negative = parts.negative;
  if (format.specials == Specials::NanNegativeZero) negative = negative & (code != 0);
  Expr no_code = parts.nan;
  if (!format.is_signed) no_code = no_code | (negative & ~parts.is_zero());
  if (mantissa == 0) no_code = no_code | parts.is_zero();
  return where(no_code, codes.nan, code | where(negative, bits_like(code, codes.sign), 0));
}

Parts add(const Parts& a, const Parts& b) {
  const auto rank = [](const Parts& x) {
    return where(x.significand == 0, -(1 << 20), x.exponent);
  };
  const Expr a_leads = where(rank(a) == rank(b), a.significand >= b.significand, rank(a) > rank(b));
  const Expr larger = where(a_leads, a.significand, b.significand);
  const Expr gap = as_unsigned(minimum(abs(rank(a) - rank(b)), 31));
  const Expr smaller = shift_sticky(where(a_leads, b.significand, a.significand), gap);
  const Expr opposed = a.negative ^ b.negative;
  const Expr magnitude = where(opposed, larger - smaller, larger + smaller);

  Expr negative =
      where(magnitude == 0, a.negative & b.negative, where(a_leads, a.negative, b.negative));
  negative = where(a.infinite, a.negative, where(b.infinite, b.negative, negative));
  Parts sum = normalize(negative, magnitude, maximum(rank(a), rank(b)) - 30, 32);
  sum.infinite = a.infinite | b.infinite;
  sum.nan = a.nan | b.nan | (a.infinite & b.infinite & opposed);
  return sum;
}

Parts multiply(const Parts& a, const Parts& b) {
  Parts product = normalize(a.negative ^ b.negative, (a.significand >> 15) * (b.significand >> 15),
                            a.exponent + b.exponent - 30, 32);
  product.infinite = a.infinite | b.infinite;
  product.nan = a.nan | b.nan | (product.infinite & (a.is_zero() | b.is_zero()));
  return product;
}

Parts multiply_wide(const Parts& a, const Parts& b) {
  // Halves of 12 bits each. Of the product's 48 bits, the lowest 17 become the sticky one.
  const auto high = [](const Parts& x) { return x.significand >> 19; };
  const auto low = [](const Parts& x) { return (x.significand >> 7) & ones(12); };
  const Expr bottom = low(a) * low(b);
  const Expr middle = high(a) * low(b) + low(a) * high(b) + (bottom >> 12);
  const Expr lost = (middle & ones(5)) | (bottom & ones(12));
  const Expr magnitude = (((high(a) * high(b)) << 7) + (middle >> 5)) | one_if(lost != 0, lost);
  Parts product = normalize(a.negative ^ b.negative, magnitude, a.exponent + b.exponent - 29, 31);
  const Parts specials = multiply(a, b);
  product.infinite = specials.infinite;
  product.nan = specials.nan;
  return product;
}

Parts divide(const Parts& a, const Parts& b) {
  const int bits = a.significand->type.bits();
  const int digits = bits == 64 ? kDoubleDigits : kFloatDigits;
  const Expr dividend = a.significand >> (bits - 1 - digits);
  const Expr divisor = (b.significand >> (bits - 1 - digits)) | (std::uint64_t{1} << (digits - 1));
  const Quotient exact =
      bits == 64 ? divide_doubles(dividend, divisor) : divide_floats(dividend, divisor);
  const Expr magnitude = (exact.whole << 1) | one_if(exact.remainder != 0, dividend);

  Parts quotient =
      normalize(a.negative ^ b.negative, where(b.infinite, 0, magnitude),
                a.exponent - b.exponent - (exact.fraction_bits + 1), exact.fraction_bits + 2);
  quotient.infinite = a.infinite | b.is_zero();
  quotient.nan = a.nan | b.nan | (a.infinite & b.infinite) | (a.is_zero() & b.is_zero());
  return quotient;
}

}  // namespace lanewise::format
