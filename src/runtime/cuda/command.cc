#include "runtime/cuda/command.h"

#include <tuple>
#include <utility>

namespace lanewise::runtime::cuda {

CUstream handle_of(Stream stream) {
  auto* const handle = static_cast<CUstream>(stream.handle);
  return handle == CU_STREAM_LEGACY ? nullptr : handle;
}

CUgraph capturing_graph(const Driver& cu, CUstream stream) {
  if (stream == nullptr) return nullptr;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  cu.check(cu.cuStreamGetCaptureInfo(stream, &status, nullptr, &graph, nullptr, nullptr, nullptr),
           "use the stream");
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
    cu.check(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "use the stream");
  }
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? graph : nullptr;
}

Command::Command(const Context& context, std::mutex& order, Stream stream,
                 std::span<Buffer* const> buffers)
    : cu_(context.cu),
      current_(context),
      lock_(order, std::defer_lock),
      stream_(handle_of(stream)),
      buffers_(buffers),
      graph_(capturing_graph(cu_, stream_)) {
  for (Buffer* buffer : buffers_) {
    auto* pooled = dynamic_cast<PooledBuffer*>(buffer);
    if (pooled == nullptr) continue;
    if (!lock_) lock_.lock();
    if (is_captured()) {
      retain(pooled->shared_from_this());
    } else {
      await(block_of<DeviceBlock>(*pooled));
    }
  }
}

void Command::retain(std::shared_ptr<void> object) const {
  using Held = std::shared_ptr<void>;
  auto held = std::make_unique<Held>(std::move(object));
  CUuserObject user_object = nullptr;
  cu_.check(cu_.cuUserObjectCreate(
                &user_object, held.get(), [](void* last) { delete static_cast<Held*>(last); }, 1,
                CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
            "add a call to the graph");
  std::ignore = held.release();
  const CUresult result =
      cu_.cuGraphRetainUserObject(graph_, user_object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (result != CUDA_SUCCESS) cu_.cuUserObjectRelease(user_object, 1);
  cu_.check(result, "add a call to the graph");
}

void Command::end() const {
  if (!lock_ || is_captured()) return;
  for (Buffer* buffer : buffers_) {
    if (dynamic_cast<PooledBuffer*>(buffer) == nullptr) continue;
    auto& block = block_of<DeviceBlock>(*buffer);
    if (stream_ != nullptr) record(block, stream_);
    block.stream = stream_;
  }
}

void Command::await(DeviceBlock& block) const {
  // The per-thread handle names another stream in each thread.
  if (!block.stream || (*block.stream == stream_ && stream_ != CU_STREAM_PER_THREAD)) return;
  if (*block.stream == nullptr) record(block, nullptr);
  cu_.check(cu_.cuStreamWaitEvent(stream_, block.done.get(), 0), "order two streams");
}

void Command::record(DeviceBlock& block, CUstream stream) const {
  if (!block.done) {
    CUevent event = nullptr;
    cu_.check(cu_.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create an event");
    block.done = own(event, cu_.cuEventDestroy);
  }
  cu_.check(cu_.cuEventRecord(block.done.get(), stream), "order two streams");
}

}  // namespace lanewise::runtime::cuda
