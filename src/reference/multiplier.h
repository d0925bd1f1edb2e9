// Matrix instructions, run from their MatrixShape alone.
#pragma once

#include <map>
#include <string>

#include "reference/site.h"

namespace lanewise::reference {

class Multiplier {
 public:
  /// Raises if a late multiplication has not been awaited.
  void finish_block(const Launch& launch) const;

  void multiply(const Site& site);
  void await(const Site& site);
  static void clear(const Site& site);
  static void spill(const Site& site);

 private:
  /// The late multiplications of one group of threads.
  struct Running {
    Event event;
    int threads;
    std::vector<Launch::Buffer*> totals = {};
  };

  /// For each code, the bits of its value as a float32 or an int32.
  const std::vector<std::uint32_t>& values_of(DType type);

  std::map<std::string, std::vector<std::uint32_t>> values_;
  /// By the group's first thread.
  std::map<int, Running> running_;
};

}  // namespace lanewise::reference
