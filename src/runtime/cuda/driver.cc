#include "runtime/cuda/driver.h"

#include <fmt/format.h>

#include "lanewise/error.h"

namespace lanewise::runtime::cuda {
namespace {

constexpr std::string_view kAdvice =
    "CUDA needs an NVIDIA GPU and its driver, version 580 or later. Install that, or use "
    "\"vulkan\" or \"webgpu\".";

}  // namespace

Driver::Driver() : library({"libcuda.so.1"}, kAdvice) {
  // The second macro lets cuda.h rename a function before it becomes text.
#define LANEWISE_QUOTE(name) #name
#define LANEWISE_LOAD(name) library.load(name, LANEWISE_QUOTE(name));
  LANEWISE_CUDA_FUNCTIONS(LANEWISE_LOAD)
#undef LANEWISE_LOAD
#undef LANEWISE_QUOTE
  try {
    check(cuInit(0), "start");
  } catch (const DeviceError& error) {
    throw DeviceError(fmt::format("{} {}", error.what(), kAdvice));
  }
}

void Driver::check(CUresult result, std::string_view action) const {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  const char* text = nullptr;
  if (cuGetErrorName(result, &name) != CUDA_SUCCESS ||
      cuGetErrorString(result, &text) != CUDA_SUCCESS) {
    throw DeviceError(
        fmt::format("CUDA could not {}: error {}.", action, static_cast<int>(result)));
  }
  throw DeviceError(fmt::format("CUDA could not {}: {} ({}).", action, text, name));
}

Context::Context(const Driver& driver, CUdevice device) : cu(driver) {
  CUcontext primary = nullptr;
  cu.check(cu.cuDevicePrimaryCtxRetain(&primary, device), "open the device");
  handle = own(primary, [release = cu.cuDevicePrimaryCtxRelease, device](CUcontext /*last*/) {
    release(device);
  });
}

CurrentContext::CurrentContext(const Context& context) : cu_(context.cu) {
  CUcontext current = nullptr;
  cu_.check(cu_.cuCtxGetCurrent(&current), "find the current context");
  if (current == context.handle.get()) return;
  cu_.check(cu_.cuCtxPushCurrent(context.handle.get()), "switch to the device");
  pushed_ = true;
}

CurrentContext::~CurrentContext() {
  CUcontext popped = nullptr;
  if (pushed_) cu_.cuCtxPopCurrent(&popped);
}

}  // namespace lanewise::runtime::cuda
