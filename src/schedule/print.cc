#include "ir/print.h"

#include <fmt/format.h>

#include "define/extent.h"
#include "schedule/loops.h"

namespace lanewise::schedule {
namespace {

std::string place_of(const State& state, const Stage& stage) {
  if (stage.is_extern()) return ", thread by thread";
  if (stage.inlined) return ", inlined";
  if (!stage.site) return stage.shaped ? "" : ", by default";
  const Stage& host = *state.find(stage.site->stage);
  return ", at " + (stage.site->loop ? name_of(host, *stage.site->loop) : host.name());
}

}  // namespace

std::string print(const State& state) {
  std::string text;
  arith::Analyzer analyzer;
  for (const Stage& stage : state.stages()) {
    text += fmt::format("{}: {}{}{}\n", stage.name(), stage.tensor->type.name(),
                        define::print_shape(stage.tensor->shape), place_of(state, stage));
    if (stage.inlined) continue;
    const std::vector<Expr> extents = loop_extents(stage, axis_extents(stage), analyzer);
    for (const int id : stage.order) {
      const Loop& loop = stage.loops[id];
      text += fmt::format("  {} {} in {}{}\n", loop.reduces() ? "reduce" : "for", loop.name,
                          ir::print_briefly(extents[id]), role_of(loop.mark, loop.dimension));
    }
  }
  return text;
}

}  // namespace lanewise::schedule
