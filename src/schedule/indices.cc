#include "schedule/indices.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "define/extent.h"
#include "ir/definition.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise::schedule {
namespace {

using ir::Op;

/// An index that agrees with the int32 `expr` modulo 2^32: its sums and products, not wrapped.
Expr unwrapped(const Expr& expr, ir::ExprMap<Expr>& done) {
  if (const auto found = done.find(expr); found != done.end()) return found->second;
  Expr result;
  if (expr->op == Op::Add || expr->op == Op::Sub || expr->op == Op::Mul || expr->op == Op::Neg) {
    std::vector<Expr> operands;
    for (const Expr& operand : expr->operands) operands.push_back(unwrapped(operand, done));
    result = ir::make(expr->op, std::move(operands));
  } else if (expr->op == Op::Cast && ir::is_index(expr->operands[0]->type)) {
    result = expr->operands[0];
  } else {
    result = expr.astype(ir::index_type());
  }
  return done[expr] = result;
}

Expr to_position(const Expr& index, const Expr& extent, arith::Analyzer& analyzer) {
  if (ir::is_index(index->type)) return analyzer.simplify(index);
  if (index->type == ir::int32()) {
    // Inside the axis it fits int32, so any wrapping on the way cancels out.
    ir::ExprMap<Expr> done;
    Expr exact = analyzer.simplify(unwrapped(index, done));
    if (unproved_bounds({exact}, {extent}, analyzer).empty()) return exact;
  }
  return analyzer.simplify(define::make_count(index, "An index"));
}

/// Whether `position` is the step number of an axis of that very extent, however it is written.
bool counts_through(const Expr& position, const Expr& extent, arith::Analyzer& analyzer) {
  return ir::contains(position, [&](const Expr& axis) {
    return axis->op == Op::Var && ir::same(axis->variable->extent, extent) &&
           ir::is_int(analyzer.simplify(position - position_of(axis) + start_of(axis)), 0);
  });
}

Expr either(const Expr& a, const Expr& b) {
  if (!a.defined() || ir::same(a, b) || ir::is_int(b, 1)) return b;
  return ir::is_int(a, 1) ? a : a | b;
}

Expr both(const Expr& a, const Expr& b) { return ir::is_int(a, 1) ? b : a & b; }

Expr any_lane(const Expr& condition) {
  Expr any;
  for (int lane = 0; lane < condition->type.lanes(); ++lane) {
    any = either(any, ir::make_lane(condition, lane));
  }
  return any;
}

bool is_empty(const Expr& axis) { return ir::is_int(axis->variable->extent, 0); }

void refuse_in(const Expr& expr, const Tensor& stage, arith::Analyzer& analyzer) {
  for (const auto& [node, when] : uses_in(expr)) {
    if (!ir::is_int(when, 1)) continue;
    if (node->op == Op::Reduce) {
      if (std::none_of(node->operands.begin() + 1, node->operands.end(), is_empty)) {
        refuse_in(node->operands[0], stage, analyzer);
      }
      continue;
    }
    const std::vector<Expr>& shape = node->tensor->shape;
    for (const Bound& bound :
         unproved_bounds(to_positions(node->operands, shape, analyzer), shape, analyzer)) {
      if (!analyzer.proves(~bound.holds())) continue;
      throw DefinitionError(fmt::format(
          "{} reads {}, which is out of bounds for the shape {} at every point. Fix the index.",
          stage->name, ir::print_briefly(node), define::print_shape(shape)));
    }
  }
}

}  // namespace

Expr all_hold(const std::vector<Bound>& bounds) {
  Expr all = ir::make_bool(true);
  for (const Bound& bound : bounds) all = both(all, bound.holds());
  return all;
}

Expr position_of(const Expr& axis) { return axis.astype(ir::index_type()); }

Expr start_of(const Expr& axis) {
  const Expr& start = axis->variable->start;
  return start.defined() ? define::host_index(start) : ir::make_index(0);
}

Expr extent_of(const Expr& axis) { return define::host_index(axis->variable->extent); }
Expr ceil_div(const Expr& a, const Operand& b) { return floordiv(a + b - 1, b); }

std::vector<Expr> to_positions(const std::vector<Expr>& indices, const std::vector<Expr>& shape,
                               arith::Analyzer& analyzer) {
  std::vector<Expr> positions;
  positions.reserve(indices.size());
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    positions.push_back(to_position(indices[axis], shape[axis], analyzer));
  }
  return positions;
}

Expr with_positions(const Expr& expr, arith::Analyzer& analyzer) {
  return ir::rewrite(expr, [&](const Expr& node) {
    if (node->op != Op::Read) return node;
    return ir::make_read(node->tensor, to_positions(node->operands, node->tensor->shape, analyzer));
  });
}

std::vector<Bound> unproved_bounds(const std::vector<Expr>& positions,
                                   const std::vector<Expr>& shape, arith::Analyzer& analyzer) {
  std::vector<Bound> bounds;
  for (std::size_t axis = 0; axis < positions.size(); ++axis) {
    const Expr& position = positions[axis];
    if (counts_through(position, shape[axis], analyzer)) continue;
    for (const Bound& bound :
         {Bound{ir::make_index(-1), position}, Bound{position, define::host_index(shape[axis])}}) {
      if (!analyzer.proves(bound.holds())) bounds.push_back(bound);
    }
  }
  return bounds;
}

bool may_stray(const Expr& expr, arith::Analyzer& analyzer) {
  return ir::contains(expr, [&](const Expr& node) {
    return node->op == ir::Op::Checked ||
           (node->op == ir::Op::Read &&
            !unproved_bounds(node->operands, node->tensor->shape, analyzer).empty());
  });
}

ir::ExprMap<Expr> bind_axes(const std::vector<Expr>& axes, const std::vector<Expr>& positions) {
  ir::ExprMap<Expr> replacements;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    replacements.emplace(position_of(axes[axis]), positions[axis]);
    replacements.emplace(axes[axis], positions[axis].astype(ir::int32()));
  }
  return replacements;
}

std::vector<Use> uses_in(const Expr& expr) {
  std::vector<Expr> nodes;
  ir::visit(expr, [&](const Expr& node) { nodes.push_back(node); });
  ir::ExprMap<Expr> when = {{expr, ir::make_bool(true)}};
  std::vector<Use> uses;
  for (const Expr& node : std::views::reverse(nodes)) {
    const auto found = when.find(node);
    if (found == when.end()) continue;
    const Expr here = found->second;
    if (node->tensor.defined() || node->op == Op::Reduce) uses.push_back({node, here});
    if (node->op == Op::Reduce) continue;
    const bool picks = node->op == Op::Where || node->op == Op::Checked;
    for (std::size_t at = 0; at < node->operands.size(); ++at) {
      const Expr& first = node->operands[0];
      const Expr taken = picks && at > 0 ? both(here, any_lane(at == 1 ? first : ~first)) : here;
      Expr& known = when[node->operands[at]];
      known = either(known, taken);
    }
  }
  std::ranges::reverse(uses);
  return uses;
}

void refuse_stray_reads(const Tensor& tensor) {
  const auto* compute = std::get_if<ir::Compute>(&tensor->definition);
  if (compute == nullptr || std::ranges::any_of(compute->axes, is_empty)) return;
  arith::Analyzer analyzer;
  refuse_in(compute->body, tensor, analyzer);
}

}  // namespace lanewise::schedule
