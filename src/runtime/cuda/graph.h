// A recording's steps as a CUDA graph.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/backend.h"
#include "runtime/cuda/driver.h"

namespace lanewise::runtime::cuda {

/// The commands that `queue` puts on the stream that it is given, ready to launch.
Owned<CUgraphExec> capture(const Context& context, const std::function<void(Stream)>& queue);

/// Each once.
std::vector<Buffer*> buffers_of(std::span<const Step> steps);

}  // namespace lanewise::runtime::cuda
