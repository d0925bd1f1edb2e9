// What `linear` does before it touches `x`, for fronts that have arrays of their own.
#pragma once

#include <optional>
#include <vector>

#include "lanewise/dtype.h"
#include "lanewise/kernel.h"

namespace lanewise::ops {

/// A kernel that takes `x` as a matrix, and then these weights.
struct Product {
  Kernel kernel;
  Quantized weights;
};

struct LinearCall {
  /// Their results lie side by side. They live as long as the weights that were given.
  const std::vector<Product>& products;
  /// The shapes under which the kernels take `x`, and the caller gets the result.
  Array::Shape x;
  Array::Shape result;
};

LinearCall prepare_linear(DType dtype, const Array::Shape& shape, const Quantized& w,
                          std::optional<DType> activations);

}  // namespace lanewise::ops
