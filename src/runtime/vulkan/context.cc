// Reads what a device can do, and opens it with exactly that.
#include <algorithm>
#include <limits>
#include <span>
#include <vector>

#include "runtime/vulkan/driver.h"
#include "runtime/vulkan/matrices.h"
#include "runtime/vulkan/queue.h"

namespace lanewise::runtime::vulkan {
namespace {

constexpr std::uint32_t kPreferredSubgroupSize = 32;

template <typename Head, typename Link>
void prepend(Head& head, Link& link) {
  link.pNext = head.pNext;
  head.pNext = &link;
}

using Extensions = std::vector<const char*>;

bool lists(const Extensions& extensions, std::string_view name) {
  return std::ranges::count(extensions, name) > 0;
}

/// A chain of those feature structs that a device knows. The others stay false.
struct Features {
  Features(std::uint32_t version, const Extensions& extensions) {
    if (version >= VK_API_VERSION_1_2) {
      prepend(core, v11);
      prepend(core, v12);
    }
    if (version >= VK_API_VERSION_1_3) prepend(core, v13);
    if (lists(extensions, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) prepend(core, matrix);
    if (lists(extensions, VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME)) prepend(core, bfloat);
  }
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;

  VkPhysicalDeviceFeatures2 core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceShaderBfloat16FeaturesKHR bfloat{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES_KHR};
};

struct Properties {
  Properties(const Driver& vk, VkPhysicalDevice physical) {
    vk.vkGetPhysicalDeviceProperties(physical, &core.properties);
    prepend(core, subgroups);
    prepend(core, allocations);
    if (version() >= VK_API_VERSION_1_2) prepend(core, floats);
    if (version() >= VK_API_VERSION_1_3) prepend(core, sizes);
    vk.vkGetPhysicalDeviceProperties2(physical, &core);
  }
  Properties(const Properties&) = delete;
  Properties& operator=(const Properties&) = delete;

  std::uint32_t version() const { return core.properties.apiVersion; }

