#include "runtime/backend.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "lanewise/error.h"

namespace lanewise::runtime {

std::size_t padded_size(std::size_t bytes, const Capabilities& capabilities) {
  if (capabilities.padding_bytes <= 1) return bytes;
  return round_up(std::max<std::size_t>(bytes, 1), capabilities.padding_bytes);
}

std::size_t byte_count(int bits, std::span<const std::int64_t> shape) {
  std::int64_t total = bits;
  bool empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0) {
      throw ArgumentError(fmt::format("The shape {} has a negative extent.", shape_text(shape)));
    }
    empty = empty || extent == 0;
    if (extent != 0 && __builtin_mul_overflow(total, extent, &total)) {
      throw ArgumentError(
          fmt::format("The shape {} has too many elements for any device.", shape_text(shape)));
    }
  }
  return empty ? 0 : (static_cast<std::size_t>(total) + 7) / 8;
}

std::string shape_text(std::span<const std::int64_t> shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

}  // namespace lanewise::runtime
