// The meaning of each op on known values: one definition for the interpreter and for folding.
#pragma once

#include <cstdint>
#include <span>

#include "ir/node.h"

namespace lanewise::ir {

/// One lane of an op for which `is_lanewise` holds. Operands and result are zero-extended bits.
std::uint64_t evaluate_lane(const Node& node, std::span<const std::uint64_t> operands);

/// The constant that `expr` equals if all its operands are constants (or vectors of constants), and
/// otherwise `expr`. It looks at this one node only.
Expr fold(const Expr& expr);

}  // namespace lanewise::ir
