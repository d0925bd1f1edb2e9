// Arithmetic on the layouts of matrices that threads hold in registers; see ir::Fragment.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "ir/instruction.h"

namespace lanewise::layout {

using Digits = std::vector<ir::Digit>;

/// The numbers that the digits can hold: all of them, or those on one axis.
int count(const Digits& digits, std::optional<int> axis = std::nullopt);
/// Where on that axis `number` lies.
int position(const Digits& digits, int axis, int number);
Expr position(const Digits& digits, int axis, const Expr& number);
/// The number that its digits on that axis make alone.
int rank(const Digits& digits, int axis, int number);
Expr rank(const Digits& digits, int axis, const Expr& number);

/// The same, with the rows renumbered so that each thread's are neighbours.
ir::Fragment with_rows_together(ir::Fragment fragment);
/// With rows and columns exchanged.
ir::Fragment transposed(ir::Fragment fragment);

/// Removes the highest digits, or parts of them, whose count is the largest that divides `parts`,
/// and returns them.
Digits take_highest(Digits& digits, int parts);

/// The neighbouring columns that one thread holds.
int run_of(const ir::Fragment& fragment);

/// A bit of the threads' numbers that changes places with a bit of the elements' numbers.
struct Trade {
  int mask;
  int weight;
};
/// Makes runs twice as long by one trade, if there is one, on the way to runs of `wanted`.
std::optional<Trade> double_run(ir::Fragment& fragment, int wanted);

/// Renumbers elements so that each run's come together, then the rows, then the other columns.
/// Returns their digits, and digits on axis 0 that give the old numbers.
std::pair<Digits, Digits> by_runs(const Digits& elements, int run);

}  // namespace lanewise::layout
