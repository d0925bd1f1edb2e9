#pragma once

#include <cstdlib>

namespace lanewise {

/// A number of random cases, times LANEWISE_FUZZ_SCALE if that is set.
inline int scaled(int count) {
  const char* scale = std::getenv("LANEWISE_FUZZ_SCALE");
  return count * (scale != nullptr ? static_cast<int>(std::strtol(scale, nullptr, 10)) : 1);
}

}  // namespace lanewise
