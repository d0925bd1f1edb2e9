#include "lanewise/array.h"

#include <fmt/format.h>

#include <array>
#include <functional>
#include <numeric>
#include <string_view>

#include "lanewise/error.h"
#include "runtime/backend.h"
#include "runtime/call.h"

namespace lanewise {
namespace {

constexpr auto kBuiltInWidths = std::to_array<std::pair<std::string_view, int>>({
    {"bool", 8},
    {"uint1", 1},
    {"int2", 2},
    {"uint2", 2},
    {"int4", 4},
    {"uint4", 4},
    {"int8", 8},
    {"uint8", 8},
    {"int16", 16},
    {"uint16", 16},
    {"int32", 32},
    {"uint32", 32},
    {"int64", 64},
    {"uint64", 64},
    {"float4_e2m1fn", 4},
    {"float8_e4m3fn", 8},
    {"float8_e5m2", 8},
    {"float8_e4m3fnuz", 8},
    {"float8_e5m2fnuz", 8},
    {"float8_e8m0fnu", 8},
    {"float16", 16},
    {"bfloat16", 16},
    {"float32", 32},
    {"float64", 64},
});

int built_in_width(const std::string& name) {
  for (const auto& [known, bits] : kBuiltInWidths) {
    if (known == name) return bits;
  }
  throw ArgumentError(fmt::format(
      "\"{}\" is no built-in element type. Name a scalar type such as \"int8\" (a vector's lanes "
      "are an array's last axis), or give a declared format's width with its name.",
      name));
}

std::size_t bytes_for(const ElementType& type, const Array::Shape& shape) {
  if (type.bits < 1 || type.bits > 64) {
    throw ArgumentError(
        fmt::format("The type {} cannot have {} bits. Give 1 to 64.", type.name, type.bits));
  }
  return runtime::byte_count(type.bits, shape);
}

void check_length(std::size_t given, const ElementType& type, const Array::Shape& shape) {
  const std::size_t needed = bytes_for(type, shape);
  if (given == needed) return;
  throw ArgumentError(fmt::format("An array of {} with shape {} takes {} bytes, not {}.", type.name,
                                  runtime::shape_text(shape), needed, given));
}

class ForeignBuffer : public runtime::Buffer {
 public:
  ForeignBuffer(std::size_t bytes, void* data, std::shared_ptr<void> owner)
      : Buffer(bytes, reinterpret_cast<std::uintptr_t>(data)), owner_(std::move(owner)) {}

 private:
  std::shared_ptr<void> owner_;
};

}  // namespace

ElementType::ElementType(std::string name)
    : name(std::move(name)), bits(built_in_width(this->name)) {}

Array::Array(std::shared_ptr<runtime::Buffer> buffer, ElementType type, Shape shape, Device device)
    : buffer_(std::move(buffer)),
      type_(std::move(type)),
      shape_(std::move(shape)),
      device_(device) {}

Array Array::empty(ElementType type, Shape shape, Device device, Stream stream) {
  auto buffer = device.backend().allocate(bytes_for(type, shape), stream);
  Array array(std::move(buffer), std::move(type), std::move(shape), device);
  runtime::zero_padding(array, stream);
  return array;
}

Array Array::zeros(ElementType type, Shape shape, Device device, Stream stream) {
  auto buffer = device.backend().allocate(bytes_for(type, shape), stream);
  device.backend().zero(*buffer, 0, stream);
  return {std::move(buffer), std::move(type), std::move(shape), device};
}

Array Array::from_bytes(std::span<const std::byte> bytes, ElementType type, Shape shape,
                        Device device) {
  check_length(bytes.size(), type, shape);
  if (bytes.empty()) return zeros(std::move(type), std::move(shape), device);
  auto buffer = device.backend().allocate(bytes.size(), {});
  device.backend().upload(*buffer, bytes, {});
  return {std::move(buffer), std::move(type), std::move(shape), device};
}

Array Array::wrap(void* data, ElementType type, Shape shape, Device device,
                  std::shared_ptr<void> owner) {
  if (!device.is_host() && device.kind() != runtime::name_of(runtime::Api::Cuda)) {
    throw ArgumentError(fmt::format(
        "{} has no pointers, so there is no memory to wrap. Copy it with Array::from_bytes.",
        device.label()));
  }
  const std::size_t bytes = bytes_for(type, shape);
  if (data == nullptr && bytes != 0) {
    throw ArgumentError(
        fmt::format("A null pointer cannot hold the shape {}.", runtime::shape_text(shape)));
  }
  return {std::make_shared<ForeignBuffer>(bytes, data, std::move(owner)), std::move(type),
          std::move(shape), device};
}

std::int64_t Array::size() const {
  return std::accumulate(shape_.begin(), shape_.end(), std::int64_t{1}, std::multiplies());
}

std::size_t Array::nbytes() const { return buffer_->bytes(); }

Array Array::view(ElementType type, Shape shape) const {
  const std::size_t bytes = bytes_for(type, shape);
  if (bytes != nbytes()) {
    throw ArgumentError(fmt::format(
        "view: {} with shape {} takes {} bytes, and this array has {}. A view keeps the bytes.",
        type.name, runtime::shape_text(shape), bytes, nbytes()));
  }
  return {buffer_, std::move(type), std::move(shape), device_};
}

Array Array::to(Device device) const {
  if (device_.is_host()) {
    return from_bytes({static_cast<const std::byte*>(data()), nbytes()}, type_, shape_, device);
  }
  if (device != device_ && !device.is_host()) return to(Device::host()).to(device);
  Array copy = empty(type_, shape_, device);
  if (device.is_host()) {
    read({static_cast<std::byte*>(copy.data()), nbytes()});
  } else if (nbytes() != 0) {
    device.backend().copy(*buffer_, *copy.buffer_, {});
  }
  return copy;
}

void Array::write(std::span<const std::byte> bytes) const {
  check_length(bytes.size(), type_, shape_);
  if (!bytes.empty()) device_.backend().upload(*buffer_, bytes, {});
}

void Array::read(std::span<std::byte> bytes) const {
  check_length(bytes.size(), type_, shape_);
  if (!bytes.empty()) device_.backend().download(*buffer_, bytes);
}

std::vector<std::byte> Array::tobytes() const { return to_vector<std::byte>(); }

void* Array::data() const {
  return reinterpret_cast<void*>(buffer_->address());  // NOLINT(performance-no-int-to-ptr)
}

void Array::share_with(Stream stream) const { device_.backend().share(*buffer_, stream); }

}  // namespace lanewise
