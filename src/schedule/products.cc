#include "schedule/products.h"

#include <algorithm>
#include <ranges>

#include "ir/rewrite.h"
#include "schedule/shape.h"
#include "schedule/stages.h"

namespace lanewise::schedule {
namespace {

constexpr std::size_t kMostFactors = 8;

}  // namespace

std::vector<Expr> factors_of(const Expr& term) {
  std::vector<Expr> factors = {term};
  for (std::size_t at = 0; at < factors.size();) {
    const Expr factor = factors[at];
    if (factor->op != ir::Op::Mul) {
      ++at;
      continue;
    }
    if (factors.size() == kMostFactors) return {term};
    factors[at] = factor->operands[0];
    factors.push_back(factor->operands[1]);
  }
  return factors;
}

std::optional<Operands> find_operands(const Reducer& reducer, const Varies& varies) {
  if (reducer.op != ir::Op::Add || reducer.term->type.is_vector()) return std::nullopt;
  Operands found;
  std::vector<Expr> narrow;
  for (const Expr& factor : factors_of(reducer.term)) {
    if (!varies(factor, 2)) {
      found.scales.push_back(factor);
    } else {
      narrow.push_back(factor->op == ir::Op::Cast ? factor->operands[0] : factor);
    }
  }
  if (narrow.size() != 2) return std::nullopt;
  if (varies(narrow[0], 1) || varies(narrow[1], 0)) std::swap(narrow[0], narrow[1]);
  if (varies(narrow[0], 1) || varies(narrow[1], 0)) return std::nullopt;
  found.a = narrow[0];
  found.b = narrow[1];
  return found;
}

void move_scales_out(Stage& stage) {
  Reducer& reducer = *stage.reducer;
  Expr term;
  Expr total = reducer.total;
  for (const Expr& factor : factors_of(reducer.term)) {
    const auto is_used = [&](const Expr& axis) { return ir::uses(factor, axis); };
    if (std::ranges::none_of(reducer.axes, is_used)) {
      total = total * factor;
    } else {
      term = term.defined() ? term * factor : factor;
    }
  }
  reducer.term = std::move(term);
  stage.body = ir::substitute(stage.body, {{reducer.total, total}});
}

Expr stage_operand(State& state, Stage& host, int loop, const Expr& value,
                   const std::vector<Expr>& side, const Expr& depth, bool depth_last, bool needed) {
  std::vector<std::vector<Expr>> groups;
  for (const Expr& axis : all_axes(host)) {
    const bool is_last =
        ir::same(axis, depth) || std::ranges::count(side, axis.get(), &Expr::get) > 0;
    if (!is_last && ir::uses(value, axis)) groups.push_back({axis});
  }
  groups.push_back(depth_last ? side : std::vector{depth});
  groups.push_back(depth_last ? std::vector{depth} : side);

  arith::Analyzer analyzer;
  std::vector<Expr> axes;
  std::vector<Expr> index;
  ir::ExprMap<Expr> inside;
  for (const std::vector<Expr>& group : groups) {
    const Expr extent =
        group.size() == 1 ? group[0]->variable->extent : ir::make_int(ir::int32(), estimate(group));
    axes.push_back(
        ir::make_var(ir::int32(), {group.back()->variable->name, ir::Role::Axis, Expr(), extent}));
    Expr rest = position_of(axes.back());
    Expr position = ir::make_index(0);
    Expr stride = ir::make_index(1);
    for (const Expr& axis : std::views::reverse(group)) {
      const Expr digit = ir::same(axis, group.front()) ? rest : rest % extent_of(axis);
      inside.merge(bind_axes({axis}, {analyzer.simplify(digit + start_of(axis))}));
      position = position + (position_of(axis) - start_of(axis)) * stride;
      rest = floordiv(rest, extent_of(axis));
      stride = stride * extent_of(axis);
    }
    index.push_back(analyzer.simplify(position));
  }
  const std::vector<Expr> reads = reads_in(value);
  const std::string name = (reads.empty() ? host.name() : reads.back()->tensor->name) + ".shared";
  const Expr body = ir::substitute(value, inside);
  return ir::make_read(add_shared(state, host, loop, name, axes, body, needed).tensor, index);
}

void stage_scales(State& state, Stage& host, int loop, const Expr& row, const Expr& column) {
  const auto is_plain = [](const Expr& index) {
    const bool is_divided = index->op == ir::Op::FloorDiv && ir::as_int(index->operands[1]);
    const Expr& position = is_divided ? index->operands[0] : index;
    return position->op == ir::Op::Const ||
           (position->op == ir::Op::Cast && position->operands[0]->op == ir::Op::Var);
  };
  const std::vector<Expr> reads = reads_in(host);
  int staged = 0;
  for (const Expr& read : reads_in(host.reducer->term)) {
    const auto is_on_side = [&](const Expr& e) { return ir::uses(e, row) || ir::uses(e, column); };
    const auto is_same_tensor = [&](const Expr& other) { return other->tensor == read->tensor; };
    if (staged == 2 || state.find(read->tensor) != nullptr || read->type.total_bits() > 32 ||
        std::ranges::count_if(reads, is_same_tensor) > 1 ||
        std::ranges::count_if(read->operands, is_on_side) > 1 ||
        !std::ranges::all_of(read->operands, is_plain)) {
      continue;
    }
    compute_at(state, cache_read(state, read->tensor, ir::Space::Shared, {&host}), host, loop);
    ++staged;
  }
}

}  // namespace lanewise::schedule
