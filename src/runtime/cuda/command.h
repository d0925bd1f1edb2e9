// Keeping the uses of Lanewise's own memory in order, on whichever streams they come.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "runtime/cuda/driver.h"
#include "runtime/pool.h"

namespace lanewise::runtime::cuda {

/// Drop it with its context current and no command left on it.
struct DeviceBlock : Block {
  ~DeviceBlock() override {
    if (!drivers_are_gone()) free(address);
  }

  decltype(&::cuMemFree) free = nullptr;
  /// The stream of its last use. If that is not the default one it may have been destroyed since,
  /// so `done` was recorded there at once.
  std::optional<CUstream> stream;
  Owned<CUevent> done;
};

/// Surrounds one command on a stream. Its buffers' earlier uses come first, and later ones after.
/// If the stream is being captured, the graph instead holds the buffers for as long as it lives;
/// its launches are for the caller to order, as is any use of memory that Lanewise only wraps.
class Command {
 public:
  /// `order` guards the blocks' records.
  Command(const Context& context, std::mutex& order, Stream stream,
          std::span<Buffer* const> buffers);

  CUstream stream() const { return stream_; }
  bool is_captured() const { return graph_ != nullptr; }

  /// Keeps `object` alive as long as the graph is. Dropping it must not call CUDA.
  void retain(std::shared_ptr<void> object) const;
  /// Call it once the command is queued.
  void end() const;

 private:
  void await(DeviceBlock& block) const;
  void record(DeviceBlock& block, CUstream stream) const;

  const Driver& cu_;
  CurrentContext current_;
  std::unique_lock<std::mutex> lock_;
  CUstream stream_;
  std::span<Buffer* const> buffers_;
  CUgraph graph_ = nullptr;
};

/// The driver's handle, which is null for the default stream by either of its names.
CUstream handle_of(Stream stream);

/// The graph that `stream` is being captured into, or null. A context must be current.
CUgraph capturing_graph(const Driver& cu, CUstream stream);

}  // namespace lanewise::runtime::cuda
