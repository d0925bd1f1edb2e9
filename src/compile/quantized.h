// Placeholders of block formats among a kernel's parameters. Each takes several of the signature's
// slots, and a call expands its `Quantized` argument into as many arrays.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "lanewise/error.h"
#include "lanewise/kernel.h"
#include "runtime/bundle/loaded.h"
#include "runtime/plan.h"
#include "schedule/arrangement.h"

namespace lanewise::compile {

struct Interface;

struct QuantizedParameter {
  std::string name;
  std::string format;
  std::vector<runtime::Formula> shape;
  /// Empty unless it is repacked. Kernels with equal ones read the same repacked weights.
  std::string packing;
  /// The first of its slots.
  std::size_t slot = 0;
  /// The names of the stored tensors, in the order of their slots.
  std::vector<std::string> parts;
  /// Whether one more slot follows them: an empty array of shape (0, ...`shape`), which gives the
  /// run-time extents that no stored tensor has as an axis.
  bool passes_shape = false;

  /// Undefined in a kernel from a bundle.
  Tensor tensor = {};
  /// If it is repacked: the kernel that takes the weights as they come, and returns the `parts`.
  std::function<Kernel()> repacking = {};

  std::size_t slots() const { return parts.size() + (passes_shape ? 1 : 0); }
};

/// Builds the repacking of `tensor` at its first call.
std::function<Kernel()> lazy_repacking(const Tensor& tensor, const Target& target,
                                       const std::vector<schedule::Arrangement>& arrangements = {});

/// Makes the kernel take those planes as they are stored, and repack them so.
void take_arranged(Interface& interface, const std::vector<schedule::Arrangement>& arrangements,
                   const Target& target);

/// Those of a kernel from a bundle.
std::vector<QuantizedParameter> quantized_parameters(const runtime::Loaded& loaded);

/// The arrays for the slots of `parameter`. Throws ArgumentError if `weights` are null, or are not
/// what it takes.
std::vector<Array> expand(const QuantizedParameter& parameter, const Quantized* weights);

/// For weights at a position that takes none.
ArgumentError stray_weights(const Quantized& weights, std::size_t position);

}  // namespace lanewise::compile
