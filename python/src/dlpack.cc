#include "dlpack.h"

#include <fmt/format.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <string>

namespace lanewise::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr const char* kCapsuleName = "dltensor";

/// DLPack's `DLManagedTensor`.
struct Managed {
  nb::dlpack::dltensor tensor;
  void* context;
  void (*release)(Managed*);
};

struct TypeRow {
  const char* name;
  Code code;
  int bits;
};

constexpr auto kTypes = std::to_array<TypeRow>({
    {"float32", Code::Float, 32},
    {"float16", Code::Float, 16},
    {"bfloat16", Code::Bfloat, 16},
    {"float64", Code::Float, 64},
    {"bool", Code::Bool, 8},
    {"int2", Code::Int, 2},
    {"int4", Code::Int, 4},
    {"int8", Code::Int, 8},
    {"int16", Code::Int, 16},
    {"int32", Code::Int, 32},
    {"int64", Code::Int, 64},
    {"uint1", Code::UInt, 1},
    {"uint2", Code::UInt, 2},
    {"uint4", Code::UInt, 4},
    {"uint8", Code::UInt, 8},
    {"uint16", Code::UInt, 16},
    {"uint32", Code::UInt, 32},
    {"uint64", Code::UInt, 64},
    {"float8_e4m3fn", Code::Float8_E4M3FN, 8},
    {"float8_e5m2", Code::Float8_E5M2, 8},
    {"float8_e4m3fnuz", Code::Float8_E4M3FNUZ, 8},
    {"float8_e5m2fnuz", Code::Float8_E5M2FNUZ, 8},
    {"float8_e8m0fnu", Code::Float8_E8M0FNU, 8},
    {"float4_e2m1fn", Code::Float4_E2M1FN, 4},
});

ElementType type_of(const nb::dlpack::dtype& dtype, std::string_view what) {
  for (const TypeRow& row : kTypes) {
    if (static_cast<Code>(dtype.code) == row.code && dtype.bits == row.bits) {
      return {row.name, row.bits};
    }
  }
  throw ArgumentError(fmt::format(
      "{} has a type that Lanewise lacks (DLPack's code {}, of {} bits). Convert it first.", what,
      dtype.code, dtype.bits));
}

nb::dlpack::dtype dlpack_type(std::string_view name) {
  for (const TypeRow& row : kTypes) {
    if (name != row.name) continue;
    return {static_cast<std::uint8_t>(row.code), static_cast<std::uint8_t>(row.bits), 1};
  }
  throw ArgumentError(
      fmt::format("DLPack has no type {}. Share a view of the array as integers.", name));
}

Device device_of(const nb::dlpack::device& device, std::string_view what) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return Device::host();
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return Device("cuda:" + std::to_string(device.device_id));
    default:
      throw ArgumentError(fmt::format(
          "{} is neither on the host nor on a CUDA device (its DLPack device type is {}). Move it "
          "to one of them.",
          what, device.device_type));
  }
}

bool is_dense(const nb::dlpack::dltensor& tensor) {
  if (tensor.strides == nullptr) return true;
  std::int64_t expected = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != expected) return false;
    expected *= tensor.shape[axis];
  }
  return true;
}

nb::dlpack::device device_of(const Array& array) {
  const Device device = array.device();
  if (device.is_host()) return {nb::device::cpu::value, 0};
  if (device.kind() == "cuda") return {nb::device::cuda::value, device.index()};
  throw ArgumentError(
      fmt::format("An array on {} has no address to share by DLPack. Copy it out with .numpy().",
                  device.label()));
}

/// What an exported capsule keeps alive.
struct Export {
  Array array;
  Array::Shape shape;
  Array::Shape strides;
  Managed managed{};
};

/// A consumer renames the capsule, and then releases the tensor itself.
void release_unless_consumed(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName) == 0) return;
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName));
  managed->release(managed);
}

}  // namespace

std::optional<Array> from_capsule(nb::handle capsule, std::string_view what,
                                  std::optional<std::size_t> rank, std::shared_ptr<void> owner) {
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) == 0) {
    throw ArgumentError(fmt::format("{} gave no DLPack capsule. Pass a NumPy array.", what));
  }
  const auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  return from_tensor(managed->tensor, what, rank, std::move(owner));
}

std::optional<Array> from_tensor(const nb::dlpack::dltensor& tensor, std::string_view what,
                                 std::optional<std::size_t> rank, std::shared_ptr<void> owner) {
  ElementType type = type_of(tensor.dtype, what);
  const Device device = device_of(tensor.device, what);
  Array::Shape shape(tensor.shape, tensor.shape + tensor.ndim);
  const bool empty = std::ranges::find(shape, 0) != shape.end();
  if (!empty && !is_dense(tensor)) return std::nullopt;
  if (!empty && tensor.data == nullptr) {
    throw ArgumentError(fmt::format("{} has no memory. Pass a tensor that holds values.", what));
  }
  if (tensor.dtype.lanes > 1) {
    if (shape.empty() || shape.size() != rank) shape.push_back(1);
    shape.back() *= tensor.dtype.lanes;
  }
  return Array::wrap(static_cast<std::byte*>(tensor.data) + tensor.byte_offset, std::move(type),
                     std::move(shape), device, std::move(owner));
}

nb::object to_capsule(const Array& array) {
  auto held = std::make_unique<Export>(Export{array, array.shape(), array.shape()});
  std::int64_t stride = 1;
  for (std::size_t axis = held->shape.size(); axis-- > 0;) {
    held->strides[axis] = stride;
    stride *= std::max<std::int64_t>(held->shape[axis], 1);
  }
  held->managed = {
      .tensor = {.data = array.data(),
                 .device = device_of(array),
                 .ndim = static_cast<std::int32_t>(held->shape.size()),
                 .dtype = dlpack_type(array.dtype()),
                 .shape = held->shape.data(),
                 .strides = held->strides.data()},
      .context = held.get(),
      .release = [](Managed* managed) { delete static_cast<Export*>(managed->context); }};
  PyObject* capsule = PyCapsule_New(&held->managed, kCapsuleName, release_unless_consumed);
  if (capsule == nullptr) throw nb::python_error();
  std::ignore = held.release();
  return nb::steal(capsule);
}

nb::tuple dlpack_device(const Array& array) {
  const nb::dlpack::device device = device_of(array);
  return nb::make_tuple(device.device_type, device.device_id);
}

}  // namespace lanewise::python
