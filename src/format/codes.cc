#include "format/codes.h"

#include <limits>

#include "ir/number.h"

namespace lanewise::format {

Codes::Codes(const FloatFormat& format)
    : magnitude_bits(format.exponent_bits + format.mantissa_bits),
      sign(format.is_signed ? std::uint64_t{1} << magnitude_bits : 0),
      largest(ir::encode_float(format, std::numeric_limits<double>::infinity(), true)),
      unsaturated(ir::encode_float(format, std::numeric_limits<double>::infinity())),
      nan(ir::encode_float(format, std::numeric_limits<double>::quiet_NaN())),
      lowest_exponent((format.mantissa_bits > 0 ? 1 : 0) - format.bias),
      highest_exponent(static_cast<int>(largest >> format.mantissa_bits) - format.bias),
      finest_exponent(lowest_exponent - format.mantissa_bits) {}

bool is_prefix(const FloatFormat& narrow, const FloatFormat& wide) {
  return narrow.specials == Specials::Ieee && wide.specials == Specials::Ieee && narrow.is_signed &&
         wide.is_signed && narrow.exponent_bits == wide.exponent_bits && narrow.bias == wide.bias &&
         narrow.mantissa_bits <= wide.mantissa_bits;
}

bool is_subset(const FloatFormat& narrow, const FloatFormat& wide) {
  return narrow.mantissa_bits <= wide.mantissa_bits &&
         Codes(narrow).finest_exponent >= Codes(wide).finest_exponent &&
         ir::largest_finite(narrow) <= ir::largest_finite(wide);
}

}  // namespace lanewise::format
