#include "tile/fetch.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "target/transfers.h"

namespace lanewise::tile {
namespace {

// The limits of a tensor map.
constexpr std::size_t kMostAxes = 5;
constexpr int kAlignedBytes = 16;
/// A swizzle repeats after so many lines, which are also as aligned as a fetch needs.
constexpr int kSwizzledLines = 8;

/// The first side of the box that is longer than 1, or else the last.
std::vector<int>::iterator outermost_side(Fetch& fetch) {
  return std::find_if(fetch.box.begin(), fetch.box.end() - 1, [](int side) { return side > 1; });
}

/// Whether the host may have terms to sum although the tile's tensor is empty. No tensor map
/// describes such a tensor.
bool may_be_empty(const Tile& tile, arith::Analyzer& analyzer) {
  const schedule::Stage& host = tile.host->stage;
  arith::Analyzer facts = analyzer.assuming(schedule::all_hold(host.reducer->within));
  for (const Expr& read : schedule::reads_in(host)) {
    if (read->tensor != tile.stage.tensor) continue;
    for (std::size_t axis = 0; axis < read->operands.size(); ++axis) {
      if (!facts.proves(0 < schedule::extent_of(tile.stage.axes[axis])) &&
          !schedule::unproved_bounds({read->operands[axis]}, {read->tensor->shape[axis]}, facts)
               .empty()) {
        return true;
      }
    }
  }
  return false;
}

/// Gives each block of a cluster its part of the lines, if they all want the same ones.
void share(Fetch& fetch, const Tile& tile, const TileKernel& kernel) {
  const Loop* cluster = kernel.cluster_loop();
  if (cluster == nullptr || cluster->reduces) return;
  const auto differs = [&](const Expr& origin) { return ir::uses(origin, cluster->var); };
  const auto outermost = outermost_side(fetch);
  const int blocks = kernel.cluster();
  if (std::ranges::any_of(fetch.origin, differs) || outermost == fetch.box.end() - 1 ||
      *outermost % blocks != 0 || tile.lines() / blocks % kSwizzledLines != 0) {
    return;
  }
  *outermost /= blocks;
  Expr& origin = fetch.origin[outermost - fetch.box.begin()];
  origin = origin + cluster->var * *outermost;
  fetch.is_shared = true;
}

}  // namespace

std::optional<Fetch> find_fetch(const Tile& tile, const TileKernel& kernel,
                                const Bindings& bindings, arith::Analyzer& analyzer) {
  const schedule::Stage& stage = tile.stage;
  const Expr& read = stage.body;
  if (read->op != ir::Op::Read || kernel.find(read->tensor) != nullptr || tile.region.empty() ||
      read->operands.empty() || read->operands.size() > kMostAxes || read->type.is_vector() ||
      read->type.is_bool() || tile.padding != 0 || schedule::reads_in(read).size() > 1 ||
      !schedule::unproved_bounds(read->operands, read->tensor->shape, analyzer).empty() ||
      may_be_empty(tile, analyzer)) {
    return std::nullopt;
  }
  std::vector<Expr> steps;
  std::vector<Expr> positions;
  ir::ExprMap<Expr> at_origin;
  for (const layout::Footprint& footprint : tile.region) {
    if (footprint.size() != footprint.run()) return std::nullopt;
    steps.push_back(ir::make_counter("step", ir::make_index(footprint.size())));
    positions.push_back(footprint.base + steps.back());
    at_origin.emplace(steps.back(), ir::make_index(0));
  }
  ir::ExprMap<Expr> values = schedule::bind_axes(stage.axes, positions);
  values.insert(bindings.symbols().begin(), bindings.symbols().end());
  const std::vector<Expr> own_shape = bindings.shape_of(stage.tensor);
  const std::vector<Expr> shape = bindings.shape_of(read->tensor);

  // Each long axis of the tile must be one axis of the tensor, in order.
  Fetch fetch = {read->tensor, {}, {}, tile.slot_size() * read->type.bits() / 8};
  std::size_t next = 0;
  const auto skip_short = [&] {
    while (next < steps.size() && tile.region[next].size() == 1) ++next;
  };
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr index = ir::substitute(read->operands[axis], values);
    const Expr& origin =
        fetch.origin.emplace_back(analyzer.simplify(ir::substitute(index, at_origin)));
    const Expr offset = analyzer.simplify(index - origin);
    fetch.box.push_back(1);
    if (ir::is_int(offset, 0)) continue;
    skip_short();
    if (next == steps.size() || !ir::same(offset, steps[next])) return std::nullopt;
    const Expr overhang = positions[next] - own_shape[next];
    const bool ends_alike = analyzer.proves(overhang < 0) ||
                            ir::is_int(analyzer.simplify(index - shape[axis] - overhang), 0);
    if (tile.is_zeroed && !ends_alike) return std::nullopt;
    fetch.box.back() = static_cast<int>(tile.region[next++].size());
  }
  skip_short();
  if (next < steps.size() || fetch.box.back() != tile.region.back().size()) return std::nullopt;
  fetch.box.back() = static_cast<int>(tile.pitch() / target::fetched_lanes(read->type));

