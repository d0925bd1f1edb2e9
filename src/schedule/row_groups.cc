// Finds the reductions, and the stages around them, that a block can compute for its own rows
// before it goes on to their consumer. A member that others need too is also written to global
// memory.
#include <algorithm>

#include "schedule/decoded.h"
#include "schedule/fusion.h"
#include "schedule/shape.h"

namespace lanewise::schedule {
namespace {

/// Past this length, the blocks of a few rows would leave most of a device idle.
constexpr std::int64_t kLongestRow = 1 << 16;
constexpr std::int64_t kManyRows = 64;
/// From this length, threads share a reduction across memory.
constexpr std::int64_t kSharedReduction = 64;
/// Keeps a long chain of row stages from becoming one huge kernel.
constexpr std::int64_t kMostRowMembers = 16;

bool holds(const std::vector<Stage*>& stages, const Stage* stage) {
  return std::ranges::find(stages, stage) != stages.end();
}

bool reads_own_row(const Stage& reader, const Tensor& tensor, std::size_t rank) {
  return std::ranges::all_of(reads_in(reader), [&](const Expr& read) {
    return read->tensor != tensor || is_along_row(read, reader, rank);
  });
}

bool suits_one_block(const std::vector<Expr>& rows, const std::vector<Expr>& columns) {
  return estimate(rows) >= kManyRows ||
         (estimate(columns) <= kLongestRow && (!rows.empty() || is_constant(columns)));
}

/// Whether its reduction has a default of its own, which a sweep along rows cannot match.
bool is_product(const Stage& stage) { return find_contraction(stage) || find_decoded(stage); }

}  // namespace

bool is_along_row(const Expr& read, const Stage& reader, std::size_t rank,
                  const std::vector<Expr>& columns) {
  std::vector<Expr> expected = long_axes(reader);
  expected.resize(rank);
  expected.insert(expected.end(), columns.begin(), columns.end());
  auto next = expected.begin();
  for (std::size_t axis = 0; axis < read->operands.size(); ++axis) {
    const Expr& index = read->operands[axis];
    if (ir::is_int(read->tensor->shape[axis], 1) && ir::is_int(index, 0)) continue;
    if (next == expected.end() || !ir::same(index, position_of(*next))) return false;
    ++next;
  }
  return next == expected.end();
}

RowGrouper::RowGrouper(State& state, std::int64_t buffers)
    : state_(state),
      buffers_(buffers),
      readers_(find_readers(state)),
      positions_(find_positions(state)) {
  for (const Stage& stage : state.stages()) {
    if (stage.is_update()) updated_[std::get<ir::Update>(stage.tensor->definition).base] = true;
  }
}

bool RowGrouper::may_move(const Stage& stage) const {
  // A member runs later than it would have, when an update may have changed what it reads.
  const auto is_out_of_reach = [&](const Tensor& input) {
    const Stage* source = state_.find(input);
    return updated_.contains(input) || (source != nullptr && source->space);
  };
  return stage.is_free() && !stage.is_extern() && !stage.is_update() &&
         !updated_.contains(stage.tensor) &&
         std::ranges::none_of(inputs_of(stage), is_out_of_reach);
}

bool RowGrouper::may_join(const Stage& stage, const Stage& host, std::size_t rank) const {
  const std::vector<Expr> rows = long_axes(stage);
  std::vector<Expr> host_rows = long_axes(host);
  host_rows.resize(rank);
  const auto extent = [](const Expr& axis) { return axis->variable->extent; };
  if (!std::ranges::equal(rows, host_rows, ir::same, extent, extent) || !may_move(stage)) {
    return false;
  }
  return !stage.reducer || (runs_along_memory(stage) && !is_product(stage) &&
                            suits_one_block(rows, stage.reducer->axes));
}

std::vector<Stage*> RowGrouper::gather(Stage& host, std::size_t rank) {
  std::vector<Stage*> found = {&host};
  const auto consider = [&](Stage* stage) {
    if (stage != nullptr && !holds(found, stage) && may_join(*stage, host, rank)) {
      found.push_back(stage);
    }
  };
  for (std::size_t at = 0; at < found.size() && std::ssize(found) <= kMostRowMembers; ++at) {
    for (const Tensor& input : inputs_of(*found[at])) consider(state_.find(input));
    if (at > 0) std::ranges::for_each(readers_[found[at]->tensor], consider);
  }
  found.erase(found.begin());
  std::ranges::sort(found, {}, [&](const Stage* stage) { return positions_.at(stage->tensor); });
  return found;
}

bool RowGrouper::may_stay(const Stage& member, const Stage& host, const RowGroup& group) {
  const int now = positions_.at(host.tensor);
  const auto time_of = [&](const Stage& stage) {
    return positions_.at(state_.root_of(stage).tensor);
  };
  const auto is_served = [&](const Stage* reader) {
    if (reader != &host && !holds(group.members, reader)) return time_of(*reader) > now;
    return reads_own_row(*reader, member.tensor, group.rank);
  };
  const auto is_ready = [&](const Tensor& input) {
    const Stage* source = state_.find(input);
    return source == nullptr || holds(group.members, source) || time_of(*source) < now;
  };
  return std::ranges::all_of(readers_[member.tensor], is_served) &&
         std::ranges::all_of(inputs_of(member), is_ready);
}

Stage* RowGrouper::twin_of(Stage& host) {
  if (!host.reducer || host.is_update()) return nullptr;
  const std::vector<Expr> in_terms = reads_in(host.reducer->term);
  for (const Expr& read : reads_in(host.body)) {
    Stage* twin = state_.find(read->tensor);
    if (twin != nullptr && twin->reducer && may_move(*twin) && !state_.is_output(twin->tensor) &&
        readers_[twin->tensor].size() == 1 &&
        std::ranges::count(in_terms, twin->tensor, [](const Expr& e) { return e->tensor; }) == 0 &&
        reads_own_row(host, twin->tensor, long_axes(host).size()) &&
        count_bindings({&host, twin}) <= buffers_) {
      return twin;
    }
  }
  return nullptr;
}

RowGroup RowGrouper::group_of(Stage& host) {
  const std::vector<Expr> axes = long_axes(host);
  if (host.is_update() || (host.reducer && is_product(host))) return {};
  // The columns of a reduction along memory are its reduction axes; any other host needs an axis
  // for them. A reduction across memory has several blocks for a row, and each repeats the members.
  const bool repeats = host.reducer && !runs_along_memory(host);
  const int most = static_cast<int>(axes.size()) - (host.reducer && !repeats ? 0 : 1);
  for (int rank = most; rank >= (host.reducer ? std::max(most, 0) : 0); --rank) {
    const std::vector<Expr> rows(axes.begin(), axes.begin() + rank);
    const std::vector<Expr> rest(axes.begin() + rank, axes.end());
    if (!suits_one_block(rows, host.reducer ? host.reducer->axes : rest)) continue;
    RowGroup group = {rows.size(), gather(host, rows.size())};
    while (true) {
      const auto misfit = std::ranges::find_if_not(
          group.members, [&](const Stage* member) { return may_stay(*member, host, group); });
      if (misfit == group.members.end()) break;
      group.members.erase(misfit);
    }
    std::vector<const Stage*> kernel = {&host};
    kernel.insert(kernel.end(), group.members.begin(), group.members.end());
    const auto is_stored = [&](const Stage* member) {
      return state_.is_output(member->tensor) ||
             std::ranges::any_of(readers_[member->tensor], [&](const Stage* reader) {
               return std::ranges::count(kernel, reader) == 0;
             });
    };
    const auto reduces = [](const Stage* member) { return member->reducer.has_value(); };
    const auto is_costly = [&](const Stage* member) {
      return is_stored(member) ||
             (reduces(member) && estimate(member->reducer->axes) > estimate(host.reducer->axes));
    };
    if (repeats && (estimate(host.reducer->axes) < kSharedReduction ||
                    std::ranges::any_of(group.members, is_costly))) {
      return {};
    }
    if (std::ranges::any_of(group.members, reduces) &&
        count_bindings(kernel) + std::ranges::count_if(group.members, is_stored) <= buffers_) {
      return group;
    }
  }
  return {};
}

}  // namespace lanewise::schedule
