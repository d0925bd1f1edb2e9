#include "runtime/webgpu/driver.h"

#include <fmt/format.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "lanewise/error.h"
#include "runtime/pool.h"

namespace lanewise::runtime::webgpu {
namespace {

/// Enumerations and structs change from one major version to the next.
constexpr std::uint32_t kMajorVersion = 29;
constexpr std::string_view kAdvice =
    "Install it with `pip install \"lanewise[webgpu]\"`, or put the folder of wgpu-native 29 in "
    "LANEWISE_LIBRARY_PATH.";

/// Asking for the standard feature succeeds and enables nothing.
const auto kSubgroups = static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup);

template <typename Reason>
void keep(const WGPUDevice* /*device*/, Reason /*reason*/, WGPUStringView message, void* kept,
          void* /*unused*/) {
  static_cast<Messages*>(kept)->add(text_of(message));
}

}  // namespace

std::string text_of(WGPUStringView view) {
  if (view.data == nullptr) return {};
  return view.length == WGPU_STRLEN ? std::string(view.data) : std::string(view.data, view.length);
}

// The first message explains those that follow from it.
void Messages::add(std::string message) {
  const std::lock_guard lock(mutex_);
  messages_.try_emplace(std::this_thread::get_id(),
                        message.empty() ? "no reason was given" : std::move(message));
}

std::string Messages::take_own() {
  const std::lock_guard lock(mutex_);
  const auto own = messages_.extract(std::this_thread::get_id());
  return own ? own.mapped() : "";
}

std::string Messages::any() {
  const std::lock_guard lock(mutex_);
  return messages_.empty() ? "" : messages_.begin()->second;
}

Driver::Driver() : library({"libwgpu_native-release.so", "libwgpu_native.so"}, kAdvice) {
  decltype(&::wgpuGetVersion) version = nullptr;
  library.load(version, "wgpuGetVersion");
  if (version() >> 24 != kMajorVersion) {
    throw DeviceError(fmt::format("the wgpu-native in {} has version {}, not {}. {}",
                                  library.folder(), version() >> 24, kMajorVersion, kAdvice));
  }
#define LANEWISE_LOAD(name) library.load(name, #name);
  LANEWISE_WEBGPU_FUNCTIONS(LANEWISE_LOAD)
#undef LANEWISE_LOAD
  WGPUInstanceExtras extras{.chain = {.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras)},
                            .backends = WGPUInstanceBackend_Primary,
                            .flags = WGPUInstanceFlag_DiscardHalLabels};
  const WGPUInstanceDescriptor descriptor{.nextInChain = &extras.chain};
  instance = own(wgpuCreateInstance(&descriptor), wgpuInstanceRelease);
  if (!instance) throw DeviceError("wgpu-native could not start. Check the GPU's Vulkan driver.");
}

Context::Context(const Driver& driver, WGPUAdapter adapter)
    : wgpu(driver),
      has_subgroups_(wgpu.wgpuAdapterHasFeature(adapter, kSubgroups) != 0),
      has_f16_(wgpu.wgpuAdapterHasFeature(adapter, WGPUFeatureName_ShaderF16) != 0) {
  wgpu.wgpuAdapterGetLimits(adapter, &limits_);
  std::vector<WGPUFeatureName> features;
  if (has_subgroups_) features.push_back(kSubgroups);
  if (has_f16_) features.push_back(WGPUFeatureName_ShaderF16);
  const WGPUDeviceDescriptor descriptor{
      .requiredFeatureCount = features.size(),
      .requiredFeatures = features.data(),
      .requiredLimits = &limits_,
      .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous,
                                 .callback = keep<WGPUDeviceLostReason>,
                                 .userdata1 = &loss_},
      .uncapturedErrorCallbackInfo = {.callback = keep<WGPUErrorType>, .userdata1 = &errors_}};
  const auto receive = [](WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message,
                          void* context, void* /*unused*/) {
    auto& self = *static_cast<Context*>(context);
    if (status == WGPURequestDeviceStatus_Success) {
      self.device_ = own(device, self.wgpu.wgpuDeviceRelease);
    } else {
      self.errors_.add(text_of(message));
    }
  };
  wgpu.wgpuAdapterRequestDevice(
      adapter, &descriptor,
      {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = receive, .userdata1 = this});
  if (!device_) {
    throw DeviceError(fmt::format("WebGPU could not open its device: {}", errors_.take_own()));
  }
}

void Context::check(std::string_view action) {
  if (const std::string loss = loss_.any(); !loss.empty()) {
    throw DeviceError(fmt::format(
        "WebGPU could not {}: the device was lost ({}). Restart the process.", action, loss));
  }
  if (const std::string error = errors_.take_own(); !error.empty()) {
    throw DeviceError(fmt::format("WebGPU could not {}: {}", action, error));
  }
}

Owned<WGPUBuffer> Context::try_create_buffer(std::size_t bytes, WGPUBufferUsage usage) {
  if (bytes > limits_.maxBufferSize) return nullptr;
  const WGPUBufferDescriptor descriptor{.usage = usage, .size = bytes};
  Owned<WGPUBuffer> buffer =
      own(wgpu.wgpuDeviceCreateBuffer(device(), &descriptor), wgpu.wgpuBufferRelease);
  const bool failed = !errors_.take_own().empty();
  check("allocate memory");
  return failed ? nullptr : buffer;
}

Owned<WGPUBuffer> Context::create_buffer(std::size_t bytes, WGPUBufferUsage usage) {
  Owned<WGPUBuffer> buffer = try_create_buffer(bytes, usage);
  if (!buffer) throw allocation_error("the WebGPU device", bytes);
  return buffer;
}

}  // namespace lanewise::runtime::webgpu
