#include "schedule/loops.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <ranges>

#include "ir/print.h"
#include "lanewise/error.h"

namespace lanewise::schedule {
namespace {

int add_loop(Stage& stage, std::string name, AxisSet axes) {
  stage.loops.push_back({std::move(name), axes});
  stage.shaped = true;
  return static_cast<int>(stage.loops.size()) - 1;
}

void require_unmarked(const Stage& stage, int loop, const std::string& step) {
  const Loop& marked = stage.loops[loop];
  if (marked.mark == Mark::Serial) return;
  throw ScheduleError(
      fmt::format("{} comes after {}. Split and fuse first, and give each axis one role.", step,
                  step_of(stage, loop, marked.mark, marked.dimension)));
}

}  // namespace

std::pair<int, int> split(Stage& stage, int loop, std::int64_t factor, bool by_parts) {
  const std::string step =
      fmt::format("split({}, {}={})", name_of(stage, loop), by_parts ? "nparts" : "factor", factor);
  if (factor < 1 || factor > std::numeric_limits<std::int32_t>::max()) {
    throw ScheduleError(step + ": use a number from 1 to 2^31 - 1.");
  }
  require_unmarked(stage, loop, step);
  const Loop whole = stage.loops[loop];
  const int outer = add_loop(stage, whole.name + ".outer", whole.axes);
  const int inner = add_loop(stage, whole.name + ".inner", whole.axes);
  stage.relations.emplace_back(Split{loop, outer, inner, factor, by_parts});
  const auto position = std::ranges::find(stage.order, loop);
  *position = inner;
  stage.order.insert(position, outer);
  return {outer, inner};
}

int fuse(Stage& stage, int outer, int inner) {
  const std::string step =
      fmt::format("fuse({}, {})", name_of(stage, outer), name_of(stage, inner));
  require_unmarked(stage, outer, step);
  require_unmarked(stage, inner, step);
  const Loop first = stage.loops[outer];
  const Loop second = stage.loops[inner];
  if (first.reduces() != second.reduces()) {
    throw ScheduleError(step + ": one is a reduction axis. Fuse axes of one kind.");
  }
  const auto position = std::ranges::find(stage.order, outer);
  if (std::ranges::find(stage.order, inner) - position != 1) {
    throw ScheduleError(step + ": the second must lie directly inside the first. Reorder them.");
  }
  const int whole = add_loop(stage, first.name + "." + second.name, first.axes | second.axes);
  stage.relations.emplace_back(Fuse{outer, inner, whole});
  *position = whole;
  stage.order.erase(position + 1);
  return whole;
}

int fuse(Stage& stage, const std::vector<int>& loops) {
  int whole = loops.front();
  for (const int inner : std::views::drop(loops, 1)) whole = fuse(stage, whole, inner);
  return whole;
}

void reorder(Stage& stage, const std::vector<int>& loops) {
  for (const int loop : loops) {
    if (std::ranges::count(loops, loop) > 1) {
      throw ScheduleError(
          fmt::format("reorder names {} twice. Name each axis once.", name_of(stage, loop)));
    }
  }
  auto next = loops.begin();
  for (int& place : stage.order) {
    if (std::ranges::count(loops, place) > 0) place = *next++;
  }
  stage.shaped = true;
}

void mark(Stage& stage, int loop, Mark mark, int dimension) {
  const std::string step = step_of(stage, loop, mark, dimension);
  require_unmarked(stage, loop, step);
  if (mark == Mark::Block && dimension != ir::kCluster && stage.loops[loop].reduces()) {
    throw ScheduleError(step +
                        ": only the blocks of a \"cluster\" can share a reduction. Bind it to that "
                        "or to threads, or rfactor it first and bind the new stage's axis.");
  }
  for (const int other : stage.order) {
    const Loop& rival = stage.loops[other];
    if (rival.mark != mark || rival.dimension != dimension) continue;
    if (is_bound(mark) || mark == Mark::Dot4 || mark == Mark::Matrix) {
      throw ScheduleError(fmt::format("{} comes after {}. Fuse the two axes instead.", step,
                                      step_of(stage, other, mark, dimension)));
    }
  }
  stage.loops[loop].mark = mark;
  stage.loops[loop].dimension = dimension;
  stage.shaped = true;
}

std::string name_of(const Stage& stage, int loop) {
  return stage.name() + "." + stage.loops[loop].name;
}

std::string thread_name(Mark mark, int dimension) {
  if (mark == Mark::Block && dimension == ir::kCluster) return "cluster";
  if (dimension == kAllThreads) return "threads";
  return fmt::format("{}Idx.{}", mark == Mark::Block ? "block" : "thread", "xyz"[dimension]);
}

std::string role_of(Mark mark, int dimension) {
  if (is_bound(mark)) return " on " + thread_name(mark, dimension);
  if (mark == Mark::Matrix) return " on a matrix unit";
  if (mark == Mark::Pipeline) return fmt::format(" through {} slots", dimension);
  if (is_lanes(mark)) return mark == Mark::Dot4 ? " by dp4a" : " as lanes";
  return mark == Mark::Unroll ? " unrolled" : "";
}

std::string step_of(const Stage& stage, int loop, Mark mark, int dimension) {
  const std::string name = name_of(stage, loop);
  if (is_bound(mark)) return fmt::format("bind({}, \"{}\")", name, thread_name(mark, dimension));
  if (mark == Mark::Matrix) return fmt::format("tensorize({})", name);
  if (mark == Mark::Pipeline) return fmt::format("pipeline({}, {})", name, dimension);
  if (mark == Mark::Dot4) return fmt::format("tensorize({}, \"dp4a\")", name);
  return fmt::format("{}({})", mark == Mark::Unroll ? "unroll" : "vectorize", name);
}

void check_extent(const Stage& stage, int loop, Mark mark, int dimension, const Expr& extent) {
  if (is_sequence(mark) || (mark == Mark::Block && dimension != ir::kCluster)) return;
  const auto refuse = [&](std::string_view problem) {
    throw ScheduleError(fmt::format("{}: its extent is {}, but must be {}. Split it by a factor.",
                                    step_of(stage, loop, mark, dimension),
                                    ir::print_briefly(extent), problem));
  };
  const std::optional<std::int64_t> steps = ir::as_int(extent);
  if (!steps) refuse("a constant");
  const std::int64_t most = mark == Mark::Block ? kLargestCluster
                            : is_lanes(mark)    ? kMaxVectorLanes
                                                : kMaxUnrolled;
  if (*steps > most) refuse(fmt::format("at most {}", most));
  if (mark == Mark::Dot4 && *steps % 4 != 0) refuse("a multiple of 4");
}

std::vector<Expr> axis_extents(const Stage& stage) {
  std::vector<Expr> extents;
  std::ranges::transform(stage.axes, std::back_inserter(extents), extent_of);
  if (stage.reducer) {
    std::ranges::transform(stage.reducer->axes, std::back_inserter(extents), extent_of);
  }
  return extents;
}

std::vector<Expr> loop_extents(const Stage& stage, const std::vector<Expr>& extents,
                               arith::Analyzer& analyzer) {
  std::vector<Expr> result(stage.loops.size());
  const std::size_t rank = stage.axes.size();
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    result[axis < rank ? axis : stage.reduce_loops[axis - rank]] = analyzer.simplify(extents[axis]);
  }
  for (const auto& relation : stage.relations) {
    if (const auto* step = std::get_if<Split>(&relation)) {
      result[step->by_parts ? step->outer : step->inner] = ir::make_index(step->factor);
      result[step->by_parts ? step->inner : step->outer] =
          analyzer.simplify(ceil_div(result[step->whole], step->factor));
    } else {
      const auto [outer, inner, whole] = std::get<Fuse>(relation);
      result[whole] = analyzer.simplify(result[outer] * result[inner]);
    }
  }
  return result;
}

std::vector<Tail> unfold(const Stage& stage, const std::vector<Expr>& extents,
                         std::vector<Expr>& values, arith::Analyzer& analyzer) {
  std::vector<Tail> tails;
  for (const auto& relation : std::views::reverse(stage.relations)) {
    if (const auto* step = std::get_if<Split>(&relation)) {
      if (!values[step->outer].defined()) continue;
      const Expr& inner_extent = extents[step->inner];
      const Expr value =
          analyzer.simplify(values[step->outer] * inner_extent + values[step->inner]);
      values[step->whole] = value;
      // The tails of its own parts are guarded already.
      const Expr covered = extents[step->outer] * inner_extent;
      const Bound bound = {value, extents[step->whole]};
      if (!analyzer.proves(covered <= bound.limit) && !analyzer.proves(bound.holds())) {
        tails.push_back({bound, stage.loops[step->whole].axes});
      }
    } else if (const auto [outer, inner, whole] = std::get<Fuse>(relation);
               values[whole].defined()) {
      values[outer] = analyzer.simplify(floordiv(values[whole], extents[inner]));
      values[inner] = analyzer.simplify(values[whole] % extents[inner]);
    }
  }
  return tails;
}

}  // namespace lanewise::schedule
