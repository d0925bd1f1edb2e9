// From definitions to stages, each of which has at most one reduction of its own.
#pragma once

#include <optional>
#include <utility>

#include "lanewise/error.h"
#include "schedule/state.h"

namespace lanewise::schedule {

/// Appends the stage of `tensor`, after new ones for the reductions that it cannot keep.
void add_stage(State& state, const Tensor& tensor);

/// The value that changes nothing when `op` combines it with another.
Expr identity_of(ir::Op op, DType type);
/// A Reduce node as a reducer of machine types, and its value in terms of the reducer's total.
std::pair<Reducer, Expr> to_reducer(const Expr& reduce);
/// The two 8-bit integers whose 32-bit products a reducer sums, if that is what it does.
std::optional<std::pair<Expr, Expr>> dot_operands(const Reducer& reducer);
/// The refusal of "dp4a" for a stage that has no such operands.
ScheduleError not_a_dot_product(const Stage& stage);

/// `part` is a reduction that was taken out of `whole`. If `whole` has no element, the definition
/// reads nothing, so `part` then leaves out its terms, unless all its reads are proved in range.
void excuse_when_empty(Stage& part, const Stage& whole);

}  // namespace lanewise::schedule
