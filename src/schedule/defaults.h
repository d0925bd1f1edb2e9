// The default schedules. They use the steps that users have, and were tuned on an H100.
#pragma once

#include <cstdint>

#include "runtime/capabilities.h"
#include "schedule/choices.h"
#include "schedule/fusion.h"
#include "schedule/shape.h"
#include "schedule/widths.h"

namespace lanewise::schedule {

/// Schedules every free stage.
void apply_defaults(State& state, const runtime::Capabilities& target);

// One for each shape of work.

/// Each thread computes a few vectors of results, with any reduction as a loop of its own.
void schedule_stream(Stage& stage, const runtime::Capabilities& target);
/// Neighbouring threads take neighbouring columns; further threads share the reduction.
void schedule_columns(Stage& stage, const runtime::Capabilities& target);
/// Threads share the reduction of a row, which runs along memory.
void schedule_rows(Stage& stage, const runtime::Capabilities& target);
/// The threads of a row compute each member and then the host.
void schedule_row_group(State& state, Stage& host, const RowGroup& group,
                        const runtime::Capabilities& target);
/// A block takes some columns of one row of the host, after computing the members for that row.
void schedule_column_group(State& state, Stage& host, const RowGroup& group,
                           const runtime::Capabilities& target);
/// Operands go through shared memory to tiles of results. False if they cannot.
bool schedule_tiles(State& state, Stage& stage, const Contraction& axes,
                    const runtime::Capabilities& target);

/// Threads share the rows of a matrix of narrow codes. False for any other work.
bool schedule_decoded(State& state, Stage& stage, const runtime::Capabilities& target);

/// Two such products, each with one vector, in one kernel. Leaves any other work as it is.
void schedule_twins(State& state, Stage& host, Stage& twin, const runtime::Capabilities& target);

/// One such product in strips for cooperative matrices, if the codes are rounded to a type of
/// theirs.
bool schedule_strips(State& state, Stage& stage, const runtime::Capabilities& target);

/// Tiles on a matrix unit. False if the target has none for this product.
bool schedule_matrix(State& state, Stage& stage, const Contraction& axes,
                     const runtime::Capabilities& target);

/// The same for repacked weights, which are decoded in registers. It sets their order in memory.
bool schedule_weights(State& state, Stage& stage, const runtime::Capabilities& target);

/// Whether `schedule_matrix` would take the stage.
bool suits_matrix(const Stage& stage, const Contraction& axes, const runtime::Capabilities& target);

/// Asks for a variant for each of these bounds on a run-time axis. Returns the bound of the variant
/// that is being scheduled, or 0 if it has none on that axis.
std::int64_t assume_rows(State& state, const Expr& axis, const std::vector<std::int64_t>& bounds);

/// The threads of a default block: a power of two.
std::int64_t block_threads(const runtime::Capabilities& target);
/// Moves the loops of these axes outside all others, and returns them fused.
int fuse_outermost(Stage& stage, const std::vector<Expr>& axes);
int fuse_outermost(Stage& stage, const std::vector<int>& fused);
/// Splits off `factor` steps with that mark, and returns them. `loop` becomes the rest.
int peel(Stage& stage, int& loop, std::int64_t factor, Mark mark, int dimension = 0);

}  // namespace lanewise::schedule
