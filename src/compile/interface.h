// What a kernel takes and gives, checked against its definition.
#pragma once

#include <vector>

#include "compile/quantized.h"
#include "compile/symbols.h"
#include "lanewise/kernel.h"
#include "runtime/plan.h"

namespace lanewise::compile {

struct Interface {
  runtime::Signature signature;
  /// In the order of the signature's.
  Symbols symbols;
  /// For each argument, the tensor whose storage it is. Undefined for a scalar.
  std::vector<Tensor> storage;
  /// The tensors among the arguments, as they were listed, but with its storage for a block format.
  std::vector<Tensor> tensors;
  /// The schedule's outputs, then the other stages that are arguments.
  std::vector<Tensor> outputs;
  std::vector<QuantizedParameter> quantized;
};

/// Throws ArgumentError unless `arguments` hold each input, output and scalar once, and their
/// shapes give every extent.
Interface make_interface(const std::vector<Tensor>& outputs,
                         const std::vector<Parameter>& arguments, const Target& target);

/// The memory of a tensor that is not an update.
runtime::Slot make_slot(const Tensor& tensor, const Symbols& symbols);

}  // namespace lanewise::compile
