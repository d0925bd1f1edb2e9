// The steps on one stage's loops. Each checks what it can, and throws ScheduleError.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "schedule/state.h"

namespace lanewise::schedule {

/// The most lanes that one loop may be vectorized into.
inline constexpr std::int64_t kMaxVectorLanes = 256;
/// The most copies of a stage's body that its unrolled and vectorized loops may make.
inline constexpr std::int64_t kMaxUnrolled = 4096;
/// The most nodes that they may multiply it to.
inline constexpr std::int64_t kMaxUnrolledNodes = 1 << 17;
/// The most blocks that every device with clusters can run together.
inline constexpr std::int64_t kLargestCluster = 8;

/// Returns (outer, inner). `factor` is the extent of the outer one if `by_parts`.
std::pair<int, int> split(Stage& stage, int loop, std::int64_t factor, bool by_parts = false);
int fuse(Stage& stage, int outer, int inner);
/// Fuses neighbouring loops into one. There is at least one.
int fuse(Stage& stage, const std::vector<int>& loops);
void reorder(Stage& stage, const std::vector<int>& loops);
void mark(Stage& stage, int loop, Mark mark, int dimension = 0);

/// Such as `Y.k.outer`.
std::string name_of(const Stage& stage, int loop);
/// The call that marks a loop so, such as `bind(Y.i, "blockIdx.x")`.
std::string step_of(const Stage& stage, int loop, Mark mark, int dimension);
std::string thread_name(Mark mark, int dimension);
/// What a listing says after a loop with this mark.
std::string role_of(Mark mark, int dimension);
/// Throws unless a loop with this mark can have that extent.
void check_extent(const Stage& stage, int loop, Mark mark, int dimension, const Expr& extent);

/// The extents of the stage's axes, spatial ones first.
std::vector<Expr> axis_extents(const Stage& stage);
/// The extent of each loop, if its axes have these.
std::vector<Expr> loop_extents(const Stage& stage, const std::vector<Expr>& extents,
                               arith::Analyzer& analyzer);

/// An uneven split: its loops run past the end of what was split.
struct Tail {
  Bound bound;
  AxisSet axes;
};

/// Given `values` for loops in `order`, fills in those of the loops that they came from.
std::vector<Tail> unfold(const Stage& stage, const std::vector<Expr>& extents,
                         std::vector<Expr>& values, arith::Analyzer& analyzer);

}  // namespace lanewise::schedule
