#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "runtime/pacer.h"
#include "runtime/pool.h"
#include "runtime/webgpu/driver.h"
#include "runtime/webgpu/pipeline.h"

namespace lanewise::runtime::webgpu {

struct DeviceBlock : Block {
  Owned<WGPUBuffer> buffer;
};

/// Records commands into batches and submits those. WebGPU itself inserts barriers, and keeps
/// alive what commands use. For one thread at a time.
class Queue {
 public:
  Queue(Context& context, const Capabilities& capabilities);

  void dispatch(const Pipeline& pipeline, const Dispatch& dispatch);
  void zero(Buffer& buffer, std::size_t offset);
  void copy(Buffer& from, Buffer& to);
  void upload(Buffer& buffer, std::span<const std::byte> bytes);
  void download(Buffer& buffer, std::span<std::byte> bytes);
  /// Submits what is recorded, and waits for everything.
  void finish();

  /// WebGPU's command buffers run once, so only the bind groups can be kept.
  struct SavedStep {
    const Step* step = nullptr;
    Pipeline pipeline = {};
    Owned<WGPUBindGroup> group = {};
  };
  using Saved = std::shared_ptr<const std::vector<SavedStep>>;
  Saved save(std::span<const Step> steps,
             const std::function<Pipeline(const LaunchStep&)>& pipeline_of);
  void replay(const Saved& saved);

 private:
  /// The dispatch's words, if it has any, are at `offset` in `uniforms`.
  Owned<WGPUBindGroup> bind(const Pipeline& pipeline, const Dispatch& dispatch, WGPUBuffer uniforms,
                            std::size_t offset);
  void encode(const Pipeline& pipeline, WGPUBindGroup group, const Dispatch& dispatch);
  WGPUCommandEncoder encoder();
  WGPUComputePassEncoder pass();
  void end_command();
  void submit();
  /// Takes effect before the commands that are recorded but not yet submitted.
  void write(WGPUBuffer buffer, std::size_t offset, std::span<const std::byte> bytes);
  /// Where the uniform buffer holds these words.
  std::size_t place_words(const std::vector<std::uint32_t>& words);

  /// What words take in a uniform buffer, up to where the next may start.
  std::size_t room_for(const std::vector<std::uint32_t>& words) const;
  std::size_t padded(const Buffer& buffer) const {
    return padded_size(buffer.bytes(), capabilities_);
  }

  Context& context_;
  const Driver& wgpu_;
  const Capabilities& capabilities_;
  Owned<WGPUQueue> queue_;
  Pacer pacer_;
  Owned<WGPUCommandEncoder> encoder_;
  Owned<WGPUComputePassEncoder> pass_;
  /// What `write` has staged since the last submission.
  std::size_t written_bytes_ = 0;
  std::deque<WGPUSubmissionIndex> in_flight_;
  Owned<WGPUBuffer> readback_;
  bool is_mapped_ = false;
  /// Calls tend to repeat their extents, so words stay here until the buffer is full.
  Owned<WGPUBuffer> uniforms_;
  std::size_t uniforms_used_ = 0;
  std::map<std::vector<std::uint32_t>, std::size_t> word_offsets_;
  std::vector<WGPUBindGroupEntry> entries_;
};

}  // namespace lanewise::runtime::webgpu
