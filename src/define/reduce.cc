// Reduction axes, and the reductions over them.
#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "define/extent.h"
#include "define/operand.h"
#include "ir/op.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise {
namespace {

using ir::Reduction;

constexpr std::int64_t kLargestExtent = std::numeric_limits<std::int32_t>::max();

void check_axes(Reduction reduction, const std::vector<Expr>& axes) {
  const std::string_view name = reduction == Reduction::FastSum ? "sum" : ir::name_of(reduction);
  if (axes.empty()) {
    throw DefinitionError(fmt::format("{} needs at least one axis from reduce_axis.", name));
  }
  ir::ExprSet seen;
  double positions = 1;
  for (const Expr& axis : axes) {
    if (!define::has_role(axis, ir::Role::ReduceAxis)) {
      throw DefinitionError(fmt::format("{} over {}: an axis must come from reduce_axis.", name,
                                        ir::print_briefly(axis)));
    }
    if (!seen.insert(axis).second) {
      throw DefinitionError(
          fmt::format("{} names the axis {} twice. List it once.", name, axis->variable->name));
    }
    positions *= static_cast<double>(ir::as_int(axis->variable->extent).value_or(1));
  }
  if (reduction == Reduction::ArgMax && positions > kLargestExtent) {
    throw DefinitionError("argmax has more positions than int32 holds. Reduce over fewer axes.");
  }
}

/// Where a reduction inside `value` binds `axis` too, gives the outer one an axis of its own, so
/// that no pass meets a variable that hides another. The inner one stays shared with its other
/// uses.
void unshadow(Expr& value, Expr& axis) {
  ir::ExprMap<Expr> replacements;
  ir::visit(value, [&](const Expr& node) {
    const auto is_axis = [&](const Expr& other) { return ir::same(other, axis); };
    if (node->op == ir::Op::Reduce &&
        std::any_of(node->operands.begin() + 1, node->operands.end(), is_axis)) {
      replacements.emplace(node, node);
    }
  });
  if (replacements.empty()) return;
  const Expr fresh = ir::make_var(axis->type, *axis->variable);
  replacements.emplace(axis, fresh);
  value = ir::substitute(value, replacements);
  axis = fresh;
}

Expr reduce(Reduction reduction, const Operand& x, std::vector<Expr> axes) {
  check_axes(reduction, axes);
  Expr value = x.expr();
  for (Expr& axis : axes) unshadow(value, axis);
  return ir::make_reduce(reduction, value, axes);
}

}  // namespace

Expr reduce_axis(const Operand& extent, const std::string& name) {
  const std::string what = fmt::format("The extent of the reduction axis {}", name);
  const Expr stop = define::make_bound(extent, what);
  if (ir::as_int(stop).value_or(0) < 0) {
    throw DefinitionError(fmt::format("{} is {}, but cannot be negative.", what, stop.str()));
  }
  return reduce_axis(0, stop, name);
}

Expr reduce_axis(const Operand& start, const Operand& stop, const std::string& name) {
  const std::string what = fmt::format("A bound of the reduction axis {}", name);
  const Expr first = define::make_bound(start, what);
  const Expr end = define::make_bound(stop, what);
  Expr extent = ir::is_int(first, 0) ? end : end - first;
  if (first->op == ir::Op::Const && end->op == ir::Op::Const) {
    extent = define::make_bound(std::max<std::int64_t>(*ir::as_int(end) - *ir::as_int(first), 0),
                                fmt::format("The extent of the reduction axis {}", name));
  }
  return ir::make_var(ir::int32(),
                      {name, ir::Role::ReduceAxis, first, define::at_least_zero(extent)});
}

Expr sum(const Operand& x, const std::vector<Expr>& axes, bool fast) {
  return reduce(fast && x.expr()->type.is_float() ? Reduction::FastSum : Reduction::Sum, x, axes);
}

Expr max(const Operand& x, const std::vector<Expr>& axes) {
  return reduce(Reduction::Max, x, axes);
}
Expr min(const Operand& x, const std::vector<Expr>& axes) {
  return reduce(Reduction::Min, x, axes);
}

Expr argmax(const Operand& x, const std::vector<Expr>& axes) {
  return reduce(Reduction::ArgMax, x, axes);
}

}  // namespace lanewise
