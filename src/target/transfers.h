// The instructions that copy in the background, and the signals that say when a copy is done.
#pragma once

#include <vector>

#include "target/matrix.h"

namespace lanewise::target {

// With Feature::AsyncCopy.
Row copy_async();
Row commit_copies();
Row await_copies(int pending);

// With Feature::Tma.
/// Along the last axis, the box and the origin count runs of `fetched_lanes` elements.
Row fetch(const std::vector<int>& box, int blocks = 1);
/// Types of under a byte are fetched as words.
inline int fetched_lanes(DType type) { return type.bits() < 8 ? 32 / type.bits() : 1; }
Row init_signal(int arrivals);
Row arrive(int bytes = 0);
Row arrive_at_block();
Row send(int words);
Row meet_cluster();
Row wait_for_signal();
/// A barrier within each warp, or else among the first `threads` of the block.
Row converge(int threads = 0);
/// Shows this thread's stores to shared memory to the fetch and matrix units.
Row publish_stores();
/// Once every block has come here, the next kernel may start, if it is one that starts early.
Row allow_launch();
/// Waits for the end of the kernel before. One that starts early must touch no memory until then.
Row await_launch();
/// Takes the same as `fetch`, but only brings the box nearer. It may come before `await_launch`.
Row prefetch(const std::vector<int>& box);
/// The same for the line of the cache at a place in global memory, whose index has that unit.
Row prefetch_line(int unit);
/// Every thread of a warpgroup gives up, or takes, registers until it has `count`.
Row set_registers(int count, bool takes);

}  // namespace lanewise::target
