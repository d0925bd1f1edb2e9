// The thread program: what one thread does, and the launches that run it.
//
// It has two forms. The logical one may use any type at any lane count. The legal one is the subset
// that `legalize/legalize.h` describes, which an emitter only has to spell.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "ir/node.h"

namespace lanewise::ir {

enum class Space : std::uint8_t { Global, Shared, Local };

/// Flat memory. In the logical form it holds scalars of `type`, densely packed. In the legal form
/// `type` is the unit in which it is declared, which may be a vector.
struct BufferNode {
  std::string name;  ///< Any text.
  Space space = Space::Global;
  DType type;
  /// The number of `type`s in a shared or local buffer.
  std::int64_t size = 0;
  /// Whose storage a global buffer is: an argument's, or else a workspace's. For the other spaces
  /// it is the stage that is held, if any, and serves messages.
  Tensor tensor;
  /// Set by `legalize_storage` on every buffer that it leaves: its addresses have the legal form.
  bool legal = false;
  /// If defined, the number of scalars in a global buffer: an index, used in proofs only.
  Expr length = {};
  /// 32, 64 or 128 for a shared buffer whose rows of that length are spread over the banks: bits 4
  /// and up of an offset within a row are XORed with bits 7 and up of the offset. Legal loads and
  /// stores have that in their index, as copies do; the places of other instructions never do.
  int swizzle_bytes = 0;
};
using Buffer = std::shared_ptr<const BufferNode>;

/// A shared or local buffer that holds no stage.
inline Buffer make_buffer(std::string name, Space space, DType type, std::int64_t size) {
  return std::make_shared<const BufferNode>(BufferNode{std::move(name), space, type, size, {}});
}

struct Stmt;
using Block = std::vector<Stmt>;

/// Names a value until the end of the enclosing block, as every `var` below does.
struct Let {
  Expr var;
  Expr value;
};

/// Where a load or store goes. Logical: consecutive lanes from element `index`, at any alignment.
/// Legal: `index` counts values of the access's own type, and the other two are undefined.
struct Address {
  Buffer buffer;
  Expr index;
  /// If defined, a scalar bool: when it is false, no lane takes part and `index` may be anything.
  Expr predicate;
  /// If defined, an index: only lanes below it take part. It may be negative, or past the last
  /// lane.
  Expr count;
};

/// Lanes that take no part read as zero bits.
struct Load {
  Expr var;
  Address from;
};

struct Store {
  Address to;
  Expr value;
  /// A power of two: no other thread writes, or reads, any element of an aligned run of this many
  /// elements in which this store writes one. Lanes that take no part must still keep their value.
  std::int64_t owned = 1;
  /// Why `owned` is no larger, for the report.
  std::string limit;
};

/// `op` is Add, And or Or, on a 32-bit integer. Relaxed, with no result.
struct Atomic {
  Op op;
  Address at;
  Expr value;
};

/// `var` counts from 0 up to `extent`, which is evaluated once.
struct For {
  Expr var;
  Expr extent;
  Block body;
};

struct If {
  Expr condition;
  Block then;
  Block otherwise;
};

// Every thread of a block reaches each of the next three together; for a Shuffle within subgroups,
// whole subgroups are enough.

/// Orders the block's accesses to shared memory, and to global memory too if `global`.
struct Barrier {
  bool global = false;
};

/// Gives each thread the `value` of thread `thread ^ mask`. `width` is a power of two above `mask`
/// that divides the block. Legal: a uint32, within a subgroup.
struct Shuffle {
  Expr var;
  Expr value;
  int mask = 0;
  int width = 0;
};

/// Gives each of `width` threads, `stride` apart, the same bits: their values combined by `op`
/// (Add, Min or Max) in a fixed order. `width * stride` divides the block. Logical only.
struct AllReduce {
  Expr var;
  Op op;
  Expr value;
  int width = 1;
  int stride = 1;
};

/// Makes `simulate` raise if the scalar bool `condition` is false. Emitters skip it.
struct Check {
  Expr condition;
  std::string message;
};

struct Instruction;

/// The memory from byte `index * unit` of a buffer, in both forms.
struct Place {
  Buffer buffer;
  Expr index;
  int unit = 16;
};

/// An instruction with an effect; see instruction.h. It never writes global memory.
struct Issue {
  std::shared_ptr<const Instruction> instruction;
  std::vector<Place> places = {};
  std::vector<Expr> operands = {};
};

struct Stmt
    : std::variant<Let, Load, Store, Atomic, For, If, Barrier, Shuffle, AllReduce, Check, Issue> {
  using variant::variant;
};

// A host expression is computed for each call, in integers that do not overflow. It is made of
// constants, variables of role Extent and Scalar, casts among integers (which do nothing), + - * //
// %, Neg, Min, Max, comparisons, And, Or, Not and Where.

/// A value that the launch passes to the kernel.
struct Parameter {
  Expr var;
  /// A host expression, or a Scalar variable of any type, which stands for its bits.
  Expr value;
  /// Legal: `var` is a 32-bit type and gets this word of the value, 0 being the lowest.
  int word = 0;
};

/// After the three axes of the grid: a block's rank in its cluster.
inline constexpr int kCluster = 3;

/// One entry point. Blocks are one-dimensional; the grid has three axes.
struct Kernel {
  std::string name;  ///< Any text.
  int threads = 1;
  Expr thread;                ///< A variable in [0, threads).
  std::array<Expr, 4> block;  ///< Variables; undefined for an axis that is not used.
  std::array<Expr, 3> grid;   ///< Host expressions, all defined. A grid with a zero runs nothing.
  /// The blocks at each point of the grid. They run together, and instructions can reach each
  /// other's shared memory.
  int cluster = 1;
  std::vector<Parameter> parameters;
  /// Every buffer that the body uses. Global ones are bound in this order. Shared and local ones
  /// start with no value.
  std::vector<Buffer> buffers;
  Block body;
  /// Whether the index type needs 64 bits.
  bool wide_indices = false;
  /// Whether a block is meant to have a processor, and all its registers, to itself.
  bool fills_processor = false;
  /// Whether it may start before the launch before it has ended, and awaits that by itself.
  bool starts_early = false;
  /// Whether a call may pass one piece of memory as both an input and an output.
  bool may_run_in_place = true;
  /// Whether loads stand before a barrier so as to be in flight together. A compiler that knows
  /// their memory to be constant would move each down to its use.
  bool loads_ahead = false;
  /// Lines for the report: choices made, fallbacks and their reasons.
  std::vector<std::string> notes;
};

struct Condition {
  Expr holds;  ///< A host expression.
  std::string text;
};

/// A whole way to compute the outputs: its kernels run in order.
struct Variant {
  std::vector<Condition> conditions;
  std::vector<Kernel> kernels;
};

/// A call runs the first variant whose conditions all hold, and is refused if there is none.
struct Program {
  std::vector<Variant> variants;
};

}  // namespace lanewise::ir
