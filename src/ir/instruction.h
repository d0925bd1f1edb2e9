// Instructions that threads carry out together, or that complete later. One is a row of a table
// (src/target): what it means, which the simulator runs, and how it is spelled.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"

namespace lanewise::ir {

/// What an instruction does with the `places` and `operands` of its Issue.
enum class Effect : std::uint8_t {
  /// total (+)= a * b^T, by each aligned group of `MatrixShape::threads` threads. Places: the
  /// total, then each of a and b that lies in shared memory. Operands: the others, as vectors of
  /// uint32.
  Multiply,
  /// Ends this thread's multiplications that are `late`: until then they may still read their
  /// operands and write their totals. Place: the buffer of totals.
  AwaitMultiplies,
  /// For an opaque total: sets it to zero, and stores it. Places: the total; then for Spill, shared
  /// memory that takes it as dense rows.
  Clear,
  Spill,

  /// Starts a copy of 16 bytes. Places: shared, global. Operand: an int32, 16 to copy or 0 to write
  /// zeros and read nothing.
  Copy,
  /// Makes one group of this thread's copies since the last.
  CommitCopies,
  /// Ends this thread's groups of copies but the newest `count`.
  AwaitCopies,

  /// Starts a copy of `box` from a global tensor, with zeros for what lies outside it, to dense
  /// rows. Places: shared, the tensor (index 0), a signal that then gets the box's bytes. Operands:
  /// the int32 origin, outermost axis first. If `count` is not 0, that many blocks of the cluster
  /// all get the bytes, each in its own memory and on its own signal.
  Fetch,
  /// Starts a store to a block of the cluster. Places, both in that block: shared, a signal that
  /// then gets the bytes. Operands: its int32 rank, and a vector of `count` uint32.
  Send,

  // A signal is 8 bytes of shared memory. Its phase ends, and the next begins, once `count`
  // arrivals and all the bytes that they announced have come. Whoever waits for that sees what the
  // arriving threads did before, and the fetched bytes.

  /// Sets the `count` of the signal at the place. A barrier must follow before its use.
  InitSignal,
  /// One arrival, which announces `count` bytes. An int32 operand, if there is one, is the rank
  /// of the block whose signal is meant.
  Arrive,
  /// Waits until the phase of the uint32 operand's parity has ended; one of parity 1 counts as
  /// ended at the start. While it waits, threads in the other arm of an If around it run on.
  Wait,
  /// A barrier within each subgroup; or, if `count` is not 0, among the first `count` threads.
  Converge,
  /// A barrier among all the threads of the cluster, which shows them each other's new signals.
  Meet,
  /// Orders this thread's accesses to shared memory so far before those of a Fetch or a `late`
  /// Multiply, which take another path. A barrier or a signal alone does not.
  Publish,

  /// Nothing that the program can see: a fence for registers, or a hint.
  None,
};

/// One digit of a number, and how far a step of it moves in a matrix.
struct Digit {
  int extent;
  /// 0 for rows. 1 for the columns of a total, and for the depth of a or b.
  int axis;
  int stride;
};

/// Which element of a matrix a thread holds where. Both lists start with the lowest digit.
///
/// With threads {4, 1, 2}, {8, 0, 1} and elements {2, 1, 1}, {2, 0, 8}, element 3 of thread 5 lies
/// in row 1 + 8 and column 2 + 1.
struct Fragment {
  std::vector<Digit> threads;
  std::vector<Digit> elements;
};

/// Where the elements of a or b lie in shared memory, in bytes from its place.
struct Rows {
  /// From one row to the next.
  int pitch = 0;
  /// Whether memory's rows run across the depth, rather than along it.
  bool transposed = false;
  /// If not 0, rows are cut every `pitch` bytes, and the next piece lies this far on.
  int panel = 0;

  /// `Number` is an integer or an Expr.
  template <typename Number>
  Number offset(const Number& row, const Number& depth, int element_bytes) const {
    const Number along = (transposed ? row : depth) * element_bytes;
    const Number line = (transposed ? depth : row) * pitch;
    if (panel == 0) return line + along;
    if constexpr (std::is_integral_v<Number>) {
      return line + along % pitch + along / pitch * panel;
    } else {
      return line + along % pitch + floordiv(along, pitch) * panel;
    }
  }
};

struct MatrixOperand {
  DType type;
  /// In registers.
  Fragment fragment = {};
  /// Or else in shared memory.
  std::optional<Rows> shared = {};
};

/// a is rows x depth, b is columns x depth, and the total is rows x columns.
struct MatrixShape {
  int rows;
  int columns;
  int depth;
  int threads;
  MatrixOperand a;
  MatrixOperand b;
  /// Consecutive elements of a local buffer. With an empty fragment it is opaque: it takes as many
  /// elements, but only instructions may touch the buffer.
  MatrixOperand total;
  /// Whether the old total takes part.
  bool adds = true;
  bool late = false;
};

/// How inline PTX gets a place.
struct Passing {
  enum class Kind : std::uint8_t {
    Registers,   ///< `number` elements, read and written.
    Pinned,      ///< The same, but unnamed in the text: their uses stay on their side of it.
    Shared,      ///< A 32-bit address.
    Descriptor,  ///< That address over 16, plus `number`, in 64 bits.
    Global,      ///< A pointer.
    TensorMap,   ///< A pointer to the launch's description of the tensor and the box.
  };
  Kind kind;
  std::uint64_t number = 0;
};

struct Instruction {
  /// An identifier. Equal names mean equal instructions.
  std::string name;
  Effect effect;
  int count = 0;
  std::optional<MatrixShape> matrix = {};
  /// Outermost axis first.
  std::vector<int> box = {};

  /// Its arguments are numbered through the places, and then the lanes of the operands.
  std::string ptx = {};
  std::vector<Passing> passing = {};
};

/// What a launch describes to the device for a Fetch.
struct TensorMap {
  Buffer tensor;
  std::vector<int> box;
  int swizzle_bytes;

  bool operator==(const TensorMap&) const = default;
};

bool has_issues(const Kernel& kernel);
TensorMap tensor_map_of(const Issue& fetch);
/// The distinct ones, in the order of first use.
std::vector<TensorMap> tensor_maps(const Kernel& kernel);

}  // namespace lanewise::ir
