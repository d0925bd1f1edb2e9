#include "runtime/vulkan/driver.h"

#include <fmt/format.h>

#include "lanewise/error.h"

namespace lanewise::runtime::vulkan {
namespace {

std::string describe(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "the device is out of memory";
    case VK_ERROR_DEVICE_LOST:
      return "the device was lost, perhaps to a kernel that ran too long. Restart the process";
    case VK_ERROR_INITIALIZATION_FAILED:
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return "no driver works here. Install your GPU's Vulkan driver, or Mesa's for the CPU "
             "(mesa-vulkan-drivers on Debian and Ubuntu)";
    case VK_ERROR_LAYER_NOT_PRESENT:
      return "a layer that VK_INSTANCE_LAYERS names does not load. Install it, or unset that";
    default:
      return fmt::format("VkResult {}", static_cast<int>(result));
  }
}

}  // namespace

void check(VkResult result, std::string_view action) {
  if (result == VK_SUCCESS) return;
  throw DeviceError(fmt::format("Vulkan could not {}: {}.", action, describe(result)));
}

Driver::Driver()
    : library({"libvulkan.so.1"},
              "Install the Vulkan loader and a driver (on Debian and Ubuntu: libvulkan1, and your "
              "GPU's driver or mesa-vulkan-drivers).") {
#define LANEWISE_LOAD(name) library.load(name, #name);
  LANEWISE_VULKAN_FUNCTIONS(LANEWISE_LOAD)
#undef LANEWISE_LOAD
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "Lanewise",
                                      .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
  VkInstance handle = nullptr;
  check(vkCreateInstance(&info, nullptr, &handle), "start");
  instance =
      own(handle, [destroy = vkDestroyInstance](VkInstance last) { destroy(last, nullptr); });
}

}  // namespace lanewise::runtime::vulkan
