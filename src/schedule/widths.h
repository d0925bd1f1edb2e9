// The widths that defaults and tiles are cut to.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>

#include "ir/sizes.h"
#include "lanewise/dtype.h"

namespace lanewise::schedule {

using ir::kWordBits;

/// The widest load or store.
inline constexpr int kAccessBits = 128;
/// The threads of a GPU's subgroup. Smaller ones are the vector lanes of a small processor: they
/// have few registers, and lavapipe takes seconds to compile a few dozen matrix instructions.
inline constexpr std::int64_t kSubgroup = 32;

/// The first from `value` up.
inline std::int64_t power_of_two(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(value)));
}

/// The lanes of `type` that fill the widest access.
inline std::int64_t access_lanes(DType type) {
  return std::max<std::int64_t>(kAccessBits / power_of_two(type.total_bits()), 1);
}

/// The fewest lanes of `type` that make whole words.
inline std::int64_t word_lanes(DType type) {
  return kWordBits / std::gcd(kWordBits, type.total_bits());
}

}  // namespace lanewise::schedule
