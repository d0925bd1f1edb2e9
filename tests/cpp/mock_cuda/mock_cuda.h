// A stand-in for libcuda.so.1, with one sm_90 device whose memory is the host's.
//
// Streams run nothing until they are waited for, and then in the least helpful order, so a missing
// dependency gives a wrong value. It refuses what the real driver does: calls with no context,
// unsafe calls during a capture, and too much shared memory. Its one kernel is `add_launch`'s.
#pragma once

#include <cuda.h>

#include <cstddef>

namespace mock_cuda {

constexpr std::size_t kMemoryBytes = std::size_t{64} << 20;

struct Counts {
  int allocations = 0;  ///< Ever made.
  int modules = 0;      ///< Loaded now.
  int waits = 0;        ///< Of the host for the device.
  int events = 0;       ///< Ever recorded.
  int faults = 0;       ///< Misaligned pointers, and memory or code freed under queued work.
  CUstream last_launch = nullptr;
};

__attribute__((visibility("default"))) Counts counts();
/// Queues a captured graph's commands.
__attribute__((visibility("default"))) void replay(CUgraph graph, CUstream stream);

}  // namespace mock_cuda
