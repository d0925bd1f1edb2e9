#include "schedule/weight_tiles.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "ir/sizes.h"
#include "schedule/defaults.h"

namespace lanewise::schedule {
namespace {

using runtime::Feature;
using target::Unit;

/// Of a warp's instruction.
constexpr std::int64_t kRows = 16;
constexpr std::int64_t kLeastColumns = 8;
constexpr std::int64_t kMostRowGroups = 8;
constexpr std::int64_t kThinBatch = 16;
constexpr std::int64_t kThinSlots = 4;
constexpr std::int64_t kMostSlots = 8;
/// What a block needs beside its tiles, and what the device keeps for each.
constexpr std::int64_t kSpareBytes = 2048;

std::int64_t slots_in(std::int64_t room, const WeightProblem& problem, const WeightTiling& tiling) {
  const std::int64_t rows = tiling.rows * tiling.row_groups;
  const std::int64_t depth = problem.depth * tiling.depth_groups;
  const std::int64_t padding = tiling.unit == Unit::Mma ? 8 : 0;
  std::int64_t bytes = (problem.batch == 1 ? 1 : tiling.columns) * (depth + padding) * 2;
  for (const Plane& plane : problem.planes) {
    const std::int64_t bits = ir::parts_of(depth, plane.run) * plane.tensor->type.bits();
    bytes += ir::parts_of(rows * ir::parts_of(bits, 8), 128) * 128;
  }
  const std::int64_t shares = tiling.depth_groups - (tiling.parts > 1 ? 0 : 1);
  return std::max<std::int64_t>(room - kSpareBytes - shares * rows * tiling.columns * 4, 0) / bytes;
}

/// Up to `wanted`, leaving the ring two steps.
std::int64_t depth_groups_for(const WeightProblem& problem, std::int64_t wanted) {
  const std::int64_t most = std::clamp<std::int64_t>(problem.terms / problem.depth / 2, 1, wanted);
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(most)));
}

/// The fewest rows with which the blocks take the fewest rounds of the device.
WeightTiling on_warps(const WeightProblem& problem, const runtime::Capabilities& target) {
  const std::int64_t columns =
      std::clamp<std::int64_t>(power_of_two(problem.batch), kLeastColumns, 64);
  const std::int64_t units = ir::parts_of(problem.rows, kRows);
  const std::int64_t work = units * ir::parts_of(problem.batch, columns);
  const std::int64_t processors = target.limits.processors;
  const std::int64_t rounds = ir::parts_of(work, 2 * kMostRowGroups * processors);
  const std::int64_t each = std::min(ir::parts_of(work, rounds * processors), units);
  const std::int64_t parts = each % 2 == 0 || each > kMostRowGroups ? 2 : 1;
  const std::int64_t groups = ir::parts_of(each, parts);
  const std::int64_t warps = columns > kThinBatch ? 8 : 15;
  WeightTiling tiling = {Unit::Mma, parts * kRows, columns, groups,
                         depth_groups_for(problem, warps / groups)};
  while (tiling.depth_groups > 1 && slots_in(target.limits.shared_bytes, problem, tiling) < 2) {
    tiling.depth_groups /= 2;
  }
  return tiling;
}

/// A thin product waits for memory, and a short ring leaves room for the next kernel, which fills
/// the cache from there while this one ends. But two of its blocks may then land on one processor,
/// and warps that have many steps to decode take half as long again. Their ring is made to leave no
/// room.
std::int64_t thin_slots(const WeightProblem& problem, const WeightTiling& tiling,
                        const runtime::Capabilities& target) {
  const std::int64_t steps = problem.terms / (problem.depth * tiling.depth_groups * tiling.parts);
  const std::int64_t filling =
      slots_in(target.limits.shared_bytes / 2 + 2 * kSpareBytes, problem, tiling) + 1;
  const bool stays_alone = target.has(Feature::Tma) && tiling.unit == Unit::Mma &&
                           steps > kThinSlots && filling <= std::min(steps, 2 * kMostSlots);
  return stays_alone ? std::max(filling, kThinSlots) : kThinSlots;
}

