#include "tile/threads.h"

#include <algorithm>
#include <utility>

#include "ir/rewrite.h"

namespace lanewise::tile {
namespace {

using schedule::kAllThreads;

const Loop* loop_on(const Tile& tile, int dimension) {
  const auto found = std::ranges::find_if(tile.loops, [&](const Loop& loop) {
    return loop.mark == Mark::Thread && loop.dimension == dimension;
  });
  return found == tile.loops.end() ? nullptr : &*found;
}

}  // namespace

Threads::Threads(const TileKernel& kernel)
    : kernel_(kernel),
      thread_(
          ir::make_counter("thread", ir::make_index(kernel.thread_count() + kernel.producers))) {}

std::int64_t Threads::stride(int dimension) const {
  std::int64_t threads = 1;
  for (int lower = 0; lower < dimension; ++lower) threads *= kernel_.threads[lower];
  return threads;
}

Expr Threads::position(int dimension) const {
  if (dimension == kAllThreads) return kernel_.has_roles ? thread_ % kProducers : thread_;
  return floordiv(thread_, stride(dimension)) % kernel_.threads[dimension];
}

bool Threads::divide(const Expr& expr) const {
  return ir::uses(expr, thread_) ||
         (kernel_.shares_ring() && ir::uses(expr, kernel_.cluster_loop()->var)) ||
         std::ranges::any_of(kernel_.thread_axes,
                             [&](const ThreadAxis& axis) { return ir::uses(expr, axis.var); });
}

ir::Block Threads::name_axes() const {
  ir::Block lets;
  for (const ThreadAxis& axis : kernel_.thread_axes) {
    lets.emplace_back(ir::Let{axis.var, minimum(position(axis.dimension), axis.extent - 1)});
  }
  return lets;
}

std::vector<Guard> Threads::idle_guards(const Tile& tile) const {
  if (const Loop* all = loop_on(tile, kAllThreads)) {
    return {{Guard::Kind::Points, {position(kAllThreads), all->extent}}};
  }
  if (kernel_.has_roles && tile.host != nullptr) {
    return {{Guard::Kind::Points, {position(kAllThreads), ir::make_index(1)}}};
  }
  std::vector<Guard> guards;
  const bool is_private = tile.space() == ir::Space::Local;
  const Expr one = ir::make_index(1);
  for (int dimension = 0; dimension < kAllThreads; ++dimension) {
    const Loop* loop = loop_on(tile, dimension);
    const Expr extent = loop != nullptr ? loop->extent : one;
    const bool reduces = loop != nullptr && loop->reduces;
    if (!ir::is_int(extent, kernel_.threads[dimension]) && (reduces || !is_private)) {
      guards.push_back(
          {reduces ? Guard::Kind::Terms : Guard::Kind::Points, {position(dimension), extent}});
    }
    if (reduces && !is_private)
      guards.push_back({Guard::Kind::Writers, {position(dimension), one}});
  }
  return guards;
}

std::vector<Bound> Threads::one_for_each(const Tile& tile, schedule::AxisSet axes) const {
  std::vector<Bound> bounds;
  for (int dimension = 0; dimension < kAllThreads; ++dimension) {
    const Loop* loop = loop_on(tile, dimension);
    const bool divides = loop != nullptr && (loop->axes & ~axes) == 0;
    bounds.push_back({position(dimension), divides ? loop->extent : ir::make_index(1)});
  }
  return bounds;
}

ir::AllReduce Threads::combine(Expr result, ir::Op op, Expr value, int dimension) const {
  return {std::move(result), op, std::move(value), static_cast<int>(kernel_.threads[dimension]),
          static_cast<int>(stride(dimension))};
}

}  // namespace lanewise::tile
