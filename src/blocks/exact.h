#pragma once

#include "lanewise/expr.h"

namespace lanewise::blocks {

/// The same value, with each float32 operation that a driver could get wrong replaced by its
/// correctly rounded form: one that may meet a subnormal, one that could be fused with a rounding
/// before it, and any division.
///
///   float32(d: float16) * float32(q: int8)          stays
///   float32(d: float8_e8m0fnu) * float32(q: int8)   becomes mul_rn(...)
Expr with_exact_arithmetic(const Expr& expr);

/// Whether the exponents of `type` are proved to suffice for the float32 `value`.
bool is_in_range(const Expr& value, DType type);

}  // namespace lanewise::blocks
