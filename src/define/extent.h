// Extents and indices: what users may write as one, and how they become the index type.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lanewise/tensor.h"

namespace lanewise::define {

/// `value` as an int32 host expression of constants, extents and scalars, with constants folded.
/// `what` starts the message of a refusal.
Expr make_bound(const Operand& value, std::string_view what);
/// `bound`, or zero where it is negative.
Expr at_least_zero(const Expr& bound);
/// The shape of the tensor `name`, which holds `type`. Scalars are refused.
std::vector<Expr> make_shape(const Shape& shape, DType type, std::string_view name);
std::string print_shape(const std::vector<Expr>& shape);

/// Any scalar integer as a number of steps: of the index type, and clamped to int32's range.
Expr make_count(const Operand& value, std::string_view what);
/// A host expression computed in the index type from its leaves up, as the host computes it.
Expr host_index(const Expr& host);

/// One scalar integer for each axis of `shape`. Refuses a constant that lies outside, or from which
/// `lanes` elements along the last axis would reach outside.
std::vector<Expr> make_indices(const std::vector<Operand>& indices, const std::vector<Expr>& shape,
                               std::string_view name, int lanes = 1);
/// Whether `index` is in [0, extent), decided before it narrows. `extent` has the index type.
Expr is_inside(const Expr& index, const Expr& extent);

}  // namespace lanewise::define
