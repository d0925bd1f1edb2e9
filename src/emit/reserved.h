// The identifiers that generated code must leave alone.
#pragma once

#include <string_view>

namespace lanewise::emit {

/// Keywords, whatever may be a macro in the headers that nvcc includes unasked, and every name that
/// the emitter itself refers to.
bool is_reserved_in_cuda(std::string_view identifier);

/// Keywords, reserved words, and the predeclared names that the emitter itself refers to.
bool is_reserved_in_wgsl(std::string_view identifier);

}  // namespace lanewise::emit
