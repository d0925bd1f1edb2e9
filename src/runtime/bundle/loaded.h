#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lanewise/device.h"
#include "runtime/bundle/manifest.h"
#include "runtime/executable.h"

namespace lanewise::runtime {

/// The build of a bundle's kernel that was chosen for a device.
struct Loaded {
  std::string target;
  Device device;
  /// CUDA's, which is not its code.
  std::string source;
  std::shared_ptr<const Executable> executable;
  std::vector<ListedWeights> weights = {};
  std::vector<FloatFormat> floats = {};
  /// For each of the weights, the kernel that repacks it, or null.
  std::vector<std::shared_ptr<const Loaded>> repacks = {};
};

}  // namespace lanewise::runtime
