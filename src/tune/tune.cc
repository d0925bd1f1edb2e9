// The search. A build tells which choices its default schedules made; a candidate changes one of
// them in the fastest kernel so far. The fastest of many noisy timings is partly luck, so the best
// few are timed again, and the best of those must then beat the default in fresh, alternating
// turns.
#include "lanewise/tune.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <ranges>
#include <set>
#include <thread>

#include "compile/records.h"
#include "ir/stack.h"
#include "lanewise/error.h"
#include "tune/judge.h"
#include "tune/samples.h"
#include "tune/timer.h"

namespace lanewise {
namespace tuner {
namespace {

using compile::Compiled;
using Progress = std::function<void(const Tuning&)>;

constexpr std::size_t kMostBuilds = 8;
/// Each of those that run at once has outputs of its own.
constexpr std::size_t kMostCopiedBytes = 512 << 20;
/// The neighbours of a kernel that is this much slower than the best are not worth trying.
constexpr double kHopeless = 1.15;
constexpr std::size_t kFinalists = 3;
constexpr int kHeats = 3;
/// The winner may lose one of this many turns, and must save this share of the time.
constexpr int kTurns = 9;
constexpr double kLeastGain = 0.02;
/// A short budget shortens the bursts, so that there is time for this many.
constexpr double kFewestBursts = 200;

struct Candidate {
  /// Null if the target or the driver refuses that mix.
  std::shared_ptr<Compiled> compiled;
  std::string fault;
};

/// A choice's name and its new value.
using Change = std::pair<std::string, std::int64_t>;

struct Trial {
  Choices choices;
  /// Dropped once it cannot reach the final.
  std::shared_ptr<Compiled> compiled;
  double seconds;
  /// Those that are yet to be made, each with how many offers it moves by.
  std::map<Change, std::int64_t> changes;
};

std::shared_ptr<Compiled> compile_with(const compile::Recipe& recipe, const Target& target,
                                       const Choices& choices) {
  std::shared_ptr<Compiled> compiled;
  ir::on_large_stack([&] {
    compiled = std::make_shared<Compiled>(recipe.schedule, recipe.parameters, target, choices);
  });
  compiled->executable();
  return compiled;
}

/// Leaves out the answers to questions that were not asked.
Choices followed_by(const Compiled& compiled) {
  Choices choices = compiled.chooser.answers;
  std::erase_if(
      choices, [&](const auto& entry) { return !compiled.chooser.followed.contains(entry.first); });
  return choices;
}

class Search {
 public:
  Search(std::shared_ptr<Compiled> plain, Samples samples, Device device, double seconds)
      : plain_(std::move(plain)),
        samples_(std::move(samples)),
        judge_(plain_->interface, samples_.run(Kernel(plain_))),
        timer_(samples_.call().arguments, device),
        burst_(std::min(kBurstSeconds, seconds / kFewestBursts)),
        state_{Kernel(plain_), {}} {
    const std::size_t variant = runtime::choose_variant(plain_->plan, samples_.call().symbols);
    if (variant < plain_->suffixes.size()) suffix_ = plain_->suffixes[variant];
    timer_.time_for(*plain_, burst_);  // An idle device has slow clocks.
    state_.seconds = state_.default_seconds = timer_.time_for(*plain_, burst_);
  }

  /// An earlier result is the first candidate. What it says about other variants is kept.
  void start_from(const Choices& recorded) {
    Choices others = recorded;
    std::erase_if(others, [&](const auto& entry) { return is_timed(entry.first); });
    if (!others.empty()) {
      const auto [compiled, fault] = check(others);
      if (compiled && fault.empty()) plain_ = compiled;
    }
    seen_.insert(plain_->chooser.chosen);
    add(plain_, state_.default_seconds);
    if (recorded.size() > others.size()) consider(check(recorded));
  }

