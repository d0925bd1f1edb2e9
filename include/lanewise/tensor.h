#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lanewise/expr.h"

namespace lanewise {

namespace ir {
struct TensorNode;
}

using Shape = std::vector<Operand>;

/// An input, or one stage of a definition. Copies refer to the same tensor.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(std::shared_ptr<const ir::TensorNode> node) : node_(std::move(node)) {}

  const std::string& name() const;
  const std::vector<Expr>& shape() const;
  DType dtype() const;

  /// The element at these indices, one for each axis.
  Expr at(const std::vector<Operand>& indices) const;
  template <typename... Indices>
  Expr operator()(const Indices&... indices) const {
    return at({Operand(indices)...});
  }

  bool defined() const { return node_ != nullptr; }
  bool operator==(const Tensor&) const = default;
  const ir::TensorNode* get() const { return node_.get(); }
  const ir::TensorNode* operator->() const { return node_.get(); }

 private:
  std::shared_ptr<const ir::TensorNode> node_;
};

using Indices = std::vector<Expr>;

Tensor placeholder(const Shape& shape, DType dtype, const std::string& name = "input");

/// The tensor whose element at each index is `body(index)`.
Tensor compute(const Shape& shape, const std::function<Operand(const Indices&)>& body,
               const std::string& name = "output", const std::vector<std::string>& axis_names = {});

/// The elements of `tensor` in row-major order, under another shape.
Tensor reshape(const Tensor& tensor, const Shape& shape);

struct Change {
  std::vector<Operand> index;
  Operand value;
};

/// `tensor` changed in place, at one distinct index for each point of `shape`.
Tensor update(const Tensor& tensor, const Shape& shape,
              const std::function<Change(const Indices&)>& change, const std::string& name = "");

}  // namespace lanewise
