// Masks that end a reduction at a run-time length, and the work that they make needless.
#pragma once

#include "schedule/state.h"

namespace lanewise::schedule {

/// Sets the `cutoff` of each stage that has one.
void find_cutoffs(State& state);

}  // namespace lanewise::schedule
