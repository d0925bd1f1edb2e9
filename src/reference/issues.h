// Gives each ir::Effect its meaning.
#pragma once

#include "reference/multiplier.h"
#include "reference/signals.h"
#include "reference/transfers.h"

namespace lanewise::reference {

class Issues {
 public:
  Issues(Launch& launch, const Symbols& symbols)
      : launch_(launch), symbols_(symbols), signals_(launch), copies_(launch.threads()) {}

  /// `rows` are those of a Site. Returns false, and does nothing, if the threads must wait.
  bool run(const ir::Issue& issue, Threads threads, Rows rows);
  void finish_block();
  [[noreturn]] void report_deadlock() const { signals_.report_deadlock(); }

 private:
  Launch& launch_;
  const Symbols& symbols_;
  Signals signals_;
  Copies copies_;
  Multiplier multiplier_;
};

}  // namespace lanewise::reference
