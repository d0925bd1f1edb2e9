// A launch plan: all that is needed to call compiled code, with no trace of the IR.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/capabilities.h"

namespace lanewise::runtime {

/// An integer function of a call's symbols. Comparisons give 0 or 1.
struct Formula {
  // clang-format off
  enum class Kind : std::uint8_t {
    Constant, Symbol, Add, Sub, Mul, FloorDiv, FloorMod, Min, Max, Eq, Lt, Le, Where,
  };
  // clang-format on

  Kind kind = Kind::Constant;
  std::int64_t value = 0;  ///< The constant, or the symbol's position.
  std::vector<Formula> operands;
};

std::int64_t evaluate(const Formula& formula, std::span<const std::int64_t> symbols);

/// An extent that is read from the arguments' shapes, or a scalar argument. An integer scalar is
/// held as its value, any other as its bits.
struct Symbol {
  std::string name;
  std::int64_t multiple_of = 1;
};

enum class Access : std::uint8_t {
  Scalar,
  Read,
  Write,         ///< Every element is written.
  PartialWrite,  ///< Elements may keep their value, which is zero if the call allocates it.
  Update,        ///< An input that is changed in place.
};

/// An argument, or a workspace.
struct Slot {
  std::string name;
  std::string dtype;  ///< A scalar type: the lanes of a vector type are the last axis of `shape`.
  int bits = 0;
  std::vector<Formula> shape;
  Access access = Access::Read;
  int symbol = -1;  ///< For a scalar.
  /// The inputs on which this output may lie exactly.
  std::vector<int> may_overwrite;
};

struct Signature {
  std::vector<Symbol> symbols;
  std::vector<Slot> arguments;
};

struct Binding {
  int slot = 0;  ///< Arguments first, then workspaces.
  bool written = false;
  int alignment = 16;  ///< Bytes that the kernel's widest access needs.
};

/// Word `word` of `value`, 0 being the lowest 32 bits.
struct Word {
  Formula value;
  int word = 0;
};

/// A dense tensor that the device fetches in boxes.
struct TensorMap {
  int binding = 0;
  int element_bytes = 1;
  /// Both have the outermost axis first.
  std::vector<Formula> shape;
  std::vector<int> box;
  int swizzle_bytes = 0;
};

/// How an entry point gets its inputs:
///   CUDA    the pointers, a 32-bit parameter for each word, then the maps; `shared_bytes` is
///           dynamic.
///   Vulkan  storage buffers at set 0, bindings 0 to n - 1; the words are push constants.
///   WebGPU  storage buffers at group 0, bindings 0 to n - 1, `read` unless written; the words, if
///           there are any, are a uniform struct at binding n.
struct Launch {
  std::string entry;
  int threads = 1;
  std::int64_t shared_bytes = 0;
  std::array<Formula, 3> grid;
  std::vector<Binding> bindings;
  std::vector<Word> words;
  std::vector<TensorMap> maps = {};
  /// CUDA: it may start before the kernel before it has ended, and waits for that by itself.
  bool starts_early = false;
};

struct Requirement {
  Formula holds;
  std::string text;
};

struct Variant {
  std::vector<Requirement> requirements;
  std::vector<Launch> launches;
};

struct Plan {
  Signature signature;
  std::vector<Slot> workspaces;
  /// A call takes the first whose requirements hold.
  std::vector<Variant> variants;
  /// What the code was compiled for.
  Capabilities capabilities;
  /// A cubin, a SPIR-V module or standard WGSL, with every entry point.
  std::string code;
};

}  // namespace lanewise::runtime
