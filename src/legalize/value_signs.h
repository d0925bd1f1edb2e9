// Follows words whose top bit is known to be zero through memory, so that a maximum of magnitudes
// stays one integer instruction while its partial results pass through accumulators and exchanges.
#pragma once

#include <cstdint>
#include <set>
#include <unordered_map>

#include "ir/program.h"

namespace lanewise::legalize {

/// Is told of the stores of a kernel in the order of its text.
class SignTracker {
 public:
  explicit SignTracker(const ir::Block& body);

  /// `clear` says that the value is one word with a zero on top.
  void store(const ir::Address& to, bool clear);
  /// Call on entering and on leaving `block`, which may run any number of times.
  void cross(const ir::Block& block);

  /// Whether each word that a load gives is sure to have a zero on top.
  bool is_clear(const ir::Address& from) const;

 private:
  struct Writes {
    /// Those of the whole kernel that are not known to be clear, or not yet.
    int doubtful = 0;
    /// Of a local buffer, the words that were last set to a clear value.
    std::set<std::int64_t> clear_now;
    /// Whether an instruction has a place in it, and so may write anything there.
    bool is_issued = false;
  };

  std::unordered_map<ir::Buffer, Writes> buffers_;
};

}  // namespace lanewise::legalize
