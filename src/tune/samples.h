// Arguments to try a kernel on.
#pragma once

#include <vector>

#include "compile/compiled.h"
#include "lanewise/tune.h"

namespace lanewise::tuner {

struct Samples {
  /// On the host. What `inputs` leave open is random, and the same each time; outputs hold a
  /// pattern that shows where nothing was written. Throws ArgumentError.
  Samples(const compile::Compiled& compiled, const Inputs& inputs);

  void move_to(Device device);
  /// Runs a kernel of this signature on copies of what it writes, and returns all its arguments.
  std::vector<runtime::Argument> run(const compile::Compiled& compiled,
                                     bool simulate = false) const;

  runtime::Call call;
  std::size_t written_bytes = 0;
};

}  // namespace lanewise::tuner
