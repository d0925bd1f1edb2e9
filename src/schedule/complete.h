#pragma once

#include <vector>

#include "runtime/capabilities.h"
#include "schedule/state.h"

namespace lanewise::schedule {

/// Decides all that the schedule leaves open. Afterwards no stage is inlined, each cache has a
/// site, and the stages without one can run as kernels in their order. `outputs` then holds every
/// tensor that must reach global memory whether or not another kernel reads it.
void complete(State& state, const std::vector<Tensor>& arguments,
              const runtime::Capabilities& target);

}  // namespace lanewise::schedule
