// What `matmul` does before it touches any memory, for fronts that have arrays of their own.
#pragma once

#include <optional>

#include "lanewise/dtype.h"
#include "lanewise/kernel.h"

namespace lanewise::ops {

struct Factor {
  DType dtype;
  Array::Shape shape;
  Device device;
  /// Whether the last two axes have changed places in memory.
  bool is_turned = false;
};

struct MatmulCall {
  Kernel kernel;
  /// The shapes under which the kernel takes the two factors' memory.
  Array::Shape a;
  Array::Shape b;
  /// The shape under which the caller gets the kernel's output.
  Array::Shape result;
};

MatmulCall prepare_matmul(Factor a, Factor b, std::optional<DType> out_dtype);

}  // namespace lanewise::ops
