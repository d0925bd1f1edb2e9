#pragma once

#include "ir/program.h"

namespace lanewise::tile {

/// In each run of straight code, loads an address once unless it is stored to in between, and moves
/// the loads of read-only global memory up, past barriers too, so that they are in flight together.
void gather_loads(ir::Kernel& kernel);

}  // namespace lanewise::tile
