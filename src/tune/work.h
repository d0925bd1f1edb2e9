// What a definition asks for, as far as trying and timing it must know.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compile/interface.h"
#include "schedule/state.h"

namespace lanewise::tuner {

/// The inputs of `outputs` in the order of first use, their scalars, and the outputs.
std::vector<Parameter> parameters_of(const std::vector<Tensor>& outputs);

/// For each slot, which of the interface's quantized parameters it is a part of; else -1.
std::vector<int> owners_of_slots(const compile::Interface& interface);

/// What an extent must be a multiple of, as declared and to make whole blocks. 0 for a scalar.
std::int64_t multiple_of(const compile::Interface& interface, const Expr& symbol);

/// For each tensor behind `outputs` whose elements serve as indices, the shortest axis that they
/// index.
schedule::TensorMap<std::int64_t> index_limits(const std::vector<Tensor>& outputs,
                                               const compile::Symbols& known,
                                               std::span<const std::int64_t> symbols);

struct Work {
  /// The terms of all reductions; one that is a product counts twice. A reduction whose length
  /// depends on data or on another axis is left out.
  double operations = 0;
  /// The nodes that the interpreter visits.
  double steps = 0;
};
Work count_work(const compile::Interface& interface, std::span<const std::int64_t> symbols);

}  // namespace lanewise::tuner
