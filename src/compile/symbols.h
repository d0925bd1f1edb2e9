// The run-time values of a kernel, and host expressions over them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/node.h"
#include "runtime/plan.h"

namespace lanewise::compile {

/// Extent and Scalar variables, numbered in the order in which they were added.
class Symbols {
 public:
  /// Returns its position. Adding a variable again changes nothing.
  int add(const Expr& variable);
  bool contains(const Expr& variable) const { return positions_.contains(variable); }
  const std::vector<Expr>& variables() const { return variables_; }

  /// A host expression over these variables, for the runtime.
  runtime::Formula formula(const Expr& host) const;
  /// Pairs each variable with its value in one call.
  ir::ExprMap<std::int64_t> with_values(std::span<const std::int64_t> values) const;

 private:
  std::vector<Expr> variables_;
  ir::ExprMap<int> positions_;
};

/// The Extent and Scalar variables in the shape and the definition of `tensor`.
std::vector<Expr> symbols_of(const Tensor& tensor);

}  // namespace lanewise::compile
