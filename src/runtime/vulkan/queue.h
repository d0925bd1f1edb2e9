#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/pacer.h"
#include "runtime/vulkan/driver.h"
#include "runtime/vulkan/memory.h"
#include "runtime/vulkan/pipeline.h"

namespace lanewise::runtime::vulkan {

/// Records commands into batches and submits those. A barrier goes before a command only if it
/// shares a block with one since the last barrier, and either writes it. For one thread at a time.
class Queue {
  struct Batch;

 public:
  static constexpr std::uint32_t kMostBindings = 256;

  explicit Queue(const Context& context);

  void dispatch(const std::shared_ptr<Pipeline>& pipeline, const Dispatch& dispatch);
  void zero(Buffer& buffer, std::size_t offset);
  void copy(Buffer& from, Buffer& to);
  void upload(Buffer& buffer, std::span<const std::byte> bytes);
  void download(Buffer& buffer, std::span<std::byte> bytes);
  void separate() { barrier(); }
  /// Submits what is recorded, and waits for everything.
  void finish();

  /// Records steps into a batch of their own, which can be submitted any number of times.
  std::shared_ptr<Batch> save(
      std::span<const Step> steps,
      const std::function<std::shared_ptr<Pipeline>(const LaunchStep&)>& pipeline_of);
  void replay(const std::shared_ptr<Batch>& saved);

 private:
  struct Batch {
    Owned<VkCommandPool> command_pool;
    VkCommandBuffer commands = nullptr;
    Owned<VkDescriptorPool> descriptor_pool;
    std::size_t descriptors_used = 0;
    bool is_saved = false;
    Owned<VkFence> fence;
    std::shared_ptr<Allocation> staging;
    std::size_t staging_used = 0;
    /// What the commands use, which their callers may have dropped.
    std::vector<std::shared_ptr<void>> held;
  };

  std::unique_ptr<Batch> create_batch(std::size_t sets, std::size_t descriptors) const;
  void begin(const Batch& batch) const;
  Batch& recording();
  void end_command();
  /// `saved` follows the batch that is being recorded.
  void submit(VkCommandBuffer saved = nullptr);
  void retire_oldest();

  /// A command first awaits each of its blocks, and then marks each.
  void await(const DeviceBlock& block, bool writes);
  void mark(DeviceBlock& block, bool writes);
  /// Orders all earlier commands before all later ones, and before these further accesses.
  void barrier(VkPipelineStageFlags next_stages = 0, VkAccessFlags next_accesses = 0);
  VkDescriptorSet describe(const Pipeline& pipeline, std::span<Buffer* const> buffers);

  std::size_t padded(const Buffer& buffer) const {
    return padded_size(buffer.bytes(), context_.capabilities);
  }

  const Context& context_;
  const Driver& vk_;
  VkQueue queue_ = nullptr;
  Pacer pacer_;
  std::uint64_t epoch_ = 1;
  std::unique_ptr<Batch> recording_;
  std::deque<std::unique_ptr<Batch>> in_flight_;
  std::vector<std::unique_ptr<Batch>> spare_;
  std::shared_ptr<Allocation> readback_;
  std::vector<VkDescriptorBufferInfo> ranges_;
};

}  // namespace lanewise::runtime::vulkan
