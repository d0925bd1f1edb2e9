#pragma once

#include <vector>

#include "compile/interface.h"
#include "emit/emit.h"
#include "ir/program.h"
#include "runtime/plan.h"

namespace lanewise::compile {

/// The launches and workspaces of a legal program; the code and its capabilities are left to the
/// caller. `entries` has one entry point for each kernel of each variant, in order.
runtime::Plan make_plan(const ir::Program& legal, const Interface& interface,
                        const std::vector<emit::EntryPoint>& entries);

}  // namespace lanewise::compile