  void explore(const Stopwatch& watch, double seconds, const Progress& progress) {
    const double final_seconds =
        (kFinalists * kHeats + 2 * kTurns) * std::max(1.25 * burst_, state_.default_seconds);
    const double deadline = seconds - std::min(final_seconds, seconds / 2);
    double build_seconds = 0;
    while (watch.seconds() + build_seconds < deadline) {
      const Stopwatch building;
      std::vector<std::future<Candidate>> builds;
      for (const Choices& choices : next_candidates()) {
        builds.push_back(std::async(std::launch::async, &Search::check, this, choices));
      }
      if (builds.empty()) return;
      // Timing needs the host's processors too.
      for (const auto& build : builds) build.wait();
      build_seconds = building.seconds();
      for (auto& build : builds) {
        // What has been built is worth a short burst, even if it comes late.
        if (watch.seconds() < deadline || state_.default_seconds < burst_) consider(build.get());
        if (progress) progress(state_);
      }
    }
  }

  /// Settles the winner, and returns its program.
  std::shared_ptr<Compiled> finish() {
    timer_.time(*plain_, 1);  // This throws if a candidate has made the device unusable.
    std::shared_ptr<Compiled> winner = best_finalist();
    if (winner == plain_ || !beats_default(*winner)) {
      winner = plain_;
      state_.seconds = state_.default_seconds;
    }
    state_.kernel = Kernel(winner);
    state_.choices = followed_by(*winner);
    return winner;
  }

  const Tuning& state() const { return state_; }

 private:
  /// Whether that choice is about the variant that these arguments run.
  bool is_timed(const std::string& name) const {
    const std::size_t mark = name.find_last_of(".@");
    const bool has_suffix = mark != std::string::npos && name[mark] == '@';
    return (has_suffix ? name.substr(mark) : "") == suffix_;
  }

  /// Several threads do this at once: compiling and comparing take longer than timing.
  Candidate check(const Choices& choices) const {
    try {
      auto compiled = compile_with(plain_->recipe.value(), plain_->target, choices);
      std::string fault = judge_(samples_.run(Kernel(compiled))).fault;
      return {std::move(compiled), std::move(fault)};
    } catch (const Error&) {
      return {};
    }
  }

  std::vector<Choices> next_candidates() {
    const std::size_t count = std::clamp<std::size_t>(
        std::min<std::size_t>(std::thread::hardware_concurrency(),
                              kMostCopiedBytes / (samples_.written_bytes() + 1)),
        1, kMostBuilds);
    std::vector<Choices> candidates;
    for (Trial& trial : trials_) {
      if (trial.seconds > kHopeless * trials_.front().seconds) break;
      while (!trial.changes.empty() && candidates.size() < count) {
        // Small changes come first, but one that was made before yields to those that were not.
        const auto cost = [&](const auto& entry) { return entry.second + 2 * uses_[entry.first]; };
        const Change change =
            trial.changes.extract(std::ranges::min_element(trial.changes, {}, cost)).key();
        Choices choices = trial.choices;
        choices[change.first] = change.second;
        if (!asked_.insert(choices).second) continue;
        ++uses_[change];
        candidates.push_back(std::move(choices));
      }
    }
    return candidates;
  }

  void consider(const Candidate& candidate) {
    const auto& [compiled, fault] = candidate;
    if (!compiled || !seen_.insert(compiled->chooser.chosen).second) return;
    ++state_.tried;
    if (fault.empty()) {
      add(compiled, timer_.time_for(*compiled, burst_));
    } else {
      state_.rejected.push_back(
          fmt::format("{}: {}", compile::describe(followed_by(*compiled)), fault));
    }
  }

  void add(const std::shared_ptr<Compiled>& compiled, double seconds) {
    Trial trial = {followed_by(*compiled), compiled, seconds, {}};
    for (const auto& [name, values] : compiled->chooser.offered) {
      if (!is_timed(name)) continue;
      std::int64_t distance =
          -std::distance(values.begin(), values.find(compiled->chooser.chosen.at(name)));
      for (const std::int64_t value : values) {
        if (distance != 0) trial.changes[{name, value}] = std::abs(distance);
        ++distance;
      }
    }
    trials_.insert(std::ranges::upper_bound(trials_, seconds, {}, &Trial::seconds),
                   std::move(trial));
    for (Trial& slow : std::views::drop(trials_, kFinalists)) slow.compiled.reset();
    state_.kernel = Kernel(trials_.front().compiled);
    state_.choices = trials_.front().choices;
    state_.seconds = trials_.front().seconds;
  }

  std::int64_t calls_in_burst() const {
    return static_cast<std::int64_t>(std::ceil(burst_ / trials_.front().seconds));
  }

