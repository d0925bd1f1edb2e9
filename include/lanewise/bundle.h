// Running exported kernels. This needs lanewise::runtime alone: no compiler, NVRTC or Python.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "lanewise/array.h"
#include "lanewise/device.h"
#include "lanewise/error.h"

namespace lanewise {

namespace runtime {
struct Loaded;
}

/// A bundle that is missing, damaged or of a later version, or a folder that cannot take one.
class BundleError : public Error {
 public:
  using Error::Error;
};

/// A scalar of a float type that C++ lacks, such as `float16`, by its code.
struct Bits {
  std::uint64_t code = 0;
};

/// Weights in a block format. Only the compiler knows formats, so these are their plain arrays.
struct StoredWeights {
  /// As the placeholder had it.
  std::string format;
  /// Of the decoded weights.
  Array::Shape shape;
  /// The stored tensors, of any type and shape that has their bytes. GGUF's formats have "data".
  std::map<std::string, Array> arrays;
  /// Empty for a checkpoint's own order; `repack` sets it.
  std::string packing = {};
};

/// What a call passes to a loaded kernel: an array, weights or a number.
struct LoadedArgument {
  LoadedArgument(Array array) : value(std::move(array)) {}
  LoadedArgument(StoredWeights weights) : value(std::move(weights)) {}
  template <std::signed_integral Integer>
  LoadedArgument(Integer number) : value(std::int64_t{number}) {}
  template <std::unsigned_integral Integer>
  LoadedArgument(Integer number) : value(std::uint64_t{number}) {}
  LoadedArgument(double number) : value(number) {}
  LoadedArgument(Bits bits) : value(bits) {}

  std::variant<Array, StoredWeights, std::int64_t, std::uint64_t, double, Bits> value;
};

/// A kernel from a bundle, which it no longer needs. Cheap to copy; threads may share one.
class LoadedKernel {
 public:
  explicit LoadedKernel(std::shared_ptr<const runtime::Loaded> loaded)
      : loaded_(std::move(loaded)) {}

  /// Queues the kernel. Trailing outputs may be left off: they are then allocated where the first
  /// array is, and returned in order. Host arrays are copied to the device and back.
  std::vector<Array> operator()(const std::vector<LoadedArgument>& arguments,
                                Stream stream = {}) const;

  /// The weights in the order in which it reads a placeholder that was declared as repacked.
  StoredWeights repack(const std::string& parameter, const StoredWeights& weights) const;

  /// The device that it was loaded for.
  Device device() const;
  /// The name of the target whose build was chosen.
  const std::string& target() const;

  const std::shared_ptr<const runtime::Loaded>& loaded() const { return loaded_; }

 private:
  std::shared_ptr<const runtime::Loaded> loaded_;
};

/// Checks a bundle, and takes the best build of the kernel `name` that `device` can run. The name
/// may be left out if there is one kernel. The device defaults to the best that can run a build.
LoadedKernel load(const std::filesystem::path& folder,
                  const std::optional<std::string>& name = std::nullopt,
                  std::optional<Device> device = std::nullopt);
/// The same for all its kernels, on one device.
std::map<std::string, LoadedKernel> load_all(const std::filesystem::path& folder,
                                             std::optional<Device> device = std::nullopt);

}  // namespace lanewise
