// The scalar types by name, and the one type that only the compiler uses.
#pragma once

#include <cstdint>

#include "lanewise/dtype.h"

namespace lanewise::ir {

DType boolean();
DType int32();
DType uint32();
DType int64();
DType uint64();
DType float32();
DType float64();
/// `bits` is a power of two up to 64, and 2 or more if it is signed.
DType integer(int bits, bool is_signed);

/// Adds a float type to the table, unless the same record is there.
DType add_float(const FloatFormat& format);

/// The type of loop counters and offsets: a signed integer that never overflows, so that algebra
/// on it is sound. It reports 64 bits, and becomes `int32` or `int64` at the end of legalization.
DType index_type();
bool is_index(DType type);

/// Users may write up to this many lanes. The compiler's own vectors may be longer.
inline constexpr int kMaxLanes = 64;

}  // namespace lanewise::ir
