#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/pool.h"
#include "runtime/vulkan/driver.h"

namespace lanewise::runtime::vulkan {

/// Memory from the driver, and one buffer over all of it.
struct Allocation {
  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> buffer;
  std::byte* mapped = nullptr;  ///< Null for device memory.
};

/// Coherent host memory for transfers, mapped. Throws DeviceError if there is none to be had.
std::shared_ptr<Allocation> allocate_staging(const Context& context, std::size_t bytes);

struct DeviceBlock : Block {
  VkBuffer buffer() const { return allocation->buffer.get(); }

  std::shared_ptr<Allocation> allocation;
  VkDeviceSize offset = 0;
  /// The queue's epochs, which barriers separate, in which this was last used and last written.
  std::uint64_t used_in = 0;
  std::uint64_t written_in = 0;
};

/// Makes blocks of device-local memory. Small ones are cut from a slab, which is freed with the
/// last of them, because some drivers allow only 4096 allocations.
class BlockSource {
 public:
  explicit BlockSource(const Context& context) : context_(context) {}

  /// Null if the memory cannot be had.
  std::unique_ptr<DeviceBlock> make(std::size_t capacity);

 private:
  const Context& context_;
  std::shared_ptr<Allocation> slab_;
  std::size_t slab_used_ = 0;
};

}  // namespace lanewise::runtime::vulkan
