#pragma once

#include <cstdint>
#include <vector>

#include "runtime/cuda/driver.h"
#include "runtime/plan.h"

namespace lanewise::runtime::cuda {

/// The description of the tensor at `address` that a kernel's fetches need.
CUtensorMap encode(const Driver& cu, const TensorMap& map, const std::vector<std::int64_t>& shape,
                   CUdeviceptr address);

}  // namespace lanewise::runtime::cuda
