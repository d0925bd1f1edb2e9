// Needs a free stage that sums products in a 32-bit integer. Guarantees the same bits, as such sums
// wrap and so obey the distributive law.
//
//   Y[i, j] = sum(U[i, k] * S[j, k])    ->    sums[j] = sum(S[j, k])
//                                             Y[i, j] = sum(int8(U[i, k] - 128) * S[j, k])
//                                                       + 128 * sums[j]
#include "schedule/mixed_signs.h"

#include <algorithm>
#include <utility>

#include "ir/rewrite.h"
#include "schedule/defaults.h"
#include "schedule/products.h"
#include "schedule/reductions.h"

namespace lanewise::schedule {
namespace {

constexpr int kOffset = 128;

/// With the unsigned one as `a`.
std::optional<Operands> mixed_operands(const Reducer& reducer, const Contraction& axes) {
  std::optional<Operands> found = find_operands(reducer, [&](const Expr& factor, int direction) {
    if (direction < 2) return ir::uses(factor, direction == 0 ? axes.row : axes.column);
    return std::ranges::any_of(reducer.axes, [&](const Expr& k) { return ir::uses(factor, k); });
  });
  if (!found || !reducer.total->type.is_integer()) return std::nullopt;
  if (found->a->type.is_signed_integer()) std::swap(found->a, found->b);
  const bool is_mixed = found->a->type == ir::integer(8, false) &&
                        found->b->type.is_signed_integer() && found->b->type.bits() <= 8;
  return is_mixed ? found : std::nullopt;
}

/// The sum of `term` over the reduction of `stage`, with those of its axes that change the term.
Stage sums_of(const Stage& stage, const Expr& term) {
  std::vector<Expr> axes = stage.axes;
  std::erase_if(axes, [&](const Expr& axis) { return !ir::uses(term, axis); });
  Reducer reducer = *stage.reducer;
  reducer.term = term;
  Stage sums = make_stage(stage.name() + ".sums", axes, reducer.total, reducer);
  sums.needed = stage.needed;
  excuse_when_empty(sums, stage);
  return sums;
}

}  // namespace

Stage* unmix_signs(State& state, Stage& stage, const Contraction& axes,
                   const runtime::Capabilities& target) {
  const std::optional<Operands> operands = mixed_operands(*stage.reducer, axes);
  if (!operands || count_bindings({&stage}) >= target.limits.buffers ||
      suits_matrix(stage, axes, target)) {
    return nullptr;
  }
  const Expr& total = stage.reducer->total;
  const Expr other = operands->b.astype(total->type);
  Stage sums = sums_of(stage, other);
  arith::Analyzer analyzer;
  Expr correction = with_positions(ir::make_read(sums.tensor, sums.axes), analyzer) * kOffset;
  Expr term = (operands->a ^ kOffset).reinterpret(ir::integer(8, true)).astype(total->type) * other;
  for (const Expr& scale : operands->scales) {
    term = term * scale;
    correction = correction * scale;
  }
  Stage shifted = stage;
  shifted.reducer->term = std::move(term);
  shifted.body = ir::substitute(stage.body, {{total, total + correction}});
  if (!suits_matrix(shifted, axes, target)) return nullptr;
  stage = std::move(shifted);
  return &state.add(std::move(sums), &stage);
}

}  // namespace lanewise::schedule
