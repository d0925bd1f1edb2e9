// A reduction whose terms are masked past a length need not visit them. Nor need an earlier stage
// compute elements that only such terms read:
//
//   Score[t] = sum(Q[d] * K[t, d])                     its points stop at Length[0]
//   Peak = max(where(t < Length[0], Score[t], -inf))   its terms stop there
#include "schedule/cutoffs.h"

#include <algorithm>
#include <ranges>

#include "ir/rewrite.h"
#include "schedule/reductions.h"
#include "schedule/shape.h"

namespace lanewise::schedule {
namespace {

using ir::Op;

class Finder {
 public:
  explicit Finder(State& state) : state_(state), readers_(find_readers(state)) {
    for (const Stage& stage : state.stages()) {
      if (stage.is_update()) changed_[ir::storage_of(stage.tensor)] = true;
    }
  }

  void run() {
    for (Stage& stage : std::views::reverse(state_.stages())) {
      if (stage.reducer) stage.cutoff = of_terms(stage);
      if (!stage.cutoff) stage.cutoff = of_points(stage);
    }
  }

 private:
  /// Whether every thread of every launch finds the same value.
  bool is_steady(const Expr& expr) const {
    return !ir::contains(expr, [&](const Expr& node) {
      if (node->op == Op::Read) {
        return state_.find(node->tensor) != nullptr || changed_.contains(node->tensor);
      }
      const ir::Role role = node->op == Op::Var ? node->variable->role : ir::Role::Scalar;
      return role != ir::Role::Scalar && role != ir::Role::Extent;
    });
  }

  /// What `condition` being `wanted` implies.
  std::optional<Cutoff> implied_by(const Expr& condition, bool wanted) {
    const std::vector<Expr>& sides = condition->operands;
    if (condition->op == Op::Not) return implied_by(sides[0], !wanted);
    if (condition->op == (wanted ? Op::And : Op::Or)) {
      const std::optional<Cutoff> last = implied_by(sides[1], wanted);
      return last || sides[0]->op == condition->op ? last : implied_by(sides[0], wanted);
    }
    if ((condition->op != Op::Lt && condition->op != Op::Le) || sides[0]->type != ir::int32()) {
      return std::nullopt;
    }
    const Expr& step = sides[wanted ? 0 : 1];
    const Expr& limit = sides[wanted ? 1 : 0];
    const auto is_loaded = [](const Expr& e) { return e->op == Op::Read || e->op == Op::Reduce; };
    if (!is_steady(limit) || limit->op == Op::Const || ir::contains(step, is_loaded)) return {};
    return Cutoff{analyzer_.simplify(step.astype(ir::index_type())), limit,
                  (condition->op == Op::Le) == wanted, true};
  }

  std::optional<Cutoff> of_terms(const Stage& stage) {
    const Reducer& reducer = *stage.reducer;
    const Expr& term = reducer.term;
    if (term->op != Op::Where || term->type.is_vector()) return std::nullopt;
    const Expr identity = identity_of(reducer.op, term->type);
    if (ir::same(term->operands[2], identity)) return implied_by(term->operands[0], true);
    if (ir::same(term->operands[1], identity)) return implied_by(term->operands[0], false);
    return std::nullopt;
  }

  /// Whether the reader needs no element of `tensor` past its cutoff along that axis.
  static bool stops(const Stage& reader, const Tensor& tensor, std::size_t axis) {
    const Cutoff& cutoff = *reader.cutoff;
    const auto is_read = [&](const Expr& node) {
      return node->op == Op::Read && node->tensor == tensor;
    };
    const auto is_stray = [&](const Expr& read) {
      return is_read(read) && !ir::same(read->operands[axis], cutoff.step);
    };
    const auto is_unmasked = [&](const Expr& expr) { return ir::contains(expr, is_read); };
    // An element that was skipped may hold anything, so it must not choose what is read.
    const auto is_gathered = [](const Expr& node) {
      return node->op == Op::Checked || (node->op == Op::Read && reads_in(node).size() > 1);
    };
    if (std::ranges::any_of(reads_in(reader), is_stray)) return false;
    if (cutoff.reduces) {
      const Expr& mask = reader.reducer->term->operands[0];
      return !is_unmasked(mask) && !is_unmasked(reader.body) &&
             std::ranges::none_of(reader.index, is_unmasked);
    }
    bool gathers = false;
    for_each_expression(reader, [&](const Expr& e) { gathers |= ir::contains(e, is_gathered); });
    return !gathers;
  }

  std::optional<Cutoff> of_points(const Stage& stage) {
    const std::vector<Stage*>& readers = readers_[stage.tensor];
    if (stage.site || stage.is_extern() || stage.is_update() || state_.is_output(stage.tensor) ||
        readers.empty() || !readers.front()->cutoff) {
      return std::nullopt;
    }
    const Cutoff& first = *readers.front()->cutoff;
    for (std::size_t axis = 0; axis < stage.axes.size(); ++axis) {
      const auto agrees = [&](const Stage* reader) {
        return reader->cutoff && ir::same(reader->cutoff->limit, first.limit) &&
               reader->cutoff->is_inclusive == first.is_inclusive &&
               stops(*reader, stage.tensor, axis);
      };
      if (!std::ranges::all_of(readers, agrees)) continue;
      return Cutoff{position_of(stage.axes[axis]), first.limit, first.is_inclusive, false};
    }
    return std::nullopt;
  }

  State& state_;
  TensorMap<std::vector<Stage*>> readers_;
  TensorMap<bool> changed_;
  arith::Analyzer analyzer_;
};

}  // namespace

void find_cutoffs(State& state) { Finder(state).run(); }

}  // namespace lanewise::schedule
