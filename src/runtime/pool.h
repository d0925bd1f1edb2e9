// Reuse of device memory. Drivers take longer to allocate than most kernels take to run.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>

#include "lanewise/error.h"
#include "runtime/backend.h"

namespace lanewise::runtime {

/// Memory from a driver. Each API adds its handles, and what it needs to order the block's uses:
/// that outlives any one buffer, so a block may be reused while commands on it are still queued.
struct Block {
  virtual ~Block() = default;

  std::size_t capacity = 0;
  std::uintptr_t address = 0;
};

/// The blocks that no buffer uses. Threads may share one.
class Pool {
 public:
  using Blocks = std::multimap<std::size_t, std::unique_ptr<Block>>;

  /// `bytes` rounded up to a multiple of 256, and coarsely enough for near sizes to share blocks.
  static std::size_t capacity_for(std::size_t bytes);

  /// Of the `suitable` blocks of this capacity, the one that has been idle longest; or null.
  std::unique_ptr<Block> take(std::size_t capacity,
                              const std::function<bool(const Block&)>& suitable = {});
  /// How many blocks of this capacity lie idle, up to `most`.
  std::size_t count(std::size_t capacity, std::size_t most) const;
  /// Calls no driver, so it is safe in a destructor and in a driver's callback.
  void give(std::unique_ptr<Block> block);

  /// Whether so much lies idle that it should go back to the driver.
  bool is_overfull() const;
  /// Hands over every block; dropping them frees their memory.
  Blocks drain();

 private:
  mutable std::mutex mutex_;
  Blocks idle_;
  std::size_t idle_bytes_ = 0;
};

/// A buffer whose block returns to its pool.
class PooledBuffer : public Buffer {
 public:
  PooledBuffer(std::size_t bytes, std::unique_ptr<Block> block, Pool& pool);
  ~PooledBuffer() override;

  Block& block() const { return *block_; }

 private:
  std::unique_ptr<Block> block_;
  Pool& pool_;
};

/// The block of a buffer that is known to be pooled, as its API's type.
template <typename ApiBlock>
ApiBlock& block_of(Buffer& buffer) {
  return static_cast<ApiBlock&>(static_cast<PooledBuffer&>(buffer).block());
}

DeviceError allocation_error(std::string_view device, std::size_t bytes);

}  // namespace lanewise::runtime
