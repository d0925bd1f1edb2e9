// `with lw.record() as recording`.
#include <memory>
#include <optional>
#include <thread>

#include "binding.h"
#include "runtime/recorder.h"

namespace lanewise::python {
namespace {

/// Before its block, it has neither a recorder nor a result.
struct RecordingBlock {
  std::shared_ptr<runtime::Recorder> recorder;
  std::thread::id thread;
  std::optional<Recording> result;
};

RecordingBlock& block_of(const Value& value) { return value.as<RecordingBlock>("a recording"); }

nb::object enter(const Values& v) {
  RecordingBlock& block = block_of(v[0]);
  if (block.recorder || block.result) {
    throw ArgumentError("A recording takes one block. Call lw.record() again for another.");
  }
  block.recorder = std::make_shared<runtime::Recorder>();
  block.thread = std::this_thread::get_id();
  return nb::borrow(v[0].object());
}

void leave(const Values& v) {
  RecordingBlock& block = block_of(v[0]);
  if (!block.recorder || block.thread != std::this_thread::get_id()) {
    throw ArgumentError("A recording must end on the thread on which it began. Use `with`.");
  }
  const std::shared_ptr<runtime::Recorder> recorder = std::move(block.recorder);
  if (!v[1].given()) block.result = without_gil([&] { return recorder->finish(); });
}

void replay(const Values& v) {
  const RecordingBlock& block = block_of(v[0]);
  if (!block.result) {
    throw ArgumentError(
        "This recording is not complete. Replay it after `with lw.record() as recording:` has "
        "ended with no error.");
  }
  without_gil([&] { block.result->replay(); });
}

}  // namespace

void bind_recordings(nb::module_& module) {
  const nb::class_<RecordingBlock> type(module, "Recording", "Calls that can be queued again.");
  const Scope scope(type, raise<ArgumentError>);
  scope.forbid({"__init__"}, "Recordings come from lw.record.");
  scope.define("__enter__(self)", "Starts to take this thread's calls down.", enter);
  scope.define("__exit__(self, kind, error, traceback)", "Prepares them for replay.", leave);
  scope.define("replay(self)", "Queues the calls, which see what their arrays hold by then.",
               replay);
  Scope(module, raise<ArgumentError>)
      .define("record()", "For `with`: notes the block's calls on device arrays, and runs none.",
              [](const Values&) { return RecordingBlock(); });
}

}  // namespace lanewise::python
