// The signals of a running block; see ir::Effect.
#pragma once

#include <map>
#include <utility>

#include "reference/site.h"

namespace lanewise::reference {

class Signals {
 public:
  explicit Signals(Launch& launch) : launch_(launch) {}

  /// Raises if a fetch, or another block, may still be writing a block's memory.
  void finish_block();

  void initialize(const Site& site);
  void arrive(const Site& site);
  /// Whether all the threads may go on.
  bool wait(const Site& site);
  /// Gives `bytes` to the signal at that place in the block of thread `owner`, and returns the deed
  /// of writing them.
  Deed deliver(const Site& site, int place, int thread, int owner, std::int64_t bytes);

  /// Names the waits that did not pass.
  [[noreturn]] void report_deadlock() const;

 private:
  struct Signal {
    std::string name;
    /// The thread that set it up.
    int owner = 0;
    int party = 0;
    int count = 0;
    int phase = 0;
    // Of this phase.
    Event event = 0;
    int arrivals = 0;
    std::int64_t missing_bytes = 0;
    Knowledge gathered = {};
    /// What the phases that ended tell, and when the one before the last did.
    Knowledge news = {};
    Time earlier_end = 0;
    /// The last fetch, or the last arrival from another block.
    std::optional<Deed> last_visit = {};
  };
  struct Waiting {
    const Signal* signal;
    int last_thread;
  };

  Signal& find(const Site& site, int place, int thread, int owner);
  void advance(Signal& signal);

  Launch& launch_;
  std::map<std::pair<const Launch::Buffer*, std::int64_t>, Signal> signals_;
  /// By their first thread.
  std::map<int, Waiting> waiting_;
};

}  // namespace lanewise::reference
