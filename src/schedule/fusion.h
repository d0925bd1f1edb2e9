// Which stages share a kernel when the schedule does not say.
#pragma once

#include <cstdint>
#include <vector>

#include "schedule/state.h"

namespace lanewise::schedule {

/// Inlines block formats, what the schedule asks for, and each free stage for which that saves
/// memory traffic and keeps its readers within `buffers` bindings. Drops the stages that nothing
/// needs.
void inline_stages(State& state, std::int64_t buffers);

/// Makes the terms of float sums plain algebra, which defaults may regroup: a sum promises less
/// than a block format's decoder does on its own.
void relax_sums(State& state);

/// Free stages that have one element for each row of a host, and can run in its kernel.
struct RowGroup {
  /// How many of the host's long axes number the rows.
  std::size_t rank = 0;
  /// In order. One of them at least is a reduction.
  std::vector<Stage*> members;
};

class RowGrouper {
 public:
  RowGrouper(State& state, std::int64_t buffers);

  /// Has no members if there is nothing to gain. Ask for later hosts first.
  RowGroup group_of(Stage& host);
  /// A reduction that only the host's body reads, element by element; null if there is none.
  Stage* twin_of(Stage& host);

 private:
  bool may_move(const Stage& stage) const;
  bool may_join(const Stage& stage, const Stage& host, std::size_t rank) const;
  std::vector<Stage*> gather(Stage& host, std::size_t rank);
  bool may_stay(const Stage& member, const Stage& host, const RowGroup& group);

  State& state_;
  std::int64_t buffers_;
  TensorMap<std::vector<Stage*>> readers_;
  TensorMap<int> positions_;
  TensorMap<bool> updated_;
};

/// Whether `read` is at the first `rank` long axes of `reader`, followed by `columns`, apart from
/// axes of extent 1.
bool is_along_row(const Expr& read, const Stage& reader, std::size_t rank,
                  const std::vector<Expr>& columns = {});

}  // namespace lanewise::schedule
