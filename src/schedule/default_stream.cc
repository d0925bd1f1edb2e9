// Defaults whose threads lie along the results: streaming kernels and column reductions.
#include <algorithm>
#include <numeric>

#include "ir/sizes.h"
#include "schedule/defaults.h"
#include "schedule/loops.h"
#include "schedule/stages.h"

namespace lanewise::schedule {
namespace {

/// What each thread must move for memory to run at full speed. More is slower.
constexpr std::int64_t kMovedBits = 160;
constexpr std::int64_t kMostRepeats = 4;
/// The nodes that lanes and repeats may multiply a body to.
constexpr std::int64_t kLargestBody = 2048;
/// With fewer threads than this, a large device is not full.
constexpr std::int64_t kManyThreads = 1 << 17;
/// The threads that lie side by side along the columns of a reduction.
constexpr std::int64_t kLeastAcross = 4;
constexpr std::int64_t kMostAcross = 32;

struct Vectors {
  std::int64_t lanes;
  /// Loaded and stored for one vector.
  std::int64_t moved_bits;
};

/// The widest type that streams gets whole accesses, and a thread always writes whole words.
Vectors choose_vectors(const Stage& stage) {
  const std::vector<Expr> axes = long_axes(stage);
  if (axes.empty()) return {1, 0};
  std::int64_t lanes = access_lanes(stage.tensor->type);
  std::int64_t bits = stage.tensor->type.total_bits();
  bool elementwise = !stage.is_update();
  for (const Expr& read : reads_in(stage)) {
    elementwise = elementwise && is_along_row(read, stage, axes.size());
    if (!steps_through(read, axes.back())) continue;
    lanes = std::min(lanes, access_lanes(read->type));
    bits += read->type.total_bits();
  }
  // A vector that crosses the end of a row falls apart unless every tensor has the same rows.
  if (!elementwise && axes.size() > 1) {
    lanes = std::gcd(lanes, ir::as_int(axes.back()->variable->extent).value_or(lanes));
  }
  lanes = std::min(lanes, power_of_two(std::max<std::int64_t>(kLargestBody / size_of(stage), 1)));
  const std::int64_t least = word_lanes(stage.tensor->type);
  lanes = choose(stage, "lanes", std::max(lanes, least), doublings(least, 2 * lanes));
  return {lanes, bits * lanes};
}

/// All the spatial axes as one loop.
int fuse_spatial(Stage& stage) { return fuse(stage, loops_of(stage, stage.axes)); }

}  // namespace

void schedule_stream(Stage& stage, const runtime::Capabilities& target) {
  if (stage.axes.empty()) return;
  const auto [lanes, moved_bits] = choose_vectors(stage);
  const std::int64_t vectors = ir::parts_of(estimate(stage.axes), lanes);
  const bool is_open = !is_constant(stage.axes);
  const std::int64_t threads =
      choose(stage, "threads", std::min(block_threads(target), power_of_two(vectors)),
             doublings(32, std::min(target.limits.threads, power_of_two(vectors))));
  std::int64_t repeats = 1;
  while (repeats < kMostRepeats && repeats * moved_bits < kMovedBits && !stage.reducer &&
         (is_open || vectors / repeats > kManyThreads) &&
         2 * repeats * lanes * size_of(stage) <= kLargestBody) {
    repeats *= 2;
  }
  repeats = choose(stage, "repeats", repeats, doublings(1, 2 * kMostRepeats));
  int rest = fuse_spatial(stage);
  peel(stage, rest, lanes, Mark::Vector);
  const int thread = peel(stage, rest, threads, Mark::Thread);
  reorder(stage, {thread, peel(stage, rest, repeats, Mark::Unroll)});
  mark(stage, rest, Mark::Block);
  const std::int64_t terms =
      stage.reducer && is_constant(stage.reducer->axes) ? estimate(stage.reducer->axes) : 0;
  if (terms > 0 && terms <= 16 && size_of(stage) * lanes <= kLargestBody / 16) {
    for (const int loop : stage.reduce_loops) mark(stage, loop, Mark::Unroll);
  }
}

void schedule_columns(Stage& stage, const runtime::Capabilities& target) {
  const std::int64_t lanes = choose_vectors(stage).lanes;
  const std::int64_t vectors = ir::parts_of(estimate(stage.axes), lanes);
  const std::int64_t length = estimate(stage.reducer->axes);
  const std::int64_t block = block_threads(target);
  // Threads that share a reduction each put their lanes in shared memory.
  const std::int64_t exchanged = block * lanes * stage.reducer->total->type.total_bits() / 8;
  const bool shares =
      vectors < kManyThreads && length >= 64 && exchanged <= target.limits.shared_bytes / 2;
  const std::int64_t across = choose(
      stage, "threads", std::min({shares ? kMostAcross : block, block, power_of_two(vectors)}),
      doublings(4, std::min(block, power_of_two(vectors))));

  if (!stage.axes.empty()) {
    int rest = fuse_spatial(stage);
    peel(stage, rest, lanes, Mark::Vector);
    peel(stage, rest, across, Mark::Thread);
    mark(stage, rest, Mark::Block);
  }
  const std::vector<Expr>& axes = stage.reducer->axes;
  const Expr along =
      *std::ranges::max_element(axes, {}, [](const Expr& e) { return estimate({e}); });
  int depth = loop_of(stage, along);
  const std::int64_t sharing =
      shares ? std::min(block / across, power_of_two(estimate({along}))) : 1;
  peel(stage, depth, sharing, Mark::Thread, 1);
  const bool repeats = estimate({along}) >= sharing * kMostRepeats &&
                       kMostRepeats * lanes * size_of(stage) <= kLargestBody;
  if (repeats)
    peel(stage, depth, choose(stage, "repeats", kMostRepeats, doublings(1, 16)), Mark::Unroll);
}

void schedule_column_group(State& state, Stage& host, const RowGroup& group,
                           const runtime::Capabilities& target) {
  std::vector<Expr> rows = long_axes(host);
  const Expr column = rows.back();
  const std::int64_t lanes = choose_vectors(host).lanes;
  const std::int64_t vectors = ir::parts_of(estimate({column}), lanes);
  const std::int64_t block = block_threads(target);
  // Narrow blocks, so that there is one for each processor; but a row's threads read whole sectors.
  const std::int64_t wanted =
      power_of_two(estimate(rows) / lanes / target.limits.processors + 1) / 2;
  const std::int64_t most = std::min({power_of_two(vectors), block, kMostAcross});
  const std::int64_t across =
      choose(host, "threads", std::min(std::max(wanted, kLeastAcross), most), doublings(1, most));
  const std::int64_t sharing = std::min(block / across, power_of_two(estimate(host.reducer->axes)));
  const auto repeat = [&](Stage& stage, int rest, std::int64_t together, std::int64_t own) {
    const std::int64_t rounds = power_of_two(ir::parts_of(estimate(stage.reducer->axes), together));
    const bool is_small = own * lanes * size_of(stage) <= kLargestBody;
    const std::int64_t repeats = is_small ? std::min(own, rounds) : 1;
    peel(stage, rest, choose(stage, "repeats", repeats, doublings(1, 16)), Mark::Unroll);
  };

  int columns = loop_of(host, column);
  peel(host, columns, lanes, Mark::Vector);
  const int site = peel(host, columns, across, Mark::Thread);
  rows.pop_back();
  std::vector<int> blocks = loops_of(host, rows);
  blocks.push_back(columns);
  mark(host, fuse_outermost(host, blocks), Mark::Block);
  int depth = fuse(host, host.reduce_loops);
  peel(host, depth, sharing, Mark::Thread, 1);
  repeat(host, depth, sharing, 2 * kMostRepeats);

  for (Stage* member : group.members) {
    compute_at(state, *member, host, site);
    if (!member->reducer) continue;
    int rest = fuse(*member, member->reduce_loops);
    const std::int64_t width = std::min(lanes, access_lanes(member->reducer->total->type));
    peel(*member, rest, width, Mark::Vector);
    peel(*member, rest, across, Mark::Thread);
    peel(*member, rest, sharing, Mark::Thread, 1);
    repeat(*member, rest, width * across * sharing, 1);
  }
}

}  // namespace lanewise::schedule
