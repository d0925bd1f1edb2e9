// What a definition asks for, as far as trying and timing it must know.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compile/interface.h"

namespace lanewise::tuner {

/// The inputs of `outputs` in the order of first use, their scalars, and the outputs.
std::vector<Parameter> parameters_of(const std::vector<Tensor>& outputs);

/// For each argument whose elements serve as indices, the shortest axis that they index; else 0.
std::vector<std::int64_t> index_limits(const compile::Interface& interface,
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
