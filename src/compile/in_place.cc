#include "compile/in_place.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ir/definition.h"
#include "ir/rewrite.h"

namespace lanewise::compile {
namespace {

using TensorSet = std::unordered_set<const ir::TensorNode*>;

/// The tensors that `compute` reads inside a reduction, or anywhere but at its own index.
TensorSet read_elsewhere(const ir::Compute& compute) {
  TensorSet tensors;
  ir::visit(compute.body, [&](const Expr& node) {
    if (node->op == ir::Op::Read && !std::ranges::equal(node->operands, compute.axes, ir::same)) {
      tensors.insert(node->tensor.get());
    } else if (node->op == ir::Op::Reduce) {
      ir::visit(node, [&](const Expr& term) {
        if (term->op == ir::Op::Read) tensors.insert(term->tensor.get());
      });
    }
  });
  return tensors;
}

}  // namespace

std::unordered_map<const ir::TensorNode*, Tensor> find_in_place_outputs(
    const std::vector<Tensor>& stages, const std::vector<Tensor>& outputs) {
  // The one output that each tensor flows into, element by element; undefined if there is none.
  std::unordered_map<const ir::TensorNode*, Tensor> sinks;
  const auto flows = [&](const Tensor& tensor, const Tensor& sink) {
    const auto [entry, first] = sinks.emplace(tensor.get(), sink);
    if (!first && entry->second != sink) entry->second = Tensor();
  };
  for (const Tensor& output : outputs) flows(output, output);

  std::unordered_map<const ir::TensorNode*, Tensor> result;
  for (const Tensor& stage : std::views::reverse(stages)) {
    const Tensor sink = sinks[stage.get()];
    if (std::holds_alternative<ir::Placeholder>(stage->definition)) {
      if (sink.defined() && sink.dtype() == stage.dtype()) result.emplace(stage.get(), sink);
      continue;
    }
    const auto* compute = std::get_if<ir::Compute>(&stage->definition);
    const TensorSet scattered = compute != nullptr ? read_elsewhere(*compute) : TensorSet();
    for (const Tensor& input : ir::inputs_of(stage)) {
      flows(input, compute != nullptr && !scattered.contains(input.get()) ? sink : Tensor());
    }
  }
  return result;
}

}  // namespace lanewise::compile
