// From the logical thread program to the legal one. Each pass is one function.
//
// A legal kernel has
//  - values of bool, int32, uint32 and float32; of int64, uint64 and float64 where the target has
//    them; and vectors of 2 or 4 lanes of the 32-bit types, which only Load, Store, Vector, Lane
//    and Call touch. The thread and block variables are int32;
//  - values of uint8 and uint16 where the target stores those: a Load gives one that is only cast
//    to uint32, and a Store takes one that is a cast of a uint32;
//  - accesses of the buffer's own type, or of any of these types where the target has views of that
//    space or leaves its global buffers unpadded. No buffer holds bool. Without views, a buffer
//    that has an Atomic is all 32-bit integers, and its plain loads and stores are spelled as
//    atomic ones;
//  - no AllReduce, predicate or count, and a grid within the target's limits;
//  - no CastSaturate, Broadcast, Dot4, Lookup, IsNan, AddRn, MulRn or DivRn, and no operation whose
//    operands are all constants, but for a Vector, a Call or the cast that a narrow Store takes.
//
// The other ops are used only where each language's plain operator or built-in is right whenever
// the result matters: FloorDiv and FloorMod on a non-negative dividend and a positive divisor,
// shifts by less than the width, a Cast of a float that fits the integer, Min, Max and comparisons
// on floats that the target handles correctly, and Erf where the target is Ieee. Signed arithmetic
// still wraps.
#pragma once

#include "ir/program.h"
#include "runtime/capabilities.h"

namespace lanewise::legalize {

/// Folds a grid that may exceed the target's limits into one that cannot.
void fit_grid(ir::Kernel& kernel, const runtime::Capabilities& target);

/// Turns AllReduce, and Shuffle on any type or width, into subgroup shuffles of words or into
/// exchanges through shared memory.
void lower_collectives(ir::Kernel& kernel, const runtime::Capabilities& target);

/// Gives casts to float16 an instruction that is safe only for the operands of a matrix unit, and
/// widens the narrow integers under them by masks.
void round_operands(ir::Kernel& kernel, const runtime::Capabilities& target);

/// Makes every buffer and access legal. Loaded words become logical values again, and logical
/// values become words, by Reinterpret and other ordinary expressions on any type.
void legalize_storage(ir::Kernel& kernel, const runtime::Capabilities& target);

/// Makes every expression and parameter legal, and gives the index type its width.
void legalize_values(ir::Kernel& kernel, const runtime::Capabilities& target);

}  // namespace lanewise::legalize
