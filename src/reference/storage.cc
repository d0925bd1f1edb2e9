#include "reference/storage.h"

#include <bit>
#include <cstring>

namespace lanewise::reference {
namespace {

static_assert(std::endian::native == std::endian::little, "Devices put the low byte first.");

Bits read_field(const std::byte* bytes, std::int64_t place, int width) {
  const std::byte* first = bytes + (place >> 3);
  if (width <= 8) return static_cast<Bits>(*first) >> (place & 7) & ((1U << width) - 1);
  if (width == 32) {
    std::uint32_t word = 0;
    std::memcpy(&word, first, sizeof word);
    return word;
  }
  Bits bits = 0;
  std::memcpy(&bits, first, width >> 3);
  return bits;
}

void write_field(std::byte* bytes, std::int64_t place, int width, Bits bits) {
  std::byte* first = bytes + (place >> 3);
  if (width >= 8) {
    std::memcpy(first, &bits, width >> 3);
    return;
  }
  const Bits mask = Bits{(1U << width) - 1} << (place & 7);
  *first =
      static_cast<std::byte>((static_cast<Bits>(*first) & ~mask) | (bits << (place & 7) & mask));
}

}  // namespace

Storage::Storage(std::int64_t bits) : owned_((bits + 7) / 8), bytes_(owned_) {}

void Storage::forget(int subject) {
  subject_ = subject;
  undefined_.assign(bytes_.size(), std::byte{0xFF});
  if (!causes_.empty()) causes_.clear();
}

bool Storage::read(std::int64_t place, int width, Value& value) const {
  value.bits = read_field(bytes_.data(), place, width);
  value.undefined = undefined_.empty() ? 0 : read_field(undefined_.data(), place, width);
  if (value.undefined == 0) return true;
  const auto found = causes_.find((place + std::countr_zero(value.undefined)) / 8);
  if (found == causes_.end()) return false;
  value.cause = found->second;
  value.cause.is_in_order = false;
  return true;
}

void Storage::write(std::int64_t place, int width, const Value& value) {
  write_field(bytes_.data(), place, width, value.bits);
  if (undefined_.empty()) {
    if (value.undefined == 0) return;
    undefined_.resize(bytes_.size());
  }
  write_field(undefined_.data(), place, width, value.undefined);
  if (value.undefined == 0) return;
  // A read, modify and write only puts unwritten bits back: whoever reads them next is to blame.
  const bool put_back = value.cause.kind == Cause::Unwritten && value.cause.subject == subject_;
  for (int low = 0; low < width && !put_back; low += 8) {
    if ((value.undefined >> low & 0xFF) != 0) causes_[(place + low) / 8] = value.cause;
  }
}

}  // namespace lanewise::reference
