// What a tensor is: an input, or the way in which it follows from other tensors.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/node.h"
#include "ir/program.h"

namespace lanewise::ir {

struct Placeholder {
  /// Whether it is a plane of repacked weights. Only a repacking writes one, so its order in memory
  /// is the kernel's to choose.
  bool is_plane = false;
};

/// See blocks/decoding.h.
struct Decoding;

/// `body` at each value of `axes`. A reshape is one of these.
struct Compute {
  std::vector<Expr> axes;
  Expr body;
  /// Set for a placeholder of a block format, which decodes its storage wherever it is read.
  std::shared_ptr<const Decoding> decoding = {};
};

/// `base` with `value` written at `index`, for each value of `axes`. It takes over the storage of
/// `base`. `index` and `value` see `base` as it was. A write outside is dropped.
struct Update {
  Tensor base;
  std::vector<Expr> axes;
  std::vector<Expr> index;
  Expr value;
};

/// A kernel written thread by thread, in the logical form. It uses Extent and Scalar variables
/// directly and has no parameters; its global buffers name no tensor, but stand in `inputs` and
/// `outputs` at their tensor's position.
struct ThreadKernel {
  std::vector<Tensor> reads;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  Kernel kernel;
};

/// Output number `output` of a thread-by-thread kernel.
struct Extern {
  std::shared_ptr<const ThreadKernel> source;
  int output = 0;
  /// The shapes and types of all its outputs, as placeholders: one that nobody asks for still needs
  /// a workspace.
  std::vector<Tensor> siblings;
};

struct TensorNode {
  std::string name;
  /// int32 host expressions of constants and Extent variables. A constant one is a Const.
  std::vector<Expr> shape;
  /// A vector type adds one innermost axis in memory.
  DType type;
  std::variant<Placeholder, Compute, Update, Extern> definition;
  /// The number of stages on the longest path to an input. `make_tensor` sets it.
  int depth = 0;
};

inline constexpr int kMaxRank = 16;
inline constexpr int kMaxStageDepth = 2000;
/// The terms of one extent, with its shared parts written out.
inline constexpr int kMaxExtentSize = 256;
/// Leaves room for an offset in bits within the index type.
inline constexpr int kMaxElementsLog2 = 54;

Tensor make_tensor(TensorNode node);

/// The tensors that the definition of `tensor` reads, each once, in the order of first use.
std::vector<Tensor> inputs_of(const Tensor& tensor);

/// `outputs` and all that they depend on, each after its inputs.
std::vector<Tensor> in_dependency_order(const std::vector<Tensor>& outputs);

/// Null unless `tensor` is a placeholder of a block format.
const Decoding* decoding_of(const Tensor& tensor);

/// The tensor whose memory this one lives in: itself, unless it is an update.
Tensor storage_of(const Tensor& tensor);

}  // namespace lanewise::ir
