// Names a piece of work in the same way in every process, language and release.
#pragma once

#include <string>

#include "compile/interface.h"

namespace lanewise::compile {

/// Sixteen hexadecimal digits for the definition, its hand-written steps and the target. Users'
/// records are found by them, so a change to what goes in loses those. A collision costs only
/// speed.
std::string fingerprint(const Schedule& schedule, const Interface& interface, const Target& target);

}  // namespace lanewise::compile
