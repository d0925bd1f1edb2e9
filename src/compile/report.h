#pragma once

#include <string>

#include "ir/program.h"
#include "runtime/plan.h"

namespace lanewise::compile {

/// What a legal program does, for people: its launches, their shared memory, and the notes that the
/// passes left on widths, instructions and fallbacks. `plan` is the program's.
std::string report(const ir::Program& legal, const runtime::Plan& plan);

}  // namespace lanewise::compile
