#include "tile/copies.h"

#include <algorithm>
#include <numeric>

#include "ir/sizes.h"
#include "schedule/defaults.h"
#include "schedule/loops.h"

namespace lanewise::tile {
namespace {

/// The steps of a cooperative copy that are unrolled, so that their loads are in flight together.
constexpr std::int64_t kMostRounds = 16;
/// The nodes that default lanes and unrolling may multiply a body to.
constexpr std::int64_t kLargestBody = 8192;

std::int64_t elements_of(const Tile& tile) { return tile.lines() * tile.region.back().size(); }

/// Eight threads' stores of 16 bytes go to the banks together. Where padded rows have only `width`
/// such vectors, neighbouring rows overlap there, but rows that are `width` apart do not.
int spread_over_banks(schedule::Stage& stage, int vectors, std::int64_t width) {
  const auto [rows, in_row] = split(stage, vectors, width);
  const auto [eights, in_eight] = split(stage, rows, 8);
  const auto [far, near] = split(stage, in_eight, width);
  reorder(stage, {near, far});
  return fuse(stage, {eights, near, far, in_row});
}

/// The widest access that divides a row's runs and leaves work for every thread.
void shape_shared(Tile& tile, std::int64_t threads, std::int64_t room) {
  schedule::Stage& stage = tile.stage;
  const DType type = stage.tensor->type;
  std::int64_t lanes = std::gcd(schedule::access_lanes(type), tile.region.back().run());
  while (lanes > 1 && (elements_of(tile) / lanes < threads || lanes > room)) lanes /= 2;
  lanes = std::max(lanes, schedule::word_lanes(type));
  const std::int64_t vectors = ir::parts_of(elements_of(tile), lanes);
  const std::int64_t rounds = ir::parts_of(vectors, threads);

  int rest = fuse(stage, schedule::loops_of(stage, stage.axes));
  peel(stage, rest, lanes, Mark::Vector);
  const std::int64_t row = tile.region.back().size();
  if (tile.padding == lanes && tile.lines() % 8 == 0 && (row == 2 * lanes || row == 4 * lanes)) {
    rest = spread_over_banks(stage, rest, row / lanes);
  }
  peel(stage, rest, std::min(threads, vectors), Mark::Thread, schedule::kAllThreads);
  if (rounds <= kMostRounds && rounds * lanes <= room) mark(stage, rest, Mark::Unroll);
}

void shape_local(Tile& tile, std::int64_t room) {
  schedule::Stage& stage = tile.stage;
  if (elements_of(tile) > room) return;
  std::vector<int> order = stage.reduce_loops;
  std::vector<int> spatial = schedule::loops_of(stage, stage.axes);
  order.insert(order.end(), spatial.begin(), spatial.end());
  reorder(stage, order);
  const std::int64_t run = tile.region.back().run();
  const std::int64_t widest = schedule::access_lanes(stage.tensor->type);
  peel(stage, spatial.back(), run <= widest ? run : std::gcd(run, widest), Mark::Vector);
  for (const int loop : spatial) mark(stage, loop, Mark::Unroll);
}

}  // namespace

void shape_guest(Tile& tile, std::int64_t threads, std::int64_t copies) {
  schedule::Stage& stage = tile.stage;
  if (stage.axes.empty()) return;
  const std::int64_t room = kLargestBody / (copies * schedule::size_of(stage));
  const bool is_bound = std::ranges::any_of(
      stage.order, [&](int loop) { return stage.loops[loop].mark == Mark::Thread; });
  if (tile.space() == ir::Space::Shared && !is_bound) {
    reset_loops(stage);
    shape_shared(tile, threads, room);
  } else if (tile.space() == ir::Space::Local && !stage.shaped) {
    shape_local(tile, room);
  }
}

}  // namespace lanewise::tile
