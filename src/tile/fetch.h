// Shared tiles that are a box of a global tensor, which one instruction can fetch.
#pragma once

#include <optional>

#include "tile/tile.h"

namespace lanewise::tile {

/// The box that a placed tile copies, if the fetch unit can move it.
std::optional<Fetch> find_fetch(const Tile& tile, const TileKernel& kernel,
                                const Bindings& bindings, arith::Analyzer& analyzer);

/// Starts the fetches of the tile's present slot, one for each panel. If `only_hints`, they merely
/// bring the same boxes into the cache.
void issue_fetches(const TileKernel& kernel, const Tile& tile, const ir::Place& signal,
                   bool only_hints, Bindings& bindings, ir::Block& out);

}  // namespace lanewise::tile
