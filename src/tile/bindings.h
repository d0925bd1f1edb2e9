// What the kernels of one variant get from a call: global buffers, extents and scalars.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "ir/program.h"
#include "schedule/state.h"

namespace lanewise::tile {

class Bindings {
 public:
  /// Kernels see the extent `symbol` as `multiple` times a parameter, which is at least `least`.
  void add_extent(const Expr& symbol, std::int64_t multiple, std::int64_t least);
  void add_scalar(const Expr& symbol);

  /// Replacements from the call's symbols to what kernels see.
  const ir::ExprMap<Expr>& symbols() const { return symbols_; }
  const std::vector<ir::Parameter>& parameters() const { return parameters_; }
  /// A host expression as kernels see it, in the index type.
  Expr on_device(const Expr& host) const;
  std::vector<Expr> shape_of(const Tensor& tensor) const;
  /// An expression over parameters as a host expression.
  Expr on_host(const Expr& expr) const;

  ir::Buffer buffer_of(const Tensor& tensor);

  /// Lists the buffers and parameters that the kernel's body uses.
  void declare(ir::Kernel& kernel) const;

 private:
  ir::ExprMap<Expr> symbols_;
  std::vector<ir::Parameter> parameters_;
  schedule::TensorMap<ir::Buffer> buffers_;
};

/// `body` with some buffers of its loads, stores and atomics replaced.
ir::Block with_buffers(ir::Block body, const std::unordered_map<ir::Buffer, ir::Buffer>& buffers);

}  // namespace lanewise::tile
