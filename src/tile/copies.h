#pragma once

#include <cstdint>

#include "tile/tile.h"

namespace lanewise::tile {

/// Gives loops to a placed stage that has none of its own. The `threads` of the block share a
/// shared one, a word or more each; a local one becomes vectors in registers. The loops around it
/// already make `copies` of its body.
void shape_guest(Tile& tile, std::int64_t threads, std::int64_t copies);

}  // namespace lanewise::tile
