// The CUDA driver, opened at run time, and one device's primary context.
#pragma once

#include <cuda.h>

#include <string_view>

#include "runtime/library.h"
#include "runtime/owned.h"

// cuda.h renames many of these by macros (cuMemAlloc is cuMemAlloc_v2), members included.
// clang-format off
#define LANEWISE_CUDA_FUNCTIONS(X)                                                                 \
  X(cuCtxGetCurrent) X(cuCtxPopCurrent) X(cuCtxPushCurrent) X(cuCtxSynchronize) X(cuDeviceGet)     \
  X(cuDeviceGetAttribute) X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDevicePrimaryCtxRelease)      \
  X(cuDevicePrimaryCtxRetain) X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord)                  \
  X(cuFuncSetAttribute) X(cuGetErrorName) X(cuGetErrorString) X(cuGraphRetainUserObject) X(cuInit) \
  X(cuLaunchKernelEx) X(cuMemAlloc) X(cuMemFree) X(cuMemcpyDtoDAsync) X(cuMemcpyDtoH)              \
  X(cuMemcpyHtoDAsync) X(cuMemsetD8Async) X(cuModuleGetFunction) X(cuModuleLoadData)               \
  X(cuModuleUnload) X(cuStreamGetCaptureInfo) X(cuStreamSynchronize) X(cuStreamWaitEvent)          \
  X(cuThreadExchangeStreamCaptureMode) X(cuUserObjectCreate) X(cuUserObjectRelease)                \
  X(cuTensorMapEncodeTiled) X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamBeginCapture)           \
  X(cuStreamEndCapture) X(cuGraphDestroy) X(cuGraphInstantiate) X(cuGraphLaunch)                   \
  X(cuGraphExecDestroy)
// clang-format on

namespace lanewise::runtime::cuda {

struct Driver {
  /// Throws a DeviceError that says what to install.
  Driver();

  /// Throws DeviceError unless `result` is success. `action` completes "CUDA could not ...".
  void check(CUresult result, std::string_view action) const;

  Library library;
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a member's name.
#define LANEWISE_DECLARE(name) decltype(&::name) name = nullptr;
  LANEWISE_CUDA_FUNCTIONS(LANEWISE_DECLARE)
#undef LANEWISE_DECLARE
};

/// The primary context, which the CUDA runtime and so PyTorch use too.
struct Context {
  Context(const Driver& driver, CUdevice device);

  const Driver& cu;
  Owned<CUcontext> handle;
};

/// Makes a context current, and then restores the caller's.
class CurrentContext {
 public:
  explicit CurrentContext(const Context& context);
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext();

 private:
  const Driver& cu_;
  bool pushed_ = false;
};

/// Lets this thread allocate memory and load code while a graph is being captured, which CUDA
/// otherwise takes for a mistake. Neither becomes part of the graph.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& cu) : cu_(cu) {
    cu_.cuThreadExchangeStreamCaptureMode(&mode_);
  }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cu_.cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  const Driver& cu_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace lanewise::runtime::cuda
