#include "reference/order.h"

#include <algorithm>
#include <limits>
#include <ranges>

namespace lanewise::reference {
namespace {

constexpr Time kNever = std::numeric_limits<Time>::max();
/// How far a thread has seen its own deeds: all that have ended.
constexpr Time kAlways = kNever - 1;

void merge(Knowledge& into, const Knowledge& from) {
  into.resize(std::max(into.size(), from.size()));
  std::transform(from.begin(), from.end(), into.begin(), into.begin(),
                 [](Time a, Time b) { return std::max(a, b); });
}

bool has_seen(const Knowledge& known, const Deed& deed, Time end) {
  if (deed.signal != 0) return Order::seen(known, deed.signal) >= end;
  const auto first = known.begin() + deed.thread;
  return std::all_of(first, first + deed.count, [&](Time time) { return time >= end; });
}

bool is_published(const Order& order, const Knowledge& known, const Deed& deed) {
  if (deed.bypasses || deed.signal != 0) return true;
  const Time end = order.end_of(deed.event);
  return std::ranges::all_of(
      std::views::iota(int{deed.thread}, deed.thread + deed.count),
      [&](int thread) { return known[thread] >= order.published_after(thread, end); });
}

}  // namespace

void Order::start_block() {
  parties_ = static_cast<int>(known_.size());
  for (int thread = 0; thread < parties_; ++thread) {
    known_[thread].assign(parties_, 0);
    known_[thread][thread] = kAlways;
    fences_[thread].clear();
  }
  ends_ = {0, 1};
}

Event Order::begin() {
  const Event event = now() + 1;
  ends_.push_back(kNever);
  tick();
  return event;
}

void Order::tell(int thread, Knowledge& news) {
  merge(news, known_[thread]);
  news[thread] = now();
  tick();
}

void Order::learn(int thread, const Knowledge& news) { merge(known_[thread], news); }

void Order::meet(int first, int count) {
  Knowledge news;
  for (int thread = first; thread < first + count; ++thread) tell(thread, news);
  for (int thread = first; thread < first + count; ++thread) learn(thread, news);
}

void Order::publish(int thread) {
  fences_[thread].push_back(now());
  tick();
}

Time Order::published_after(int thread, Time time) const {
  const auto next = std::ranges::lower_bound(fences_[thread], time);
  return next == fences_[thread].end() ? kNever : *next;
}

Knowledge Order::known_to_all(int first, int count) const {
  Knowledge common = known_[first];
  for (int thread = first + 1; thread < first + count; ++thread) {
    const Knowledge& own = known_[thread];
    common.resize(std::min(common.size(), own.size()));
    std::transform(common.begin(), common.end(), own.begin(), common.begin(),
                   [](Time a, Time b) { return std::min(a, b); });
  }
  return common;
}

History::History(std::int64_t bits, int grain)
    : grain_(grain), cells_((bits + grain - 1) / grain) {}

void History::clear() {
  for (Cell& cell : cells_) {
    cell.write.reset();
    cell.others.clear();
  }
}

std::optional<History::Rival> History::note(const Deed& deed, std::int64_t begin, std::int64_t end,
                                            const Order& order, const Knowledge& known) {
  const auto is_seen = [&](const Deed& earlier) {
    return has_seen(known, earlier, order.end_of(earlier.event));
  };
  const auto races = [&](const Deed& earlier) {
    return !commute(earlier.touch, deed.touch) &&
           (!is_seen(earlier) || (deed.bypasses && !is_published(order, known, earlier)));
  };
  for (std::int64_t at = begin / grain_; at * grain_ < end && at < std::ssize(cells_); ++at) {
    Cell& cell = cells_[at];
    if (cell.write && races(*cell.write))
      return Rival{*cell.write, at * grain_, is_seen(*cell.write)};
    if (deed.touch != Touch::Read || has_atomics_) {
      const auto rival = std::ranges::find_if(cell.others, races);
      if (rival != cell.others.end()) return Rival{*rival, at * grain_, is_seen(*rival)};
    }
    if (deed.touch == Touch::Write) {
      cell.write = deed;
      cell.others.clear();
    } else if (cell.others.empty() || cell.others.back() != deed) {
      cell.others.push_back(deed);
      has_atomics_ |= deed.touch != Touch::Read;
    }
  }
  return std::nullopt;
}

}  // namespace lanewise::reference
