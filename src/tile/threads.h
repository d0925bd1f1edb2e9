// The threads of a block, which is one-dimensional, as the dimensions that loops are bound to.
//
// A dimension is as long as its longest loop. A thread past the end of a shorter loop takes that
// loop's last step, so that every index stays in range, and a guard keeps it from having any
// effect.
#pragma once

#include <vector>

#include "tile/tile.h"

namespace lanewise::tile {

class Threads {
 public:
  explicit Threads(const TileKernel& kernel);

  const Expr& thread() const { return thread_; }
  /// Whether the value may differ among the threads of a block, or of blocks that share a ring.
  bool divide(const Expr& expr) const;
  /// Gives the variables of the bound loops their values.
  ir::Block name_axes() const;
  /// What keeps threads from repeating one another's work on this tile.
  std::vector<Guard> idle_guards(const Tile& tile) const;
  /// Holds for one thread at each point of the loops of `tile` over `axes`.
  std::vector<Bound> one_for_each(const Tile& tile, schedule::AxisSet axes) const;
  ir::AllReduce combine(Expr result, ir::Op op, Expr value, int dimension) const;

 private:
  std::int64_t stride(int dimension) const;
  Expr position(int dimension) const;

  const TileKernel& kernel_;
  Expr thread_;
};

}  // namespace lanewise::tile
