#include "tile/tile.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "ir/print.h"
#include "schedule/loops.h"

namespace lanewise::tile {
namespace {

std::string print(const layout::Footprint& footprint) {
  std::string text = ir::print(footprint.base);
  for (const layout::Factor& factor : std::views::reverse(footprint.factors)) {
    text += factor.stride == 1 ? " + " : fmt::format(" + {} * ", factor.stride);
    text += fmt::format("[0, {})", factor.extent);
  }
  return text;
}

void print(const Tile& tile, std::size_t indent, std::string& text) {
  std::vector<std::string> region;
  region.reserve(tile.region.size());
  for (const layout::Footprint& footprint : tile.region) region.push_back(print(footprint));
  constexpr std::array kSpaces = {"global", "shared", "local"};
  text += fmt::format("{:{}}{} {}: {}", "", indent, kSpaces[static_cast<int>(tile.space())],
                      tile.stage.name(), tile.stage.tensor->type.name());
  if (tile.host != nullptr) text += fmt::format("[{}]", fmt::join(region, ", "));
  if (tile.swizzle_bytes != 0) text += fmt::format(", swizzled by {} bytes", tile.swizzle_bytes);
  if (tile.fetch) {
    text += fmt::format(", fetched from {}\n", tile.fetch->tensor->name);
    return;
  }
  text += tile.published ? ", also global\n" : "\n";
  for (std::size_t depth = 0; depth <= tile.loops.size(); ++depth) {
    indent += 2;
    for (const Tile* guest : tile.guests) {
      if (guest->depth == depth) print(*guest, indent, text);
    }
    if (depth == tile.loops.size()) break;
    const Loop& loop = tile.loops[depth];
    text += fmt::format("{:{}}{} {} in {}{}\n", "", indent, loop.reduces ? "reduce" : "for",
                        ir::print(loop.var), ir::print(loop.extent),
                        schedule::role_of(loop.mark, loop.dimension));
  }
  for (const Guard& guard : tile.guards) {
    text += fmt::format("{:{}}where {}\n", "", indent, ir::print(guard.bound.holds()));
  }
}

}  // namespace

std::int64_t Tile::lines() const {
  // Saturates, so that a region that is far too large is still refused as such.
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis + 1 < region.size(); ++axis) {
    count = std::min(count * region[axis].size(), std::int64_t{1} << 24);
  }
  return count;
}

std::int64_t Tile::pitch() const {
  return region.empty() ? 1 : panel != 0 ? panel : region.back().size() + padding;
}

std::int64_t Tile::slot_size() const {
  return lines() * (panel != 0 ? region.back().size() : pitch());
}

Expr Tile::element_at(const std::vector<Expr>& slots) const {
  Expr element = ir::make_index(0);
  for (std::size_t axis = 0; axis + 1 < region.size(); ++axis) {
    element = element * region[axis].size() + slots[axis];
  }
  if (!region.empty()) {
    const Expr& last = slots.back();
    element = element * pitch() +
              (panel == 0 ? last : last % panel + floordiv(last, panel) * (lines() * panel));
  }
  return ring_slot.defined() ? element + ring_slot * (slot_size() + gap) : element;
}

Expr Tile::slot_of(const std::vector<Expr>& index) const {
  std::vector<Expr> slots = index;
  for (std::size_t axis = 0; axis < region.size(); ++axis)
    slots[axis] = region[axis].slot_of(index[axis]);
  return element_at(slots);
}

const Loop* TileKernel::cluster_loop() const {
  const std::vector<Loop>& loops = tiles.front().loops;
  const auto found = std::ranges::find_if(loops, [](const Loop& loop) {
    return loop.mark == Mark::Block && loop.dimension == ir::kCluster;
  });
  return found == loops.end() ? nullptr : &*found;
}

int TileKernel::cluster() const {
  const Loop* loop = cluster_loop();
  return loop == nullptr ? 1 : static_cast<int>(*ir::as_int(loop->extent));
}

bool TileKernel::shares_ring() const {
  return std::ranges::any_of(tiles,
                             [](const Tile& tile) { return tile.fetch && tile.fetch->is_shared; });
}

const Tile* TileKernel::find(const Tensor& tensor) const {
  const auto found = std::ranges::find_if(
      tiles, [&](const Tile& tile) { return tile.host != nullptr && tile.stage.tensor == tensor; });
  return found == tiles.end() ? nullptr : &*found;
}

Expr flatten(const std::vector<Expr>& index, const std::vector<Expr>& shape) {
  Expr position = ir::make_index(0);
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    position = axis == 0 ? index[0] : position * shape[axis] + index[axis];
  }
  return position;
}

std::string print(const TileKernel& kernel) {
  const Tile& root = kernel.tiles.front();
  std::string text =
      fmt::format("kernel {}, threads ({})\n", root.stage.name(), fmt::join(kernel.threads, ", "));
  print(root, 2, text);
  return text;
}

}  // namespace lanewise::tile
