#include "schedule/stages.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "define/operand.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"
#include "schedule/loops.h"
#include "schedule/reductions.h"

namespace lanewise::schedule {
namespace {

std::string_view name_of(ir::Space space) {
  return space == ir::Space::Shared ? "shared" : "local";
}

void require(bool holds, const std::string& step, std::string_view problem) {
  if (!holds) throw ScheduleError(fmt::format("{}: {}", step, problem));
}

void require_compute(const Stage& stage, const std::string& step) {
  require(!stage.is_extern(), step, "a kernel written thread by thread keeps its own loops.");
  require(!stage.is_update(), step, "an update is a kernel of its own. Apply this to its value.");
}

bool has_guest(const State& state, const Stage& host, bool in_reduction_only = false) {
  return std::ranges::any_of(state.stages(), [&](const Stage& guest) {
    if (!guest.site || guest.site->stage != host.tensor) return false;
    return !in_reduction_only || (guest.site->loop && host.loops[*guest.site->loop].reduces());
  });
}

Expr read_at(const Tensor& tensor, const std::vector<Expr>& axes, arith::Analyzer& analyzer) {
  return with_positions(ir::make_read(tensor, axes), analyzer);
}

/// Makes an axis of a definition out of a loop.
Expr axis_of(const Loop& loop, const Expr& extent, ir::Role role, arith::Analyzer& analyzer) {
  const Expr steps = analyzer.simplify(extent.astype(ir::int32()));
  return ir::make_var(ir::int32(), {loop.name, role, Expr(), steps});
}

}  // namespace

Stage& cache_read(State& state, const Tensor& tensor, ir::Space space,
                  const std::vector<Stage*>& readers) {
  const std::string step = fmt::format("cache_read({}, \"{}\")", tensor->name, name_of(space));
  require(!readers.empty(), step, "it has no readers. List the stages that should read the copy.");
  for (const Stage* reader : readers) {
    require(!reader->is_extern(), step, "a kernel written thread by thread makes its own copies.");
    require(
        std::ranges::count(inputs_of(*reader), tensor) > 0, step,
        fmt::format("{} does not read {}. List its direct readers.", reader->name(), tensor->name));
  }
  Stage copy = make_copy(tensor, fmt::format("{}.{}", tensor->name, name_of(space)));
  copy.space = space;
  copy.step = step;
  for (Stage* reader : readers) redirect(*reader, tensor, copy.tensor);
  const auto first = std::ranges::find_if(
      state.stages(), [&](const Stage& stage) { return std::ranges::count(readers, &stage) > 0; });
  return state.add(std::move(copy), &*first);
}

Stage& cache_write(State& state, Stage& stage, ir::Space space) {
  const std::string name = fmt::format("{}.{}", stage.name(), name_of(space));
  const std::string step = fmt::format("cache_write({}, \"{}\")", stage.name(), name_of(space));
  require_compute(stage, step);
  require(!stage.shaped && !stage.inlined, step, "it must come before other steps on that stage.");
  Stage cache = make_stage(name, stage.axes, stage.body, std::exchange(stage.reducer, {}));
  cache.space = space;
  cache.step = step;
  arith::Analyzer analyzer;
  stage.body = read_at(cache.tensor, stage.axes, analyzer);
  reset_reduce_loops(stage);
  return state.add(std::move(cache), &stage);
}

Stage& rfactor(State& state, Stage& stage, int loop) {
  const std::string step = fmt::format("rfactor({}, {})", stage.name(), name_of(stage, loop));
  require(stage.loops[loop].reduces(), step, "that is not a reduction axis.");
  require(stage.axes.size() < ir::kMaxRank, step, "the new stage would have too many axes.");
  require(!has_guest(state, stage, true), step, "it must come before a compute_at inside it.");
  arith::Analyzer analyzer;
  const std::vector<Expr> extents = loop_extents(stage, axis_extents(stage), analyzer);
  const auto is_scalar = [](const Expr& node) { return define::has_role(node, ir::Role::Scalar); };
  require(!ir::contains(extents[loop], is_scalar), step,
          "its extent depends on a scalar. Factor out an axis of constant extent.");

  Reducer partial = *stage.reducer;
  std::vector<Expr> axes = {axis_of(stage.loops[loop], extents[loop], ir::Role::Axis, analyzer)};
  axes.insert(axes.end(), stage.axes.begin(), stage.axes.end());
  std::vector<Expr> values(stage.loops.size());
  values[loop] = position_of(axes[0]);
  partial.axes.clear();
  for (const int other : stage.order) {
    const Loop& rest = stage.loops[other];
    if (!rest.reduces()) continue;
    require(rest.mark == Mark::Serial, step, "it must come before the reduction's axes get roles.");
    if (other == loop) continue;
    partial.axes.push_back(axis_of(rest, extents[other], ir::Role::ReduceAxis, analyzer));
    values[other] = position_of(partial.axes.back());
  }
  const std::vector<Tail> tails = unfold(stage, extents, values, analyzer);
  std::vector<Expr> positions;
  positions.reserve(stage.reduce_loops.size());
  for (std::size_t axis = 0; axis < stage.reduce_loops.size(); ++axis) {
    positions.push_back(start_of(stage.reducer->axes[axis]) + values[stage.reduce_loops[axis]]);
  }
  const ir::ExprMap<Expr> bound = bind_axes(stage.reducer->axes, positions);
  partial.term = with_positions(ir::substitute(partial.term, bound), analyzer);
  for (Bound& limit : partial.within) limit.value = ir::substitute(limit.value, bound);
  for (const Tail& tail : tails) partial.within.push_back(tail.bound);

  Stage& factored =
      state.add(make_stage(stage.name() + ".partial", axes, partial.total, partial), &stage);

  axes[0] = make_axis(axes[0], ir::Role::ReduceAxis);
  const Expr term = read_at(factored.tensor, axes, analyzer);
  stage.reducer = {partial.op, term, {axes[0]}, {}, partial.total};
  reset_reduce_loops(stage);
  // Splitting only served to make the partial results.
  stage.shaped = !stage.relations.empty() || has_guest(state, stage) ||
                 std::ranges::any_of(stage.order, [&](int remaining) {
                   return stage.loops[remaining].mark != Mark::Serial;
                 });
  return factored;
}

Stage& add_shared(State& state, Stage& host, int loop, const std::string& name,
                  const std::vector<Expr>& axes, const Expr& value, bool needed) {
  arith::Analyzer analyzer;
  Stage stage = make_stage(name, axes, with_positions(value, analyzer));
  stage.space = ir::Space::Shared;
  stage.needed = needed;
  stage.step = fmt::format("The default schedule of {}", host.name());
  Stage& added = state.add(std::move(stage), &host);
  compute_at(state, added, host, loop);
  return added;
}

void compute_at(const State& state, Stage& stage, Stage& host, std::optional<int> loop) {
  const std::string place = loop ? name_of(host, *loop) : host.name();
  const std::string step = fmt::format("compute_at({}, {})", stage.name(), place);
  require_compute(stage, step);
  require(!host.inlined, step, "that stage is inlined, so it has no loops.");
  for (const Stage* outer = &host; outer != nullptr;
       outer = outer->site ? state.find(outer->site->stage) : nullptr) {
    require(outer != &stage, step, "a stage cannot be computed inside itself.");
  }
  stage.site = {host.tensor, loop};
  stage.inlined = false;
  if (!stage.space) stage.step = step;
  host.shaped = true;
}

void compute_inline(const State& state, Stage& stage) {
  const std::string step = fmt::format("compute_inline({})", stage.name());
  require_compute(stage, step);
  require(!state.is_output(stage.tensor), step, "an output has to be stored.");
  require(!stage.reducer, step, "a reduction needs loops of its own. Use compute_at.");
  require(!has_guest(state, stage), step, "another stage is computed at one of its axes.");
  stage.inlined = true;
  stage.site.reset();
}

void inline_into(Stage& reader, const Stage& producer) {
  arith::Analyzer analyzer;
  std::optional<Reducer> taken;
  const auto inline_read = [&](const Expr& node) {
    if (node->op != ir::Op::Read || node->tensor != producer.tensor) return node;
    const ir::ExprMap<Expr> bound = bind_axes(producer.axes, node->operands);
    const auto at_read = [&](const Expr& expr) {
      return with_positions(ir::substitute(expr, bound), analyzer);
    };
    if (producer.reducer) {
      taken = producer.reducer;
      taken->term = at_read(taken->term);
      for (Bound& limit : taken->within) limit.value = ir::substitute(limit.value, bound);
    }
    const std::vector<Bound> open = unproved_bounds(node->operands, node->tensor->shape, analyzer);
    const Expr value = at_read(producer.body);
    return open.empty() ? value : ir::make_checked(node->tensor, all_hold(open), value);
  };
  for_each_expression(reader, [&](Expr& expr) { expr = ir::rewrite(expr, inline_read); });
  if (taken) {
    reader.reducer = std::move(taken);
    reset_reduce_loops(reader);
  }
}

}  // namespace lanewise::schedule
