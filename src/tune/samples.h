// Arguments to try a kernel on.
#pragma once

#include <cstddef>
#include <vector>

#include "compile/compiled.h"
#include "lanewise/tune.h"

namespace lanewise::tuner {

class Samples {
 public:
  /// On `device`. What `inputs` leave open is random, and the same each time; outputs hold a
  /// pattern that shows where nothing was written. Throws ArgumentError.
  Samples(const Kernel& kernel, const Inputs& inputs, Device device);

  /// Runs any build of the same definition on copies of what it writes, and returns all the
  /// arguments.
  std::vector<runtime::Argument> run(const Kernel& kernel, bool simulate = false) const;

  const runtime::Call& call() const { return call_; }
  std::size_t written_bytes() const { return written_bytes_; }

 private:
  runtime::Call call_;
  std::size_t written_bytes_ = 0;
  /// In the checkpoint's order, since each build may repack them in its own.
  std::vector<Quantized> weights_;
};

}  // namespace lanewise::tuner