  std::shared_ptr<Compiled> best_finalist() {
    std::vector<std::shared_ptr<Compiled>> finalists;
    for (const Trial& trial : std::views::take(trials_, kFinalists)) {
      const bool has_hope = trial.seconds <= kHopeless * trials_.front().seconds;
      if (has_hope && trial.compiled != plain_) finalists.push_back(trial.compiled);
    }
    if (finalists.size() < 2) return finalists.empty() ? plain_ : finalists.front();
    std::vector<std::vector<double>> times(finalists.size());
    for (int heat = 0; heat < kHeats; ++heat) {
      for (std::size_t i = 0; i < finalists.size(); ++i) {
        times[i].push_back(timer_.time(*finalists[i], calls_in_burst()));
      }
    }
    return finalists[std::ranges::min_element(times, {}, median) - times.begin()];
  }

  bool beats_default(const Compiled& rival) {
    std::vector<double> defaults;
    std::vector<double> ratios;
    int losses = 0;
    for (int turn = 0; turn < kTurns && losses < 2; ++turn) {
      // A device that warms up slows down, so neither always goes first.
      const bool leads = turn % 2 == 0;
      const double first = timer_.time(leads ? rival : *plain_, calls_in_burst());
      const double second = timer_.time(leads ? *plain_ : rival, calls_in_burst());
      defaults.push_back(leads ? second : first);
      ratios.push_back(leads ? first / second : second / first);
      if (ratios.back() >= 1) ++losses;
    }
    state_.default_seconds = median(defaults);
    state_.seconds = state_.default_seconds * median(ratios);
    return losses < 2 && median(ratios) <= 1 - kLeastGain;
  }

  /// The default, at least for these arguments.
  std::shared_ptr<Compiled> plain_;
  Samples samples_;
  Judge judge_;
  Timer timer_;
  double burst_;
  Tuning state_;
  std::string suffix_;
  /// The fastest first.
  std::vector<Trial> trials_;
  /// The answers that were given to a build, and the whole sets of choices that came of them.
  std::set<Choices> asked_;
  std::set<Choices> seen_;
  std::map<Change, std::int64_t> uses_;
};

compile::Record describe(const Compiled& compiled, const Samples& samples, Device device) {
  compile::Record record;
  for (const Tensor& output : compiled.interface.outputs) record.outputs.push_back(output.name());
  record.target = compiled.target.name();
  record.device = device.name();
  const std::vector<Expr>& symbols = compiled.interface.symbols.variables();
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    const ir::Variable& symbol = *symbols[i]->variable;
    if (symbol.role == ir::Role::Extent) record.extents[symbol.name] = samples.call().symbols[i];
  }
  return record;
}

}  // namespace
}  // namespace tuner

Tuning tune(const Schedule& schedule, const std::vector<Parameter>& parameters,
            const Target& target, const Inputs& inputs, double seconds,
            const std::function<void(const Tuning&)>& progress) {
  if (!std::isfinite(seconds) || seconds <= 0) {
    throw ArgumentError(fmt::format("tune: `seconds` must be a positive number, not {}.", seconds));
  }
  const tuner::Stopwatch watch;
  const Device device = tuner::device_of(target);
  const auto plain = tuner::compile_with({schedule, parameters}, target, {});
  tuner::Samples samples(Kernel(plain), inputs, device);
  std::filesystem::path path;
  Choices recorded;
  ir::on_large_stack([&] {
    path = compile::prepare_record(*plain);
    recorded = compile::read_record(path).value_or(Choices());
  });
  compile::Record record = tuner::describe(*plain, samples, device);

  tuner::Search search(plain, std::move(samples), device, seconds);
  search.start_from(recorded);
  search.explore(watch, seconds, progress);
  const std::shared_ptr<compile::Compiled> winner = search.finish();
  Tuning tuning = search.state();
  if (tuning.tried == 0) return tuning;

  record.choices = tuning.choices;
  record.seconds = tuning.seconds;
  record.default_seconds = tuning.default_seconds;
  compile::write_record(path, record);
  winner->note = compile::tuned_note(path, tuning.choices);
  tuning.record = path;
  return tuning;
}

}  // namespace lanewise
