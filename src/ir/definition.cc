#include "ir/definition.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/rewrite.h"
#include "ir/stack.h"
#include "lanewise/error.h"

namespace lanewise::ir {

Tensor make_tensor(TensorNode node) {
  const std::shared_ptr<TensorNode> owned(new TensorNode(std::move(node)), [](TensorNode* dying) {
    release(*dying);
    delete dying;
  });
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
  struct Step {
    Tensor tensor;
    std::vector<Tensor> inputs;
    std::size_t next_input = 0;
  };
  std::vector<Step> path = {{Tensor(), outputs}};
  while (!path.empty()) {
    Step& step = path.back();
    if (step.next_input == step.inputs.size()) {
      if (step.tensor.defined()) order.push_back(step.tensor);
      path.pop_back();
      continue;
    }
    const Tensor input = step.inputs[step.next_input++];
    if (seen.insert(input.get()).second) path.push_back({input, inputs_of(input)});
  }
  return order;
}

const Decoding* decoding_of(const Tensor& tensor) {
  const auto* compute = std::get_if<Compute>(&tensor->definition);
  return compute != nullptr ? compute->decoding.get() : nullptr;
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
