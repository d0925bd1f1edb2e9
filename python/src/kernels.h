// The conversions that `build` and `tune` share.
#pragma once

#include "binding.h"
#include "lanewise/kernel.h"

namespace lanewise::python {

Parameter to_parameter(const Value& value);
Schedule to_schedule(const Value& value);

}  // namespace lanewise::python
