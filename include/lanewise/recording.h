// Recording calls once and replaying them, at a fraction of their cost to the host.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "lanewise/device.h"

namespace lanewise {

namespace runtime {
struct Recorded;
}

/// Calls with their arrays, extents and scalars. It keeps their kernels and arrays alive. Cheap to
/// copy; threads may share one.
class Recording {
 public:
  explicit Recording(std::shared_ptr<const runtime::Recorded> recorded)
      : recorded_(std::move(recorded)) {}

  /// Queues the calls, which see what their arrays hold by then.
  void replay(Stream stream = {}) const;

 private:
  std::shared_ptr<const runtime::Recorded> recorded_;
};

/// Notes, and does not run, what `calls` queues from this thread: kernels, replays, and the zeroing
/// and copying of arrays. All must be on one device; what involves the host throws ArgumentError.
Recording record(const std::function<void()>& calls);

}  // namespace lanewise
