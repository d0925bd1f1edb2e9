// The conversions that `build` and `tune` share.
#pragma once

#include "binding.h"
#include "lanewise/kernel.h"

namespace lanewise::python {

Parameter to_parameter(const Value& value);
Schedule to_schedule(const Value& value);
nb::dict wrap_numbers(const std::map<std::string, std::int64_t>& numbers);

void bind_tuning(nb::module_& module);

}  // namespace lanewise::python
