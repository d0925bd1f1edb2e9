// Arithmetic on sizes that the compiler knows.
#pragma once

#include <cstdint>

namespace lanewise::ir {

/// The unit in which every target holds and moves narrow types.
inline constexpr int kWordBits = 32;

/// How many of `part` it takes to cover `whole`.
constexpr std::int64_t parts_of(std::int64_t whole, std::int64_t part) {
  return (whole + part - 1) / part;
}

}  // namespace lanewise::ir
