// Who has touched each part of a buffer, and whether anything orders two such visits.
//
// Blocks run one after another and barriers cut each into epochs. Two visits are concurrent if they
// come from different blocks, or from different threads in one epoch.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace lanewise::reference {

enum class Touch : std::uint8_t { Read, Write, Add, And, Or };

/// Whether two accesses give the same result in either order.
bool commute(Touch a, Touch b);
std::string_view verb_of(Touch touch);

struct Visit {
  std::uint32_t block = 0;
  std::uint32_t epoch = 0;  ///< From 1, and never the same in two blocks.
  std::uint16_t thread = 0;
  Touch touch = Touch::Read;
};

class RaceDetector {
 public:
  /// `grain` is the bits in the smallest unit that is written as one.
  RaceDetector(std::int64_t bits, int grain, bool is_shared);

  struct Rival {
    Visit visit;
    std::int64_t place = 0;
  };
  /// Notes a visit to the bits in [begin, end), and returns one that races with it. Atomic ANDs and
  /// ORs, by which threads write their own parts of one word, race with each other and with reads
  /// only where `claim` and `contested` say so.
  std::optional<Rival> note(const Visit& visit, std::int64_t begin, std::int64_t end);

  struct Claim {
    Visit visit;
    std::uint32_t bits = 0;
  };
  /// Notes the bits of a word that an AND or an OR may change; returns a rival's claim on them.
  std::optional<Claim> claim(const Visit& visit, std::int64_t word, std::uint32_t bits);
  /// Which of these bits of a word are claimed concurrently with `visit`, and by one such visit.
  Claim contested(const Visit& visit, std::int64_t word, std::uint32_t bits) const;
  bool has_claims() const { return !claims_.empty(); }

  /// Whether bits were claimed in a word that had been read, so that `contested` knew too little.
  bool has_late_claims() const { return has_late_claims_; }
  /// Prepares for the same run again, in which all claims are known from the start.
  void rewind();

 private:
  /// Enough of the visits of one kind to find a concurrent one: those of a finished block if there
  /// are any, else two threads of the latest epoch.
  struct Record {
    std::uint32_t block = 0;
    std::uint32_t epoch = 0;
    std::uint16_t thread = 0;
    std::uint16_t second = 0;
  };

  bool are_concurrent(const Visit& a, const Visit& b) const;
  std::optional<Visit> rival(Touch touch, std::int64_t cell, const Visit& visit) const;
  std::uint64_t key_of(const Visit& visit, std::int64_t word) const;

  int grain_shift_;
  std::int64_t cells_;
  bool is_shared_;
  bool has_late_claims_ = false;
  /// For each Touch; empty until there is one.
  std::array<std::vector<Record>, 5> records_;
  std::unordered_map<std::uint64_t, std::vector<Claim>> claims_;
};

}  // namespace lanewise::reference
