// The tile program: for each stage of a kernel, which part of it is computed where, in which memory
// and slots it is kept, and which thread and lane own each element.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "layout/footprint.h"
#include "runtime/capabilities.h"
#include "schedule/state.h"
#include "tile/bindings.h"

namespace lanewise::tile {

using schedule::Bound;
using schedule::Mark;

/// The most that one thread may keep in one stage or accumulator: all that WGSL promises.
inline constexpr std::int64_t kMaxLocalBytes = 8192;

/// It has at least two steps, or a run-time extent.
struct Loop {
  std::string name;
  Expr var;
  Expr extent;
  schedule::AxisSet axes;
  Mark mark;
  int dimension;
  bool reduces;
  /// For a pipeline: the slot of the present step.
  Expr slot = {};

  /// Whether its steps are threads that share a reduction.
  bool shares_reduction() const { return reduces && mark == Mark::Thread; }
};

/// Where a stage's loops run past what it has to do.
struct Guard {
  enum class Kind : std::uint8_t {
    Points,   ///< Outside it, nothing is stored.
    Terms,    ///< Outside it, nothing is accumulated.
    Writers,  ///< Picks one of the threads that hold the same result.
    Tensor,   ///< Outside it, a slot lies past the tensor; it gets a value that nothing uses.
  };
  static constexpr schedule::AxisSet kEveryRead = ~schedule::AxisSet{0};

  Kind kind;
  Bound bound;
  /// A read that uses one of these axes may be out of bounds outside the guard.
  schedule::AxisSet axes = 0;
};

/// How a stage uses a matrix unit.
struct Matrix {
  target::Unit unit;
  ir::MatrixShape shape;
  /// Parts of the definition: a and b in the instruction's types, and the other factors.
  std::array<Expr, 2> operands;
  std::vector<Expr> scales;
  /// Whether instructions sum into partial totals, which are then scaled and added.
  bool promotes;
  /// Of the loops over the rows, the columns and the depth.
  std::array<Expr, 3> vars;
  std::array<int, 3> extents;
  /// Whether the instruction reads each operand from shared memory, rather than from registers.
  std::array<bool, 2> is_shared;
  /// Whether threads take the terms that the instruction's fragments name, rather than runs of
  /// neighbours. They then take neighbouring rows instead.
  bool keeps_order;
  /// Whether the result's memory runs along the rows.
  bool is_turned;

  bool is_opaque() const { return shape.total.fragment.elements.empty(); }
};

/// The elements of a box along one axis, and the bytes to which its place must be aligned.
inline constexpr std::int64_t kLongestBox = 256;
inline constexpr int kFetchAlignment = 128;

/// A box of a global tensor.
struct Fetch {
  Tensor tensor;
  std::vector<Expr> origin;
  std::vector<int> box;
  /// What a slot gets from all its fetches.
  std::int64_t bytes;
  /// If the blocks of a cluster all want this tile: each fetches one such box for them all, from
  /// `origin` on.
  bool is_shared = false;
};

struct Tile {
  schedule::Stage stage;
  /// Global for the kernel's root, and for no other.
  ir::Buffer buffer;
  /// For each axis, the part that the buffer holds. Empty for the root.
  std::vector<layout::Footprint> region;
  /// Whether even reads outside their readers' guards stay inside the buffer.
  bool covers_reads = true;
  /// The global buffer that gets this tile's one element as well, if others need it.
  ir::Buffer published;

  // Slots are kept row by row, a row being the last axis. These change that.
  /// Unused slots after each row.
  std::int64_t padding = 0;
  /// If not 0, the buffer holds this many slots of every row, then the next as many, and so on.
  std::int64_t panel = 0;
  int swizzle_bytes = 0;
  /// Unused slots after each copy of the region.
  std::int64_t gap = 0;
  /// If defined, the buffer holds the region several times, and this says which is meant.
  Expr ring_slot;
  /// Whether slots past the tensor get zeros.
  bool is_zeroed = false;
  /// Set if one instruction fills it.
  std::optional<Fetch> fetch;
  std::optional<Matrix> matrix;

  /// Those that become lanes, or go to a matrix unit, come last.
  std::vector<Loop> loops;
  /// The loops from here on lie inside the accumulator's lifetime.
  std::size_t first_reduce = 0;
  std::vector<Guard> guards;
  /// What the stage's axes and the call's symbols are, in terms of the loops.
  ir::ExprMap<Expr> values;
  /// The element of `buffer` that a point writes. Undefined for an update.
  Expr slot;

  const Tile* host = nullptr;
  /// How many of the host's loops enclose it.
  std::size_t depth = 0;
  /// The tiles inside this one, in order.
  std::vector<const Tile*> guests;

  ir::Space space() const { return buffer->space; }
  /// The number of rows, the elements from one to the next, and the elements of the whole region.
  std::int64_t lines() const;
  std::int64_t pitch() const;
  std::int64_t slot_size() const;
  /// The element of `buffer` at those slots of the region's axes.
  Expr element_at(const std::vector<Expr>& slots) const;
  /// The element of `buffer` that holds that index of the tensor.
  Expr slot_of(const std::vector<Expr>& index) const;
};

/// Loops of several stages share the variable of a thread dimension if their extents agree.
struct ThreadAxis {
  Expr var;
  int dimension;
  std::int64_t extent;
};

/// The threads that fill a ring, in a kernel that has roles.
inline constexpr int kProducers = 128;

struct TileKernel {
  /// The root comes first.
  std::list<Tile> tiles;
  std::array<std::int64_t, 3> threads = {1, 1, 1};
  std::vector<ThreadAxis> thread_axes;
  /// Whether more threads, after the others, do nothing but fill the root's ring.
  bool has_roles = false;
  /// How many they are: one warp, if it only fetches and the others need none of its registers.
  int producers = 0;
  bool has_async_copies = false;
  /// Whether its tiles take more than half of the shared memory.
  bool fills_shared = false;
  /// Variables of guards. Their values are expressions of the definition, which use no axis.
  std::vector<ir::Let> limits;
  std::vector<std::string> notes;

  std::int64_t thread_count() const { return threads[0] * threads[1] * threads[2]; }
  /// The root's loop over the blocks of a cluster, if it has one, and their number.
  const Loop* cluster_loop() const;
  int cluster() const;
  /// Whether the blocks of a cluster fill each other's rings, so that they must take the same
  /// steps.
  bool shares_ring() const;
  /// Null unless that tensor is held in shared or local memory.
  const Tile* find(const Tensor& tensor) const;
};

/// The row-major position of `index` in `shape`.
Expr flatten(const std::vector<Expr>& index, const std::vector<Expr>& shape);

/// The kernel of `root`, a stage of a completed schedule that has no site.
TileKernel build_tiles(const schedule::State& state, const schedule::Stage& root,
                       const schedule::TensorMap<std::vector<schedule::Stage*>>& readers,
                       Bindings& bindings, const runtime::Capabilities& target);

/// The code of one thread.
ir::Kernel distribute(const TileKernel& tiles, Bindings& bindings);

std::string print(const TileKernel& kernel);

}  // namespace lanewise::tile
