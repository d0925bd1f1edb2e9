// Sums of products, as matrix units see them.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "schedule/state.h"

namespace lanewise::schedule {

/// The factors of a product; `term` itself if it is none, or has too many.
std::vector<Expr> factors_of(const Expr& term);

struct Operands {
  /// Both are as they were before the cast to the total's type.
  Expr a;
  Expr b;
  /// The factors that stay the same along the depth.
  std::vector<Expr> scales;
};

/// Whether a factor changes along the rows (0), the columns (1) or the depth (2) of a tile.
using Varies = std::function<bool(const Expr& factor, int direction)>;

/// Finds them if the reducer sums a product in which just two factors change along the depth, one
/// of them not along the columns and the other not along the rows.
std::optional<Operands> find_operands(const Reducer& reducer, const Varies& varies);

/// A factor that no reduction axis changes multiplies the total instead.
void move_scales_out(Stage& stage);

/// Makes `value`, a part of the host's term, a shared stage at `loop`, and returns the read that
/// stands for it. The axes of `side` become one; it and `depth` are the last two.
Expr stage_operand(State& state, Stage& host, int loop, const Expr& value,
                   const std::vector<Expr>& side, const Expr& depth, bool depth_last, bool needed);

/// Sends up to two tensors of scales through shared memory at `loop` too, so that no product waits
/// for their loads. It takes those whose part there is surely a few words, or one for each element
/// of a side.
void stage_scales(State& state, Stage& host, int loop, const Expr& row, const Expr& column);

}  // namespace lanewise::schedule
