#include "reference/signals.h"

#include <fmt/format.h>

namespace lanewise::reference {
namespace {

constexpr int kSignalBytes = 8;

std::string name_signal(const Launch::Buffer& buffer, std::int64_t offset) {
  return fmt::format("signal {} of {}", offset / kSignalBytes, buffer.node->name);
}

}  // namespace

void Signals::finish_block() {
  Order& order = launch_.order();
  for (int first = 0; first < launch_.threads(); first += launch_.block_threads()) {
    order.meet(first, launch_.block_threads());
  }
  for (const auto& [place, signal] : signals_) {
    const std::optional<Deed>& visit = signal.last_visit;
    if (!visit ||
        Order::seen(order.known_to(signal.owner), signal.party) >= order.end_of(visit->event)) {
      continue;
    }
    const bool is_fetch = visit->agent == Agent::Fetch;
    launch_.report(
        is_fetch ? "Unfinished fetch" : "Unseen arrival",
        fmt::format("{} {}, and the block ends before any thread has waited for it on {}.",
                    launch_.name_thread(visit->thread),
                    is_fetch ? "starts a fetch" : "signals to another block", signal.name));
  }
  signals_.clear();
}

void Signals::initialize(const Site& site) {
  Launch::Buffer& buffer = site.buffer(0);
  Order& order = launch_.order();
  for (const int thread : site.threads) {
    const std::int64_t offset = site.offset(0, thread, kSignalBytes);
    launch_.touch(buffer, launch_.deed(Touch::Write, thread), offset, kSignalBytes);
    signals_[{&buffer, buffer.starts[thread] / 8 + offset}] = {.name = name_signal(buffer, offset),
                                                               .owner = thread,
                                                               .party = order.add_party(),
                                                               .count = site.instruction().count,
                                                               .event = order.begin()};
  }
}

Signals::Signal& Signals::find(const Site& site, int place, int thread, int owner) {
  Launch::Buffer& buffer = site.buffer(place);
  const std::int64_t offset = site.offset(place, thread, kSignalBytes);
  const auto found = signals_.find({&buffer, buffer.starts[owner] / 8 + offset});
  if (found == signals_.end()) {
    launch_.report("Unset signal",
                   fmt::format("{} uses {}, which nothing has set up.", launch_.name_thread(thread),
                               name_signal(buffer, offset)));
  }
  launch_.touch(buffer, launch_.deed(Touch::Read, thread), offset, kSignalBytes, nullptr, owner);
  return found->second;
}

void Signals::advance(Signal& signal) {
  if (signal.arrivals < signal.count || signal.missing_bytes != 0) return;
  Order& order = launch_.order();
  order.end(signal.event);
  signal.earlier_end = Order::seen(signal.news, signal.party);
  signal.news = signal.gathered;
  signal.news.resize(std::max<std::size_t>(signal.news.size(), signal.party + 1));
  signal.news[signal.party] = order.end_of(signal.event);
  signal.event = order.begin();
  signal.arrivals = 0;
  ++signal.phase;
}

void Signals::arrive(const Site& site) {
  for (const int thread : site.threads) {
    const bool is_own = site.issue.operands.empty();
    const int owner = is_own ? thread : launch_.leader(site.number(0, thread), thread);
    Signal& signal = find(site, 0, thread, owner);
    if (owner / launch_.block_threads() != thread / launch_.block_threads()) {
      signal.last_visit = {.event = signal.event, .thread = static_cast<std::uint16_t>(thread)};
    }
    if (++signal.arrivals > signal.count) {
      launch_.report("Surplus arrival",
                     fmt::format("{} arrives at {}, which already has its {} arrivals.",
                                 launch_.name_thread(thread), signal.name, signal.count));
    }
    signal.missing_bytes += site.instruction().count;
    launch_.order().tell(thread, signal.gathered);
    advance(signal);
  }
}

Deed Signals::deliver(const Site& site, int place, int thread, int owner, std::int64_t bytes) {
  Signal& signal = find(site, place, thread, owner);
  Deed deed = launch_.deed(Touch::Write, thread);
  deed.event = signal.event;
  deed.signal = static_cast<std::uint16_t>(signal.party);
  deed.agent = Agent::Fetch;
  signal.last_visit = deed;
  signal.missing_bytes -= bytes;
  advance(signal);
  return deed;
}

bool Signals::wait(const Site& site) {
  for (const int thread : site.threads) {
    const Signal& signal = find(site, 0, thread, thread);
    if (signal.phase % 2 != (site.number(0, thread) & 1)) continue;
    waiting_[site.threads.front()] = {&signal, site.threads.back()};
    return false;
  }
  waiting_.erase(site.threads.front());
  Order& order = launch_.order();
  for (const int thread : site.threads) {
    const Signal& signal = find(site, 0, thread, thread);
    if (Order::seen(order.known_to(thread), signal.party) < signal.earlier_end) {
      launch_.report("Ambiguous wait",
                     fmt::format("{} waits for phase {} of {}, but may come before phase {} has "
                                 "ended, and would then pass at once.",
                                 launch_.name_thread(thread), signal.phase - 1, signal.name,
                                 signal.phase - 2));
    }
    order.learn(thread, signal.news);
  }
  return true;
}

void Signals::report_deadlock() const {
  std::string details;
  for (const auto& [first, waiting] : waiting_) {
    const Signal& signal = *waiting.signal;
    details += fmt::format(
        "{}{} waiting for phase {} of {}, which has {} of {} arrivals and lacks {} bytes. ",
        launch_.name_thread(first),
        first == waiting.last_thread
            ? " is"
            : fmt::format(" and others up to thread {} are", waiting.last_thread),
        signal.phase, signal.name, signal.arrivals, signal.count, signal.missing_bytes);
  }
  launch_.report("Deadlock", details + "No other thread can run.");
}

}  // namespace lanewise::reference
