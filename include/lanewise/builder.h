// Kernels written thread by thread.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lanewise/tensor.h"

namespace lanewise {

namespace define {
class Recorder;
}

/// Memory that the threads of one kernel use: an input, an output, or a shared or local array.
///
/// An index has one entry for each axis. Outside the shape, a load gives zero bits and a store is
/// dropped; so are a vector's lanes past the end of the last axis, and all of them if it starts
/// outside. The buffer of a vector-typed tensor holds scalars, and has the lanes as its last axis.
/// An index that leaves out that axis means the whole vector.
class Buffer {
 public:
  Buffer(std::shared_ptr<define::Recorder> recorder, int position)
      : recorder_(std::move(recorder)), position_(position) {}

  const std::string& name() const;
  const std::vector<Expr>& shape() const;
  DType dtype() const;

  /// The `lanes` elements from `index` along the last axis, as they are at this point.
  Expr load(const std::vector<Operand>& index, int lanes = 1) const;
  /// Writes the lanes of `value` from `index` along the last axis.
  void store(const std::vector<Operand>& index, const Operand& value) const;

  template <typename... Index>
  Expr operator()(const Index&... index) const {
    return load({Operand(index)...});
  }

 private:
  friend class Builder;

  std::shared_ptr<define::Recorder> recorder_;
  int position_;
};

/// Records what one thread does. Copies refer to the same kernel, and work until its body returns.
///
/// Every thread of a block must reach `barrier`, `sum` and `shuffle_xor` together, so they may not
/// stand under a condition, or in a loop whose extent, depends on the thread. Values from writable
/// memory and from other threads count as depending on it.
class Builder {
 public:
  explicit Builder(std::shared_ptr<define::Recorder> recorder) : recorder_(std::move(recorder)) {}

  /// This thread's `int32` position on "blockIdx.x" to "threadIdx.z", which get `extent` steps.
  Expr index(const std::string& thread, const Operand& extent) const;

  /// Repeats `body` with an `int32` counter from 0 up to `extent`.
  void loop(const Operand& extent, const std::function<void(const Expr&)>& body,
            const std::string& name = "j") const;
  void when(const Operand& condition, const std::function<void()>& body) const;
  /// Comes directly after a `when`.
  void otherwise(const std::function<void()>& body) const;

  // The same three in steps: each opens a block, which lasts until its `end`.
  Expr begin_loop(const Operand& extent, const std::string& name = "j") const;
  void begin_when(const Operand& condition) const;
  void begin_otherwise() const;
  void end() const;

  /// An array of constant shape for the block's threads. It starts with no value.
  Buffer shared(const Shape& shape, DType dtype, const std::string& name = "shared") const;
  /// An array of constant shape for each thread. It starts as zeros.
  Buffer local(const Shape& shape, DType dtype, const std::string& name = "local") const;

  /// Makes the earlier writes of the block's threads visible to all of them.
  void barrier() const;
  /// Adds to an `int32` or `uint32` element in one step.
  void atomic_add(const Buffer& buffer, const std::vector<Operand>& index,
                  const Operand& value) const;
  /// The sum of `x` over this thread's aligned group of `width` threads, a power of two.
  Expr sum(const Operand& x, int width) const;
  /// The `x` of the thread whose position in that group is this one's XOR `mask`.
  Expr shuffle_xor(const Operand& x, int mask, int width) const;

 private:
  std::shared_ptr<define::Recorder> recorder_;
};

/// Gets a buffer for each input, and then one for each output.
using KernelBody = std::function<void(const Builder&, const std::vector<Buffer>&)>;

/// The tensor that `body` writes; `lw.extern` in Python. Elements that it skips keep their value.
Tensor extern_kernel(const Shape& shape, DType dtype, const std::vector<Tensor>& inputs,
                     const KernelBody& body, const std::string& name = "output");
/// The same with several outputs, which are called `name.0`, `name.1` and so on.
std::vector<Tensor> extern_kernel(const std::vector<Shape>& shapes,
                                  const std::vector<DType>& dtypes,
                                  const std::vector<Tensor>& inputs, const KernelBody& body,
                                  const std::string& name = "output");

}  // namespace lanewise
