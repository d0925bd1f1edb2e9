#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "lanewise/array.h"
#include "lanewise/quantized.h"
#include "lanewise/schedule.h"
#include "lanewise/target.h"

namespace lanewise {

namespace compile {
class Compiled;
}

/// What a kernel takes at one position: a tensor, or a value from `scalar`.
using Parameter = std::variant<Tensor, Expr>;
/// What a call passes there: an array, a number, or weights in a block format.
using Argument = std::variant<Array, Operand, Quantized>;
/// Numbers for the default schedules to take in place of their own, by names such as "Y.threads".
using Choices = std::map<std::string, std::int64_t>;

/// A compiled definition. Cheap to copy; threads may share one.
class Kernel {
 public:
  explicit Kernel(std::shared_ptr<const compile::Compiled> compiled)
      : compiled_(std::move(compiled)) {}

  /// Queues the kernel. Trailing outputs may be left off: they are then allocated where the first
  /// array is, and returned in order. Host arrays are copied to the device and back.
  std::vector<Array> operator()(const std::vector<Argument>& arguments, Stream stream = {}) const;
  /// Like a call, but runs the target's final program in the interpreter. On a race, a stray
  /// access, a read of unwritten memory or a divergent barrier it throws SimulationError, and the
  /// arguments are as they were.
  std::vector<Array> simulate(const std::vector<Argument>& arguments) const;

  /// `weights` in the order in which this kernel reads `parameter`, a placeholder that was declared
  /// `repacked`. Kernels that read the same order share the result.
  Quantized repack(const Tensor& parameter, const Quantized& weights) const;
  /// The same by the placeholder's name, which is all that a kernel from a bundle has.
  Quantized repack(const std::string& parameter, const Quantized& weights) const;

  const Target& target() const;
  /// CUDA C++ or WGSL; a listing of the SPIR-V; for the interpreter, the stages.
  std::string source() const;
  /// The bytes of the cubin or of the SPIR-V module. Empty for the other targets.
  std::string binary() const;
  /// Launches, vector widths, instructions, shared memory, and each fallback with its reason.
  std::string report() const;
  /// The program at one level: "tiles", "threads" or "legal".
  std::string ir(std::string_view level) const;
  /// The value of each choice that its default schedules made, and all that were on offer.
  Choices choices() const;
  std::map<std::string, std::set<std::int64_t>> alternatives() const;

  const compile::Compiled& compiled() const { return *compiled_; }

 private:
  std::shared_ptr<const compile::Compiled> compiled_;
};

/// Compiles a schedule, or one or more tensors with their default schedule. `parameters` lists the
/// inputs, scalars and outputs in the order in which calls pass them. Without `choices`, it takes
/// those that `tune` recorded, if any.
Kernel build(const Schedule& schedule, const std::vector<Parameter>& parameters,
             const Target& target = {}, const std::optional<Choices>& choices = {});
Kernel build(std::initializer_list<Tensor> outputs, const std::vector<Parameter>& parameters,
             const Target& target = {}, const std::optional<Choices>& choices = {});

}  // namespace lanewise
