#pragma once

#include "ir/program.h"
#include "runtime/capabilities.h"

namespace lanewise::legalize {

/// Throws InternalError unless the kernel is legal for the target, as legalize.h defines that.
void verify_legal(const ir::Kernel& kernel, const runtime::Capabilities& target);

}  // namespace lanewise::legalize
