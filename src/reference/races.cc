#include "reference/races.h"

#include <algorithm>
#include <bit>

namespace lanewise::reference {
namespace {

bool is_bitwise(Touch touch) { return touch == Touch::And || touch == Touch::Or; }

}  // namespace

bool commute(Touch a, Touch b) {
  return a == b ? a != Touch::Write : is_bitwise(a) && is_bitwise(b);
}

std::string_view verb_of(Touch touch) {
  constexpr auto kVerbs = std::to_array<std::string_view>(
      {"reads", "writes", "atomically adds to", "writes", "writes"});
  return kVerbs[static_cast<int>(touch)];
}

RaceDetector::RaceDetector(std::int64_t bits, int grain, bool is_shared)
    : grain_shift_(std::countr_zero(static_cast<unsigned>(grain))),
      cells_((bits + grain - 1) >> grain_shift_),
      is_shared_(is_shared) {}

bool RaceDetector::are_concurrent(const Visit& a, const Visit& b) const {
  if (a.block != b.block) return !is_shared_;
  return a.epoch == b.epoch && a.thread != b.thread;
}

std::optional<Visit> RaceDetector::rival(Touch touch, std::int64_t cell, const Visit& visit) const {
  const Record& record = records_[static_cast<int>(touch)][cell];
  if (record.epoch == 0) return std::nullopt;
  const Visit other = {record.block, record.epoch,
                       record.thread != visit.thread ? record.thread : record.second, touch};
  return are_concurrent(visit, other) ? std::optional(other) : std::nullopt;
}

std::optional<RaceDetector::Rival> RaceDetector::note(const Visit& visit, std::int64_t begin,
                                                      std::int64_t end) {
  const std::int64_t first = begin >> grain_shift_;
  const std::int64_t last = std::min((end - 1) >> grain_shift_, cells_ - 1);
  for (std::size_t kind = 0; kind < records_.size(); ++kind) {
    const auto touch = static_cast<Touch>(kind);
    if (commute(visit.touch, touch) || records_[kind].empty()) continue;
    if (visit.touch == Touch::Read && is_bitwise(touch)) continue;
    for (std::int64_t cell = first; cell <= last; ++cell) {
      const std::optional<Visit> other = rival(touch, cell, visit);
      if (!other) continue;
      if (touch != Touch::Read || !is_bitwise(visit.touch))
        return Rival{*other, cell << grain_shift_};
      has_late_claims_ = true;
    }
  }
  std::vector<Record>& records = records_[static_cast<int>(visit.touch)];
  if (records.empty()) records.resize(cells_);
  for (std::int64_t cell = first; cell <= last; ++cell) {
    Record& record = records[cell];
    if (record.epoch == visit.epoch) {
      if (record.thread != visit.thread) record.second = visit.thread;
    } else if (record.epoch == 0 || is_shared_ || record.block == visit.block) {
      record = {visit.block, visit.epoch, visit.thread, visit.thread};
    }
  }
  return std::nullopt;
}

std::uint64_t RaceDetector::key_of(const Visit& visit, std::int64_t word) const {
  return (is_shared_ ? std::uint64_t{visit.epoch} << 32 : 0) + static_cast<std::uint64_t>(word);
}

std::optional<RaceDetector::Claim> RaceDetector::claim(const Visit& visit, std::int64_t word,
                                                       std::uint32_t bits) {
  std::vector<Claim>& claims = claims_[key_of(visit, word)];
  Claim* own = nullptr;
  for (Claim& other : claims) {
    if (are_concurrent(visit, other.visit)) {
      const bool overlaps = visit.touch != other.visit.touch && (bits & other.bits) != 0;
      if (overlaps) return Claim{other.visit, bits & other.bits};
    } else if (other.visit.epoch == visit.epoch && other.visit.touch == visit.touch) {
      own = &other;
    }
  }
  if (own == nullptr) own = &claims.emplace_back(Claim{visit, 0});
  own->bits |= bits;
  return std::nullopt;
}

RaceDetector::Claim RaceDetector::contested(const Visit& visit, std::int64_t word,
                                            std::uint32_t bits) const {
  Claim all;
  const auto found = claims_.find(key_of(visit, word));
  if (found == claims_.end()) return all;
  for (const Claim& other : found->second) {
    if (!are_concurrent(visit, other.visit) || (other.bits & bits) == 0) continue;
    all = {other.visit, all.bits | (other.bits & bits)};
  }
  return all;
}

void RaceDetector::rewind() {
  for (std::vector<Record>& records : records_) records.clear();
}

}  // namespace lanewise::reference
