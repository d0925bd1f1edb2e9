// Decoding a matrix unit's operand two elements at a time.
#pragma once

#include "ir/node.h"
#include "runtime/capabilities.h"

namespace lanewise::schedule {

/// If `operand` rounds a scaled code to a 16-bit float, the same number by arithmetic on that type,
/// which takes two lanes in one instruction. Only the sign of a zero may differ.
Expr in_halves(const Expr& operand, const runtime::Capabilities& target);

}  // namespace lanewise::schedule
