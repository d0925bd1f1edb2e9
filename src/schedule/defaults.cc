#include "schedule/defaults.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "schedule/loops.h"
#include "schedule/mixed_signs.h"
#include "schedule/stages.h"

namespace lanewise::schedule {
namespace {

constexpr std::int64_t kBlockThreads = 256;
/// What a thread needs of shared memory to exchange the widest type.
constexpr std::int64_t kExchangeBytes = 16;
/// A reduction this short is a few operations of one thread.
constexpr std::int64_t kShortReduction = 8;
/// Enough blocks to fill a large device.
constexpr std::int64_t kManyBlocks = 512;
/// Up to this many points take some microseconds, as a launch does.
constexpr std::int64_t kBriefPoints = 1 << 25;
/// A term of this many nodes costs as much as loading it.
constexpr std::int64_t kCheapTerm = 16;

bool needs_default(const Stage& stage) {
  return stage.is_free() && !stage.is_extern() && estimate(stage.axes) > 0;
}

/// Gives a long reduction with few results a stage of partial results, so that it has many blocks.
/// The parts take chunks in turn, which keeps them aligned whatever the length.
Stage* factor_reduction(State& state, Stage& stage) {
  const bool along_memory = runs_along_memory(stage);
  const std::int64_t cost = std::min<std::int64_t>(power_of_two(size_of(stage) / kCheapTerm), 8);
  const std::int64_t chunk = along_memory ? 8192 / cost : 128;
  const std::int64_t results = estimate(stage.axes);
  const std::int64_t blocks = along_memory ? results : (results + 127) / 128;
  const std::vector<Expr>& axes = stage.reducer->axes;
  const bool is_open = !is_constant(axes) && results < kShortReduction;
  const std::int64_t chunks = is_open ? kManyBlocks : estimate(axes) / chunk;
  if (!is_constant(stage.axes) || stage.axes.size() == ir::kMaxRank) return nullptr;
  const std::int64_t own = std::min(kManyBlocks / blocks, chunks / 2);
  const std::int64_t parts = choose(stage, "parts", own < 8 ? 1 : own,
                                    doublings(1, std::min(8 * kManyBlocks / blocks, chunks)));
  if (parts == 1) return nullptr;
  const int all = fuse(stage, stage.reduce_loops);
  return &rfactor(state, stage, split(stage, split(stage, all, chunk).first, parts).second);
}

void note_length(Stage& stage) {
  stage.is_brief = is_constant(all_axes(stage)) && estimate(all_axes(stage)) <= kBriefPoints;
}

void schedule_reduction(Stage& stage, const runtime::Capabilities& target) {
  note_length(stage);
  if (estimate(stage.reducer->axes) < kShortReduction) {
    schedule_stream(stage, target);
  } else if (runs_along_memory(stage)) {
    schedule_rows(stage, target);
  } else {
    schedule_columns(stage, target);
  }
}

/// False if the stage is no contraction, or cannot be tiled.
bool schedule_contraction(State& state, Stage& stage, const runtime::Capabilities& target) {
  if (schedule_weights(state, stage, target) || schedule_strips(state, stage, target)) return true;
  const std::optional<Contraction> axes = find_contraction(stage);
  if (!axes) return schedule_decoded(state, stage, target);
  if (Stage* sums = unmix_signs(state, stage, *axes, target)) schedule_reduction(*sums, target);
  return schedule_matrix(state, stage, *axes, target) || schedule_decoded(state, stage, target) ||
         schedule_tiles(state, stage, *axes, target);
}

}  // namespace

void apply_defaults(State& state, const runtime::Capabilities& target) {
  // Defaults add stages, which a grouper would not know: so all groups are found first.
  RowGrouper grouper(state, target.limits.buffers);
  TensorMap<bool> hosts;
  for (const Stage& stage : state.stages()) {
    if (stage.site) hosts[stage.site->stage] = true;
  }
  std::vector<std::pair<Stage*, RowGroup>> groups;
  std::vector<std::pair<Stage*, Stage*>> twins;
  for (Stage& stage : std::views::reverse(state.stages())) {
    if (!needs_default(stage) || hosts.contains(stage.tensor)) continue;
    RowGroup group = grouper.group_of(stage);
    for (Stage* member : group.members) compute_at(state, *member, stage, std::nullopt);
    if (!group.members.empty()) {
      groups.emplace_back(&stage, std::move(group));
    } else if (Stage* twin = grouper.twin_of(stage); twin && !hosts.contains(twin->tensor)) {
      twins.emplace_back(&stage, twin);
    }
  }
  for (const auto& [host, twin] : twins) {
    if (host->is_free() && twin->is_free()) schedule_twins(state, *host, *twin, target);
  }
  for (const auto& [host, group] : groups) {
    note_length(*host);
    if (host->reducer && !runs_along_memory(*host)) {
      schedule_column_group(state, *host, group, target);
    } else {
      schedule_row_group(state, *host, group, target);
    }
  }
  // A stage that is added comes before the current one, and gets its loops at once.
  for (Stage& stage : state.stages()) {
    if (!needs_default(stage)) continue;
    if (!stage.reducer || hosts.contains(stage.tensor)) {
      note_length(stage);
      schedule_stream(stage, target);
    } else if (!schedule_contraction(state, stage, target)) {
      if (Stage* partial = factor_reduction(state, stage)) schedule_reduction(*partial, target);
      schedule_reduction(stage, target);
    }
  }
}

std::int64_t assume_rows(State& state, const Expr& axis, const std::vector<std::int64_t>& bounds) {
  if (!state.open_rows.defined()) state.open_rows = axis->variable->extent;
  if (!ir::same(state.open_rows, axis->variable->extent)) return 0;
  if (bounds.size() > state.few_rows.size()) state.few_rows = bounds;
  return state.most_rows;
}

std::int64_t block_threads(const runtime::Capabilities& target) {
  const std::int64_t fitting =
      std::max<std::int64_t>(target.limits.shared_bytes / kExchangeBytes, 1);
  const std::int64_t most = std::min({kBlockThreads, target.limits.threads, fitting});
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(most)));
}

int fuse_outermost(Stage& stage, const std::vector<Expr>& axes) {
  return fuse_outermost(stage, loops_of(stage, axes));
}

int fuse_outermost(Stage& stage, const std::vector<int>& fused) {
  std::vector<int> order = fused;
  std::ranges::copy_if(stage.order, std::back_inserter(order),
                       [&](int loop) { return std::ranges::count(fused, loop) == 0; });
  reorder(stage, order);
  return fuse(stage, fused);
}

int peel(Stage& stage, int& loop, std::int64_t factor, Mark mark, int dimension) {
  const auto [outer, inner] = split(stage, loop, factor);
  schedule::mark(stage, inner, mark, dimension);
  loop = outer;
  return inner;
}

}  // namespace lanewise::schedule
