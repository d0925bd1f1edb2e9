// Copies and fetches into shared memory. Their bytes are written at once, but by a deed that nobody
// has seen until the wait that covers it.
#pragma once

#include "reference/signals.h"

namespace lanewise::reference {

class Copies {
 public:
  explicit Copies(int threads) : queues_(threads) {}

  void finish_block();
  void start(const Site& site);
  void commit(const Site& site);
  void await(const Site& site);

 private:
  struct Queue {
    std::optional<Event> open;
    std::vector<Event> committed;
  };

  std::vector<Queue> queues_;
};

void send(const Site& site, Signals& signals);
void fetch(const Site& site, Signals& signals, const Symbols& symbols);

}  // namespace lanewise::reference
