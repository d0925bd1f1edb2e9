// The SPIR-V variables of buffers, and the operands with which instructions reach into them.
//
// A global buffer has one variable for each type as which it is accessed, all on one binding.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "emit/buffer_use.h"
#include "emit/spirv/assembler.h"
#include "emit/spirv/matrices.h"

namespace lanewise::emit {

/// Serves the kernels of one module, in turn.
class Buffers {
 public:
  using Name = std::function<void(Id, std::string_view)>;
  using Index = std::function<Id(const Expr&)>;

  Buffers(Assembler& out, Name name, Index index)
      : out_(out), name_(std::move(name)), index_(std::move(index)) {}

  /// Must come at the start of the kernel's function, which holds its local variables.
  void declare(const ir::Kernel& kernel, const Matrices& matrices);

  /// Whether plain loads and stores are spelled as atomic ones.
  bool is_all_atomic(const ir::Buffer& buffer) const { return memory_.at(buffer).all_atomic; }
  /// To the start of a place in shared memory. `index` is the value of the place's own.
  Id pointer(const ir::Place& place, Id index);
  /// The operands of a plain load, or of a store of `value`.
  Words access_operands(const ir::Address& address, DType type, Id value = 0);
  /// The pointer, scope and semantics with which an atomic instruction's operands start.
  Words atomic_operands(const ir::Address& address, DType type);

 private:
  struct View {
    DType type;
    Id variable;
  };
  struct Memory {
    std::vector<View> views;
    bool all_atomic = false;
    /// Whether threads pass values through it, across barriers.
    bool coherent = false;
  };
  struct SharedArray {
    std::string name;
    Id type;
    Id variable;
    /// By the kernel that is being written.
    bool in_use = false;
  };

  Id declare_view(const BufferUse& use, DType type, std::uint32_t binding, bool coherent);
  Id declare_array(const ir::BufferNode& buffer);
  Id declare_shared(const ir::BufferNode& buffer, Id type);
  Id pointer(const ir::Address& address, DType type);

  Assembler& out_;
  Name name_;
  Index index_;
  std::vector<SharedArray> shared_arrays_;
  std::unordered_map<ir::Buffer, Memory> memory_;
};

}  // namespace lanewise::emit
