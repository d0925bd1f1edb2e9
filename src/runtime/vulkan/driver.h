// The Vulkan loader, opened at run time, and one open device.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string>
#include <string_view>

#include "runtime/library.h"
#include "runtime/owned.h"

// Vulkan's structs are meant to be zero wherever they are not named.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

// clang-format off
#define LANEWISE_VULKAN_FUNCTIONS(X)                                                               \
  X(vkAllocateCommandBuffers) X(vkAllocateDescriptorSets) X(vkAllocateMemory)                      \
  X(vkBeginCommandBuffer) X(vkBindBufferMemory) X(vkCmdBindDescriptorSets) X(vkCmdBindPipeline)    \
  X(vkCmdCopyBuffer) X(vkCmdDispatch) X(vkCmdFillBuffer) X(vkCmdPipelineBarrier)                   \
  X(vkCmdPushConstants) X(vkCreateBuffer) X(vkCreateCommandPool) X(vkCreateComputePipelines)       \
  X(vkCreateDescriptorPool) X(vkCreateDescriptorSetLayout) X(vkCreateDevice) X(vkCreateFence)      \
  X(vkCreateInstance) X(vkCreatePipelineLayout) X(vkCreateShaderModule) X(vkDestroyBuffer)         \
  X(vkDestroyCommandPool) X(vkDestroyDescriptorPool) X(vkDestroyDescriptorSetLayout)               \
  X(vkDestroyDevice) X(vkDestroyFence) X(vkDestroyInstance) X(vkDestroyPipeline)                   \
  X(vkDestroyPipelineLayout) X(vkDestroyShaderModule) X(vkEndCommandBuffer)                        \
  X(vkEnumerateDeviceExtensionProperties) X(vkEnumeratePhysicalDevices) X(vkFreeMemory)            \
  X(vkGetBufferMemoryRequirements) X(vkGetDeviceQueue) X(vkGetFenceStatus)                         \
  X(vkGetInstanceProcAddr) X(vkGetPhysicalDeviceFeatures2) X(vkGetPhysicalDeviceMemoryProperties)  \
  X(vkGetPhysicalDeviceProperties) X(vkGetPhysicalDeviceProperties2)                               \
  X(vkGetPhysicalDeviceQueueFamilyProperties) X(vkMapMemory) X(vkQueueSubmit)                      \
  X(vkResetCommandPool) X(vkResetDescriptorPool) X(vkResetFences) X(vkUpdateDescriptorSets)        \
  X(vkWaitForFences)
// clang-format on

namespace lanewise::runtime::vulkan {

/// Throws DeviceError unless `result` is success. `action` completes "Vulkan could not ...".
void check(VkResult result, std::string_view action);

struct Driver {
  /// Throws a DeviceError that says what to install.
  Driver();

  Library library;
#define LANEWISE_DECLARE(name) PFN_##name name = nullptr;
  LANEWISE_VULKAN_FUNCTIONS(LANEWISE_DECLARE)
#undef LANEWISE_DECLARE
  Owned<VkInstance> instance;
};

/// A device with one compute queue, and every feature that Lanewise can use switched on.
struct Context {
  Context(const Driver& driver, VkPhysicalDevice physical, std::uint32_t queue_family);

  VkDevice device() const { return owned_device.get(); }

  /// Owns a handle that `destroy`, such as vkDestroyFence, takes together with the device.
  template <typename Handle>
  Owned<Handle> adopt(Handle handle,
                      void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*)) const {
    return own(handle, [on = device(), destroy](Handle last) { destroy(on, last, nullptr); });
  }

  /// Calls a function such as vkCreateFence, and owns the result.
  template <typename Info, typename Handle>
  Owned<Handle> create(VkResult (*make)(VkDevice, const Info*, const VkAllocationCallbacks*,
                                        Handle*),
                       void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                       const Info& info, std::string_view action) const {
    Handle handle = nullptr;
    check(make(device(), &info, nullptr, &handle), action);
    return adopt(handle, destroy);
  }

  const Driver& vk;
  std::uint32_t queue_family;
  std::string name;
  Capabilities capabilities;
  VkPhysicalDeviceMemoryProperties memory{};
  VkDeviceSize largest_allocation = 0;
  std::uint32_t push_constant_bytes = 0;
  /// Whether the device has several subgroup sizes, so that a pipeline must ask for its own.
  bool subgroup_size_varies = false;
  Owned<VkDevice> owned_device;
};

}  // namespace lanewise::runtime::vulkan
