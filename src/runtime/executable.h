// Running a plan.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "lanewise/device.h"
#include "runtime/call.h"
#include "runtime/capabilities.h"
#include "runtime/plan.h"

namespace lanewise::runtime {

class Program;

/// All that `device` can do. Opens it.
const Capabilities& capabilities_of(Device device);

/// A plan, loaded on each device at its first call there. Threads may share one.
class Executable {
 public:
  /// Needs no device. `device` is for calls with no device array; left out, those take the best
  /// device of the plan's API.
  explicit Executable(Plan plan, std::optional<Device> device = std::nullopt);
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  const Plan& plan() const { return *plan_; }

  /// Checks the call, queues its launches on the device of its arrays, and returns all the
  /// arguments, with the outputs that were left off at the end. Those come from `allocator` if
  /// there is one, else they are where the first array is (on the device, if there is none).
  ///
  /// Host arrays are copied to the device, and back if they are written, which waits.
  /// Throws TargetError if the device lacks something that the plan was compiled for.
  std::vector<Argument> run(std::vector<Argument> arguments, Stream stream = {},
                            const Allocator& allocator = {}) const;

 private:
  Device device_for(const Call& call) const;
  std::shared_ptr<Program> program_on(Device device) const;

  /// Its programs share it, as a recording may keep those for longer.
  std::shared_ptr<const Plan> plan_;
  std::optional<Device> device_;
  mutable std::mutex mutex_;
  mutable std::vector<std::pair<Device, std::shared_ptr<Program>>> programs_;
};

}  // namespace lanewise::runtime
