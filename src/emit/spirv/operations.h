// The SPIR-V instructions for each legal operation.
#pragma once

#include "emit/spirv/assembler.h"
#include "ir/node.h"

namespace lanewise::emit {

/// Adds the code for `expr` on operands that have been evaluated. It is any node but a constant, a
/// variable or the call of a helper.
Id assemble_operation(Assembler& out, const Expr& expr, const Words& operands);

}  // namespace lanewise::emit
