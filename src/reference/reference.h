// The interpreter. Memory is laid out as on a device: dense, row-major and packed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "ir/program.h"

namespace lanewise::reference {

/// The value of each Extent and Scalar variable: an integer's value, any other type's bits.
using Symbols = ir::ExprMap<std::int64_t>;

struct Memory {
  Tensor tensor;
  std::span<std::byte> bytes;
};

/// Computes `outputs` from their definitions. `memory` holds the arguments. If `strict`, what
/// `simulate` finds raises SimulationError; otherwise stray loads give zero and stray stores drop.
void evaluate(const std::vector<Tensor>& outputs, const std::vector<Memory>& memory,
              const Symbols& symbols, bool strict);

/// Runs one kernel, logical or legal, on one span for each of its global buffers. Raises
/// SimulationError on a race, a stray access, a read of unwritten memory, a divergent barrier or a
/// failed Check.
void simulate(const ir::Kernel& kernel, const std::vector<std::span<std::byte>>& globals,
              const Symbols& symbols);

}  // namespace lanewise::reference
