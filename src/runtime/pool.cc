#include "runtime/pool.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace lanewise::runtime {
namespace {

constexpr std::size_t kMostIdleBytes = std::size_t{1} << 30;
constexpr std::size_t kFinestStep = 256;
constexpr std::size_t kCoarsestStep = std::size_t{2} << 20;

}  // namespace

std::size_t Pool::capacity_for(std::size_t bytes) {
  const std::size_t step = std::clamp(std::bit_floor(bytes) / 8, kFinestStep, kCoarsestStep);
  return round_up(std::max<std::size_t>(bytes, 1), step);
}

std::unique_ptr<Block> Pool::take(std::size_t capacity,
                                  const std::function<bool(const Block&)>& suitable) {
  const std::lock_guard lock(mutex_);
  for (auto [entry, end] = idle_.equal_range(capacity); entry != end; ++entry) {
    if (suitable && !suitable(*entry->second)) continue;
    idle_bytes_ -= capacity;
    return std::move(idle_.extract(entry).mapped());
  }
  return nullptr;
}

std::size_t Pool::count(std::size_t capacity, std::size_t most) const {
  const std::lock_guard lock(mutex_);
  auto [entry, end] = idle_.equal_range(capacity);
  std::size_t found = 0;
  for (; entry != end && found < most; ++entry) ++found;
  return found;
}

void Pool::give(std::unique_ptr<Block> block) {
  const std::lock_guard lock(mutex_);
  const std::size_t capacity = block->capacity;
  idle_.emplace(capacity, std::move(block));
  idle_bytes_ += capacity;
}

bool Pool::is_overfull() const {
  const std::lock_guard lock(mutex_);
  return idle_bytes_ > kMostIdleBytes;
}

Pool::Blocks Pool::drain() {
  const std::lock_guard lock(mutex_);
  idle_bytes_ = 0;
  return std::exchange(idle_, {});
}

PooledBuffer::PooledBuffer(std::size_t bytes, std::unique_ptr<Block> block, Pool& pool)
    : Buffer(bytes, block->address), block_(std::move(block)), pool_(pool) {}

PooledBuffer::~PooledBuffer() {
  // After a fork, the pool's mutex may belong to a thread that no longer exists.
  if (!drivers_are_gone()) pool_.give(std::move(block_));
}

DeviceError allocation_error(std::string_view device, std::size_t bytes) {
  return DeviceError(fmt::format(
      "Cannot allocate {} bytes on {}: it is out of memory, or allows no buffer that large. Drop "
      "arrays that are no longer needed, or split this one.",
      bytes, device));
}

}  // namespace lanewise::runtime
