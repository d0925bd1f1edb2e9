// Arithmetic on sizes that the compiler knows.
#pragma once

#include <cstdint>

namespace lanewise::ir {

/// How many of `part` it takes to cover `whole`.
constexpr std::int64_t parts_of(std::int64_t whole, std::int64_t part) {
  return (whole + part - 1) / part;
}

}  // namespace lanewise::ir
