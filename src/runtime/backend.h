// What each API implements. Every function may be called from any thread, and reports failure by
// a DeviceError, which leaves the device usable unless its driver has lost it. Commands take effect
// in the order of the calls.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "lanewise/device.h"
#include "runtime/capabilities.h"
#include "runtime/plan.h"

namespace lanewise::runtime {

/// Memory on a device. It may be dropped while commands that use it are queued.
class Buffer : public std::enable_shared_from_this<Buffer> {
 public:
  Buffer(std::size_t bytes, std::uintptr_t address) : bytes_(bytes), address_(address) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() = default;

  /// Without padding.
  std::size_t bytes() const { return bytes_; }
  /// 0 where the API has no pointers.
  std::uintptr_t address() const { return address_; }

 private:
  std::size_t bytes_;
  std::uintptr_t address_;
};

/// One launch, with everything evaluated.
struct Dispatch {
  std::size_t variant = 0;
  std::size_t launch = 0;
  std::array<std::uint32_t, 3> grid{};  ///< Not empty, and within the device's limits.
  std::vector<Buffer*> buffers;         ///< One for each binding, aligned as it asks.
  std::vector<std::uint32_t> words;
  std::vector<std::vector<std::int64_t>> map_shapes = {};
};

/// A plan's code on a device. It may be dropped while its launches are queued.
class Program {
 public:
  virtual ~Program() = default;
  /// Compiles a variant's launches, unless that is done. It must precede their dispatch.
  virtual void prepare(std::size_t /*variant*/) {}
  virtual void dispatch(const Dispatch& dispatch, Stream stream) = 0;
};

struct ZeroStep {
  Buffer* buffer = nullptr;
  std::size_t offset = 0;
};
struct CopyStep {
  Buffer* from = nullptr;
  Buffer* to = nullptr;
};
struct LaunchStep {
  std::shared_ptr<Program> program;
  Dispatch dispatch;
};
/// A command of a recording.
using Step = std::variant<ZeroStep, CopyStep, LaunchStep>;

/// Queues some steps again. It may be dropped while they are queued.
using Replay = std::function<void(Stream)>;

/// An open device.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const Capabilities& capabilities() const = 0;
  /// Whether one launch may bind a buffer that it writes a second time.
  virtual bool binds_aliases() const { return true; }

  /// The contents, padding included, are undefined.
  virtual std::shared_ptr<Buffer> allocate(std::size_t bytes, Stream stream) = 0;
  /// Zeroes from `offset`, a multiple of 4, to the end of the padding.
  virtual void zero(Buffer& buffer, std::size_t offset, Stream stream) = 0;
  /// Between distinct buffers of one size.
  virtual void copy(Buffer& from, Buffer& to, Stream stream) = 0;
  /// Both move all of a buffer that is not empty, and are done with `bytes` when they return.
  /// An upload zeroes the padding.
  virtual void upload(Buffer& buffer, std::span<const std::byte> bytes, Stream stream) = 0;
  virtual void download(Buffer& buffer, std::span<std::byte> bytes) = 0;
  /// Keeps the next command from overlapping earlier ones, even if they share no buffer.
  virtual void separate() {}
  /// Makes `stream` wait for the commands that use `buffer`.
  virtual void share(Buffer& /*buffer*/, Stream /*stream*/) {}

  /// `plan` outlives the result.
  virtual std::unique_ptr<Program> load(const Plan& plan) = 0;
  virtual void launch(const std::shared_ptr<Program>& program, const Dispatch& dispatch,
                      Stream stream) {
    program->dispatch(dispatch, stream);
  }
  /// Does now all that it can towards queueing `steps`, which outlive the result.
  virtual Replay prepare(std::span<const Step> steps) = 0;
  /// Waits for all commands.
  virtual void synchronize() = 0;
};

/// Better devices come first.
enum class DeviceClass : std::uint8_t { Discrete, Integrated, Other, Software };

/// A device as its driver lists it.
struct Listing {
  std::string name;
  DeviceClass device_class = DeviceClass::Other;
  std::function<std::unique_ptr<Backend>()> open;
};

/// Each loads its driver, and gives at least one device or throws a DeviceError that says what to
/// install.
std::vector<Listing> list_cuda();
std::vector<Listing> list_vulkan();
std::vector<Listing> list_webgpu();
std::vector<Listing> list_host();

/// Whether the process is ending, or is a fork of the one that opened the devices. Drivers may be
/// gone by then, so destructors leave their handles alone.
bool drivers_are_gone();

constexpr std::size_t round_up(std::size_t value, std::size_t step) {
  return (value + step - 1) / step * step;
}

/// `bytes` with the padding that `capabilities` promises.
std::size_t padded_size(std::size_t bytes, const Capabilities& capabilities);

/// The bytes that hold elements of `bits` in this shape. Throws ArgumentError if an extent is
/// negative or the size is beyond counting.
std::size_t byte_count(int bits, std::span<const std::int64_t> shape);

/// As Python prints a tuple.
std::string shape_text(std::span<const std::int64_t> shape);

}  // namespace lanewise::runtime
