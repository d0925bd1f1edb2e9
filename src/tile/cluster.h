// The blocks of a cluster run at the same time, and can write to each other's shared memory.
#pragma once

#include <functional>

#include "tile/results.h"

namespace lanewise::tile {

/// Throws ScheduleError unless the kernel's blocks can form the cluster that its root asks for.
void check_cluster(const TileKernel& kernel, const runtime::Capabilities& target);

/// Shows the signals that one thread has set up to all who may use them.
void publish_signals(const TileKernel& kernel, ir::Block& out);

/// A reduction whose parts the blocks of a cluster have summed, each its own.
class SharedSum {
 public:
  SharedSum(const TileKernel& kernel, Expr thread);

  /// Comes before `publish_signals`.
  void prepare(ir::Block& out) const;
  /// Gives `use` this block's share of the whole sum, if it gets one.
  void combine(const Held& part, const std::function<void(Held, ir::Block&)>& use,
               ir::Block& out) const;

 private:
  const TileKernel& kernel_;
  Expr thread_;
  ir::Place signal_;
};

}  // namespace lanewise::tile
