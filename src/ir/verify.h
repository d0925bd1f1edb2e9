#pragma once

#include <string_view>

#include "ir/program.h"

namespace lanewise::ir {

/// Throws InternalError, naming `after_pass`, unless every variable is in scope and named once,
/// every buffer is listed, statements are well typed and no op of definitions is left.
void verify(const Kernel& kernel, std::string_view after_pass);

}  // namespace lanewise::ir
