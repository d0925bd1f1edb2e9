// What a Quantized holds.
#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "lanewise/formats.h"
#include "lanewise/quantized.h"

namespace lanewise::blocks {

struct Description {
  std::string format;
  Array::Shape shape;
  /// What ready kernels are built for.
  Target target;
  Device device;
  /// Empty for a checkpoint's own order. Kernels with equal ones read the same repacked weights.
  std::string packing;

  std::int64_t rows() const;
};

/// The arrays are on the device, or else parked on the host: because they are too large for a
/// binding, or because only their repacked form is in use.
class Weights : public std::enable_shared_from_this<Weights> {
 public:
  Weights(Description description, NamedArrays arrays)
      : description_(std::move(description)), arrays_(std::move(arrays)) {}

  const Description& description() const { return description_; }
  /// Wherever they are now.
  NamedArrays arrays() const;
  /// For a call. From now on they stay on the device, as a graph may record their addresses.
  std::vector<Array> lend();
  /// The same weights, for a call after which these may still be parked.
  Quantized borrow() const;
  /// Frees the device's copy, unless it has been lent.
  void park();

  /// The weights in that packing. `make` is not called while an earlier result lives.
  Quantized repacked(const std::string& packing, const std::function<Quantized()>& make);

  /// What `make` gave at the first call with this key.
  template <typename T>
  const T& remembered(const std::string& key, const std::function<T()>& make) {
    return *std::any_cast<T>(&remembered_any(key, [&] { return std::any(make()); }));
  }

 private:
  const std::any& remembered_any(const std::string& key, const std::function<std::any()>& make);

  Description description_;
  mutable std::mutex mutex_;
  NamedArrays arrays_;
  bool is_lent_ = false;
  std::map<std::string, std::weak_ptr<Weights>> repacked_;
  std::map<std::string, std::any> remembered_;
};

/// The device on which kernels for `target` run.
Device device_of(const Target& target);
/// Whether an array of this size may be an argument there.
bool is_bindable(std::size_t bytes, const Target& target);

/// Weights of `arrays` themselves, which are on the target's device or parked. Throws ArgumentError
/// unless they fit the format and the shape.
Quantized adopt(const NamedArrays& arrays, const std::string& format, const Array::Shape& shape,
                const Target& target);

// split.cc

/// How many rows to take at once, so that `row_bytes` for each fit a binding. It is a multiple of
/// `step`, and the parts are about equal.
std::int64_t rows_at_once(std::int64_t rows, std::int64_t step, std::int64_t row_bytes,
                          const Target& target);

/// The weights as matrices of consecutive rows, of which each stored tensor and each plane fits a
/// binding, as do `other_bytes` for each row. Empty if the whole fits.
std::vector<Quantized> split_rows(const Quantized& whole, std::int64_t other_bytes = 0);

}  // namespace lanewise::blocks
