// Repacking: the parts of a decode expression that read storage become planes, which are dense,
// aligned and in element order.
//
//   W[i, j] = float32(d[i, j // 32, 0]) * (float32(qs[i, j // 32, j % 16 * 2 + j % 32 // 16]) - 8)
//
// becomes
//
//   W[i, j] = float32(D[i, j // 32]) * (float32(Q[i, j]) - 8)
//
// An integer that 16 or more elements share is worked out if it fits a byte, and any other field
// keeps its type. What is the same in every row has one row. A tensor that is read at a stored
// index is kept whole, with the rows first.
#pragma once

#include <cstdint>
#include <string>

#include "lanewise/formats.h"

namespace lanewise::blocks {

struct Planes {
  /// The same elements, read from `stored`.
  Tensor matrix;
  /// Placeholders, and what each must hold.
  NamedTensors stored;
  NamedTensors contents;
};

/// A row of `matrix` is a whole number of blocks of `block` elements.
Planes derive_planes(const Tensor& matrix, std::int64_t block, const std::string& name);

}  // namespace lanewise::blocks
