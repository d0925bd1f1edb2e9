// The indices of reads: their form, and what is known about their range.
#pragma once

#include <vector>

#include "arith/analyzer.h"
#include "ir/node.h"

namespace lanewise::schedule {

/// `value < limit`, in the index type. The two stay apart so that a vector can count its lanes.
struct Bound {
  Expr value;
  Expr limit;

  Expr holds() const { return value < limit; }
};

/// True if there are none.
Expr all_hold(const std::vector<Bound>& bounds);

/// An axis as the index that it is in a read.
Expr position_of(const Expr& axis);
/// The first value of an axis and the number of its steps, in the index type.
Expr start_of(const Expr& axis);
Expr extent_of(const Expr& axis);
Expr ceil_div(const Expr& a, const Operand& b);

/// Indices of the index type, each inside its axis of `shape` exactly when the given one is, and
/// then equal to it.
std::vector<Expr> to_positions(const std::vector<Expr>& indices, const std::vector<Expr>& shape,
                               arith::Analyzer& analyzer);
/// `expr` with `to_positions` applied to each read.
Expr with_positions(const Expr& expr, arith::Analyzer& analyzer);
/// What is left to check before `positions` lie inside `shape`.
std::vector<Bound> unproved_bounds(const std::vector<Expr>& positions,
                                   const std::vector<Expr>& shape, arith::Analyzer& analyzer);
/// Whether `expr` holds a read that is not proved to lie inside its tensor.
bool may_stray(const Expr& expr, arith::Analyzer& analyzer);
/// Replacements that set each of `axes` to the index beside it.
ir::ExprMap<Expr> bind_axes(const std::vector<Expr>& axes, const std::vector<Expr>& positions);

struct Use {
  Expr node;
  /// The scalar bool under which the value matters.
  Expr when;
};

/// The reads, checked values and reductions in `expr` that no reduction inside it holds.
std::vector<Use> uses_in(const Expr& expr);

/// Throws DefinitionError if the definition of `tensor` reads out of bounds at every point.
void refuse_stray_reads(const Tensor& tensor);

}  // namespace lanewise::schedule
