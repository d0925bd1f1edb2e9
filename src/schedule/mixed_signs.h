// Products of unsigned and signed bytes, for matrix units that want one sign for both.
#pragma once

#include "runtime/capabilities.h"
#include "schedule/shape.h"

namespace lanewise::schedule {

/// Makes both operands signed, if that is what keeps the stage from a matrix unit. Returns the
/// stage that it adds, which has no loops of its own yet, or else null.
Stage* unmix_signs(State& state, Stage& stage, const Contraction& axes,
                   const runtime::Capabilities& target);

}  // namespace lanewise::schedule
