// Run-time extents must not slow the common case, so a schedule may give two variants: one for
// extents that keep every vector aligned and every offset in 32 bits, and one for any others.
#pragma once

#include <vector>

#include "runtime/capabilities.h"
#include "tile/bindings.h"

namespace lanewise::tile {

struct VariantPlan {
  std::vector<ir::Condition> conditions;
  Bindings bindings;
  bool wide_indices = false;
};

/// `state` is a completed schedule. Throws TargetError if a tensor is too large for certain.
std::vector<VariantPlan> plan_variants(const schedule::State& state,
                                       const runtime::Capabilities& target);

}  // namespace lanewise::tile
