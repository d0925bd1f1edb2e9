#pragma once

#include <cstdint>

#include "binding.h"
#include "lanewise/kernel.h"

namespace lanewise::python {

enum class Mode : std::uint8_t { Run, Simulate };

/// Calls a kernel on Python's objects. Returns the outputs that were left off, of the kind of the
/// first array: None, one, or a tuple.
nb::object call(const Kernel& kernel, const nb::tuple& arguments, Mode mode);

/// What the package needs to make a call part of another library's program.
void bind_calls(nb::module_& module);

}  // namespace lanewise::python
