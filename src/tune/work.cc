#include "tune/work.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <ranges>

#include "blocks/decoding.h"
#include "ir/definition.h"
#include "ir/rewrite.h"
#include "ir/stack.h"

namespace lanewise::tuner {
namespace {

using ir::Op;

/// Through these, an element still stands for about its own value. A field that is cut out of it
/// by shifts or masks does not.
constexpr std::array kKeepSize = {Op::Cast, Op::CastSaturate, Op::Add, Op::Sub,   Op::Mul,
                                  Op::Min,  Op::Max,          Op::Var, Op::Where, Op::Lane};

/// 0 if the host cannot know it.
std::int64_t value_of(const Expr& extent, const compile::Symbols& known,
                      std::span<const std::int64_t> symbols) {
  const bool is_open = ir::contains(extent, [&](const Expr& node) {
    const bool is_plain = node->op <= Op::Neg || (node->op >= Op::Eq && node->op <= Op::Max);
    return node->op == Op::Read || node->op == Op::Reduce || node->type.is_float() ||
           (node->op == Op::Var && !known.contains(node)) || (!is_plain && node->op != Op::Cast);
  });
  return is_open ? 0 : std::max<std::int64_t>(evaluate(known.formula(extent), symbols), 0);
}

/// The expressions of a stage, and the axes that they are computed over.
struct Body {
  std::vector<Expr> axes;
  std::vector<Expr> expressions;
};

Body body_of(const Tensor& tensor) {
  if (const auto* compute = std::get_if<ir::Compute>(&tensor->definition)) {
    return {compute->axes, {compute->body}};
  }
  const auto* update = std::get_if<ir::Update>(&tensor->definition);
  if (update == nullptr) return {};
  Body body = {update->axes, update->index};
  body.expressions.push_back(update->value);
  return body;
}

/// Calls `visitor` on each tensor whose elements make up `index`.
void for_each_source(const Expr& index, ir::ExprSet& seen,
                     const std::function<void(const Tensor&)>& visitor) {
  if (!index.defined() || !index->type.is_integer() || !seen.insert(index).second) return;
  std::vector<Expr> parts;
  if (index->op == Op::Read) {
    visitor(index->tensor);
    parts = body_of(index->tensor).expressions;
  } else if (index->op == Op::Var) {
    parts = {index->variable->start, index->variable->extent};
  } else if (std::ranges::count(kKeepSize, index->op) > 0) {
    parts = index->operands;
  }
  for (const Expr& part : parts) for_each_source(part, seen, visitor);
}

}  // namespace

std::vector<Parameter> parameters_of(const std::vector<Tensor>& outputs) {
  std::vector<Tensor> inputs;
  compile::Symbols symbols;
  for (const Tensor& tensor : ir::in_dependency_order(outputs)) {
    if (std::holds_alternative<ir::Placeholder>(tensor->definition)) inputs.push_back(tensor);
    const ir::Decoding* decoding = ir::decoding_of(tensor);
    if (decoding != nullptr && !decoding->storage.empty()) {
      for (const Tensor& stored : std::views::values(decoding->storage)) std::erase(inputs, stored);
      inputs.push_back(tensor);
    }
    for (const Expr& symbol : compile::symbols_of(tensor)) symbols.add(symbol);
  }
  std::vector<Parameter> parameters(inputs.begin(), inputs.end());
  for (const Expr& symbol : symbols.variables()) {
    if (symbol->variable->role == ir::Role::Scalar) parameters.emplace_back(symbol);
  }
  for (const Tensor& output : outputs) {
    const Tensor storage = ir::storage_of(output);
    if (!std::holds_alternative<ir::Placeholder>(storage->definition)) {
      parameters.emplace_back(output);
    }
  }
  return parameters;
}

std::vector<int> owners_of_slots(const compile::Interface& interface) {
  std::vector<int> owners(interface.signature.arguments.size(), -1);
  for (std::size_t i = 0; i < interface.quantized.size(); ++i) {
    const compile::QuantizedParameter& parameter = interface.quantized[i];
    std::fill_n(&owners[parameter.slot], parameter.slots(), static_cast<int>(i));
  }
  return owners;
}

std::int64_t multiple_of(const compile::Interface& interface, const Expr& symbol) {
  if (symbol->variable->role == ir::Role::Scalar) return 0;
  std::int64_t multiple = symbol->variable->multiple_of;
  for (const compile::QuantizedParameter& parameter : interface.quantized) {
    const ir::Decoding& decoding = *ir::decoding_of(parameter.tensor);
    const std::vector<Expr>& shape = parameter.tensor.shape();
    if (ir::same(shape.back(), symbol)) multiple = std::lcm(multiple, decoding.block_columns);
    if (ir::same(shape.front(), symbol)) multiple = std::lcm(multiple, decoding.block_rows);
  }
  return multiple;
}

schedule::TensorMap<std::int64_t> index_limits(const std::vector<Tensor>& outputs,
                                               const compile::Symbols& known,
                                               std::span<const std::int64_t> symbols) {
  schedule::TensorMap<std::int64_t> limits;
  const auto bound = [&](const Tensor& source, std::int64_t length) {
    if (length == 0) return;
    std::int64_t& limit = limits[source];
    limit = limit == 0 ? length : std::min(limit, length);
  };
  const auto add = [&](const Tensor& indexed, const std::vector<Expr>& indices) {
    for (std::size_t axis = 0; axis < indices.size(); ++axis) {
      ir::ExprSet seen;
      for_each_source(indices[axis], seen, [&](const Tensor& source) {
        bound(source, value_of(indexed->shape[axis], known, symbols));
      });
    }
  };
  ir::on_large_stack([&] {
    for (const Tensor& tensor : ir::in_dependency_order(outputs)) {
      if (const auto* update = std::get_if<ir::Update>(&tensor->definition)) {
        add(tensor, update->index);
      }
      for (const Expr& expression : body_of(tensor).expressions) {
        for (const Expr& read : schedule::reads_in(expression)) add(read->tensor, read->operands);
      }
    }
  });
  return limits;
}

Work count_work(const compile::Interface& interface, std::span<const std::int64_t> symbols) {
  const auto points_of = [&](std::span<const Expr> axes) {
    double points = 1;
    for (const Expr& axis : axes) {
      points *= static_cast<double>(value_of(axis->variable->extent, interface.symbols, symbols));
    }
    return points;
  };
  Work work;
  ir::ExprSet seen;
  // A reduction is done once for each value of the enclosing axes that it uses.
  const std::function<void(const Expr&, const std::vector<Expr>&)> add =
      [&](const Expr& node, const std::vector<Expr>& axes) {
        if (!seen.insert(node).second) return;
        if (node->op != Op::Reduce) {
          work.steps += points_of(axes);
          for (const Expr& operand : node->operands) add(operand, axes);
          return;
        }
        const Expr& term = node->operands[0];
        std::vector<Expr> inner(node->operands.begin() + 1, node->operands.end());
        std::ranges::copy_if(axes, std::back_inserter(inner),
                             [&](const Expr& axis) { return ir::uses(term, axis); });
        work.operations += points_of(inner) * term->type.lanes() * (term->op == Op::Mul ? 2 : 1);
        add(term, inner);
      };
  ir::on_large_stack([&] {
    for (const Tensor& tensor : ir::in_dependency_order(interface.outputs)) {
      const Body body = body_of(tensor);
      seen.clear();
      for (const Expr& expression : body.expressions) add(expression, body.axes);
    }
  });
  return work;
}

}  // namespace lanewise::tuner
