#include "schedule/complete.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "lanewise/error.h"
#include "schedule/cutoffs.h"
#include "schedule/defaults.h"
#include "schedule/fusion.h"

namespace lanewise::schedule {
namespace {

/// The caller, an update and a kernel written thread by thread all need a tensor in memory.
void add_stored(State& state, const std::vector<Tensor>& arguments) {
  const auto store = [&](const Tensor& tensor, const std::string& reason, bool in_own_kernel) {
    const Stage* stage = state.find(tensor);
    if (stage == nullptr) return;
    if (stage->inlined || (in_own_kernel && stage->site)) {
      const std::string step =
          stage->inlined ? fmt::format("compute_inline({})", tensor->name) : stage->step;
      throw ScheduleError(fmt::format("{}: it has to be stored, because {}.", step, reason));
    }
    if (!state.is_output(tensor)) state.outputs.push_back(tensor);
  };
  for (const Tensor& argument : arguments) {
    if (state.find(argument) != nullptr &&
        std::holds_alternative<ir::Placeholder>(argument->definition)) {
      throw ArgumentError(
          fmt::format("build: {} belongs to the schedule, so it cannot be an argument. Leave it "
                      "out, or define it with compute.",
                      argument->name));
    }
    store(argument, "it is an argument", false);
  }
  for (const Stage& stage : state.stages()) {
    for (const Tensor& input : stage.reads) store(input, stage.name() + " reads it", false);
    if (const auto* update = std::get_if<ir::Update>(&stage.tensor->definition)) {
      store(update->base, stage.name() + " changes it", true);
    }
  }
}

/// Puts each cache that has no site into the kernel of its readers, and returns those.
std::vector<Stage*> place_caches(State& state) {
  auto readers = find_readers(state);
  std::vector<Stage*> placed;
  for (Stage& cache : std::views::reverse(state.stages())) {
    if (!cache.space || cache.site) continue;
    const std::vector<Stage*>& users = readers[cache.tensor];
    const Stage& root = state.root_of(*users.front());
    if (&root == &cache) {
      throw ScheduleError(fmt::format("{}: its reader {} is computed inside it. Turn that around.",
                                      cache.step, users.front()->name()));
    }
    cache.site = {root.tensor, std::nullopt};
    if (users.size() == 1 && users.front() == &root) placed.push_back(&cache);
  }
  return placed;
}

/// Moves a cache inside the loops that its host has given to blocks and threads.
void narrow(const State& state, Stage& cache) {
  const Stage& host = *state.find(cache.site->stage);
  for (const int loop : host.order) {
    if (host.loops[loop].reduces()) return;
    if (is_bound(host.loops[loop].mark)) cache.site->loop = loop;
  }
}

/// Whether the update reads no element of `base` but the one that it is about to write. The
/// terms of its reduction may be read by other threads than the one that writes.
bool reads_in_place(const Stage& update, const Tensor& base) {
  const auto is_base = [&](const Expr& read) { return read->tensor == base; };
  if (update.reducer && std::ranges::any_of(reads_in(update.reducer->term), is_base)) return false;
  return std::ranges::all_of(reads_in(update), [&](const Expr& read) {
    return read->tensor != base || std::ranges::equal(read->operands, update.index, ir::same);
  });
}

/// Whoever would read a tensor during or after its update reads a copy from before.
void keep_old_values(State& state) {
  auto readers = find_readers(state);
  const TensorMap<int> positions = find_positions(state);
  TensorMap<const Stage*> updates;
  for (Stage& stage : state.stages()) {
    if (!stage.is_update()) continue;
    const Tensor& base = std::get<ir::Update>(stage.tensor->definition).base;
    if (const auto [first, is_new] = updates.emplace(base, &stage); !is_new) {
      throw DefinitionError(
          fmt::format("{} and {} both change {} in place. Apply the second to the first's result.",
                      first->second->name(), stage.name(), base->name));
    }
    const Stage* copy = nullptr;
    for (Stage* reader : readers[base]) {
      if (positions.at(state.root_of(*reader).tensor) < positions.at(stage.tensor)) continue;
      if (reader == &stage && reads_in_place(stage, base)) continue;
      if (copy == nullptr) copy = &state.add(make_copy(base, base->name + ".old"), &stage);
      redirect(*reader, base, copy->tensor);
    }
  }
}

}  // namespace

void complete(State& state, const std::vector<Tensor>& arguments,
              const runtime::Capabilities& target) {
  add_stored(state, arguments);
  inline_stages(state, target.limits.buffers);
  relax_sums(state);
  const std::vector<Stage*> caches = place_caches(state);
  keep_old_values(state);
  apply_defaults(state, target);
  for (Stage& stage : state.stages()) {
    if (state.arrangements.empty()) break;
    for_each_expression(stage, [&](Expr& e) { e = read_arranged(e, state.arrangements); });
  }
  for (Stage* cache : caches) narrow(state, *cache);
  find_cutoffs(state);
}

}  // namespace lanewise::schedule
