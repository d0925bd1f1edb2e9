// The steps that add, move and remove whole stages. Each throws ScheduleError before it changes
// anything.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schedule/state.h"

namespace lanewise::schedule {

// The first four return the new stage.
Stage& cache_read(State& state, const Tensor& tensor, ir::Space space,
                  const std::vector<Stage*>& readers);
Stage& cache_write(State& state, Stage& stage, ir::Space space);
Stage& rfactor(State& state, Stage& stage, int loop);
/// A shared stage of a default schedule, placed at a loop of its host.
Stage& add_shared(State& state, Stage& host, int loop, const std::string& name,
                  const std::vector<Expr>& axes, const Expr& value, bool needed);

void compute_at(const State& state, Stage& stage, Stage& host, std::optional<int> loop);
void compute_inline(const State& state, Stage& stage);

/// Puts the body of `producer` in the place of each read of it. If it has a reducer, `reader` must
/// have none and read it once, and takes it over.
void inline_into(Stage& reader, const Stage& producer);

}  // namespace lanewise::schedule
