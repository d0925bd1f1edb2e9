// The part of a stage that has to be computed at its site.
#pragma once

#include <vector>

#include "tile/tile.h"

namespace lanewise::tile {

/// Sets the region and the buffer of `tile`, whose host and depth are set, from what `readers`
/// read. A tile that others need too has the one element of its host's row, and is published.
void place(Tile& tile, const std::vector<const Tile*>& readers, bool is_needed_outside,
           const TileKernel& kernel, Bindings& bindings, arith::Analyzer& analyzer);

/// The host's axes that number the rows of a published tile.
schedule::AxisSet rows_of(const Tile& published);

}  // namespace lanewise::tile
