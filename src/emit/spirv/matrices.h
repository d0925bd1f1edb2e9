// Cooperative matrices: the instructions of a kernel, spelled in SPV_KHR_cooperative_matrix.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "emit/spirv/assembler.h"
#include "ir/instruction.h"

namespace lanewise::emit {

/// The extension needs Vulkan's memory model, and a module has one model for all its kernels.
spv::MemoryModel memory_model_for(const std::vector<ir::Kernel>& kernels);

/// Serves one kernel.
class Matrices {
 public:
  /// Gives a pointer to the unit of shared memory at which a place starts.
  using Locate = std::function<Id(const ir::Place&)>;

  /// Declares a variable for each total, so it must come at the start of the kernel's function.
  Matrices(Assembler& out, const ir::Kernel& kernel, Locate locate,
           const std::function<void(Id, std::string_view)>& name);

  /// Whether the buffer stands for those variables, and so needs none of its own.
  bool holds_totals(const ir::Buffer& buffer) const;
  void write(const ir::Issue& issue);
  /// Operands are loaded once until this is called: wherever memory may change or control may move.
  void forget_operands() { operands_.clear(); }

 private:
  using Use = spv::CooperativeMatrixUse;

  Id type_of(const ir::MatrixShape& shape, Use use);
  Id load_operand(const ir::MatrixShape& shape, Use use, const ir::Place& place);
  /// The layout, the stride and the memory operands that end a load or a store.
  Words arrangement(const ir::Place& place, bool by_columns, int pitch, bool writes);

  Assembler& out_;
  Locate locate_;
  /// By buffer and first element.
  std::map<std::pair<ir::Buffer, std::int64_t>, Id> totals_;
  /// By type, buffer, index, unit, pitch and whether it is transposed.
  std::map<std::tuple<Id, ir::Buffer, const ir::Node*, int, int, bool>, Id> operands_;
};

}  // namespace lanewise::emit
