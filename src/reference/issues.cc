#include "reference/issues.h"

#include <algorithm>

namespace lanewise::reference {

bool Issues::run(const ir::Issue& issue, Threads threads, Rows rows) {
  using ir::Effect;
  const Site site = {launch_, issue, threads, rows};
  switch (issue.instruction->effect) {
    case Effect::Multiply:
      multiplier_.multiply(site);
      break;
    case Effect::AwaitMultiplies:
      multiplier_.await(site);
      break;
    case Effect::Clear:
      Multiplier::clear(site);
      break;
    case Effect::Spill:
      Multiplier::spill(site);
      break;
    case Effect::Copy:
      copies_.start(site);
      break;
    case Effect::CommitCopies:
      copies_.commit(site);
      break;
    case Effect::AwaitCopies:
      copies_.await(site);
      break;
    case Effect::Fetch:
      fetch(site, signals_, symbols_);
      break;
    case Effect::Send:
      send(site, signals_);
      break;
    case Effect::InitSignal:
      signals_.initialize(site);
      break;
    case Effect::Arrive:
      signals_.arrive(site);
      break;
    case Effect::Wait:
      return signals_.wait(site);
    case Effect::Converge: {
      const int threads = std::max(issue.instruction->count, kSubgroup);
      for (const int first : site.groups(threads, "subgroup barrier")) {
        launch_.order().meet(
            first, std::min(threads, launch_.block_threads() - first % launch_.block_threads()));
      }
      break;
    }
    case Effect::Meet:
      launch_.require({std::ssize(threads) == launch_.threads() ? 1U : 0U, 0, {}}, threads[0],
                      "not all the threads of a cluster reach its barrier");
      launch_.order().meet(0, launch_.threads());
      break;
    case Effect::Publish:
      for (const int thread : threads) launch_.order().publish(thread);
      break;
    case Effect::None:
      break;
  }
  return true;
}

void Issues::finish_block() {
  if (!launch_.has_issues()) return;
  multiplier_.finish_block(launch_);
  signals_.finish_block();
  copies_.finish_block();
}

}  // namespace lanewise::reference
