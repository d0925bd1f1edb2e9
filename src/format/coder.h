// The encoder and the decoder of a float format of at most 16 bits, generated from its record.
//
// They take and give uint32 bits, and are exact on every device. Each has at most one float
// operation, whose result neither fusing nor the flushing of subnormals can change.
#pragma once

#include "lanewise/dtype.h"
#include "lanewise/expr.h"

namespace lanewise::format {

/// The code nearest to the float32 that has these bits.
Expr encode(const FloatFormat& format, const Expr& bits, bool saturate);

/// The bits of a code's value as a float32. Bits above the code may be anything.
Expr decode(const FloatFormat& format, const Expr& code);

}  // namespace lanewise::format
