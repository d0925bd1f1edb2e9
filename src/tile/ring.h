// A pipelined loop gives each shared tile at it a ring of slots, so that later steps' tiles are
// filled while this step's are used.
#pragma once

#include <functional>
#include <vector>

#include "tile/point.h"

namespace lanewise::tile {

/// The code that computes a tile, in the slot that the ring's variable names.
using Fill = std::function<void(const Tile&, ir::Block&)>;

/// Ends the filling of shared tiles, or the reading of them.
void synchronize(const TileKernel& kernel, ir::Block& out);

/// The pipelined `loop` of `host` around `body`, where all threads both fill and use the tiles.
void overlap_steps(Context& context, const Tile& host, const Loop& loop, const Fill& fill,
                   ir::Block body, ir::Block& out);

/// The threads that a kernel with roles needs to fill its ring.
int count_producers(const TileKernel& kernel);

/// The kernel's one ring, where the last warps only fill it and the others only use it. Each slot
/// has a signal that says that it is full, and one that says that it is empty.
class Roles {
 public:
  Roles(Context& context, const Expr& thread);

  /// The whole kernel, given the code of each role, and the same loops around `hint`.
  void run(const ir::Block& hints, ir::Block producer, ir::Block consumer, ir::Block& out) const;
  /// What one thread does for a step while the launch before this one may still be running.
  void hint(ir::Block& out) const;
  /// One step of the producers.
  void produce(const Fill& fill, ir::Block& out) const;
  /// These two stand around one step of the consumers.
  void acquire(ir::Block& out) const;
  void release(ir::Block& out) const;

 private:
  /// Names the next slot, and returns the parity of its round.
  Expr advance(ir::Block& out) const;
  ir::Place full(const Expr& slot) const { return {signals_, slot, 8}; }
  ir::Place empty(const Expr& slot) const { return {signals_, slot + slots_, 8}; }

  Context& context_;
  Expr thread_;
  int consumers_;
  int slots_;
  Expr step_;
  Expr slot_;
  /// The tiles that one thread fetches, and those that all the producers compute.
  std::vector<const Tile*> fetched_;
  std::vector<const Tile*> computed_;
  ir::Buffer signals_;
  ir::Address next_slot_;
  ir::Address next_parity_;
};

}  // namespace lanewise::tile
