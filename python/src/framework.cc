#include "framework.h"

#include <fmt/format.h>
#include <nanobind/ndarray.h>

#include <bit>
#include <cstdint>
#include <unordered_map>

#include "dlpack.h"

namespace lanewise::python {

/// DLPack's `DLPackExchangeAPI`. Its functions give 0, or set Python's error.
struct ExchangeApi {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* previous;
  const void* allocate;
  const void* to_managed;
  const void* from_managed;
  int (*describe)(void* object, nb::dlpack::dltensor* tensor);
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

const Framework* Framework::of(nb::handle tensor) {
  // Never destroyed, as Python is gone by then.
  static auto* const by_type = new std::unordered_map<PyObject*, const Framework*>();
  static auto* const by_description = new std::unordered_map<PyObject*, Framework>();
  const nb::handle type = tensor.type();
  if (const auto found = by_type->find(type.ptr()); found != by_type->end()) return found->second;
  const nb::object description = interop().attr("framework_for")(type);
  const Framework* framework =
      description.is_none()
          ? nullptr
          : &by_description->try_emplace(description.ptr(), description).first->second;
  by_type->emplace(type.inc_ref().ptr(), framework);
  return framework;
}

Framework::Framework(nb::handle description)
    : description_(nb::borrow(description)),
      to_dlpack_(description.attr("to_dlpack")),
      current_stream_(description.attr("current_stream")),
      allocate_(description.attr("allocate")) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = description.attr("exchange_api");
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return;
  const auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  if (api->major_version == 1 && api->describe != nullptr) exchange_ = api;
}

std::optional<Array> Framework::borrow(nb::handle tensor, const runtime::Slot& slot) const {
  try {
    if (exchange_ == nullptr) return from_capsule(to_dlpack_(tensor), slot.name, slot.shape.size());
    nb::dlpack::dltensor described;
    if (exchange_->describe(tensor.ptr(), &described) != 0) throw nb::python_error();
    return from_tensor(described, slot.name, slot.shape.size());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    // PyTorch's message may go on with its C++ stack.
    const std::string reason = nb::str(error.value()).c_str();
    throw ArgumentError(fmt::format("{} cannot share {}: {}. Pass a plain, strided tensor.",
                                    nb::str(description_.attr("name")).c_str(), slot.name,
                                    reason.substr(0, reason.find('\n'))));
  }
}

Stream Framework::current_stream(Device device) const {
  if (exchange_ == nullptr) return to_stream(current_stream_(device.index()));
  Stream stream;
  if (exchange_->current_stream(nb::device::cuda::value, device.index(), &stream.handle) != 0) {
    throw nb::python_error();
  }
  return stream;
}

nb::object Framework::allocate(nb::handle like, const runtime::Slot& slot,
                               const Array::Shape& shape) const {
  return allocate_(like, to_python(slot.name), to_python(slot.dtype), wrap_all(shape));
}

Stream to_stream(nb::handle handle) {
  return {std::bit_cast<void*>(nb::cast<std::uintptr_t>(handle))};
}

}  // namespace lanewise::python
