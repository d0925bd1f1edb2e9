// An instruction leaves each thread short runs of a row. Threads trade them until each has a whole
// access to store. Narrow results are computed first, as one shuffle then moves several:
//
//   values = body(totals); trade(values); Y[...] = values
//
// If the body itself reads a matrix, the totals are traded instead, so that its loads are wide too.
#include "tile/results.h"

#include <algorithm>
#include <utility>

#include "ir/rewrite.h"
#include "layout/fragment.h"
#include "schedule/widths.h"

namespace lanewise::tile {
namespace {

using schedule::kWordBits;

/// Threads whose numbers differ in the bit `mask` trade the halves of their elements that the bit
/// `weight` tells apart.
void trade(const Held& held, const layout::Trade& trade, ir::Block& out) {
  const DType type = held.buffer->type;
  const DType word = type.with_lanes(kWordBits / type.bits());
  const Expr is_upper = floordiv(held.member, trade.mask) % 2 == 1;
  for (int lower = 0; lower < held.buffer->size; lower += word.lanes()) {
    if (lower / trade.weight % 2 == 1) continue;
    const Expr first = load_lanes(held.buffer, lower, word.lanes(), "own", out);
    const Expr second = load_lanes(held.buffer, lower + trade.weight, word.lanes(), "own", out);
    const Expr other = ir::make_value(word, "other");
    out.emplace_back(
        ir::Shuffle{other, where(is_upper, first, second), trade.mask, 2 * trade.mask});
    store_owned(held.buffer, lower, where(is_upper, other, first), out);
    store_owned(held.buffer, lower + trade.weight, where(is_upper, second, other), out);
  }
}

class Results {
 public:
  Results(Context& context, const std::vector<Guard>& guards, arith::Analyzer& facts)
      : context_(context),
        tile_(context.kernel.tiles.front()),
        type_(tile_.stage.tensor->type),
        guards_(guards),
        facts_(facts) {}

  void store(Held held, ir::Block& out) {
    if (tile_.matrix->is_turned) held.fragment = layout::transposed(held.fragment);
    ir::Fragment traded = held.fragment;
    std::vector<layout::Trade> trades;
    const int wanted = tile_.matrix->is_opaque() ? 1 : schedule::kAccessBits / type_.bits();
    while (layout::run_of(traded) < wanted) {
      const std::optional<layout::Trade> next = layout::double_run(traded, wanted);
      if (!next) break;
      trades.push_back(*next);
    }
    const auto moves_words = [&](const layout::Trade& each) {
      return each.weight * type_.bits() % kWordBits == 0;
    };
    const bool computes_first = !trades.empty() && type_.bits() < kWordBits && !type_.is_bool() &&
                                std::ranges::all_of(trades, moves_words) && !reads_matrix();
    if (computes_first) {
      const auto values = ir::make_buffer(tile_.stage.name() + ".values", ir::Space::Local, type_,
                                          held.buffer->size);
      for_each_run(held, out, [&](Point& point, const Expr& slot, const Expr& total) {
        point.store(values, slot, compute(point, total));
      });
      held.buffer = values;
    }
    for (const layout::Trade& each : trades) trade(held, each, out);
    held.fragment = std::move(traded);
    for_each_run(held, out, [&](Point& point, const Expr& /*slot*/, const Expr& value) {
      point.store_result(computes_first ? value : compute(point, value));
    });
  }

 private:
  bool reads_matrix() {
    return std::ranges::any_of(schedule::reads_in(tile_.stage.body), [&](const Expr& read) {
      const Expr here = context_.analyzer.simplify(ir::substitute(read, tile_.values));
      return ir::uses(here, tile_.matrix->vars[0]) && ir::uses(here, tile_.matrix->vars[1]);
    });
  }

  Expr compute(Point& point, const Expr& total) const {
    const schedule::Stage& stage = tile_.stage;
    point.bind(stage.reducer->total, total.astype(stage.reducer->total->type));
    if (stage.needed) point.check(stage.body);
    return point.value(stage.body);
  }

  /// `use` gets the point of a run, its elements in the thread's buffer, and their values.
  void for_each_run(const Held& held, ir::Block& out,
                    const std::function<void(Point&, const Expr&, const Expr&)>& use) {
    const int run = layout::run_of(held.fragment);
    const Expr count = ir::make_index(run);
    const Loop lanes = {"lane", ir::make_counter("lane", count), count, 0, Mark::Vector, 0, false};
    const auto [digits, weights] = layout::by_runs(held.fragment.elements, run);
    const Expr vector = ir::make_counter("vector", ir::make_index(held.buffer->size / run));
    const Expr number = vector * run + lanes.var;
    ir::ExprMap<Expr> position = {{tile_.matrix->vars[2], ir::make_index(0)}};
    for (int side = 0; side < 2; ++side) {
      const int axis = tile_.matrix->is_turned ? 1 - side : side;
      position[tile_.matrix->vars.at(side)] =
          held.origin.at(side) + layout::position(held.fragment.threads, axis, held.member) +
          layout::position(digits, axis, number);
    }
    ir::Block body;
    Point point(context_, tile_, &lanes, guards_, facts_, body);
    point.fix(position);
    const Expr slot = layout::position(weights, 0, number);
    use(point, slot, point.load(held.buffer, held.buffer->type, slot));
    repeat(vector, true, std::move(body), out);
  }

  Context& context_;
  const Tile& tile_;
  DType type_;
  const std::vector<Guard>& guards_;
  arith::Analyzer& facts_;
};

}  // namespace

void store_results(Context& context, Held totals, const std::vector<Guard>& guards,
                   arith::Analyzer& facts, ir::Block& out) {
  Results(context, guards, facts).store(std::move(totals), out);
}

}  // namespace lanewise::tile
