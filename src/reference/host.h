// Values that are known before a launch.
#pragma once

#include <cstdint>

#include "reference/reference.h"

namespace lanewise::reference {

/// The value of a host expression, or the bits of a Scalar variable.
std::int64_t host_value(const Expr& expr, const Symbols& symbols);

}  // namespace lanewise::reference
