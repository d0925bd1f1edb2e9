#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lanewise {

namespace ir {
struct ScalarType;
}

/// Which codes of a float format are not finite numbers.
enum class Specials : std::uint8_t {
  Ieee,             ///< The top exponent holds the infinities and NaN.
  NanAllOnes,       ///< No infinity; exponent and mantissa all ones is NaN.
  NanNegativeZero,  ///< No infinity; the code of -0 is the only NaN.
  None,             ///< Every code is finite.
};

/// All that the compiler needs to know about a float format. Its coders are generated from this.
struct FloatFormat {
  std::string name;
  int exponent_bits = 0;
  /// With none, the format holds powers of two only: no zero, no subnormals.
  int mantissa_bits = 0;
  int bias = 0;
  Specials specials = Specials::Ieee;
  bool is_signed = true;

  bool operator==(const FloatFormat&) const = default;
};

/// An element type and a lane count, such as `int8` or `float8_e4m3fnx16`.
class DType {
 public:
  DType(const char* name);
  DType(const std::string& name);
  DType(const ir::ScalarType* scalar, int lanes) : scalar_(scalar), lanes_(lanes) {}

  std::string name() const;
  int lanes() const { return lanes_; }
  /// Bits that one lane takes in memory: 8 for `bool`.
  int bits() const;
  int total_bits() const { return bits() * lanes_; }

  DType element() const { return {scalar_, 1}; }
  DType with_lanes(int lanes) const { return {scalar_, lanes}; }

  bool is_bool() const;
  bool is_integer() const;
  bool is_signed_integer() const;
  bool is_float() const;
  bool is_vector() const { return lanes_ > 1; }
  /// The record of a float type.
  const FloatFormat& format() const;

  bool operator==(const DType&) const = default;

 private:
  const ir::ScalarType* scalar_;
  int lanes_;
};

/// Registers a float format of at most 16 bits, whose values all fit `float32`. Its name then works
/// wherever a type's name does. A code is stored in the low bits of 2, 4, 8 or 16.
DType declare_float(const FloatFormat& format);

}  // namespace lanewise
