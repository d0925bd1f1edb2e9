// Inputs and pure stages.
#include "lanewise/tensor.h"

#include <fmt/format.h>

#include <algorithm>

#include "define/extent.h"
#include "define/operand.h"
#include "ir/definition.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise {
namespace {

using define::has_role;
using ir::Role;

bool is_among(const Expr& expr, const std::vector<Expr>& list) {
  return std::ranges::any_of(list, [&](const Expr& entry) { return ir::same(entry, expr); });
}

Indices make_axes(const std::vector<Expr>& shape, const std::vector<std::string>& names = {}) {
  Indices axes;
  for (const Expr& extent : shape) {
    const std::size_t axis = axes.size();
    const std::string name = axis < names.size() ? names[axis] : fmt::format("i{}", axis);
    axes.push_back(ir::make_var(ir::int32(), {name, Role::Axis, Expr(), extent}));
  }
  return axes;
}

/// Refuses a variable that means nothing in the stage `name`, and whatever is past the limits.
void check_body(const Expr& body, const Indices& axes, const std::string& name) {
  ir::ExprMap<std::vector<Expr>> unreduced;
  ir::visit(body, [&](const Expr& node) {
    define::check_limits(node, name);
    if ((has_role(node, Role::Axis) || has_role(node, Role::Value)) && !is_among(node, axes)) {
      throw DefinitionError(
          fmt::format("{} uses {}, which belongs to another stage or kernel. A stage can use only "
                      "its own indices; give it one more axis.",
                      name, node->variable->name));
    }
    std::vector<Expr> free;
    if (has_role(node, Role::ReduceAxis)) free.push_back(node);
    for (const Expr& operand : node->operands) {
      for (const Expr& axis : unreduced[operand]) {
        if (!is_among(axis, free)) free.push_back(axis);
      }
    }
    if (node->op == ir::Op::Reduce) {
      const std::vector<Expr> reduced(node->operands.begin() + 1, node->operands.end());
      std::erase_if(free, [&](const Expr& axis) { return is_among(axis, reduced); });
    }
    if (free.size() > ir::kMaxRank) {
      throw DefinitionError(
          fmt::format("{} uses more than {} reduction axes at once. Split it among stages.", name,
                      ir::kMaxRank));
    }
    unreduced[node] = std::move(free);
  });
  if (const std::vector<Expr>& free = unreduced[body]; !free.empty()) {
    throw DefinitionError(
        fmt::format("{0} uses the reduction axis {1} outside any reduction over it. Put that part "
                    "inside sum, max, min or argmax with axis={1}.",
                    name, free.front()->variable->name));
  }
}

/// An axis that the index ignores writes one element several times.
void check_distinct(const ir::Update& change, const std::string& name) {
  for (std::size_t position = 0; position < change.axes.size(); ++position) {
    const Expr& axis = change.axes[position];
    const auto uses_axis = [&](const Expr& index) { return ir::uses(index, axis); };
    if (ir::as_int(axis->variable->extent).value_or(2) > 1 &&
        std::ranges::none_of(change.index, uses_axis)) {
      throw DefinitionError(
          fmt::format("The indices of the update {} are not distinct: they ignore axis {} of its "
                      "shape. Use that axis in the index, or reduce over it in the value.",
                      name, position));
    }
  }
}

}  // namespace

Expr Tensor::at(const std::vector<Operand>& indices) const {
  return ir::make_read(*this, define::make_indices(indices, shape(), name()));
}

Tensor placeholder(const Shape& shape, DType dtype, const std::string& name) {
  return ir::make_tensor({name, define::make_shape(shape, dtype, name), dtype, ir::Placeholder{}});
}

Tensor compute(const Shape& shape, const std::function<Operand(const Indices&)>& body,
               const std::string& name, const std::vector<std::string>& axis_names) {
  if (!body) throw DefinitionError(fmt::format("compute: {} has no body. Pass a function.", name));
  std::vector<Expr> extents = define::make_shape(shape, ir::int32(), name);
  const Indices axes = make_axes(extents, axis_names);
  const Expr value = body(axes).expr();
  check_body(value, axes, name);
  return ir::make_tensor({name, std::move(extents), value->type, ir::Compute{axes, value}});
}

Tensor update(const Tensor& tensor, const Shape& shape,
              const std::function<Change(const Indices&)>& change, const std::string& name) {
  const DType type = tensor.dtype();
  const std::string title = name.empty() ? ir::storage_of(tensor).name() + ".updated" : name;
  if (!change) {
    throw DefinitionError(fmt::format("update: {} has no change. Pass a function.", title));
  }
  if (ir::decoding_of(tensor) != nullptr) {
    throw DefinitionError(fmt::format(
        "update: {} is in a block format, which is read-only. Update a copy from compute.",
        tensor.name()));
  }
  const Indices axes = make_axes(define::make_shape(shape, type, title));
  const Change written = change(axes);
  ir::Update definition{tensor, axes,
                        define::make_indices(written.index, tensor.shape(), tensor.name()),
                        define::stored_value(written.value, type, tensor.name())};
  if (definition.value->type != type) {
    throw DefinitionError(fmt::format("{} holds {}, but its update {} writes {}. Take one lane.",
                                      tensor.name(), type.name(), title,
                                      definition.value->type.name()));
  }
  for (const Expr& index : definition.index) check_body(index, axes, title);
  check_body(definition.value, axes, title);
  check_distinct(definition, title);
  return ir::make_tensor({title, tensor.shape(), type, std::move(definition)});
}

}  // namespace lanewise
