// Weights that have few values are looked up in shared memory, however the definition spells them.
#pragma once

#include <optional>

#include "schedule/state.h"

namespace lanewise::schedule {

/// A function of one code of at most 4 bits.
struct Table {
  /// The code, as a number from 0, and the weight for the number `axis`.
  Expr index;
  Expr axis;
  Expr entry;
};

std::optional<Table> find_table(const Expr& weight);
/// The least power of two that makes an int8 of every entry; 0 if there is none.
int whole_factor(const Table& table);
/// Places the table at a loop, and returns what stands for the weight. Unless `factor` is 0, that
/// is an int8 over it.
Expr share_table(State& state, Stage& host, int loop, const Table& table, int factor = 0);

}  // namespace lanewise::schedule
