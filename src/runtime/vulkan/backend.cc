// Vulkan's devices behind the Backend interface.
#include "runtime/backend.h"

#include <optional>

#include "lanewise/error.h"
#include "runtime/queued_backend.h"
#include "runtime/vulkan/driver.h"
#include "runtime/vulkan/memory.h"
#include "runtime/vulkan/pipeline.h"
#include "runtime/vulkan/queue.h"

namespace lanewise::runtime {
namespace vulkan {
namespace {

struct OpenDevice : Context {
  using Module = std::optional<Words>;
  using Pipeline = std::shared_ptr<vulkan::Pipeline>;
  using Context::Context;

  std::unique_ptr<Block> make_block(std::size_t capacity) { return blocks.make(capacity); }
  static Module compile(const Plan& plan) { return words_of(plan); }
  Pipeline compile(const Module& module, const Plan& plan, const Launch& launch) const {
    return create_pipeline(*this, module.value(), plan, launch);
  }

  BlockSource blocks{*this};
  Queue queue{*this};
};

std::optional<std::uint32_t> compute_family(const Driver& vk, VkPhysicalDevice physical) {
  std::uint32_t count = 0;
  vk.vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vk.vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families.data());
  for (std::uint32_t i = 0; i < count; ++i) {
    if ((families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0) return i;
  }
  return std::nullopt;
}

DeviceClass class_of(VkPhysicalDeviceType type) {
  switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
      return DeviceClass::Discrete;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
      return DeviceClass::Integrated;
    case VK_PHYSICAL_DEVICE_TYPE_CPU:
      return DeviceClass::Software;
    default:
      return DeviceClass::Other;
  }
}

}  // namespace
}  // namespace vulkan

std::vector<Listing> list_vulkan() {
  using namespace vulkan;
  const auto vk = std::make_shared<const Driver>();
  std::uint32_t count = 0;
  check(vk->vkEnumeratePhysicalDevices(vk->instance.get(), &count, nullptr), "list devices");
  std::vector<VkPhysicalDevice> physicals(count);
  check(vk->vkEnumeratePhysicalDevices(vk->instance.get(), &count, physicals.data()),
        "list devices");

  std::vector<Listing> listings;
  for (VkPhysicalDevice physical : physicals) {
    VkPhysicalDeviceProperties properties{};
    vk->vkGetPhysicalDeviceProperties(physical, &properties);
    const std::optional<std::uint32_t> family = compute_family(*vk, physical);
    // Version 1.1 is the first to take SPIR-V 1.3.
    if (!family || properties.apiVersion < VK_API_VERSION_1_1) continue;
    listings.push_back(
        {properties.deviceName, class_of(properties.deviceType),
         [=] { return std::make_unique<QueuedBackend<OpenDevice>>(*vk, physical, *family); }});
  }
  if (listings.empty()) {
    throw DeviceError(
        "no driver offers Vulkan 1.1 with a compute queue. Install your GPU's Vulkan driver, or "
        "Mesa's for the CPU (mesa-vulkan-drivers on Debian and Ubuntu).");
  }
  return listings;
}

}  // namespace lanewise::runtime
