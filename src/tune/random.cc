#include "tune/random.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "blocks/decoding.h"
#include "ir/evaluate.h"
#include "reference/storage.h"
#include "runtime/call.h"
#include "tune/work.h"

namespace lanewise::tuner {
namespace {

/// Elements repeat after this many: whole bytes, and a prime that no row's length shares.
constexpr std::int64_t kPeriod = std::int64_t{8} * 8191;
/// A prime, whose multiples visit every index below a limit once.
constexpr std::uint64_t kIndexStep = 2654435761;
/// Scales multiply codes of up to some thousands, and the sums must still fit `float16`.
constexpr double kScaleSize = 0x1p-6;

/// Floats are of about unit size, so that sums and exponentials of them stay finite.
std::uint64_t random_code(const ir::Encoding& encoding, bool is_scale, std::mt19937_64& random) {
  if (encoding.format == nullptr) return random() & encoding.mask;
  const double unit = static_cast<double>(random() >> 11) * 0x1p-53;
  const double value = encoding.format->is_signed ? 4 * unit - 2 : 2 * unit + 0.25;
  return encoding.encode(is_scale && encoding.bits >= 16 ? value * kScaleSize : value, true);
}

std::span<std::byte> bytes_of(const Array& array) {
  return {static_cast<std::byte*>(array.data()), array.nbytes()};
}

/// Random bits in a float field would often be huge or NaN. A lone byte may be an exponent.
void tame_fields(const Array& data, const blocks::Record& format, std::uint64_t seed) {
  reference::Storage storage(bytes_of(data));
  std::mt19937_64 random(seed);
  for (const Field& field : format.fields) {
    const bool is_exponent = field.dtype == DType("uint8") && field.count == 1;
    if (!field.dtype.is_float() && !is_exponent) continue;
    const ir::Encoding encoding(field.dtype);
    const int bits = field.dtype.bits();
    for (std::int64_t block = 0; block + format.bytes <= data.size(); block += format.bytes) {
      for (std::int64_t at = 0; at < field.count; ++at) {
        const std::uint64_t code =
            is_exponent ? 120 + random() % 8 : random_code(encoding, true, random);
        storage.write(8 * (block + field.offset) + at * bits, bits, {code, 0, {}});
      }
    }
  }
}

Tensor unpacked(const Tensor& placeholder) {
  const Tensor& source = ir::decoding_of(placeholder)->source;
  return source.defined() ? source : placeholder;
}

}  // namespace

RandomData::RandomData(const compile::Interface& interface, std::span<const std::int64_t> symbols)
    : interface_(interface), symbols_(symbols) {
  std::vector<Tensor> roots = interface.outputs;
  for (const auto& parameter : interface.quantized) roots.push_back(unpacked(parameter.tensor));
  limits_ = index_limits(roots, interface.symbols, symbols);
}

Array RandomData::array(const Tensor& placeholder) { return make(placeholder, false); }

NamedArrays RandomData::weights(const Tensor& placeholder) {
  const ir::Decoding& decoding = *ir::decoding_of(unpacked(placeholder));
  NamedArrays arrays;
  for (const auto& [part, stored] : decoding.storage) arrays.emplace(part, make(stored, true));
  const blocks::Record& format = *blocks::find_format(decoding.format).record;
  if (!format.fields.empty()) tame_fields(arrays.at(blocks::kData), format, ++seed_);
  return arrays;
}

Array RandomData::make(const Tensor& placeholder, bool holds_scales) {
  const runtime::Slot slot = compile::make_slot(placeholder, interface_.symbols);
  Array array = Array::empty({slot.dtype, slot.bits}, shape_of(slot, symbols_), Device::host());
  const ir::Encoding encoding(placeholder.dtype().element());
  const std::uint64_t limit = limits_[placeholder];
  const std::int64_t count = limit != 0 ? array.size() : std::min(array.size(), kPeriod);
  const auto period = static_cast<std::size_t>((count * slot.bits + 7) / 8);
  const std::span<std::byte> bytes = bytes_of(array);
  std::ranges::fill(bytes.first(period), std::byte{0});
  reference::Storage storage(bytes);
  std::mt19937_64 random(++seed_);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint64_t code = limit != 0
                                   ? (i * kIndexStep % limit) & encoding.mask & ~encoding.sign
                                   : random_code(encoding, holds_scales, random);
    storage.write(i * slot.bits, slot.bits, {code, 0, {}});
  }
  for (std::size_t done = period; done < bytes.size(); done += period) {
    std::memcpy(&bytes[done], bytes.data(), std::min(period, bytes.size() - done));
  }
  return array;
}

}  // namespace lanewise::tuner
