#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lanewise/array.h"
#include "lanewise/target.h"

namespace lanewise {

namespace blocks {
class Weights;
}

/// Weights in a block format, on one device. They never change; copies and threads may share them.
class Quantized {
 public:
  explicit Quantized(std::shared_ptr<blocks::Weights> weights) : weights_(std::move(weights)) {}

  /// With the options that differ from their defaults, as `placeholder` takes it.
  const std::string& format() const;
  /// Of the decoded weights.
  const Array::Shape& shape() const;
  Device device() const;
  std::size_t nbytes() const;
  /// Whether they come from `Kernel::repack`.
  bool repacked() const;

  /// Copies of the stored tensors, on the host. A `BlockFormat` has one, "data".
  std::map<std::string, Array> arrays() const;
  /// The bytes of a format that has one tensor.
  std::vector<std::byte> tobytes() const;

  blocks::Weights& weights() const { return *weights_; }

 private:
  std::shared_ptr<blocks::Weights> weights_;
};

/// Copies a checkpoint's weights to a device. Ready kernels on them are built for `target`.
Quantized quantized(std::span<const std::byte> bytes, const std::string& format,
                    const Array::Shape& shape, const Target& target = {});
Quantized quantized(const std::map<std::string, Array>& arrays, const std::string& format,
                    const Array::Shape& shape, const Target& target = {});

}  // namespace lanewise