/// A time, in products of one weight and one column.
std::int64_t cost_of(const WeightProblem& problem, const WeightTiling& tiling,
                     const runtime::Capabilities& target) {
  constexpr std::int64_t kDecoding = 32;
  constexpr std::int64_t kFetchingColumn = 16;
  constexpr std::int64_t kStartAndEnd = 4'000'000;
  const std::int64_t rows = tiling.rows * tiling.row_groups;
  const std::int64_t blocks =
      ir::parts_of(problem.rows, rows) * ir::parts_of(problem.batch, tiling.columns) * tiling.parts;
  const std::int64_t term = rows * (tiling.columns + kDecoding) + kFetchingColumn * tiling.columns;
  return ir::parts_of(blocks, target.limits.processors) *
         (problem.terms / tiling.parts * term + kStartAndEnd * tiling.parts);
}

/// A block has at least two groups, so that one decodes while another multiplies.
std::optional<WeightTiling> on_warpgroups(const WeightProblem& problem,
                                          const runtime::Capabilities& target) {
  constexpr std::int64_t kMostTotals = 512;
  const std::int64_t widest =
      std::clamp<std::int64_t>(power_of_two(problem.batch), kLeastColumns, 256);
  const bool may_pair = target.has(Feature::Tma) && problem.terms >= 16 * problem.depth;
  std::optional<WeightTiling> best;
  for (const std::int64_t columns : doublings(std::min<std::int64_t>(widest, 64), widest)) {
    for (const std::int64_t groups :
         doublings(1, std::min<std::int64_t>(kMostTotals / columns, 4))) {
      for (const std::int64_t parts : doublings(1, may_pair ? 2 : 1)) {
        const bool shares = groups <= (columns <= kThinBatch ? 2 : 1);
        const WeightTiling tiling = {
            Unit::Wgmma, 4 * kRows, columns, groups, depth_groups_for(problem, shares ? 2 : 1),
            parts};
        if (slots_in(target.limits.shared_bytes, problem, tiling) < 3) continue;
        if (!best || cost_of(problem, tiling, target) < cost_of(problem, *best, target))
          best = tiling;
      }
    }
  }
  return best;
}

}  // namespace

WeightTiling tile_weights(const Stage& stage, const WeightProblem& problem,
                          const runtime::Capabilities& target) {
  const bool has_wide = target.has(Feature::Wgmma) && problem.batch > 1;
  const std::optional<WeightTiling> wide = has_wide ? on_warpgroups(problem, target) : std::nullopt;
  const bool suits_wide =
      problem.batch > kLeastColumns && (problem.batch <= kThinBatch || !problem.scales_often);
  const bool is_wide = wide && choose(stage, "wgmma", suits_wide ? 1 : 0, {0, 1}) == 1;
  WeightTiling tiling = is_wide ? *wide : on_warps(problem, target);
  if (!is_wide) tiling.rows = choose(stage, "rows", tiling.rows, doublings(kRows, 4 * kRows));
  tiling.columns =
      choose(stage, "columns", tiling.columns, {std::max(tiling.columns / 2, kLeastColumns)});
  tiling.row_groups = choose(stage, "row_groups", tiling.row_groups, {1, 2, 3, 4, 7, 8});
  tiling.depth_groups = choose(stage, "depth_groups", tiling.depth_groups, doublings(1, 8));
  if (target.has(Feature::Tma)) tiling.parts = choose(stage, "parts", tiling.parts, {1, 2});

  const std::int64_t slots =
      std::min(slots_in(target.limits.shared_bytes, problem, tiling),
               problem.batch <= kThinBatch ? thin_slots(problem, tiling, target) : kMostSlots);
  tiling.slots = choose(stage, "slots", slots, {2, 3, 4, 5, 6, 8, 12});
  return tiling;
}

}  // namespace lanewise::schedule
