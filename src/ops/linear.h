// The definition of `linear`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lanewise/target.h"
#include "lanewise/tensor.h"

namespace lanewise::ops {

/// All that a kernel for `x @ w.T` depends on, besides its target.
struct LinearForm {
  std::string format;
  /// Of the weights.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// The rows of `x`. With none, each call gives them.
  std::optional<std::int64_t> batch;
  /// Of `x` and of the result.
  DType dtype;
  bool int8_activations = false;
};

struct Linear {
  Tensor x;
  Tensor w;
  Tensor y;
};

/// The `batch` of the kernel that serves this many rows of `x`.
std::optional<std::int64_t> batch_for(std::int64_t rows);

/// The weights are repacked, and called "w".
Linear define_linear(const LinearForm& form, const Target& target);

}  // namespace lanewise::ops
