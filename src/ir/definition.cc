#include "ir/definition.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise::ir {

Tensor make_tensor(TensorNode node) {
  auto owned = std::make_shared<TensorNode>(std::move(node));
  Tensor tensor(owned);
  owned->depth = 0;
  for (const Tensor& input : inputs_of(tensor)) {
    owned->depth = std::max(owned->depth, input->depth + 1);
  }
  if (owned->depth > kMaxStageDepth) {
    throw DefinitionError(
        fmt::format("{} ends a chain of more than {} stages. Split it among several kernels.",
                    owned->name, kMaxStageDepth));
  }
  return tensor;
}

std::vector<Tensor> inputs_of(const Tensor& tensor) {
  std::vector<Tensor> inputs;
  std::unordered_set<const TensorNode*> seen;
  const auto add = [&](const Tensor& input) {
    if (seen.insert(input.get()).second) inputs.push_back(input);
  };
  const auto add_reads = [&](const Expr& expr) {
    visit(expr, [&](const Expr& node) {
      if (node->op == Op::Read) add(node->tensor);
    });
  };
  std::visit(Overloaded{
                 [](const Placeholder&) {},
                 [&](const Compute& compute) { add_reads(compute.body); },
                 [&](const Update& update) {
                   add(update.base);
                   std::ranges::for_each(update.index, add_reads);
                   add_reads(update.value);
                 },
                 [&](const Extern& output) { std::ranges::for_each(output.source->reads, add); },
             },
             tensor->definition);
  return inputs;
}

std::vector<Tensor> in_dependency_order(const std::vector<Tensor>& outputs) {
  std::vector<Tensor> order;
  std::unordered_set<const TensorNode*> seen;
  const std::function<void(const Tensor&)> place = [&](const Tensor& tensor) {
    if (!seen.insert(tensor.get()).second) return;
    for (const Tensor& input : inputs_of(tensor)) place(input);
    order.push_back(tensor);
  };
  for (const Tensor& output : outputs) place(output);
  return order;
}

Tensor storage_of(const Tensor& tensor) {
  const Tensor* owner = &tensor;
  while (const auto* update = std::get_if<Update>(&(*owner)->definition)) owner = &update->base;
  return *owner;
}

}  // namespace lanewise::ir

namespace lanewise {
namespace {

const ir::TensorNode& node_of(const Tensor& tensor) {
  if (!tensor.defined()) throw DefinitionError("An empty Tensor was used. Define it first.");
  return *tensor.get();
}

}  // namespace

const std::string& Tensor::name() const { return node_of(*this).name; }
const std::vector<Expr>& Tensor::shape() const { return node_of(*this).shape; }
DType Tensor::dtype() const { return node_of(*this).type; }

}  // namespace lanewise
