// A vector of terms whose weights are decoded from narrow codes.
#pragma once

#include "tile/point.h"

namespace lanewise::tile {

/// `sum` and the terms of all the point's steps; undefined unless they are whole groups of a sum
/// that `schedule::find_decoded` knows.
Expr add_groups(const Tile& tile, Expr sum, Point& point);

}  // namespace lanewise::tile
