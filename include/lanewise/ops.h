// Ready kernels. Each is a plain definition with the default schedule, built at its first use.
#pragma once

#include <optional>

#include "lanewise/array.h"
#include "lanewise/dtype.h"

namespace lanewise::ops {

/// The matrix product, with NumPy's rules for vectors and for leading axes. Integers accumulate in
/// `int32` and floats in `float32`, or in 64 bits if an operand has them; the result has that type
/// unless `out_dtype` is given. It is where `a` is. Host arrays are multiplied on the best device.
Array matmul(const Array& a, const Array& b, std::optional<DType> out_dtype = {},
             Stream stream = {});

}  // namespace lanewise::ops
