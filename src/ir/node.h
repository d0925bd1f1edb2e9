// Expressions: immutable, interned and pure. Equal expressions are one node, so an expression is
// a graph, and every walk over it must remember where it has been (see rewrite.h).
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/type.h"
#include "lanewise/expr.h"
#include "lanewise/tensor.h"

namespace lanewise::ir {

/// Each op means what docs/numerics.md says. Unless noted, all operands have the node's lanes.
enum class Op : std::uint8_t {
  Const,  ///< A scalar; `immediate` holds its bits, zero-extended. Vectors broadcast one.
  Var,    ///< See `Variable`. Never interned: two variables of one name differ.

  // In definitions only.
  Read,     ///< `tensor` at the operands, one scalar integer for each axis.
  Reduce,   ///< Operand 0 over the axes that follow it; `immediate` is a `Reduction`.
  Checked,  ///< Operand 1 if the scalar operand 0 holds; else zero bits, a stray read of `tensor`.

  // clang-format off
  Add, Sub, Mul, Div, FloorDiv, FloorMod, Neg,
  Shl, Shr, And, Or, Xor, Not,  // the last four also on bool
  Eq, Ne, Lt, Le,
  Where, Min, Max, Abs, Floor, Ceil, Round,
  Sqrt, Rsqrt, Exp, Log, Tanh, Erf, Sin, Cos, Fma, DivRn, Popcount, IsNan,
  AddRn, MulRn,  // of float32, and like DivRn: IEEE's result, whatever the driver's arithmetic
  // clang-format on

  Cast,
  CastSaturate,
  Reinterpret,  ///< Keeps the total bits, lane 0 lowest. Neither type is bool or index.
  Vector,       ///< One scalar operand for each lane.
  Broadcast,    ///< One scalar operand.
  Lane,         ///< Lane `immediate` of the operand.
  Dot4,         ///< (a, b, acc): two 8-bit integer vectors of 4 lanes and an int32 or uint32.
  Lookup,       ///< (table, codes): each integer code's lane of a constant vector, or else zero.
  Call,         ///< `function` on the operands. Made by legalization.
};

enum class Reduction : std::uint8_t { Sum, FastSum, Max, Min, ArgMax };

enum class Role : std::uint8_t {
  Extent,      ///< `lw.var`: an int32 in [0, 2^31), a multiple of `multiple_of`.
  Scalar,      ///< `lw.scalar`.
  Axis,        ///< Of a definition (int32); or a loop, thread, block or parameter (index).
  ReduceAxis,  ///< `lw.reduce_axis` (int32).
  Value,       ///< Named by a statement, or a function's parameter.
};

struct Variable {
  std::string name;  ///< Any text.
  Role role = Role::Value;
  /// The two kinds of axis lie in [start, start + extent). An undefined `start` is zero.
  Expr start;
  Expr extent;
  int multiple_of = 1;
};

/// How one machine instruction is written. An empty member means that the language lacks it.
struct Spelling {
  /// Inline PTX with %0 as the result, or the name of a CUDA built-in if `constraints` is empty.
  std::string cuda;
  /// One asm constraint letter for the result and for each operand. "h" is a uint32's low half.
  std::string constraints;
  /// The name of a WGSL built-in, and the directive that it needs at the top of the module.
  std::string wgsl;
  std::string wgsl_directive;
  /// A SPIR-V opcode, or a GLSL.std.450 number. The literals follow the operands.
  std::uint32_t spirv_opcode = 0;
  std::uint32_t spirv_glsl = 0;
  std::vector<std::uint32_t> spirv_literals;
  std::vector<std::uint32_t> spirv_capabilities;
  std::string spirv_extension;
};

/// A pure function on machine types. Without a spelling, it is a helper whose legal `body` is
/// emitted once. With one, it is an instruction and `body`, on any types, is its meaning.
struct Function {
  std::string name;  ///< Identifies the function: equal names have equal bodies.
  std::vector<Expr> parameters;
  Expr body;
  std::optional<Spelling> spelling;
};

struct Node {
  Op op;
  DType type;
  std::vector<Expr> operands;
  std::uint64_t immediate = 0;
  std::shared_ptr<const Variable> variable;
  Tensor tensor;
  std::shared_ptr<const Function> function;
  /// From structure and names alone, so it is the same in every run.
  std::uint64_t hash = 0;
  /// The number of nodes on the longest path to a leaf.
  int depth = 1;
};

/// How deep users may nest operations. Passes have more room: see stack.h.
inline constexpr int kMaxWrittenDepth = 2000;

std::string_view name_of(Op op);
/// Whether lane i of the result depends on lane i of each operand alone.
bool is_lanewise(Op op);

// Constructors. They check types (DefinitionError) and never broadcast or fold arithmetic. They do
// drop moves that do nothing: a cast to the same type, a lane of a Vector or Broadcast, a
// reinterpretation of a reinterpretation, and a Vector or Broadcast of one lane.

/// Any op whose type follows from its operands.
Expr make(Op op, std::vector<Expr> operands);
/// Cast, CastSaturate, Reinterpret or Broadcast. `type` has the result's lanes.
Expr make(Op op, DType type, Expr operand);
/// The node `like` with other operands.
Expr remake(const Expr& like, std::vector<Expr> operands);
Expr make_var(DType type, Variable variable);
/// A variable of role Value.
Expr make_value(DType type, std::string name);
/// A variable of index type in [0, extent).
Expr make_counter(std::string name, Expr extent);
/// Broadcast if `type` is a vector.
Expr make_bits(DType type, std::uint64_t bits);
/// `value` wrapped to an integer type, or as 0 or 1 for bool. Broadcast if `type` is a vector.
Expr make_int(DType type, std::int64_t value);
Expr make_index(std::int64_t value);
Expr make_bool(bool value);
Expr make_lane(const Expr& vector, int lane);
Expr make_read(const Tensor& tensor, std::vector<Expr> indices);
Expr make_reduce(Reduction reduction, Expr value, const std::vector<Expr>& axes);
Expr make_checked(const Tensor& tensor, Expr condition, Expr value);
Expr make_call(std::shared_ptr<const Function> function, std::vector<Expr> arguments);

/// The value of a scalar integer or bool constant, sign-extended if its type is signed.
std::optional<std::int64_t> as_int(const Expr& expr);
inline bool is_int(const Expr& expr, std::int64_t value) { return as_int(expr) == value; }

/// `a == b` builds a comparison; this asks whether they are one expression.
inline bool same(const Expr& a, const Expr& b) { return a.get() == b.get(); }

struct ExprHash {
  std::size_t operator()(const Expr& expr) const { return std::hash<const Node*>()(expr.get()); }
};
struct ExprSame {
  bool operator()(const Expr& a, const Expr& b) const { return same(a, b); }
};
/// For look-up only: their order depends on addresses, so it must never reach any output.
template <typename T>
using ExprMap = std::unordered_map<Expr, T, ExprHash, ExprSame>;
using ExprSet = std::unordered_set<Expr, ExprHash, ExprSame>;

}  // namespace lanewise::ir
