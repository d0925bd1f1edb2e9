#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "lanewise/device.h"

namespace lanewise {

namespace runtime {
class Buffer;
}

/// An array's scalar type. The lanes of a vector type are an array's last axis.
struct ElementType {
  /// A built-in type, whose name gives its width.
  ElementType(const char* name) : ElementType(std::string(name)) {}
  ElementType(std::string name);
  /// Any type, a declared float format too.
  ElementType(std::string name, int bits) : name(std::move(name)), bits(bits) {}

  bool operator==(const ElementType&) const = default;

  std::string name;
  int bits;  ///< In memory: 8 for `bool`.
};

/// A handle on memory of one device; copies share it. Elements are dense and row-major, and types
/// under 8 bits are packed with the lower index in the lower bits. Work on arrays is queued in
/// order, and reading one waits for it.
class Array {
 public:
  using Shape = std::vector<std::int64_t>;

  /// Its elements hold anything until they are written.
  static Array empty(ElementType type, Shape shape, Device device, Stream stream = {});
  static Array zeros(ElementType type, Shape shape, Device device, Stream stream = {});
  /// A copy of `bytes`, which are laid out as on the device.
  static Array from_bytes(std::span<const std::byte> bytes, ElementType type, Shape shape,
                          Device device);
  template <typename T>
  static Array from(const std::vector<T>& values, ElementType type, Shape shape, Device device) {
    static_assert(std::is_trivially_copyable_v<T>);
    return from_bytes(std::as_bytes(std::span(values)), std::move(type), std::move(shape), device);
  }
  /// Someone else's CUDA or host memory, at any alignment and with no copy. `owner` is held as long
  /// as the array is. Ordering this memory's uses across streams is the caller's job.
  static Array wrap(void* data, ElementType type, Shape shape, Device device,
                    std::shared_ptr<void> owner = {});

  const ElementType& type() const { return type_; }
  const std::string& dtype() const { return type_.name; }
  const Shape& shape() const { return shape_; }
  Device device() const { return device_; }
  /// The number of elements.
  std::int64_t size() const;
  /// The bytes that hold them, without padding.
  std::size_t nbytes() const;

  /// The same bytes as another type and shape.
  Array view(ElementType type, Shape shape) const;
  /// A copy on `device`.
  Array to(Device device) const;

  /// Overwrites the array with `nbytes()` bytes.
  void write(std::span<const std::byte> bytes) const;
  /// Waits for queued work, and copies out `nbytes()` bytes.
  void read(std::span<std::byte> bytes) const;
  std::vector<std::byte> tobytes() const;
  /// The bytes as values of `T`, whose size must divide theirs.
  template <typename T>
  std::vector<T> to_vector() const {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> values(nbytes() / sizeof(T));
    read(std::as_writable_bytes(std::span(values)));
    return values;
  }

  /// The address of a CUDA or host array; null on the other APIs.
  void* data() const;
  /// Makes later work on `stream` wait for what is queued on this array: call it before handing
  /// `data()` to other CUDA code.
  void share_with(Stream stream) const;

  runtime::Buffer& buffer() const { return *buffer_; }

 private:
  Array(std::shared_ptr<runtime::Buffer> buffer, ElementType type, Shape shape, Device device);

  std::shared_ptr<runtime::Buffer> buffer_;
  ElementType type_;
  Shape shape_;
  Device device_;
};

}  // namespace lanewise
