#pragma GCC visibility push(default)
#include "mock_cuda.h"
#pragma GCC visibility pop

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

// NOLINTBEGIN(performance-no-int-to-ptr,bugprone-reserved-identifier)

using Work = std::function<void()>;

struct CUctx_st {};
struct CUfunc_st {
  unsigned shared_bytes = 48 << 10;
};
struct CUmod_st {
  CUfunc_st add;
};
struct CUgraph_st {
  std::vector<Work> work;
  std::vector<std::shared_ptr<void>> objects;
};
struct CUgraphExec_st {
  CUgraph_st graph;
};
struct CUuserObject_st {
  std::shared_ptr<void> object;
};
struct CUstream_st {
  std::deque<Work> work;
  std::size_t queued = 0;
  std::size_t finished = 0;
  CUgraph capture = nullptr;

  void run_until(std::size_t position) {
    while (finished < position) {
      const Work next = std::move(work.front());
      work.pop_front();
      ++finished;
      next();
    }
  }
};
struct CUevent_st {
  CUstream stream = nullptr;
  std::size_t position = 0;
};

namespace {

constexpr int kSharedBytes = 227 << 10;

struct State {
  CUctx_st context;
  mock_cuda::Counts counts;
  /// The default one comes first.
  std::deque<CUstream_st> streams{1};
  /// The streams in the order of their commands.
  std::vector<CUstream> history;
  std::map<CUdeviceptr, std::vector<std::byte>> memory;
  std::size_t bytes_in_use = 0;
  int captures = 0;
};

State state;
thread_local int context_depth = 0;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUstream resolve(CUstream stream) { return stream != nullptr ? stream : &state.streams.front(); }

CUresult enqueue(CUstream handle, Work work) {
  if (context_depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  CUstream stream = resolve(handle);
  if (stream->capture != nullptr) {
    stream->capture->work.push_back(std::move(work));
  } else {
    stream->work.push_back(std::move(work));
    ++stream->queued;
    state.history.push_back(stream);
  }
  return CUDA_SUCCESS;
}

CUresult unsafe_call() {
  if (context_depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  const bool forbidden = state.captures != 0 && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return forbidden ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

void expect_idle() {
  if (context_depth == 0 || state.captures != 0 || !state.history.empty()) ++state.counts.faults;
}

template <typename Result, typename Value>
CUresult give(Result* result, Value value) {
  *result = value;
  return CUDA_SUCCESS;
}

template <typename T = void>
T* host(CUdeviceptr address) {
  return reinterpret_cast<T*>(address);
}

}  // namespace

mock_cuda::Counts mock_cuda::counts() { return state.counts; }

void mock_cuda::replay(CUgraph graph, CUstream stream) {
  ++context_depth;
  for (const Work& work : graph->work) enqueue(stream, work);
  --context_depth;
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult, const char** name) { return give(name, "CUDA_ERROR"); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "the mock refuses"); }
CUresult cuDeviceGetCount(int* count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  std::strncpy(name, "Mock GPU", length);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return give(value, 9);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return give(value, 0);
  if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) return give(value, 132);
  if (attribute != CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return give(value, kSharedBytes);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return give(context, &state.context);
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext* context) {
  return give(context, context_depth != 0 ? &state.context : nullptr);
}
CUresult cuCtxPushCurrent(CUcontext) { return give(&context_depth, context_depth + 1); }
CUresult cuCtxPopCurrent(CUcontext*) { return give(&context_depth, context_depth - 1); }

CUresult cuCtxSynchronize() {
  if (context_depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (state.captures != 0) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  ++state.counts.waits;
  for (; !state.history.empty(); state.history.pop_back()) {
    state.history.back()->run_until(state.history.back()->queued);
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return give(stream, &state.streams.emplace_back());
}

CUresult cuStreamDestroy(CUstream) { return CUDA_SUCCESS; }

CUresult cuStreamSynchronize(CUstream stream) {
  if (resolve(stream)->capture != nullptr) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  ++state.counts.waits;
  resolve(stream)->run_until(resolve(stream)->queued);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) { return give(event, new CUevent_st); }

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ++state.counts.events;
  return give(event, CUevent_st{resolve(stream), resolve(stream)->queued});
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  if (resolve(stream)->capture != nullptr) return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
  return enqueue(stream, [at = *event] { at.stream->run_until(at.position); });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return give(mode, std::exchange(capture_mode, *mode));
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  ++state.captures;
  return give(&stream->capture, new CUgraph_st);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  --state.captures;
  return give(graph, std::exchange(stream->capture, nullptr));
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t*,
                                CUgraph* graph, const CUgraphNode**, const CUgraphEdgeData**,
                                size_t*) {
  *graph = resolve(stream)->capture;
  return give(status,
              *graph != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec* result, CUgraph graph, unsigned long long) {
  if (const CUresult refusal = unsafe_call()) return refusal;
  return give(result, new CUgraphExec_st{*graph});
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  if (resolve(stream)->capture != nullptr) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return enqueue(stream, [graph = executable->graph] {
    for (const Work& work : graph.work) work();
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete executable;
  return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned,
                            unsigned) {
  return give(object, new CUuserObject_st{std::shared_ptr<void>(data, destroy)});
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned) {
  delete object;
  return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned) {
  graph->objects.push_back(object->object);
  return cuUserObjectRelease(object, count);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*,
                                const cuuint64_t*, const cuuint64_t*, const cuuint32_t*,
                                const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (const CUresult refusal = unsafe_call()) return refusal;
  if (state.bytes_in_use + bytes > mock_cuda::kMemoryBytes) return CUDA_ERROR_OUT_OF_MEMORY;
  std::vector<std::byte> memory(bytes, std::byte{0xA5});
  *address = reinterpret_cast<CUdeviceptr>(memory.data());
  state.memory.emplace(*address, std::move(memory));
  state.bytes_in_use += bytes;
  ++state.counts.allocations;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  expect_idle();
  state.bytes_in_use -= state.memory.extract(address).mapped().size();
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return enqueue(stream, [=] { std::memset(host(to), value, bytes); });
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return enqueue(stream, [=] { std::memcpy(host(to), host(from), bytes); });
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return enqueue(stream, [=] { std::memcpy(host(to), from, bytes); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  const CUresult result = enqueue(nullptr, [=] { std::memcpy(to, host(from), bytes); });
  return result != CUDA_SUCCESS ? result : cuStreamSynchronize(nullptr);
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (const CUresult refusal = unsafe_call()) return refusal;
  if (std::string_view(static_cast<const char*>(image)) != "cubin") return CUDA_ERROR_INVALID_IMAGE;
  ++state.counts.modules;
  return give(module, new CUmod_st);
}

CUresult cuModuleUnload(CUmodule module) {
  expect_idle();
  --state.counts.modules;
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return std::string_view(name) == "add" ? give(function, &module->add) : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > kSharedBytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return give(&function->shared_bytes, value);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void**) {
  const unsigned blocks = config->gridDimX;
  const unsigned threads = config->blockDimX;
  CUstream stream = config->hStream;
  if (blocks == 0 || config->sharedMemBytes > function->shared_bytes)
    return CUDA_ERROR_INVALID_VALUE;
  const CUdeviceptr from = *static_cast<CUdeviceptr*>(parameters[0]);
  const CUdeviceptr to = *static_cast<CUdeviceptr*>(parameters[1]);
  const unsigned count = std::min(*static_cast<unsigned*>(parameters[2]), blocks * threads);
  const std::int32_t addend = *static_cast<std::int32_t*>(parameters[3]);
  if (from % 16 != 0 || to % 16 != 0) ++state.counts.faults;
  state.counts.last_launch = stream;
  return enqueue(stream, [=] {
    for (unsigned i = 0; i < count; ++i) {
      host<std::int32_t>(to)[i] = host<std::int32_t>(from)[i] + addend;
    }
  });
}

// NOLINTEND(performance-no-int-to-ptr,bugprone-reserved-identifier)
