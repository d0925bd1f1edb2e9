#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lanewise {

namespace runtime {
class Adapter;
class Backend;
}  // namespace runtime

/// A CUDA stream (a `cudaStream_t`); the default is CUDA's default stream. Other APIs ignore it.
struct Stream {
  void* handle = nullptr;
};

/// A GPU as one API sees it, or the host as the interpreter does. A cheap value, always valid.
class Device {
 public:
  /// The best device of a kind ("cuda", "vulkan", "webgpu", "reference"), or a numbered one
  /// ("cuda:1"). Throws a DeviceError that says what to install if there is none.
  explicit Device(std::string_view name);
  explicit Device(runtime::Adapter& adapter) : adapter_(&adapter) {}

  /// The host, whose kind is "reference". It needs nothing installed.
  static Device host();
  /// The first of `devices()`, or the host if there is none. Loads no more drivers than it must.
  static Device best();

  std::string_view kind() const;
  /// As the driver gives it, such as "NVIDIA H100".
  const std::string& name() const;
  /// Its number within its kind: CUDA's ordinal, and elsewhere its rank, the best being 0.
  int index() const;
  /// Kind and index, such as "vulkan:0".
  std::string label() const;
  bool is_host() const;
  /// Whether the driver runs on the CPU.
  bool is_software() const;

  /// Waits for all that is queued on this device.
  void synchronize() const;

  /// Opens the device, the first time.
  runtime::Backend& backend() const;

  bool operator==(const Device&) const = default;

 private:
  runtime::Adapter* adapter_;
};

/// Every CUDA, Vulkan and WebGPU device here, the best first. The host is not among them.
std::vector<Device> devices();
/// The devices of one kind, by index. Loads that API's driver alone.
std::vector<Device> devices(std::string_view kind);
/// Why there is no device of this kind, and what to install. Empty if there is one.
std::string why_missing(std::string_view kind);

/// Waits for all that is queued on every device in use.
void synchronize();

}  // namespace lanewise
