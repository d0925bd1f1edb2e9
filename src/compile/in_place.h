#pragma once

#include <unordered_map>
#include <vector>

#include "lanewise/tensor.h"

namespace lanewise::compile {

/// Maps each input to the output that may lie on it, where there is one: the output has the
/// input's type and reads it only at its own index, through any chain of stages, and nothing else
/// depends on the input. `stages` is in dependency order; `outputs` are those that the caller sees.
std::unordered_map<const ir::TensorNode*, Tensor> find_in_place_outputs(
    const std::vector<Tensor>& stages, const std::vector<Tensor>& outputs);

}  // namespace lanewise::compile
