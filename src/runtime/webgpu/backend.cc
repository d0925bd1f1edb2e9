// wgpu-native's adapters behind the Backend interface.
#include "runtime/backend.h"

#include <algorithm>
#include <array>
#include <utility>

#include "lanewise/error.h"
#include "runtime/queued_backend.h"
#include "runtime/webgpu/driver.h"
#include "runtime/webgpu/pipeline.h"
#include "runtime/webgpu/queue.h"
#include "runtime/webgpu/subgroups.h"

namespace lanewise::runtime {
namespace webgpu {
namespace {

/// NVIDIA and Apple. Other GPUs' drivers choose a subgroup size for each shader, and WebGPU has no
/// way to ask for one.
constexpr std::array<std::uint32_t, 2> kVendorsWithOneSubgroupSize = {0x10DE, 0x106B};

Capabilities capabilities_of(const Context& context) {
  const WGPULimits& limits = context.limits();
  Capabilities result;
  result.api = Api::WebGpu;
  result.set(Feature::F16, context.has_f16());
  result.set(Feature::Dot4);
  const std::uint64_t buffer_bytes =
      std::min(limits.maxStorageBufferBindingSize, limits.maxBufferSize);
  result.limits = {.threads = std::min(limits.maxComputeInvocationsPerWorkgroup,
                                       limits.maxComputeWorkgroupSizeX),
                   .shared_bytes = limits.maxComputeWorkgroupStorageSize,
                   .buffers = std::min(limits.maxStorageBuffersPerShaderStage,
                                       limits.maxBindingsPerBindGroup - 1),
                   .buffer_bytes = static_cast<std::int64_t>(buffer_bytes / 16 * 16),
                   .grid_x = limits.maxComputeWorkgroupsPerDimension,
                   .grid_yz = limits.maxComputeWorkgroupsPerDimension};
  return result;
}

struct OpenDevice {
  using Module = Owned<WGPUShaderModule>;
  using Pipeline = webgpu::Pipeline;

  OpenDevice(const Driver& driver, WGPUAdapter adapter, std::string name)
      : name(std::move(name)), context(driver, adapter) {}

  std::unique_ptr<Block> make_block(std::size_t capacity) {
    auto block = std::make_unique<DeviceBlock>();
    block->capacity = capacity;
    block->buffer = context.try_create_buffer(
        capacity, WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst);
    return block->buffer ? std::move(block) : nullptr;
  }
  Module compile(const Plan& plan) { return create_module(context, plan.code); }
  Pipeline compile(const Module& module, const Plan& /*plan*/, const Launch& launch) {
    return create_pipeline(context, module.get(), launch);
  }

  std::string name;
  Context context;
  Capabilities capabilities = capabilities_of(context);
  Queue queue{context, capabilities};
};

class WebGpuBackend : public QueuedBackend<OpenDevice> {
 public:
  WebGpuBackend(const Driver& driver, WGPUAdapter adapter, const std::string& name,
                bool has_one_subgroup_size)
      : QueuedBackend(driver, adapter, name) {
    if (!api_.context.has_subgroups() || !has_one_subgroup_size) return;
    const std::int64_t size = probe_subgroup_size(*this);
    api_.capabilities.limits.subgroup_size = size;
    api_.capabilities.set(Feature::Subgroups, size != 0);
  }

  bool binds_aliases() const override { return false; }
};

DeviceClass class_of(WGPUAdapterType type) {
  switch (type) {
    case WGPUAdapterType_DiscreteGPU:
      return DeviceClass::Discrete;
    case WGPUAdapterType_IntegratedGPU:
      return DeviceClass::Integrated;
    case WGPUAdapterType_CPU:
      return DeviceClass::Software;
    default:
      return DeviceClass::Other;
  }
}

Listing list(const std::shared_ptr<const Driver>& driver, const Owned<WGPUAdapter>& adapter) {
  WGPUAdapterInfo info{};
  driver->wgpuAdapterGetInfo(adapter.get(), &info);
  const std::string name = text_of(info.device);
  const DeviceClass device_class = class_of(info.adapterType);
  const bool has_one_subgroup_size =
      device_class == DeviceClass::Software ||
      std::ranges::count(kVendorsWithOneSubgroupSize, info.vendorID) != 0;
  driver->wgpuAdapterInfoFreeMembers(info);
  return {name, device_class, [=] {
            return std::make_unique<WebGpuBackend>(*driver, adapter.get(), name,
                                                   has_one_subgroup_size);
          }};
}

}  // namespace
}  // namespace webgpu

std::vector<Listing> list_webgpu() {
  const auto driver = std::make_shared<const webgpu::Driver>();
  WGPUInstance instance = driver->instance.get();
  std::vector<WGPUAdapter> adapters(
      driver->wgpuInstanceEnumerateAdapters(instance, nullptr, nullptr));
  if (adapters.empty()) {
    throw DeviceError(
        "wgpu-native finds no adapter. It runs on Vulkan: install the loader and a driver (on "
        "Debian and Ubuntu: libvulkan1, and your GPU's driver or mesa-vulkan-drivers).");
  }
  driver->wgpuInstanceEnumerateAdapters(instance, nullptr, adapters.data());
  std::vector<Listing> listings(adapters.size());
  std::ranges::transform(adapters, listings.begin(), [&](WGPUAdapter adapter) {
    return webgpu::list(driver, own(adapter, driver->wgpuAdapterRelease));
  });
  return listings;
}

}  // namespace lanewise::runtime
