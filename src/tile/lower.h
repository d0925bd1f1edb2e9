#pragma once

#include <string>
#include <vector>

#include "ir/program.h"
#include "lanewise/schedule.h"
#include "runtime/capabilities.h"
#include "schedule/arrangement.h"
#include "schedule/choices.h"

namespace lanewise::tile {

struct Lowered {
  /// In the logical form: simplified, and within the target's thread and binding counts. A global
  /// buffer names `ir::storage_of` its tensor.
  ir::Program program;
  /// The tile program that it came from, as text.
  std::string tiles;
  /// The first variants make choices of their own, whose names end in these.
  std::vector<std::string> suffixes;
  /// The planes that the program reads in another order.
  std::vector<schedule::Arrangement> arrangements;
};

/// Completes the schedule with defaults and distributes it to threads. `arguments` are the tensors
/// that the caller passes; any other that reaches global memory is a workspace.
Lowered lower(const Schedule& schedule, const std::vector<Tensor>& arguments,
              const runtime::Capabilities& target, schedule::Chooser& chooser);

}  // namespace lanewise::tile
