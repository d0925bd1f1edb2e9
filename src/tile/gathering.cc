// The other groups hand their totals to the first, through shared memory:
//
//   if group > 0: scratch[group - 1][member] = totals
//   barrier
//   if group == 0: totals += scratch[0][member] + scratch[1][member] + ...; epilogue
#include "tile/gathering.h"

#include <algorithm>
#include <span>

#include "target/transfers.h"
#include "tile/point.h"

namespace lanewise::tile {
namespace {

/// The totals in one access. Every instruction gives a thread a multiple of this.
constexpr int kChunk = 4;

Expr load_chunk(const ir::Buffer& buffer, const Expr& index, ir::Block& out) {
  return load_lanes(buffer, index, kChunk, buffer->name + "_value", out);
}

/// Producers take no part, as they may be a whole ring ahead.
void meet(const TileKernel& kernel, ir::Block& out) {
  if (kernel.has_roles) {
    out.emplace_back(ir::Issue{target::converge(static_cast<int>(kernel.thread_count()))});
  } else {
    out.emplace_back(ir::Barrier{});
  }
}

}  // namespace

void gather_totals(const TileKernel& kernel, const Expr& thread, const ir::Buffer& totals,
                   ir::Block epilogue, ir::Block& out) {
  const Tile& root = kernel.tiles.front();
  const std::span<const Loop> outer(root.loops.data(), root.first_reduce);
  Expr is_first = ir::make_bool(true);
  for (const Loop& loop : root.loops) {
    if (!loop.shares_reduction()) continue;
    const std::int64_t groups = *ir::as_int(loop.extent);
    const std::int64_t stride = kernel.threads[0] * (loop.dimension == 2 ? kernel.threads[1] : 1);
    const std::int64_t span = stride * kernel.threads.at(loop.dimension);
    const std::int64_t members = kernel.thread_count() / span * stride;
    const Expr member = floordiv(thread, span) * stride + thread % stride;
    const Expr group = floordiv(thread % span, stride);
    const auto scratch = ir::make_buffer(root.stage.name() + ".shares", ir::Space::Shared,
                                         totals->type, (groups - 1) * members * totals->size);
    ir::Block give;
    ir::Block take;
    for (std::int64_t first = 0; first < totals->size; first += kChunk) {
      const auto place = [&](const Expr& giver) {
        return (giver * totals->size + ir::make_index(first)) * members + member * kChunk;
      };
      const Expr own = ir::make_index(first);
      const Expr given = load_chunk(totals, own, give);
      give.emplace_back(ir::Store{{scratch, place(group - 1), {}, {}}, given, kChunk, {}});
      Expr sum = load_chunk(totals, own, take);
      for (std::int64_t giver = 0; giver < groups - 1; ++giver) {
        sum = sum + load_chunk(scratch, place(ir::make_index(giver)), take);
      }
      store_owned(totals, own, sum, take);
    }
    // The first group must be done with the last tile's.
    if (!std::ranges::all_of(outer, schedule::is_bound, &Loop::mark)) meet(kernel, out);
    out.emplace_back(ir::If{(group > 0) & (group < groups), std::move(give), {}});
    meet(kernel, out);
    out.emplace_back(ir::If{group == 0, std::move(take), {}});
    is_first = is_first & (group == 0);
  }
  out.emplace_back(ir::If{is_first, std::move(epilogue), {}});
}

}  // namespace lanewise::tile
