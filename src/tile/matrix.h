// Fitting a tensorized stage to a matrix instruction: which one, and where its operands lie.
#pragma once

#include "tile/tile.h"

namespace lanewise::tile {

/// Sets `tile.matrix`, once the tile has its loops and values. Throws ScheduleError if the unit has
/// no instruction for it.
void choose_instruction(Tile& tile, const schedule::State& state,
                        const runtime::Capabilities& target, arith::Analyzer& analyzer);

/// Whether the host's instruction takes this tile as it is, as one of its operands.
bool is_operand(const Tile& guest);
/// Gives such a tile, whose region is known, the rows that the instruction wants.
void arrange_operand(Tile& guest, bool may_be_fetched);

/// The place of the part of operand `side` (0 or 1) from `first` and `depth` on, and its rows.
std::pair<ir::Place, ir::Rows> find_operand(const TileKernel& kernel, int side, int first,
                                            int depth, arith::Analyzer& analyzer);
/// Whether that operand is zero wherever the guard of a term fails.
bool is_zero_outside(const TileKernel& kernel, int side, const Guard& guard,
                     const Bindings& bindings, arith::Analyzer& analyzer);

[[noreturn]] void refuse_tensorize(const Tile& tile, const std::string& problem);

}  // namespace lanewise::tile
