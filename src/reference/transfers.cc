#include "reference/transfers.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>

#include "reference/host.h"
#include "target/transfers.h"

namespace lanewise::reference {
namespace {

constexpr int kChunkBytes = 16;
constexpr int kFetchAlignment = 128;

using Chunk = std::array<Bits, 2>;

/// In the block of thread `owner`.
void write_chunk(Launch& launch, Launch::Buffer& to, int owner, const Deed& deed,
                 std::int64_t offset, const Chunk& chunk) {
  launch.touch(to, deed, offset, kChunkBytes, nullptr, owner);
  to.storage.write(to.starts[owner] + offset * 8, 64, {chunk[0], 0, {}});
  to.storage.write(to.starts[owner] + offset * 8 + 64, 64, {chunk[1], 0, {}});
}

void read_bytes(Launch& launch, Launch::Buffer& from, int thread, std::int64_t offset,
                std::span<std::byte> into) {
  launch.touch(from, launch.deed(Touch::Read, thread), offset, std::ssize(into));
  std::memcpy(into.data(), from.storage.bytes().data() + offset, into.size());
}

/// The number of the tensor's row that is row `row` of the box, if it has one.
std::optional<std::int64_t> row_of(const Site& site, int thread,
                                   const std::vector<std::int64_t>& shape, int row) {
  const std::vector<int>& box = site.instruction().box;
  std::int64_t number = 0;
  std::int64_t stride = 1;
  for (int axis = static_cast<int>(box.size()) - 2; axis >= 0; --axis) {
    const std::int64_t position = std::int64_t{site.number(axis, thread)} + row % box[axis];
    if (position < 0 || position >= shape[axis]) return std::nullopt;
    number += position * stride;
    stride *= shape[axis];
    row /= box[axis];
  }
  return number;
}

}  // namespace

void Copies::finish_block() {
  for (Queue& queue : queues_) {
    queue.open.reset();
    queue.committed.clear();
  }
}

void Copies::start(const Site& site) {
  Launch& launch = site.launch;
  for (const int thread : site.threads) {
    Chunk chunk = {};
    const int bytes = site.number(0, thread);
    launch.require({bytes == 0 || bytes == kChunkBytes ? 1U : 0U, 0, {}}, thread,
                   "a copy has neither 0 nor 16 bytes");
    if (bytes != 0) {
      read_bytes(launch, site.buffer(1), thread, site.offset(1, thread, kChunkBytes),
                 std::as_writable_bytes(std::span(chunk)));
    }
    std::optional<Event>& open = queues_[thread].open;
    if (!open) open = launch.order().begin();
    Deed deed = launch.deed(Touch::Write, thread);
    deed.event = *open;
    deed.agent = Agent::Copy;
    write_chunk(launch, site.buffer(0), thread, deed, site.offset(0, thread, kChunkBytes), chunk);
  }
}

void Copies::commit(const Site& site) {
  for (const int thread : site.threads) {
    Queue& queue = queues_[thread];
    queue.committed.push_back(queue.open ? *queue.open : site.launch.order().begin());
    queue.open.reset();
  }
}

void Copies::await(const Site& site) {
  for (const int thread : site.threads) {
    std::vector<Event>& groups = queues_[thread].committed;
    for (; std::ssize(groups) > site.instruction().count; groups.erase(groups.begin())) {
      site.launch.order().end(groups.front());
    }
  }
}

void send(const Site& site, Signals& signals) {
  Launch::Buffer& to = site.buffer(0);
  const int words = site.instruction().count;
  for (const int thread : site.threads) {
    const int owner = site.launch.leader(site.number(0, thread), thread);
    const std::int64_t offset = site.offset(0, thread, 4 * words);
    const Deed deed = signals.deliver(site, 1, thread, owner, 4 * words);
    site.launch.touch(to, deed, offset, 4 * words, nullptr, owner);
    for (int word = 0; word < words; ++word) {
      to.storage.write(to.starts[owner] + offset * 8 + word * 32, 32,
                       site.lanes()[1 + word][thread]);
    }
  }
}

void fetch(const Site& site, Signals& signals, const Symbols& symbols) {
  Launch::Buffer& to = site.buffer(0);
  Launch::Buffer& from = site.buffer(1);
  const std::vector<int>& box = site.instruction().box;
  std::vector<std::int64_t> shape;
  for (const Expr& extent : from.node->tensor.shape()) shape.push_back(host_value(extent, symbols));
  const DType type = from.node->tensor.dtype();
  const std::int64_t each = type.bits() * target::fetched_lanes(type) / 8;
  const int rows = std::accumulate(box.begin(), box.end() - 1, 1, std::multiplies());
  const std::int64_t pitch = box.back() * each;
  const std::int64_t length = shape.back() * type.bits() / 8;
  for (const int thread : site.threads) {
    const std::int64_t left = site.number(static_cast<int>(box.size()) - 1, thread) * each;
    site.launch.require({(pitch | length | left) % kChunkBytes == 0 ? 1U : 0U, 0, {}}, thread,
                        "the rows of a fetch do not start and end on multiples of 16 bytes");
    site.launch.require({std::ranges::min(shape) > 0 ? 1U : 0U, 0, {}}, thread,
                        "a fetch reads an empty tensor, which no tensor map describes");
    const std::int64_t start = site.offset(0, thread, kFetchAlignment);
    const int blocks = site.instruction().count;
    std::vector<std::pair<int, Deed>> receivers;
    for (int rank = 0; rank < std::max(blocks, 1); ++rank) {
      const int owner = blocks == 0 ? thread : site.launch.leader(rank, thread);
      Deed deed = signals.deliver(site, 2, thread, owner, rows * pitch);
      deed.bypasses = true;
      receivers.emplace_back(owner, deed);
    }
    for (int row = 0; row < rows; ++row) {
      const std::optional<std::int64_t> source = row_of(site, thread, shape, row);
      for (std::int64_t at = 0; at < pitch; at += kChunkBytes) {
        Chunk chunk = {};
        if (source && left + at >= 0 && left + at < length) {
          read_bytes(site.launch, from, thread, *source * length + left + at,
                     std::as_writable_bytes(std::span(chunk)));
        }
        const std::int64_t offset = Site::swizzled(to, start + row * pitch + at);
        for (const auto& [owner, deed] : receivers) {
          write_chunk(site.launch, to, owner, deed, offset, chunk);
        }
      }
    }
  }
}

}  // namespace lanewise::reference