  const auto is_aligned = [&](const Expr& elements, int bytes) {
    return analyzer.alignment(analyzer.simplify(elements * read->type.bits()), 8 * bytes) ==
           8 * bytes;
  };
  const bool fits =
      std::ranges::max(fetch.box) <= kLongestBox && is_aligned(shape.back(), kAlignedBytes) &&
      is_aligned(fetch.origin.back(), kAlignedBytes) &&
      is_aligned(ir::make_index(tile.pitch()), kAlignedBytes) &&
      (tile.panel == 0 || is_aligned(ir::make_index(tile.pitch() * tile.lines()), kFetchAlignment));
  if (!fits) return std::nullopt;
  share(fetch, tile, kernel);
  // The unit is slow to write zeros, and nothing uses the lines past a short tensor.
  const auto outermost = outermost_side(fetch);
  if (!fetch.is_shared && !tile.is_zeroed && outermost != fetch.box.end() - 1) {
    const std::size_t axis = outermost - fetch.box.begin();
    const std::int64_t lines = ir::as_int(shape[axis]).value_or(0);
    if (lines > 0 && lines < *outermost && ir::is_int(fetch.origin[axis], 0)) {
      fetch.bytes = fetch.bytes / *outermost * lines;
      *outermost = static_cast<int>(lines);
    }
  }
  return fetch;
}

void issue_fetches(const TileKernel& kernel, const Tile& tile, const ir::Place& signal,
                   bool only_hints, Bindings& bindings, ir::Block& out) {
  const Fetch& fetch = *tile.fetch;
  const int blocks = fetch.is_shared ? kernel.cluster() : 1;
  const target::Row row =
      only_hints ? target::prefetch(fetch.box) : target::fetch(fetch.box, blocks);
  const bool differs_by_block =
      std::ranges::any_of(kernel.tiles.front().loops, [&](const Loop& loop) {
        const auto uses_loop = [&](const Expr& start) { return ir::uses(start, loop.var); };
        return loop.mark == Mark::Block && loop.dimension != ir::kCluster &&
               std::ranges::any_of(fetch.origin, uses_loop);
      });
  const ir::Place tensor = {bindings.buffer_of(fetch.tensor), ir::make_index(0), kAlignedBytes};
  const std::int64_t each = kAlignedBytes * 8 / tile.buffer->type.bits();
  for (std::int64_t first = 0; first < tile.region.back().size(); first += tile.pitch()) {
    std::vector<Expr> origin = fetch.origin;
    origin.back() = floordiv(origin.back() + first, target::fetched_lanes(tile.buffer->type));
    for (Expr& coordinate : origin) coordinate = coordinate.astype(ir::int32());
    Expr start =
        tile.ring_slot * ((tile.slot_size() + tile.gap) / each) + first * tile.lines() / each;
    if (fetch.is_shared) {
      start = start + kernel.cluster_loop()->var * (tile.lines() / blocks * tile.pitch() / each);
    }
    out.emplace_back(ir::Issue{row, {{tile.buffer, start, kAlignedBytes}, tensor, signal}, origin});
    // What all blocks want is in the cache, and only its description is worth a hint.
    if (only_hints && !differs_by_block) break;
  }
}

}  // namespace lanewise::tile
