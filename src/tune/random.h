// Seeded data that keeps a kernel's results finite and its indices in range.
#pragma once

#include <cstdint>
#include <span>

#include "compile/interface.h"
#include "lanewise/formats.h"
#include "schedule/state.h"

namespace lanewise::tuner {

class RandomData {
 public:
  RandomData(const compile::Interface& interface, std::span<const std::int64_t> symbols);

  // Both are on the host.

  Array array(const Tensor& placeholder);
  /// The stored tensors of a placeholder of a block format, in the checkpoint's order.
  NamedArrays weights(const Tensor& placeholder);

 private:
  Array make(const Tensor& placeholder, bool holds_scales);

  const compile::Interface& interface_;
  std::span<const std::int64_t> symbols_;
  schedule::TensorMap<std::int64_t> limits_;
  std::uint64_t seed_ = 0;
};

}  // namespace lanewise::tuner
