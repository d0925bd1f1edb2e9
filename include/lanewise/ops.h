// Ready kernels. Each is a plain definition with the default schedule, built at its first use.
#pragma once

#include <optional>
#include <string>

#include "lanewise/array.h"
#include "lanewise/dtype.h"
#include "lanewise/quantized.h"

namespace lanewise::ops {

/// The matrix product, with NumPy's rules for vectors and for leading axes. Integers accumulate in
/// `int32` and floats in `float32`, or in 64 bits if an operand has them; the result has that type
/// unless `out_dtype` is given. It is where `a` is. Host arrays are multiplied on the best device.
Array matmul(const Array& a, const Array& b, std::optional<DType> out_dtype = {},
             Stream stream = {});

/// `x @ w.T`, accumulated in `float32` on `w`'s device. The result has `x`'s type and is where `x`
/// is. With `activations` as `int8`, each 32 elements of `x` are first rounded to that and a scale.
/// The first call repacks `w`, and moves the checkpoint's own bytes to the host.
Array linear(const Array& x, const Quantized& w, std::optional<DType> activations = {},
             Stream stream = {});

/// The decoded weights, as `float32` on their device.
Array dequantize(const Quantized& w);

/// `x` in a format that has an encoder: on `target`, or else where `x` is or on the best device.
Quantized quantize(const Array& x, const std::string& format,
                   const std::optional<Target>& target = {});

}  // namespace lanewise::ops
