// Hides the time of a launch behind the kernel before it.
#pragma once

#include "ir/program.h"

namespace lanewise::tile {

/// Lets the kernel start before the last one ends, and wait for that. If it `prefetches`, each
/// thread first asks the cache for what it is about to load.
void start_early(ir::Kernel& kernel, bool prefetches);

}  // namespace lanewise::tile
