// Taking a thread's commands down as steps, in place of running them.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "lanewise/recording.h"
#include "runtime/backend.h"

namespace lanewise::runtime {

struct Recorded {
  /// None while there is no step.
  std::optional<Device> device;
  std::vector<Step> steps;
  /// What the steps point to.
  std::set<std::shared_ptr<Buffer>> held;
  Replay replay;
};

/// Until it finishes or is dropped, `Device::backend` gives the thread that made it stand-ins.
class Recorder {
 public:
  /// Throws ArgumentError if this thread has one already.
  Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// Throws ArgumentError if something was refused, as a part of it may have been taken down.
  Recording finish();

  /// Whether this thread has one.
  static bool is_active() { return !current().expired(); }
  /// What this thread should give the device's commands to: `backend`, or its stand-in.
  static Backend& intercept(Device device, Backend& backend);
  /// Throws ArgumentError if this thread is recording. `action` completes "A recording cannot".
  static void forbid(std::string_view action);

 private:
  class StandIn;
  struct State;

  /// The thread's, which is empty once its recorder has ended, on whichever thread.
  static std::weak_ptr<State>& current();

  std::shared_ptr<State> state_;
};

/// Queues steps one by one.
void issue(Backend& backend, std::span<const Step> steps, Stream stream);

}  // namespace lanewise::runtime
