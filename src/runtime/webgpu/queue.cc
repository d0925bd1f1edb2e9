#include "runtime/webgpu/queue.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "lanewise/error.h"

namespace lanewise::runtime::webgpu {
namespace {

constexpr std::size_t kUniformBytes = std::size_t{64} << 10;
constexpr std::size_t kPaddingBytes = 16;

WGPUBuffer handle_of(Buffer& buffer) { return block_of<DeviceBlock>(buffer).buffer.get(); }

}  // namespace

Queue::Queue(Context& context, const Capabilities& capabilities)
    : context_(context),
      wgpu_(context.wgpu),
      capabilities_(capabilities),
      queue_(own(wgpu_.wgpuDeviceGetQueue(context.device()), wgpu_.wgpuQueueRelease)),
      uniforms_(context.create_buffer(kUniformBytes,
                                      WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst)) {}

void Queue::dispatch(const Pipeline& pipeline, const Dispatch& dispatch) {
  const std::size_t offset = dispatch.words.empty() ? 0 : place_words(dispatch.words);
  encode(pipeline, bind(pipeline, dispatch, uniforms_.get(), offset).get(), dispatch);
}

Queue::Saved Queue::save(std::span<const Step> steps,
                         const std::function<Pipeline(const LaunchStep&)>& pipeline_of) {
  std::size_t bytes = kPaddingBytes;
  for (const Step& step : steps) {
    const auto* launch = std::get_if<LaunchStep>(&step);
    if (launch != nullptr) bytes += room_for(launch->dispatch.words);
  }
  const Owned<WGPUBuffer> uniforms =
      context_.create_buffer(bytes, WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst);
  std::vector<std::uint32_t> words(bytes / 4);
  std::vector<SavedStep> saved;
  std::size_t offset = 0;
  for (const Step& step : steps) {
    SavedStep& next = saved.emplace_back(SavedStep{&step});
    const auto* launch = std::get_if<LaunchStep>(&step);
    if (launch == nullptr) continue;
    next.pipeline = pipeline_of(*launch);
    next.group = bind(next.pipeline, launch->dispatch, uniforms.get(), offset);
    std::ranges::copy(launch->dispatch.words, &words[offset / 4]);
    offset += room_for(launch->dispatch.words);
  }
  write(uniforms.get(), 0, std::as_bytes(std::span(words)));
  return std::make_shared<const std::vector<SavedStep>>(std::move(saved));
}

void Queue::replay(const Saved& saved) {
  for (const auto& [step, pipeline, group] : *saved) {
    if (const auto* zeroing = std::get_if<ZeroStep>(step)) {
      zero(*zeroing->buffer, zeroing->offset);
    } else if (const auto* copying = std::get_if<CopyStep>(step)) {
      copy(*copying->from, *copying->to);
    } else {
      encode(pipeline, group.get(), std::get<LaunchStep>(*step).dispatch);
    }
  }
  submit();
}

Owned<WGPUBindGroup> Queue::bind(const Pipeline& pipeline, const Dispatch& dispatch,
                                 WGPUBuffer uniforms, std::size_t offset) {
  entries_.clear();
  const auto add = [&](WGPUBuffer buffer, std::size_t start, std::size_t size) {
    entries_.push_back({.binding = static_cast<std::uint32_t>(entries_.size()),
                        .buffer = buffer,
                        .offset = start,
                        .size = size});
  };
  for (Buffer* buffer : dispatch.buffers) add(handle_of(*buffer), 0, padded(*buffer));
  if (!dispatch.words.empty()) {
    add(uniforms, offset, round_up(dispatch.words.size() * 4, kPaddingBytes));
  }
  const WGPUBindGroupDescriptor descriptor{.layout = pipeline.group_layout.get(),
                                           .entryCount = entries_.size(),
                                           .entries = entries_.data()};
  return context_.adopt(wgpu_.wgpuDeviceCreateBindGroup(context_.device(), &descriptor),
                        wgpu_.wgpuBindGroupRelease, "bind a kernel's buffers");
}

void Queue::encode(const Pipeline& pipeline, WGPUBindGroup group, const Dispatch& dispatch) {
  wgpu_.wgpuComputePassEncoderSetPipeline(pass(), pipeline.pipeline.get());
  wgpu_.wgpuComputePassEncoderSetBindGroup(pass(), 0, group, 0, nullptr);
  wgpu_.wgpuComputePassEncoderDispatchWorkgroups(pass(), dispatch.grid[0], dispatch.grid[1],
                                                 dispatch.grid[2]);
  end_command();
}

void Queue::zero(Buffer& buffer, std::size_t offset) {
  wgpu_.wgpuCommandEncoderClearBuffer(encoder(), handle_of(buffer), offset,
                                      padded(buffer) - offset);
  end_command();
}

void Queue::copy(Buffer& from, Buffer& to) {
  wgpu_.wgpuCommandEncoderCopyBufferToBuffer(encoder(), handle_of(from), 0, handle_of(to), 0,
                                             padded(from));
  end_command();
}

void Queue::upload(Buffer& buffer, std::span<const std::byte> bytes) {
  if (encoder_) submit();
  const std::size_t whole = bytes.size() / kPaddingBytes * kPaddingBytes;
  for (std::size_t done = 0; done < whole; done += Pacer::kTransferBytes) {
    write(handle_of(buffer), done,
          bytes.subspan(done, std::min(whole - done, Pacer::kTransferBytes)));
  }
  if (whole == bytes.size()) return;
  std::array<std::byte, kPaddingBytes> tail{};
  std::ranges::copy(bytes.subspan(whole), tail.begin());
  write(handle_of(buffer), whole, tail);
}

void Queue::download(Buffer& buffer, std::span<std::byte> bytes) {
  if (!readback_) {
    readback_ = context_.create_buffer(Pacer::kTransferBytes,
                                       WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
  }
  const auto note = [](WGPUMapAsyncStatus status, WGPUStringView /*message*/, void* mapped,
                       void* /*unused*/) {
    *static_cast<bool*>(mapped) = status == WGPUMapAsyncStatus_Success;
  };
  for (std::size_t done = 0; done < bytes.size(); done += Pacer::kTransferBytes) {
    const std::size_t size = std::min(padded(buffer) - done, Pacer::kTransferBytes);
    wgpu_.wgpuCommandEncoderCopyBufferToBuffer(encoder(), handle_of(buffer), done, readback_.get(),
                                               0, size);
    submit();
    is_mapped_ = false;
    wgpu_.wgpuBufferMapAsync(
        readback_.get(), WGPUMapMode_Read, 0, size,
        {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = note, .userdata1 = &is_mapped_});
    finish();
    if (!is_mapped_) throw DeviceError("WebGPU could not map memory to read an array.");
    std::memcpy(bytes.data() + done, wgpu_.wgpuBufferGetConstMappedRange(readback_.get(), 0, size),
                std::min(bytes.size() - done, size));
    wgpu_.wgpuBufferUnmap(readback_.get());
  }
}

void Queue::finish() {
  submit();
  context_.check("finish its work");
  wgpu_.wgpuDevicePoll(context_.device(), true, nullptr);
  in_flight_.clear();
  pacer_.drained();
  context_.check("finish its work");
}

WGPUCommandEncoder Queue::encoder() {
  if (pass_) wgpu_.wgpuComputePassEncoderEnd(std::exchange(pass_, nullptr).get());
  if (!encoder_) {
    encoder_ = context_.adopt(wgpu_.wgpuDeviceCreateCommandEncoder(context_.device(), nullptr),
                              wgpu_.wgpuCommandEncoderRelease, "record commands");
  }
  return encoder_.get();
}

WGPUComputePassEncoder Queue::pass() {
  if (!pass_) {
    pass_ = own(wgpu_.wgpuCommandEncoderBeginComputePass(encoder(), nullptr),
                wgpu_.wgpuComputePassEncoderRelease);
  }
  return pass_.get();
}

void Queue::end_command() {
  context_.check("record commands");
  if (pacer_.completes_batch()) submit();
}

void Queue::submit() {
  if (!encoder_ && written_bytes_ == 0) return;
  const Owned<WGPUCommandBuffer> commands =
      own(wgpu_.wgpuCommandEncoderFinish(encoder(), nullptr), wgpu_.wgpuCommandBufferRelease);
  encoder_ = nullptr;
  pacer_.submitted();
  context_.check("record commands");
  WGPUCommandBuffer handle = commands.get();
  in_flight_.push_back(wgpu_.wgpuQueueSubmitForIndex(queue_.get(), 1, &handle));
  written_bytes_ = 0;
  if (in_flight_.size() > Pacer::kBatchesInFlight) {
    wgpu_.wgpuDevicePoll(context_.device(), true, &in_flight_.front());
    in_flight_.pop_front();
  }
  context_.check("submit commands");
}

void Queue::write(WGPUBuffer buffer, std::size_t offset, std::span<const std::byte> bytes) {
  wgpu_.wgpuQueueWriteBuffer(queue_.get(), buffer, offset, bytes.data(), bytes.size());
  context_.check("write to a buffer");
  written_bytes_ += bytes.size();
  if (written_bytes_ >= Pacer::kTransferBytes) submit();
}

std::size_t Queue::room_for(const std::vector<std::uint32_t>& words) const {
  const std::size_t alignment = context_.limits().minUniformBufferOffsetAlignment;
  return round_up(words.size() * 4, std::max(alignment, kPaddingBytes));
}

std::size_t Queue::place_words(const std::vector<std::uint32_t>& words) {
  if (const auto found = word_offsets_.find(words); found != word_offsets_.end()) {
    return found->second;
  }
  const std::size_t size = room_for(words);
  if (uniforms_used_ + size > kUniformBytes) {
    submit();
    word_offsets_.clear();
    uniforms_used_ = 0;
  }
  write(uniforms_.get(), uniforms_used_, std::as_bytes(std::span(words)));
  word_offsets_.emplace(words, uniforms_used_);
  return std::exchange(uniforms_used_, uniforms_used_ + size);
}

}  // namespace lanewise::runtime::webgpu
