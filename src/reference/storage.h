// Packed memory that can tell which of its bits are undefined.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "reference/value.h"

namespace lanewise::reference {

/// A field is `width` bits from bit `place`: whole bytes, or a part of one.
class Storage {
 public:
  Storage() = default;
  /// A view of memory whose bits are all defined, and stay so.
  explicit Storage(std::span<std::byte> bytes) : bytes_(bytes) {}
  /// Memory of its own, which starts as zeros.
  explicit Storage(std::int64_t bits);
  Storage(Storage&&) = default;
  Storage& operator=(Storage&&) = default;

  std::span<std::byte> bytes() const { return bytes_; }

  /// Makes every bit undefined. `subject` is how causes name this memory.
  void forget(int subject);
  /// Returns false, and sets no cause, if the field has bits that were never written.
  bool read(std::int64_t place, int width, Value& value) const;
  void write(std::int64_t place, int width, const Value& value);

 private:
  std::vector<std::byte> owned_;
  std::span<std::byte> bytes_;
  std::vector<std::byte> undefined_;  ///< Empty while all bits are defined.
  int subject_ = -1;
  /// For each byte to which undefined bits were written.
  std::unordered_map<std::int64_t, Cause> causes_;
};

/// A stored `bool` is true unless its byte is zero.
inline void normalize_bool(Value& value) {
  value.undefined = (value.bits & ~value.undefined) == 0 && value.undefined != 0 ? 1 : 0;
  value.bits = value.bits != 0 ? 1 : 0;
}

}  // namespace lanewise::reference
