// Views of the bits of a scalar expression.
#pragma once

#include <cstdint>

#include "ir/node.h"
#include "ir/number.h"

namespace lanewise::format {

constexpr std::uint64_t ones(int count) {
  return count >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << count) - 1;
}

inline Expr as_unsigned(const Expr& x) {
  return ir::make(ir::Op::Reinterpret, ir::integer(x->type.bits(), false), x);
}

inline Expr as_signed(const Expr& x) {
  return ir::make(ir::Op::Reinterpret, ir::integer(x->type.bits(), true), x);
}

inline Expr as_float(const Expr& x) {
  return ir::make(ir::Op::Reinterpret, x->type.bits() == 64 ? ir::float64() : ir::float32(), x);
}

/// All but the top bit, as an unsigned integer.
inline Expr magnitude_of(const Expr& x) { return as_unsigned(x) & ones(x->type.bits() - 1); }

/// The top bit, in its place.
inline Expr sign_of(const Expr& x) {
  return as_unsigned(x) & (std::uint64_t{1} << (x->type.bits() - 1));
}

/// The bits of `value` in the float type that is as wide as `x`.
inline std::uint64_t bits_of(const Expr& x, double value) {
  return ir::encode_float((x->type.bits() == 64 ? ir::float64() : ir::float32()).format(), value);
}

/// The `bits` bits at `offset` of a uint32 as a float32, less the small whole number `less`. Under
/// the right exponent a field anywhere in the mantissa counts in ones, so this needs no conversion,
/// and one shift serves half a word. It is exact, unless a driver reorders it with what follows.
/// The field must end within 23 bits of the start of its half.
inline Expr field_as_float(const Expr& word, int offset, int bits, const Expr& less) {
  const int position = offset % 16;
  const double unit = 1 << (23 - position);
  const Expr field = (word >> (offset - position)) & (ones(bits) << position);
  return as_float(field | bits_of(field, unit)) - (less + unit);
}

/// A constant with the type of `x`.
inline Expr bits_like(const Expr& x, std::uint64_t bits) { return ir::make_bits(x->type, bits); }

}  // namespace lanewise::format
