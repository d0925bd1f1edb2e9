// Declaring block formats, and placeholders that hold them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "lanewise/array.h"
#include "lanewise/tensor.h"

namespace lanewise {

/// `count` values of a scalar type, from byte `offset` of a block. They are little-endian, and
/// types under 8 bits fill each byte from its low bits.
struct Field {
  std::string name;
  int offset = 0;
  DType dtype;
  int count = 1;
};

/// The fields of the block that is being decoded.
class Block {
 public:
  using Reader = std::function<Expr(const std::string& field, const Operand* index)>;

  explicit Block(Reader reader) : reader_(std::move(reader)) {}

  /// A field of one value.
  Expr operator()(const std::string& field) const { return reader_(field, nullptr); }
  Expr operator()(const std::string& field, const Operand& index) const {
    return reader_(field, &index);
  }

 private:
  Reader reader_;
};

using NamedTensors = std::map<std::string, Tensor>;
using NamedArrays = std::map<std::string, Array>;
/// Written after a format's name, as in "gptq:bits=8,group=32".
using FormatOptions = std::map<std::string, std::int64_t>;

/// A format that stores each run of `elements` weights of a row in `bytes` bytes.
struct BlockFormat {
  std::string name;
  int elements = 0;
  int bytes = 0;
  std::vector<Field> fields;
  /// The float32 value of element `e` of a block.
  std::function<Expr(const Block& block, const Expr& e)> decode;
  /// Optional. From float32 weights of shape (blocks, elements), a tensor for each field: of shape
  /// (blocks), or (blocks, count).
  std::function<NamedTensors(const Tensor& x)> encode = {};
};

/// A format that stores a matrix as several named tensors.
struct TensorFormat {
  std::string name;
  /// The float32 matrix, as a `compute` over one `placeholder` for each stored tensor.
  std::function<Tensor(const Expr& rows, const Expr& columns, const FormatOptions&)> decode;
  /// Optional. From a float32 matrix, each stored tensor.
  std::function<NamedTensors(const Tensor& x, const FormatOptions&)> encode = {};
  /// Each with its default. An array that has an option's name may be passed and left unread.
  FormatOptions options = {};
  /// Optional. The options that a checkpoint's arrays imply.
  std::function<FormatOptions(const NamedArrays&, std::int64_t rows, std::int64_t columns)> detect =
      {};
};

/// Registers a format. Its name then works in `placeholder`, `quantized` and `ops::quantize`.
void declare_format(const BlockFormat& format);
void declare_format(const TensorFormat& format);
/// The names of all formats, in order.
std::vector<std::string> formats();

/// An input of a dtype or of a block format. Each element of the latter reads as its decoded
/// float32, and calls pass `Quantized` weights for it: if it is `repacked`, from `Kernel::repack`.
Tensor placeholder(const Shape& shape, const std::string& dtype, const std::string& name = "input",
                   bool repacked = false);
inline Tensor placeholder(const Shape& shape, const char* dtype, const std::string& name = "input",
                          bool repacked = false) {
  return placeholder(shape, std::string(dtype != nullptr ? dtype : ""), name, repacked);
}

}  // namespace lanewise
