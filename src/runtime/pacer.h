#pragma once

#include <algorithm>
#include <cstddef>

namespace lanewise::runtime {

/// Decides when to submit a batch of commands. A submission costs many times what a command does,
/// but an idle device should start at once; so batches begin small and grow while it stays busy.
class Pacer {
 public:
  static constexpr std::size_t kLargestBatch = 64;
  /// Beyond this many the caller waits, which bounds the memory that queued commands hold.
  static constexpr std::size_t kBatchesInFlight = 8;
  /// Transfers to and from the host go in pieces of this size.
  static constexpr std::size_t kTransferBytes = std::size_t{8} << 20;

  /// Counts one command, and says whether it completes a batch.
  bool completes_batch() {
    if (++recorded_ < batch_size_) return false;
    batch_size_ = std::min(batch_size_ * 4, kLargestBatch);
    return true;
  }
  void submitted() { recorded_ = 0; }
  void drained() { batch_size_ = 1; }

 private:
  std::size_t recorded_ = 0;
  std::size_t batch_size_ = 1;
};

}  // namespace lanewise::runtime
