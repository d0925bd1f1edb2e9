#include "tune/shifted_sums.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "compile/compiled.h"
#include "ir/rewrite.h"
#include "ir/stack.h"
#include "schedule/state.h"

namespace lanewise::tuner {
namespace {

using ir::Op;

/// A shift, in steps of the type that adds. In `float32` that is 2^-18 of the terms' sizes, which
/// stays below one term for sums of up to 2^18.
constexpr double kShiftSteps = 32;

bool is_float_sum(const Expr& node) {
  const auto reduction = static_cast<ir::Reduction>(node->immediate);
  return node->op == Op::Reduce && node->type.is_float() &&
         (reduction == ir::Reduction::Sum || reduction == ir::Reduction::FastSum);
}

Expr shifted(const Expr& sum, double steps) {
  const DType type = sum->type;
  const DType wide = type.bits() < 32 ? ir::float32().with_lanes(type.lanes()) : type;
  const Expr share = constant(std::ldexp(steps, -wide.format().mantissa_bits), wide);
  std::vector<Expr> operands = sum->operands;
  const Expr term = ir::make(Op::Cast, wide, operands[0]);
  operands[0] = ir::make(Op::Fma, {share, ir::make(Op::Abs, {term}), term});
  return ir::make(Op::Cast, type, ir::remake(sum, std::move(operands)));
}

/// For the interpreter. Inputs stay, and every other stage is copied.
Kernel with_replacement(const compile::Compiled& compiled, const ir::ExprMap<Expr>& replacement) {
  schedule::TensorMap<Tensor> copies;
  std::map<const ir::ThreadKernel*, std::shared_ptr<ir::ThreadKernel>> sources;
  const auto renew = [&](Tensor& tensor) {
    if (const auto copy = copies.find(tensor); copy != copies.end()) tensor = copy->second;
  };
  const auto rewrite = [&](Expr& expr) {
    expr = ir::rewrite(ir::substitute(expr, replacement), [&](const Expr& node) {
      const auto copy = node->tensor.defined() ? copies.find(node->tensor) : copies.end();
      if (copy == copies.end()) return node;
      return node->op == Op::Read
                 ? ir::make_read(copy->second, node->operands)
                 : ir::make_checked(copy->second, node->operands[0], node->operands[1]);
    });
  };
  std::vector<Tensor> outputs = compiled.interface.outputs;
  for (const Tensor& tensor : ir::in_dependency_order(outputs)) {
    ir::TensorNode node = *tensor.get();
    if (auto* compute = std::get_if<ir::Compute>(&node.definition); compute && !compute->decoding) {
      rewrite(compute->body);
    } else if (auto* update = std::get_if<ir::Update>(&node.definition)) {
      renew(update->base);
      std::ranges::for_each(update->index, rewrite);
      rewrite(update->value);
    } else if (auto* external = std::get_if<ir::Extern>(&node.definition)) {
      std::shared_ptr<ir::ThreadKernel>& source = sources[external->source.get()];
      if (!source) source = std::make_shared<ir::ThreadKernel>(*external->source);
      std::ranges::for_each(source->reads, renew);
      external->source = source;
    } else {
      continue;
    }
    copies[tensor] = ir::make_tensor(std::move(node));
  }
  std::ranges::for_each(outputs, renew);
  std::vector<Parameter> parameters = compiled.recipe.value().parameters;
  for (Parameter& parameter : parameters) {
    if (auto* tensor = std::get_if<Tensor>(&parameter)) renew(*tensor);
  }
  return build(Schedule(outputs), parameters, Target("reference"), Choices());
}

}  // namespace

std::vector<Kernel> with_shifted_sums(const Kernel& kernel) {
  std::vector<Kernel> kernels;
  ir::ExprSet seen;
  const auto add = [&](const Expr& node) {
    if (!is_float_sum(node) || !seen.insert(node).second) return;
    for (const double steps : {kShiftSteps, -kShiftSteps}) {
      kernels.push_back(with_replacement(kernel.compiled(), {{node, shifted(node, steps)}}));
    }
  };
  ir::on_large_stack([&] {
    for (const Tensor& tensor : ir::in_dependency_order(kernel.compiled().interface.outputs)) {
      if (const auto* compute = std::get_if<ir::Compute>(&tensor->definition)) {
        ir::visit(compute->body, add);
      } else if (const auto* update = std::get_if<ir::Update>(&tensor->definition)) {
        ir::visit(update->value, add);
      }
    }
  });
  return kernels;
}

}  // namespace lanewise::tuner
