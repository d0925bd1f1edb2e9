// Folding, and the identities that remove what generic bit-field code leaves behind.
#pragma once

#include <cstdint>

#include "ir/node.h"

namespace lanewise::legalize {

class Tidier {
 public:
  /// An equal expression, by looking at the top of `expr` only. Floats are only folded.
  Expr tidy(const Expr& expr);

  /// A mask that holds every bit which the scalar `expr` may have set.
  std::uint64_t possible_ones(const Expr& expr);
  /// Gives that answer for a variable, before anything asks.
  void assume_ones(const Expr& var, std::uint64_t mask) { ones_.emplace(var, mask); }

 private:
  Expr with_constant(const Expr& expr, const Expr& x, std::uint64_t constant);
  std::uint64_t derive_ones(const Expr& expr);

  ir::ExprMap<std::uint64_t> ones_;
};

}  // namespace lanewise::legalize
