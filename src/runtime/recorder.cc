#include "runtime/recorder.h"

#include <fmt/format.h>

#include <map>
#include <string>
#include <utility>

#include "lanewise/error.h"

namespace lanewise {
namespace runtime {

struct Recorder::State {
  [[noreturn]] void refuse(std::string_view action) {
    refusal = fmt::format(
        "A recording cannot {}. Record calls on the arrays of one device, and do the rest before "
        "or after.",
        action);
    throw ArgumentError(refusal);
  }

  Recorded recorded;
  std::map<Backend*, std::unique_ptr<Backend>> stand_ins;
  std::string refusal;
};

class Recorder::StandIn : public Backend {
 public:
  StandIn(Device device, Backend& real, State& state)
      : device_(device), real_(real), state_(state) {}

  const Capabilities& capabilities() const override { return real_.capabilities(); }
  bool binds_aliases() const override { return real_.binds_aliases(); }
  std::unique_ptr<Program> load(const Plan& plan) override { return real_.load(plan); }
  Replay prepare(std::span<const Step> steps) override { return real_.prepare(steps); }

  /// The steps run in order, so later ones may have the memory of an array that was dropped.
  std::shared_ptr<Buffer> allocate(std::size_t bytes, Stream stream) override {
    const auto [first, last] = allocated_.equal_range(bytes);
    for (auto at = first; at != last; ++at) {
      if (at->second.use_count() == 1) return at->second.lock();
    }
    std::shared_ptr<Buffer> buffer = real_.allocate(bytes, stream);
    allocated_.emplace(bytes, buffer);
    state_.recorded.held.insert(buffer);
    return buffer;
  }

  void zero(Buffer& buffer, std::size_t offset, Stream /*stream*/) override {
    add(ZeroStep{hold(buffer), offset});
  }
  void copy(Buffer& from, Buffer& to, Stream /*stream*/) override {
    add(CopyStep{hold(from), hold(to)});
  }
  void launch(const std::shared_ptr<Program>& program, const Dispatch& dispatch,
              Stream /*stream*/) override {
    for (Buffer* buffer : dispatch.buffers) hold(*buffer);
    add(LaunchStep{program, dispatch});
  }

  void upload(Buffer&, std::span<const std::byte>, Stream) override {
    state_.refuse("copy from the host");
  }
  void download(Buffer&, std::span<std::byte>) override { state_.refuse("copy to the host"); }
  void share(Buffer&, Stream) override { state_.refuse("hand an array to another library"); }
  void synchronize() override { state_.refuse("wait for a device"); }

 private:
  Buffer* hold(Buffer& buffer) {
    state_.recorded.held.insert(buffer.shared_from_this());
    return &buffer;
  }

  void add(Step step) {
    Recorded& recorded = state_.recorded;
    if (recorded.device && recorded.device != device_) state_.refuse("use two devices");
    recorded.device = device_;
    recorded.steps.push_back(std::move(step));
  }

  Device device_;
  Backend& real_;
  State& state_;
  std::multimap<std::size_t, std::weak_ptr<Buffer>> allocated_;
};

std::weak_ptr<Recorder::State>& Recorder::current() {
  thread_local std::weak_ptr<State> state;
  return state;
}

Recorder::Recorder() {
  forbid("hold the making of another");
  current() = state_ = std::make_shared<State>();
}

/// An empty pointer is safe to read even while the thread's objects are being destroyed.
Recorder::~Recorder() {
  state_.reset();
  if (current().expired()) current().reset();
}

Recording Recorder::finish() {
  const std::string refusal = std::move(state_->refusal);
  const auto recorded = std::make_shared<Recorded>(std::move(state_->recorded));
  state_.reset();
  if (!refusal.empty()) throw ArgumentError(refusal);
  if (recorded->device) recorded->replay = recorded->device->backend().prepare(recorded->steps);
  return Recording(recorded);
}

Backend& Recorder::intercept(Device device, Backend& backend) {
  const std::shared_ptr<State> state = current().lock();
  if (!state || device.is_host()) return backend;
  std::unique_ptr<Backend>& stand_in = state->stand_ins[&backend];
  if (!stand_in) stand_in = std::make_unique<StandIn>(device, backend, *state);
  return *stand_in;
}

void Recorder::forbid(std::string_view action) {
  if (const std::shared_ptr<State> state = current().lock()) state->refuse(action);
}

void issue(Backend& backend, std::span<const Step> steps, Stream stream) {
  for (const Step& step : steps) {
    if (const auto* zero = std::get_if<ZeroStep>(&step)) {
      backend.zero(*zero->buffer, zero->offset, stream);
    } else if (const auto* copy = std::get_if<CopyStep>(&step)) {
      backend.copy(*copy->from, *copy->to, stream);
    } else {
      const auto& launch = std::get<LaunchStep>(step);
      backend.launch(launch.program, launch.dispatch, stream);
    }
  }
}

}  // namespace runtime

void Recording::replay(Stream stream) const {
  if (!recorded_->device) return;
  runtime::Backend& backend = recorded_->device->backend();
  if (runtime::Recorder::is_active()) return runtime::issue(backend, recorded_->steps, stream);
  recorded_->replay(stream);
}

Recording record(const std::function<void()>& calls) {
  runtime::Recorder recorder;
  calls();
  return recorder.finish();
}

}  // namespace lanewise
