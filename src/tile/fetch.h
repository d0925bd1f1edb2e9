// Shared tiles that are a box of a global tensor, which one instruction can fetch.
#pragma once

#include <optional>

#include "tile/tile.h"

namespace lanewise::tile {

/// The box that a placed tile copies, if the fetch unit can move it.
std::optional<Fetch> find_fetch(const Tile& tile, const TileKernel& kernel,
                                const Bindings& bindings, arith::Analyzer& analyzer);

/// Starts the fetches of the tile's present slot, one for each panel.
void issue_fetches(const Tile& tile, const ir::Place& signal, Bindings& bindings, ir::Block& out);

}  // namespace lanewise::tile
