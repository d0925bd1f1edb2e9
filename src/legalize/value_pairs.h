// 64-bit integers on a target that has none: each is a uint32x2, the low word first.
#pragma once

#include "legalize/value_machine.h"

namespace lanewise::legalize {

/// `node` on 32-bit words. It takes or gives a 64-bit integer, and would be legal on a target that
/// had those. `operands` are its own, with such integers as pairs already.
Expr in_pairs(Machine& machine, const Expr& node, Arguments operands);

/// The quotient of two uint64, the second not zero, from operations that `in_pairs` takes.
Expr estimate_quotient(const Expr& dividend, const Expr& divisor);

}  // namespace lanewise::legalize
