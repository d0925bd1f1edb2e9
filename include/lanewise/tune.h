#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lanewise/kernel.h"

namespace lanewise {

/// What to run a kernel on, by name: a number for each scalar and for each extent that no array
/// gives, and an array or weights for any tensor that random data does not suit.
using Inputs = std::map<std::string, Argument>;

/// What `tune` found.
struct Tuning {
  Kernel kernel;
  /// Those that beat the defaults; empty if none did.
  Choices choices;
  /// Of one call of `kernel`, and of the default.
  double seconds = 0;
  double default_seconds = 0;
  /// The candidates that ran, beside the default.
  int tried = 0;
  /// A line for each that was dropped because its output was not the default's.
  std::vector<std::string> rejected = {};
  /// The file that later builds read; empty if no candidate ran.
  std::string record = {};
};

/// Like `build`, but times other choices for the default schedules on the device for about
/// `seconds`, and records the best for later builds. `progress` gets the state after each
/// candidate, and may throw to give up. No array of `inputs` is changed.
Tuning tune(const Schedule& schedule, const std::vector<Parameter>& parameters,
            const Target& target = {}, const Inputs& inputs = {}, double seconds = 30,
            const std::function<void(const Tuning&)>& progress = {});

}  // namespace lanewise
