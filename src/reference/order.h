// What orders the threads of a block when barriers are not all that does.
//
// Each thread knows, for every party, up to which time it has seen that party's deeds. A party is a
// thread or a signal. A deed that completes later has no time until then, so nobody has seen it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reference/races.h"

namespace lanewise::reference {

using Time = std::uint32_t;
/// For each party; those past the end count as 0.
using Knowledge = std::vector<Time>;
/// Something that ends at some time. Its number is the time at which it began.
using Event = Time;

class Order {
 public:
  explicit Order(int threads) : known_(threads), fences_(threads) {}

  void start_block();
  int add_party() { return parties_++; }

  /// The event of whatever ends at once.
  Event now() const { return static_cast<Event>(ends_.size()) - 1; }
  Event begin();
  void end(Event event) { ends_[event] = now(); }
  Time end_of(Event event) const { return ends_[event]; }

  /// Adds what `thread` has done and seen so far to `news`.
  void tell(int thread, Knowledge& news);
  void learn(int thread, const Knowledge& news);
  /// Each of these threads learns what all of them know.
  void meet(int first, int count);
  void publish(int thread);
  /// When `thread` first published from `time` on; later than anyone has seen, if it has not.
  Time published_after(int thread, Time time) const;

  const Knowledge& known_to(int thread) const { return known_[thread]; }
  Knowledge known_to_all(int first, int count) const;
  static Time seen(const Knowledge& known, int party) {
    return party < std::ssize(known) ? known[party] : 0;
  }

 private:
  void tick() { ends_.push_back(static_cast<Time>(ends_.size())); }

  std::vector<Knowledge> known_;
  std::vector<std::vector<Time>> fences_;
  std::vector<Time> ends_;
  int parties_ = 0;
};

enum class Agent : std::uint8_t { Thread, Copy, Fetch, Multiply };

/// An access by the `count` threads from `thread` on, or on their behalf.
struct Deed {
  Event event = 0;
  std::uint16_t thread = 0;
  std::uint16_t count = 1;
  /// If not 0, the party that learns of its end in their place.
  std::uint16_t signal = 0;
  Touch touch = Touch::Read;
  Agent agent = Agent::Thread;
  /// Whether it bypasses the threads' own path to memory, and so follows only what they published.
  bool bypasses = false;

  bool operator==(const Deed&) const = default;
};

/// The deeds in each part of a shared buffer since the last write there.
class History {
 public:
  /// `grain` is the bits in the smallest unit that is written as one.
  History(std::int64_t bits, int grain);

  void clear();

  struct Rival {
    Deed deed;
    std::int64_t place = 0;
    /// Whether the threads have seen it, but it was not published.
    bool lacks_fence = false;
  };
  /// Notes a deed on the bits in [begin, end), by threads that all know `known`. Returns an earlier
  /// one that they should have seen.
  std::optional<Rival> note(const Deed& deed, std::int64_t begin, std::int64_t end,
                            const Order& order, const Knowledge& known);

 private:
  struct Cell {
    std::optional<Deed> write;
    std::vector<Deed> others;
  };

  int grain_;
  bool has_atomics_ = false;
  std::vector<Cell> cells_;
};

}  // namespace lanewise::reference
