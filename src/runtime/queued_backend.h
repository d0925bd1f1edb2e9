// What Vulkan and WebGPU have in common: pooled blocks, and one queue that threads take turns on.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/backend.h"
#include "runtime/pool.h"

namespace lanewise::runtime {

/// `Api` is an open device, which is used by one thread at a time, except to compile. It has
///   name, capabilities   data members
///   queue                with dispatch, zero, copy, upload, download, finish, save and replay;
///                        and separate, if its commands can overlap
///   make_block           a block of device memory, or null
///   compile              a plan's code as a Module, and one launch of that as a Pipeline
template <typename Api>
class QueuedBackend : public Backend {
 public:
  template <typename... Arguments>
  explicit QueuedBackend(Arguments&&... arguments) : api_(std::forward<Arguments>(arguments)...) {}

  const Capabilities& capabilities() const override { return api_.capabilities; }

  std::shared_ptr<Buffer> allocate(std::size_t bytes, Stream /*stream*/) override {
    const std::size_t capacity = Pool::capacity_for(bytes);
    std::unique_ptr<Block> block = must_rest(capacity) ? nullptr : pool_.take(capacity);
    if (!block) block = new_block(capacity);
    if (!block) throw allocation_error(api_.name, bytes);
    return std::make_shared<PooledBuffer>(bytes, std::move(block), pool_);
  }

  void zero(Buffer& buffer, std::size_t offset, Stream /*stream*/) override {
    const std::lock_guard lock(mutex_);
    api_.queue.zero(buffer, offset);
  }

  void copy(Buffer& from, Buffer& to, Stream /*stream*/) override {
    const std::lock_guard lock(mutex_);
    api_.queue.copy(from, to);
  }

  void upload(Buffer& buffer, std::span<const std::byte> bytes, Stream /*stream*/) override {
    const std::lock_guard lock(mutex_);
    api_.queue.upload(buffer, bytes);
  }

  void download(Buffer& buffer, std::span<std::byte> bytes) override {
    const std::lock_guard lock(mutex_);
    api_.queue.download(buffer, bytes);
  }

  void separate() override {
    const std::lock_guard lock(mutex_);
    if constexpr (kOverlaps) api_.queue.separate();
  }

  std::unique_ptr<Program> load(const Plan& plan) override {
    return std::make_unique<LazyProgram>(*this, plan);
  }

  Replay prepare(std::span<const Step> steps) override {
    const std::lock_guard lock(mutex_);
    const auto saved = api_.queue.save(steps, [](const LaunchStep& step) {
      return static_cast<const LazyProgram&>(*step.program).pipeline(step.dispatch);
    });
    return [this, saved](Stream /*stream*/) {
      const std::lock_guard lock(mutex_);
      api_.queue.replay(saved);
    };
  }

  void synchronize() override {
    const std::lock_guard lock(mutex_);
    if (pool_.is_overfull()) pool_.drain();
    api_.queue.finish();
  }

 protected:
  Api api_;

 private:
  static constexpr bool kOverlaps = requires(Api api) { api.queue.separate(); };

  /// Drivers are slow to compile, so a variant waits for its first call.
  class LazyProgram : public Program {
   public:
    LazyProgram(QueuedBackend& backend, const Plan& plan)
        : backend_(backend), plan_(plan), pipelines_(plan.variants.size()) {}

    void prepare(std::size_t variant) override {
      const std::lock_guard lock(mutex_);
      const std::vector<Launch>& launches = plan_.variants[variant].launches;
      for (std::size_t i = pipelines_[variant].size(); i < launches.size(); ++i) {
        if (!module_) module_ = backend_.api_.compile(plan_);
        pipelines_[variant].push_back(backend_.api_.compile(module_, plan_, launches[i]));
      }
    }

    void dispatch(const Dispatch& dispatch, Stream /*stream*/) override {
      const std::lock_guard lock(backend_.mutex_);
      backend_.api_.queue.dispatch(pipeline(dispatch), dispatch);
    }

    const typename Api::Pipeline& pipeline(const Dispatch& dispatch) const {
      return pipelines_[dispatch.variant][dispatch.launch];
    }

   private:
    /// Not the backend's, so that other kernels compile and run meanwhile.
    std::mutex mutex_;
    QueuedBackend& backend_;
    const Plan& plan_;
    typename Api::Module module_;
    std::vector<std::vector<typename Api::Pipeline>> pipelines_;
  };

  /// A call that took over the scratch of the call before would have to wait for that one to end.
  /// So where commands can overlap, the last small blocks to come back are left alone.
  bool must_rest(std::size_t capacity) const {
    constexpr std::size_t kSmallBytes = 256 << 10;
    constexpr std::size_t kResting = 2;
    return kOverlaps && capacity <= kSmallBytes && pool_.count(capacity, kResting + 1) <= kResting;
  }

  std::unique_ptr<Block> new_block(std::size_t capacity) {
    const std::lock_guard lock(mutex_);
    if (!pool_.is_overfull()) {
      if (std::unique_ptr<Block> block = api_.make_block(capacity)) return block;
    }
    // Queued commands hold on to their memory, so they must finish before it is free.
    pool_.drain();
    api_.queue.finish();
    return api_.make_block(capacity);
  }

  std::mutex mutex_;
  Pool pool_;
};

}  // namespace lanewise::runtime
