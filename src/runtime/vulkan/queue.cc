#include "runtime/vulkan/queue.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <utility>

namespace lanewise::runtime::vulkan {
namespace {

constexpr std::uint32_t kDescriptorsInBatch = 4 * Queue::kMostBindings;
constexpr VkPipelineStageFlags kStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

}  // namespace

Queue::Queue(const Context& context) : context_(context), vk_(context.vk) {
  vk_.vkGetDeviceQueue(context.device(), context.queue_family, 0, &queue_);
}

void Queue::dispatch(const std::shared_ptr<Pipeline>& pipeline, const Dispatch& dispatch) {
  const std::vector<Buffer*>& buffers = dispatch.buffers;
  const bool is_full = recording().descriptors_used + buffers.size() > kDescriptorsInBatch;
  if (is_full && !recording().is_saved) submit();
  Batch& batch = recording();
  VkDescriptorSet set = describe(*pipeline, buffers);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    await(block_of<DeviceBlock>(*buffers[i]), pipeline->bindings[i].written);
  }
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    mark(block_of<DeviceBlock>(*buffers[i]), pipeline->bindings[i].written);
  }
  batch.held.push_back(pipeline);

  VkPipelineLayout layout = pipeline->layout.get();
  vk_.vkCmdBindPipeline(batch.commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->pipeline.get());
  vk_.vkCmdBindDescriptorSets(batch.commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0,
                              nullptr);
  if (!dispatch.words.empty()) {
    vk_.vkCmdPushConstants(batch.commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                           dispatch.words.size() * 4, dispatch.words.data());
  }
  vk_.vkCmdDispatch(batch.commands, dispatch.grid[0], dispatch.grid[1], dispatch.grid[2]);
  end_command();
}

void Queue::zero(Buffer& buffer, std::size_t offset) {
  auto& block = block_of<DeviceBlock>(buffer);
  await(block, true);
  mark(block, true);
  vk_.vkCmdFillBuffer(recording().commands, block.buffer(), block.offset + offset,
                      padded(buffer) - offset, 0);
  end_command();
}

void Queue::copy(Buffer& from, Buffer& to) {
  auto& source = block_of<DeviceBlock>(from);
  auto& target = block_of<DeviceBlock>(to);
  await(source, false);
  await(target, true);
  mark(source, false);
  mark(target, true);
  const VkBufferCopy region{source.offset, target.offset, padded(from)};
  vk_.vkCmdCopyBuffer(recording().commands, source.buffer(), target.buffer(), 1, &region);
  end_command();
}

void Queue::upload(Buffer& buffer, std::span<const std::byte> bytes) {
  auto& block = block_of<DeviceBlock>(buffer);
  await(block, true);
  for (std::size_t done = 0; done < bytes.size(); done += Pacer::kTransferBytes) {
    const std::size_t size = std::min(padded(buffer) - done, Pacer::kTransferBytes);
    const std::size_t given = std::min(bytes.size() - done, size);
    if (recording().staging_used + size > Pacer::kTransferBytes) submit();
    Batch& batch = recording();
    if (!batch.staging) batch.staging = allocate_staging(context_, Pacer::kTransferBytes);
    std::byte* staged = batch.staging->mapped + batch.staging_used;
    std::memcpy(staged, bytes.data() + done, given);
    std::memset(staged + given, 0, size - given);
    mark(block, true);
    const VkBufferCopy region{batch.staging_used, block.offset + done, size};
    vk_.vkCmdCopyBuffer(batch.commands, batch.staging->buffer.get(), block.buffer(), 1, &region);
    batch.staging_used += size;
  }
}

void Queue::download(Buffer& buffer, std::span<std::byte> bytes) {
  if (!readback_) readback_ = allocate_staging(context_, Pacer::kTransferBytes);
  auto& block = block_of<DeviceBlock>(buffer);
  await(block, false);
  for (std::size_t done = 0; done < bytes.size(); done += Pacer::kTransferBytes) {
    const std::size_t size = std::min(bytes.size() - done, Pacer::kTransferBytes);
    mark(block, false);
    const VkBufferCopy region{block.offset + done, 0, size};
    vk_.vkCmdCopyBuffer(recording().commands, block.buffer(), readback_->buffer.get(), 1, &region);
    barrier(VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    finish();
    std::memcpy(bytes.data() + done, readback_->mapped, size);
  }
}

void Queue::finish() {
  submit();
  while (!in_flight_.empty()) retire_oldest();
  pacer_.drained();
}

std::shared_ptr<Queue::Batch> Queue::save(
    std::span<const Step> steps,
    const std::function<std::shared_ptr<Pipeline>(const LaunchStep&)>& pipeline_of) {
  std::size_t descriptors = 1;
  for (const Step& step : steps) {
    const auto* launch = std::get_if<LaunchStep>(&step);
    if (launch != nullptr) descriptors += launch->dispatch.buffers.size();
  }
  std::unique_ptr<Batch> batch = create_batch(steps.size(), descriptors);
  batch->is_saved = true;
  begin(*batch);
  // The saved barriers end epochs too, but order nothing until they are replayed.
  barrier();
  submit();
  recording_ = std::move(batch);
  try {
    barrier();
    for (const Step& step : steps) {
      if (const auto* zeroing = std::get_if<ZeroStep>(&step)) {
        zero(*zeroing->buffer, zeroing->offset);
      } else if (const auto* copying = std::get_if<CopyStep>(&step)) {
        copy(*copying->from, *copying->to);
      } else {
        dispatch(pipeline_of(std::get<LaunchStep>(step)), std::get<LaunchStep>(step).dispatch);
      }
    }
    barrier();
    check(vk_.vkEndCommandBuffer(recording_->commands), "record commands");
  } catch (...) {
    recording_.reset();
    throw;
  }
  return std::move(recording_);
}

void Queue::replay(const std::shared_ptr<Batch>& saved) {
  recording().held.push_back(saved);
  submit(saved->commands);
}

std::unique_ptr<Queue::Batch> Queue::create_batch(std::size_t sets, std::size_t descriptors) const {
  auto batch = std::make_unique<Batch>();
  batch->command_pool = context_.create(vk_.vkCreateCommandPool, vk_.vkDestroyCommandPool,
                                        {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                         .queueFamilyIndex = context_.queue_family},
                                        "create a command pool");
  const VkCommandBufferAllocateInfo commands{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = batch->command_pool.get(),
      .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
      .commandBufferCount = 1};
  check(vk_.vkAllocateCommandBuffers(context_.device(), &commands, &batch->commands),
        "create a command buffer");
  const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  static_cast<std::uint32_t>(descriptors)};
  batch->descriptor_pool = context_.create(vk_.vkCreateDescriptorPool, vk_.vkDestroyDescriptorPool,
                                           {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                            .maxSets = static_cast<std::uint32_t>(sets),
                                            .poolSizeCount = 1,
                                            .pPoolSizes = &size},
                                           "create a descriptor pool");
  batch->fence = context_.create(vk_.vkCreateFence, vk_.vkDestroyFence,
                                 {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, "create a fence");
  return batch;
}

void Queue::begin(const Batch& batch) const {
  const VkCommandBufferUsageFlags usage = batch.is_saved
                                              ? VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
                                              : VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT;
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = usage};
  check(vk_.vkBeginCommandBuffer(batch.commands, &info), "record commands");
}

