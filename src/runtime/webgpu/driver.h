// wgpu-native, opened at run time, and one open device.
//
// That library aborts the process on an error that no callback takes, and on submitting an invalid
// command buffer. So every device has a callback, and every call that may fail is followed by
// `check`. It calls callbacks on the calling thread, before the call that causes them returns.
#pragma once

#include <webgpu.h>
#include <wgpu.h>

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "runtime/library.h"
#include "runtime/owned.h"

// WebGPU's structs are meant to be zero wherever they are not named.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

// clang-format off
#define LANEWISE_WEBGPU_FUNCTIONS(X)                                                               \
  X(wgpuAdapterGetInfo) X(wgpuAdapterGetLimits) X(wgpuAdapterHasFeature)                           \
  X(wgpuAdapterInfoFreeMembers) X(wgpuAdapterRelease) X(wgpuAdapterRequestDevice)                  \
  X(wgpuBindGroupLayoutRelease) X(wgpuBindGroupRelease) X(wgpuBufferGetConstMappedRange)           \
  X(wgpuBufferMapAsync) X(wgpuBufferRelease) X(wgpuBufferUnmap) X(wgpuCommandBufferRelease)        \
  X(wgpuCommandEncoderBeginComputePass) X(wgpuCommandEncoderClearBuffer)                           \
  X(wgpuCommandEncoderCopyBufferToBuffer) X(wgpuCommandEncoderFinish) X(wgpuCommandEncoderRelease) \
  X(wgpuComputePassEncoderDispatchWorkgroups) X(wgpuComputePassEncoderEnd)                         \
  X(wgpuComputePassEncoderRelease) X(wgpuComputePassEncoderSetBindGroup)                           \
  X(wgpuComputePassEncoderSetPipeline) X(wgpuComputePipelineRelease) X(wgpuCreateInstance)         \
  X(wgpuDeviceCreateBindGroup) X(wgpuDeviceCreateBindGroupLayout) X(wgpuDeviceCreateBuffer)        \
  X(wgpuDeviceCreateCommandEncoder) X(wgpuDeviceCreateComputePipeline)                             \
  X(wgpuDeviceCreatePipelineLayout) X(wgpuDeviceCreateShaderModuleTrusted) X(wgpuDeviceGetQueue)   \
  X(wgpuDevicePoll) X(wgpuDeviceRelease) X(wgpuInstanceEnumerateAdapters) X(wgpuInstanceRelease)   \
  X(wgpuPipelineLayoutRelease) X(wgpuQueueRelease) X(wgpuQueueSubmitForIndex)                      \
  X(wgpuQueueWriteBuffer) X(wgpuShaderModuleRelease)
// clang-format on

namespace lanewise::runtime::webgpu {

std::string text_of(WGPUStringView view);
inline WGPUStringView view_of(const std::string& text) { return {text.data(), text.size()}; }

struct Driver {
  /// Throws a DeviceError that says what to install.
  Driver();

  Library library;
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name.
#define LANEWISE_DECLARE(name) decltype(&::name) name = nullptr;
  LANEWISE_WEBGPU_FUNCTIONS(LANEWISE_DECLARE)
#undef LANEWISE_DECLARE
  Owned<WGPUInstance> instance;
};

/// What callbacks have reported: for each thread, the first message since it last took one.
class Messages {
 public:
  void add(std::string message);
  /// Each gives an empty string if there is none.
  std::string take_own();
  std::string any();

 private:
  std::mutex mutex_;
  std::map<std::thread::id, std::string> messages_;
};

/// A device with its adapter's full limits. Each thread sees the errors of its own calls.
class Context {
 public:
  Context(const Driver& driver, WGPUAdapter adapter);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  WGPUDevice device() const { return device_.get(); }
  bool has_subgroups() const { return has_subgroups_; }
  bool has_f16() const { return has_f16_; }
  const WGPULimits& limits() const { return limits_; }

  /// Throws DeviceError if a call has failed since the last check, or if the device is lost.
  /// `action` completes "WebGPU could not ...".
  void check(std::string_view action);

  /// Owns what a call has just made, and checks that call.
  template <typename Handle>
  Owned<Handle> adopt(Handle handle, void (*release)(Handle), std::string_view action) {
    Owned<Handle> owned = own(handle, release);
    check(action);
    return owned;
  }

  /// Null if the memory cannot be had.
  Owned<WGPUBuffer> try_create_buffer(std::size_t bytes, WGPUBufferUsage usage);
  Owned<WGPUBuffer> create_buffer(std::size_t bytes, WGPUBufferUsage usage);

  const Driver& wgpu;

 private:
  bool has_subgroups_;
  bool has_f16_;
  WGPULimits limits_{};
  Messages errors_;
  Messages loss_;
  Owned<WGPUDevice> device_;
};

}  // namespace lanewise::runtime::webgpu
