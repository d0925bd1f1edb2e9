#pragma once

#include <memory>
#include <string>

#include "lanewise/device.h"
#include "runtime/executable.h"

namespace lanewise::runtime {

/// The build of a bundle's kernel that was chosen for a device.
struct Loaded {
  std::string target;
  Device device;
  /// CUDA's, which is not its code.
  std::string source;
  std::shared_ptr<const Executable> executable;
};

}  // namespace lanewise::runtime
