#pragma once

#include "ir/program.h"

namespace lanewise::arith {

/// Simplifies every expression under the conditions around it, and drops what that decides:
/// branches, predicates, counts, checks, empty loops, and loads that nothing uses. Lets are
/// substituted.
ir::Block simplify(const ir::Block& block);

}  // namespace lanewise::arith