  VkPhysicalDeviceProperties2 core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceSubgroupProperties subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceMaintenance3Properties allocations{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES};
  VkPhysicalDeviceFloatControlsProperties floats{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES};
};

/// Those that Lanewise has a use for.
Extensions offered_extensions(const Driver& vk, VkPhysicalDevice physical) {
  std::uint32_t count = 0;
  check(vk.vkEnumerateDeviceExtensionProperties(physical, nullptr, &count, nullptr),
        "list extensions");
  std::vector<VkExtensionProperties> extensions(count);
  check(vk.vkEnumerateDeviceExtensionProperties(physical, nullptr, &count, extensions.data()),
        "list extensions");
  Extensions wanted = {VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME,
                       VK_KHR_SHADER_BFLOAT16_EXTENSION_NAME};
  std::erase_if(wanted, [&](std::string_view name) {
    return std::ranges::none_of(extensions, [&](const VkExtensionProperties& extension) {
      return name == extension.extensionName;
    });
  });
  return wanted;
}

/// With the memory model on, other modules' atomics need its device scope.
bool has_matrices(const Features& offered) {
  return offered.matrix.cooperativeMatrix && offered.v12.vulkanMemoryModel &&
         offered.v12.vulkanMemoryModelDeviceScope;
}

/// Robust buffer access stays off: it costs speed, and kernels check their own indices.
void choose(const Features& offered, Features& chosen) {
  chosen.core.features.shaderInt16 = offered.core.features.shaderInt16;
  chosen.core.features.shaderInt64 = offered.core.features.shaderInt64;
  chosen.core.features.shaderFloat64 = offered.core.features.shaderFloat64;
  chosen.v11.storageBuffer16BitAccess = offered.v11.storageBuffer16BitAccess;
  chosen.v12.storageBuffer8BitAccess = offered.v12.storageBuffer8BitAccess;
  chosen.v12.shaderInt8 = offered.v12.shaderInt8;
  chosen.v12.shaderFloat16 = offered.v12.shaderFloat16;
  chosen.v13.shaderIntegerDotProduct = offered.v13.shaderIntegerDotProduct;
  chosen.v13.subgroupSizeControl = offered.v13.subgroupSizeControl;
  chosen.v13.computeFullSubgroups = offered.v13.computeFullSubgroups;
  if (has_matrices(offered)) {
    chosen.matrix.cooperativeMatrix = VK_TRUE;
    chosen.v12.vulkanMemoryModel = VK_TRUE;
    chosen.v12.vulkanMemoryModelDeviceScope = VK_TRUE;
    chosen.bfloat.shaderBFloat16Type = offered.bfloat.shaderBFloat16Type;
    chosen.bfloat.shaderBFloat16CooperativeMatrix = offered.bfloat.shaderBFloat16CooperativeMatrix;
  }
}

/// The size that every pipeline can be held to, or 0.
std::uint32_t exact_subgroup_size(const Features& features, const Properties& properties) {
  constexpr VkSubgroupFeatureFlags kNeeded =
      VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  if (!(properties.subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) ||
      (properties.subgroups.supportedOperations & kNeeded) != kNeeded ||
      !features.v13.computeFullSubgroups) {
    return 0;
  }
  const auto& sizes = properties.sizes;
  const bool can_choose = features.v13.subgroupSizeControl &&
                          (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
  if (sizes.minSubgroupSize != sizes.maxSubgroupSize && !can_choose) return 0;
  return std::clamp(kPreferredSubgroupSize, sizes.minSubgroupSize, sizes.maxSubgroupSize);
}

Capabilities capabilities_of(const Features& features, const Properties& properties) {
  const VkPhysicalDeviceFeatures& core = features.core.features;
  const std::uint32_t subgroup_size = exact_subgroup_size(features, properties);
  Capabilities result;
  result.api = Api::Vulkan;
  result.set(Feature::GlobalViews);
  result.set(Feature::F16, features.v12.shaderFloat16);
  result.set(Feature::F16Controls, features.v12.shaderFloat16 &&
                                       properties.floats.shaderRoundingModeRTEFloat16 &&
                                       properties.floats.shaderDenormPreserveFloat16 &&
                                       properties.floats.shaderSignedZeroInfNanPreserveFloat16);
  result.set(Feature::Int64, core.shaderInt64);
  // Float controls are asked for at every width that a module uses.
  result.set(Feature::Float64,
             core.shaderFloat64 && (properties.floats.shaderSignedZeroInfNanPreserveFloat64 ||
                                    !properties.floats.shaderSignedZeroInfNanPreserveFloat32));
  result.set(Feature::Storage8, features.v12.storageBuffer8BitAccess && features.v12.shaderInt8);
  result.set(Feature::Storage16, features.v11.storageBuffer16BitAccess && core.shaderInt16);
  result.set(Feature::Dot4, features.v13.shaderIntegerDotProduct);
  result.set(Feature::Subgroups, subgroup_size != 0);
  result.set(Feature::FloatControls, properties.floats.shaderSignedZeroInfNanPreserveFloat32);

  const VkPhysicalDeviceLimits& limits = properties.core.properties.limits;
  constexpr std::uint32_t kLargestIndex = std::numeric_limits<std::int32_t>::max();
  result.limits = {
      .threads = std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
      .shared_bytes = limits.maxComputeSharedMemorySize,
      .buffers = std::min({limits.maxPerStageDescriptorStorageBuffers,
                           limits.maxDescriptorSetStorageBuffers, Queue::kMostBindings}),
      .buffer_bytes = limits.maxStorageBufferRange / 16 * 16,
      .grid_x = std::min(limits.maxComputeWorkGroupCount[0], kLargestIndex),
      .grid_yz = std::min(
          {limits.maxComputeWorkGroupCount[1], limits.maxComputeWorkGroupCount[2], kLargestIndex}),
      .subgroup_size = subgroup_size};
  return result;
}

}  // namespace

Context::Context(const Driver& driver, VkPhysicalDevice physical, std::uint32_t queue_family)
    : vk(driver), queue_family(queue_family) {
  const Properties properties(vk, physical);
  Extensions extensions = offered_extensions(vk, physical);
  Features offered(properties.version(), extensions);
  vk.vkGetPhysicalDeviceFeatures2(physical, &offered.core);
  if (!has_matrices(offered)) extensions.clear();
  Features chosen(properties.version(), extensions);
  choose(offered, chosen);

  name = properties.core.properties.deviceName;
  capabilities = capabilities_of(chosen, properties);
  if (has_matrices(chosen) && capabilities.has(Feature::Subgroups)) {
    capabilities.matrices =
        list_matrices(vk, physical,
                      {.int8 = chosen.v12.shaderInt8 != 0,
                       .float16 = chosen.v12.shaderFloat16 != 0,
                       .bfloat16 = chosen.bfloat.shaderBFloat16Type &&
                                   chosen.bfloat.shaderBFloat16CooperativeMatrix});
  }
  capabilities.set(Feature::CoopMat, !capabilities.matrices.empty());
  vk.vkGetPhysicalDeviceMemoryProperties(physical, &memory);
  const VkMemoryHeap largest_heap = std::ranges::max(
      std::span(memory.memoryHeaps, memory.memoryHeapCount), {}, &VkMemoryHeap::size);
  largest_allocation = std::min(properties.allocations.maxMemoryAllocationSize, largest_heap.size);
  push_constant_bytes = properties.core.properties.limits.maxPushConstantsSize;
  subgroup_size_varies = capabilities.has(Feature::Subgroups) &&
                         properties.sizes.minSubgroupSize != properties.sizes.maxSubgroupSize;
  if (subgroup_size_varies) {
    Limits& limits = capabilities.limits;
    limits.threads = std::min(limits.threads,
                              limits.subgroup_size * properties.sizes.maxComputeWorkgroupSubgroups);
  }

  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = &chosen.core,
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<std::uint32_t>(extensions.size()),
      .ppEnabledExtensionNames = extensions.data()};
  VkDevice handle = nullptr;
  check(vk.vkCreateDevice(physical, &info, nullptr, &handle), "open " + name);
  owned_device =
      own(handle, [destroy = vk.vkDestroyDevice](VkDevice last) { destroy(last, nullptr); });
}

}  // namespace lanewise::runtime::vulkan
