// What kind of work a stage is. The defaults go by this, and never by names.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "schedule/state.h"

namespace lanewise::schedule {

/// Whether an axis may have more than one step.
bool is_long(const Expr& axis);
std::vector<Expr> long_axes(const Stage& stage);
/// The spatial axes, then the reducer's.
std::vector<Expr> all_axes(const Stage& stage);
/// The loop of one of those axes, before any step.
int loop_of(const Stage& stage, const Expr& axis);
std::vector<int> loops_of(const Stage& stage, const std::vector<Expr>& axes);

bool is_constant(const std::vector<Expr>& axes);
/// The number of points, taking a run-time extent to be a few thousand.
std::int64_t estimate(const std::vector<Expr>& axes);
/// The number of distinct nodes in its expressions.
std::int64_t size_of(const Stage& stage);
/// A stage of more nodes is not searched for a product's parts, as that follows a term as a tree.
inline constexpr std::int64_t kLargestStage = 512;

/// Whether it holds a reduction that runs as a plain loop.
bool has_plain_reduction(const Stage& stage);

/// The read in the reducer's term that moves the most bytes; undefined if there is none.
Expr largest_read(const Stage& stage);
/// Whether neighbouring values of `axis` read neighbouring memory.
bool steps_through(const Expr& read, const Expr& axis);
/// Whether the stage's reduction is over runs of neighbouring elements, or reads nothing.
bool runs_along_memory(const Stage& stage);

/// Below this many rows or columns, a contraction is a few products with a vector.
inline constexpr std::int64_t kSmallestTile = 16;

/// Each operand lacks `row` or `column`, so a tile of results uses it many times. `row` may fill a
/// tile only together with other axes, as those of a small image do.
struct Contraction {
  Expr row;
  Expr column;
  Expr depth;
};
std::optional<Contraction> find_contraction(const Stage& stage);

}  // namespace lanewise::schedule
