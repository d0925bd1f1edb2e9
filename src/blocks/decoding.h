// A placeholder of a block format is a stage that decodes ordinary placeholders, its storage.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "blocks/registry.h"
#include "ir/definition.h"

namespace lanewise::ir {

/// The stages between the placeholder and its storage have an empty one.
struct Decoding {
  std::string format;
  /// What a call passes, by the names that the format gives. For repacked weights, the planes.
  NamedTensors storage;
  /// Repacked only: the same weights in the checkpoint's order, and each plane as a stage that
  /// reads their storage.
  Tensor source;
  NamedTensors contents;
  /// The matrix is a whole number of blocks of this many rows and columns.
  std::int64_t block_rows = 1;
  std::int64_t block_columns = 1;
};

}  // namespace lanewise::ir

namespace lanewise::blocks {

/// All axes but the last make the rows. Throws DefinitionError unless the shape is whole blocks.
Tensor define_decoding(const Format& format, const Shape& shape, const std::string& name,
                       bool repacked);

/// Element (`row`, `column`) of a matrix of weights, rounded to `type` and back. A factor that a
/// whole row shares is left out of the rounding; and so is one that each `run` columns share,
/// unless that is 0.
Expr rounded_weight(const Tensor& weights, const Expr& row, const Expr& column, DType type,
                    std::int64_t run);

/// Whether all that `value` reads at `column` is one code of at most 4 bits, and it has no table.
/// Such values are the cheapest to decode to 16 bits.
bool is_nibble(const Expr& value, const Expr& column);
/// Whether each of the repacked weights is a multiple of such a value.
bool scales_nibbles(const Tensor& weights);

/// The stored tensors that encode the float32 matrix `x`, with every rounding as it is written.
NamedTensors define_encoding(const Format& format, const Tensor& x);

}  // namespace lanewise::blocks
