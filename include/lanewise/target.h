#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lanewise/device.h"

namespace lanewise {

namespace runtime {
struct Capabilities;
}

/// What a kernel is compiled for: a device with all that it can do, or a named set of capabilities.
class Target {
 public:
  using Features = std::vector<std::string>;
  using Limits = std::map<std::string, std::int64_t>;

  /// The best device here, or the interpreter if there is none.
  Target();
  /// `name` is a device ("cuda", "vulkan", "webgpu", "cuda:1"), or one of "cuda:sm_75" to
  /// "cuda:sm_121a", "vulkan:baseline", "webgpu:baseline" and "reference", which need no device.
  /// Only a baseline can be given more than it has.
  Target(const std::string& name, const Features& enable = {}, const Features& disable = {},
         const Limits& limits = {});
  Target(const char* name) : Target(std::string(name)) {}
  Target(Device device);

  const std::string& name() const { return name_; }
  /// "cuda", "vulkan", "webgpu" or "reference".
  std::string_view kind() const;
  /// The device that the name stands for, if it stands for one.
  std::optional<Device> device() const { return device_; }
  Features features() const;
  Limits limits() const;

  const runtime::Capabilities& capabilities() const { return *capabilities_; }

 private:
  std::string name_;
  std::optional<Device> device_;
  std::shared_ptr<const runtime::Capabilities> capabilities_;
};

}  // namespace lanewise
