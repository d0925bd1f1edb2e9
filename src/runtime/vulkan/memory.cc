#include "runtime/vulkan/memory.h"

#include <initializer_list>
#include <optional>

namespace lanewise::runtime::vulkan {
namespace {

constexpr std::size_t kSlabBytes = std::size_t{8} << 20;
constexpr std::size_t kLargestSlabBlock = kSlabBytes / 8;

/// Drivers list a plain type before one with more properties, so device memory is not taken from
/// the small window that the host can see.
std::optional<std::uint32_t> find_type(const Context& context, std::uint32_t allowed,
                                       std::initializer_list<VkMemoryPropertyFlags> choices) {
  for (const VkMemoryPropertyFlags wanted : choices) {
    for (std::uint32_t type = 0; type < context.memory.memoryTypeCount; ++type) {
      const VkMemoryPropertyFlags flags = context.memory.memoryTypes[type].propertyFlags;
      if ((allowed >> type & 1) != 0 && (flags & wanted) == wanted) return type;
    }
  }
  return std::nullopt;
}

/// Null if the memory cannot be had.
std::shared_ptr<Allocation> allocate(const Context& context, std::size_t bytes,
                                     std::initializer_list<VkMemoryPropertyFlags> choices) {
  if (bytes > context.largest_allocation) return nullptr;
  const Driver& vk = context.vk;
  const VkBufferCreateInfo buffer_info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                       .size = bytes,
                                       .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                                VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                                VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  VkBuffer buffer = nullptr;
  if (vk.vkCreateBuffer(context.device(), &buffer_info, nullptr, &buffer) != VK_SUCCESS) {
    return nullptr;
  }
  auto allocation = std::make_shared<Allocation>();
  allocation->buffer = context.adopt(buffer, vk.vkDestroyBuffer);

  VkMemoryRequirements needs{};
  vk.vkGetBufferMemoryRequirements(context.device(), buffer, &needs);
  const std::optional<std::uint32_t> type = find_type(context, needs.memoryTypeBits, choices);
  if (!type) return nullptr;
  const std::uint32_t heap = context.memory.memoryTypes[*type].heapIndex;
  if (needs.size > context.memory.memoryHeaps[heap].size) return nullptr;
  const VkMemoryAllocateInfo memory_info{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                         .allocationSize = needs.size,
                                         .memoryTypeIndex = *type};
  VkDeviceMemory memory = nullptr;
  if (vk.vkAllocateMemory(context.device(), &memory_info, nullptr, &memory) != VK_SUCCESS) {
    return nullptr;
  }
  allocation->memory = context.adopt(memory, vk.vkFreeMemory);
  if (vk.vkBindBufferMemory(context.device(), buffer, memory, 0) != VK_SUCCESS) return nullptr;
  return allocation;
}

}  // namespace

std::shared_ptr<Allocation> allocate_staging(const Context& context, std::size_t bytes) {
  constexpr VkMemoryPropertyFlags kCoherent =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  std::shared_ptr<Allocation> allocation =
      allocate(context, bytes, {kCoherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, kCoherent});
  if (!allocation) throw allocation_error("the host", bytes);
  void* mapped = nullptr;
  check(context.vk.vkMapMemory(context.device(), allocation->memory.get(), 0, bytes, 0, &mapped),
        "map memory");
  allocation->mapped = static_cast<std::byte*>(mapped);
  return allocation;
}

std::unique_ptr<DeviceBlock> BlockSource::make(std::size_t capacity) {
  auto block = std::make_unique<DeviceBlock>();
  block->capacity = capacity;
  if (capacity > kLargestSlabBlock) {
    block->allocation = allocate(context_, capacity, {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT});
  } else {
    if (!slab_ || slab_used_ + capacity > kSlabBytes) {
      slab_ = allocate(context_, kSlabBytes, {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT});
      slab_used_ = 0;
    }
    // Capacities are multiples of 256, the strictest alignment that a binding may need.
    block->allocation = slab_;
    block->offset = slab_used_;
    slab_used_ += capacity;
  }
  return block->allocation ? std::move(block) : nullptr;
}

}  // namespace lanewise::runtime::vulkan
