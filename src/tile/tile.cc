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
  for (const layout::Footprint& footprint : tile.region) region.push_back(print(footprint));
  constexpr std::array kSpaces = {"global", "shared", "local"};
  text += fmt::format("{:{}}{} {}: {}", "", indent, kSpaces[static_cast<int>(tile.space())],
                      tile.stage.name(), tile.stage.tensor->type.name());
  if (tile.host != nullptr) text += fmt::format("[{}]", fmt::join(region, ", "));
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

Expr Tile::slot_of(const std::vector<Expr>& index) const {
  Expr position = ir::make_index(0);
  for (std::size_t axis = 0; axis < region.size(); ++axis) {
    position = position * region[axis].size() + region[axis].slot_of(index[axis]);
  }
  return position;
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
