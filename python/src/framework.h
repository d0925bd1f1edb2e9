// Libraries whose tensors a call borrows on their current stream. _framework.py describes each.
#pragma once

#include <optional>

#include "binding.h"
#include "lanewise/array.h"
#include "runtime/plan.h"

namespace lanewise::python {

struct ExchangeApi;

/// All of this needs the GIL.
class Framework {
 public:
  /// The library of `tensor`, or null. It lasts as long as the process.
  static const Framework* of(nb::handle tensor);

  explicit Framework(nb::handle description);

  /// Nothing unless `tensor` is dense. It must outlive the array.
  std::optional<Array> borrow(nb::handle tensor, const runtime::Slot& slot) const;
  Stream current_stream(Device device) const;
  /// A tensor on the device of `like`, from an allocator that knows the library's streams.
  nb::object allocate(nb::handle like, const runtime::Slot& slot, const Array::Shape& shape) const;

 private:
  nb::object description_;
  nb::object to_dlpack_;
  nb::object current_stream_;
  nb::object allocate_;
  /// Where the library has one, it does the work of the first two in a fifth of the time.
  const ExchangeApi* exchange_ = nullptr;
};

Stream to_stream(nb::handle handle);

}  // namespace lanewise::python
