// The words of a SPIR-V 1.3 module. Instructions may come in any order: each goes to its section,
// and types and constants are declared once.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <spirv/unified1/spirv.hpp11>
#include <string>
#include <string_view>
#include <vector>

#include "lanewise/dtype.h"

namespace lanewise::emit {

using Id = std::uint32_t;
using Words = std::vector<std::uint32_t>;

/// An enumerant as an operand.
template <typename Enum>
constexpr std::uint32_t word(Enum value) {
  return static_cast<std::uint32_t>(value);
}

/// `before`, then `text` as a literal string, then `after`.
Words with_text(Words before, std::string_view text, const Words& after = {});

class Assembler {
 public:
  /// In the order of the module.
  enum class Section : std::uint8_t {
    Capabilities,
    Extensions,
    Imports,
    MemoryModel,
    EntryPoints,
    ExecutionModes,
    Names,
    Decorations,
    Declarations,
    Code,
    Count,
  };

  explicit Assembler(spv::MemoryModel model);

  Id new_id() { return next_id_++; }
  void add(Section section, spv::Op op, const Words& operands);
  /// Adds code that has no result.
  void statement(spv::Op op, const Words& operands = {}) { add(Section::Code, op, operands); }
  /// Adds code that has a result of `type`.
  Id value(spv::Op op, DType type, Words operands) {
    return value(op, type_of(type), std::move(operands));
  }
  Id value(spv::Op op, Id type, Words operands);
  /// Adds instruction `number` of GLSL.std.450.
  Id glsl(std::uint32_t number, DType type, Words operands);

  bool has_vulkan_model() const { return needs(spv::Capability::VulkanMemoryModel); }
  /// The `operands` of a load or store, and then what lets a barrier order it within a block.
  Words coherently(Words operands, bool writes);

  void require(spv::Capability capability);
  void require(const std::string& extension);
  bool needs(spv::Capability capability) const;
  void name(Id id, std::string_view text);
  void decorate(Id id, spv::Decoration decoration, Words operands = {});

  /// A type that may be shared with all who ask for the same.
  Id shared_type(spv::Op op, const Words& operands);
  Id type_of(DType type);
  Id pointer_to(Id type, spv::StorageClass storage);
  /// A struct that can be a buffer's or the push constants' type. Its members are 4 bytes apart.
  Id block_of(const Words& members);
  /// A block of one array without a length.
  Id buffer_of(DType element);

  Id constant(DType type, std::uint64_t bits);
  Id unsigned_constant(std::uint32_t value);
  Id zero(Id type);
  /// A variable of the module.
  Id variable(Id type, spv::StorageClass storage);

  std::string bytes() const;

 private:
  Id shared_constant(spv::Op op, Id type, const Words& operands);

  Id next_id_ = 1;
  Id glsl_ = 0;
  std::array<Words, static_cast<std::size_t>(Section::Count)> sections_;
  /// The keys of both are an opcode and the operands other than the result.
  std::map<Words, Id> declared_;
  std::set<Words> required_;
  std::map<Id, Id> runtime_arrays_;
};

}  // namespace lanewise::emit
