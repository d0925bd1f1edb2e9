// Which cooperative matrix products a device offers.
#pragma once

#include <vector>

#include "runtime/capabilities.h"
#include "runtime/vulkan/driver.h"

namespace lanewise::runtime::vulkan {

/// The types that shaders may declare.
struct NarrowTypes {
  bool int8;
  bool float16;
  bool bfloat16;
};

/// The products of subgroups that sum in 32 bits and do not saturate. The device must have the
/// extension.
std::vector<MatrixSupport> list_matrices(const Driver& vk, VkPhysicalDevice physical,
                                         const NarrowTypes& types);

}  // namespace lanewise::runtime::vulkan