Queue::Batch& Queue::recording() {
  if (recording_) return *recording_;
  while (!in_flight_.empty() &&
         (in_flight_.size() >= Pacer::kBatchesInFlight ||
          vk_.vkGetFenceStatus(context_.device(), in_flight_.front()->fence.get()) == VK_SUCCESS)) {
    retire_oldest();
  }
  if (spare_.empty()) spare_.push_back(create_batch(Pacer::kLargestBatch, kDescriptorsInBatch));
  begin(*spare_.back());
  recording_ = std::move(spare_.back());
  spare_.pop_back();
  return *recording_;
}

void Queue::end_command() {
  if (!recording().is_saved && pacer_.completes_batch()) submit();
}

void Queue::submit(VkCommandBuffer saved) {
  if (!recording_) return;
  std::unique_ptr<Batch> batch = std::move(recording_);
  pacer_.submitted();
  check(vk_.vkEndCommandBuffer(batch->commands), "record commands");
  const std::array commands = {batch->commands, saved};
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = saved != nullptr ? 2U : 1U,
                          .pCommandBuffers = commands.data()};
  check(vk_.vkQueueSubmit(queue_, 1, &info, batch->fence.get()), "submit commands");
  in_flight_.push_back(std::move(batch));
}

void Queue::retire_oldest() {
  VkDevice device = context_.device();
  VkFence fence = in_flight_.front()->fence.get();
  check(vk_.vkWaitForFences(device, 1, &fence, VK_TRUE, std::numeric_limits<std::uint64_t>::max()),
        "finish its work");
  std::unique_ptr<Batch> batch = std::move(in_flight_.front());
  in_flight_.pop_front();
  check(vk_.vkResetFences(device, 1, &fence), "reset a fence");
  check(vk_.vkResetCommandPool(device, batch->command_pool.get(), 0), "reset a command pool");
  check(vk_.vkResetDescriptorPool(device, batch->descriptor_pool.get(), 0), "reset descriptors");
  batch->descriptors_used = 0;
  batch->staging_used = 0;
  batch->held.clear();
  spare_.push_back(std::move(batch));
}

void Queue::await(const DeviceBlock& block, bool writes) {
  if ((writes ? block.used_in : block.written_in) == epoch_) barrier();
}

void Queue::mark(DeviceBlock& block, bool writes) {
  block.used_in = epoch_;
  if (writes) block.written_in = epoch_;
  recording().held.push_back(block.allocation);
}

void Queue::barrier(VkPipelineStageFlags next_stages, VkAccessFlags next_accesses) {
  const VkMemoryBarrier memory{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                               .srcAccessMask = kWrites,
                               .dstAccessMask = kReads | kWrites | next_accesses};
  vk_.vkCmdPipelineBarrier(recording().commands, kStages, kStages | next_stages, 0, 1, &memory, 0,
                           nullptr, 0, nullptr);
  ++epoch_;
}

VkDescriptorSet Queue::describe(const Pipeline& pipeline, std::span<Buffer* const> buffers) {
  Batch& batch = recording();
  VkDescriptorSetLayout layout = pipeline.set_layout.get();
  const VkDescriptorSetAllocateInfo info{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                         .descriptorPool = batch.descriptor_pool.get(),
                                         .descriptorSetCount = 1,
                                         .pSetLayouts = &layout};
  VkDescriptorSet set = nullptr;
  check(vk_.vkAllocateDescriptorSets(context_.device(), &info, &set), "bind a kernel's buffers");
  batch.descriptors_used += buffers.size();
  if (buffers.empty()) return set;

  ranges_.clear();
  for (Buffer* buffer : buffers) {
    const auto& block = block_of<DeviceBlock>(*buffer);
    ranges_.push_back({block.buffer(), block.offset, padded(*buffer)});
  }
  // One write runs on through consecutive bindings.
  const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = set,
                                   .descriptorCount = static_cast<std::uint32_t>(ranges_.size()),
                                   .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                   .pBufferInfo = ranges_.data()};
  vk_.vkUpdateDescriptorSets(context_.device(), 1, &write, 0, nullptr);
  return set;
}

}  // namespace lanewise::runtime::vulkan
