// The mask stays in the term, so a guard needs only to hold wherever the mask does. It tests the
// first of the steps that a block's threads take together:
//
//   for round in 16:                                  for round in 16:
//     t = round * 256 + thread           becomes        if round * 256 < limit:
//     total += where(t < limit, f(t), 0)                  ...
#include "tile/cutoffs.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/print.h"
#include "ir/rewrite.h"

namespace lanewise::tile {
namespace {

/// A ring or a matrix unit counts on all its steps, and a published element is wanted anyway.
bool may_skip(const Tile& tile) {
  return !tile.matrix && !tile.published &&
         std::ranges::count(tile.loops, Mark::Pipeline, &Loop::mark) == 0;
}

/// The least value of `step` among the threads, lanes and copies; undefined if that is not found.
Expr first_step(const Tile& tile, const Expr& step, arith::Analyzer& analyzer) {
  ir::ExprMap<Expr> zeros;
  for (const Tile* inner = &tile; inner != nullptr; inner = inner->host) {
    for (const Loop& loop : inner->loops) {
      if (loop.mark != Mark::Block && loop.mark != Mark::Serial)
        zeros[loop.var] = ir::make_index(0);
    }
  }
  const Expr any = analyzer.simplify(ir::substitute(step, tile.values));
  const Expr first = analyzer.simplify(ir::substitute(any, zeros));
  return first->op != ir::Op::Const && analyzer.proves(first <= any) ? first : Expr();
}

std::int64_t new_buffers(const TileKernel& kernel, const Expr& limit) {
  return std::ranges::count_if(schedule::reads_in(limit), [&](const Expr& read) {
    return std::ranges::none_of(kernel.tiles, [&](const Tile& tile) {
      return std::ranges::count(inputs_of(tile.stage), read->tensor) > 0;
    });
  });
}

}  // namespace

void guard_cutoffs(TileKernel& kernel, std::int64_t spare_buffers, arith::Analyzer& analyzer) {
  if (kernel.cluster() > 1 || !may_skip(kernel.tiles.front())) return;
  for (Tile& tile : kernel.tiles) {
    if (!tile.stage.cutoff) continue;
    const schedule::Cutoff& cutoff = *tile.stage.cutoff;
    const Expr first = first_step(tile, cutoff.step, analyzer);
    const std::int64_t added = new_buffers(kernel, cutoff.limit);
    const bool is_safe =
        cutoff.reduces ? may_skip(tile) : std::ranges::all_of(kernel.tiles, may_skip);
    if (!first.defined() || !is_safe || added > std::max<std::int64_t>(spare_buffers, 0)) continue;
    spare_buffers -= added;
    const Expr limit = ir::make_value(ir::index_type(), "limit");
    kernel.limits.push_back({limit, cutoff.limit.astype(ir::index_type())});
    tile.guards.push_back({cutoff.reduces ? Guard::Kind::Terms : Guard::Kind::Points,
                           {cutoff.is_inclusive ? first - 1 : first, limit}});
    kernel.notes.push_back(fmt::format("{} skips its {} past {}", tile.stage.name(),
                                       cutoff.reduces ? "terms" : "elements",
                                       ir::print_briefly(cutoff.limit)));
  }
}

}  // namespace lanewise::tile
