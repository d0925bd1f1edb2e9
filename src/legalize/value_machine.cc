#include "legalize/value_machine.h"

#include <algorithm>
#include <utility>

#include "format/bits.h"
#include "legalize/value_pairs.h"

namespace lanewise::legalize {

const std::optional<target::Instruction>& Machine::instruction(const std::string& name) {
  const auto [found, is_new] = instructions_.try_emplace(name);
  if (is_new) found->second = target::find_instruction(name, target_);
  return found->second;
}

Expr Machine::issue(const std::string& name, std::vector<Expr> arguments) {
  const target::Instruction& row = instruction(name).value();
  note("instruction: " + row.mnemonic);
  return ir::make_call(row.function, std::move(arguments));
}

Expr Machine::call(const std::string& name, std::vector<Expr> arguments,
                   const std::function<Expr(Arguments)>& body) {
  Function& helper = helpers_[name];
  if (helper == nullptr) {
    ir::Function made;
    made.name = name;
    for (const Expr& argument : arguments) {
      const char letter = static_cast<char>('x' + made.parameters.size());
      made.parameters.push_back(ir::make_value(argument->type, {letter}));
    }
    made.body = body(made.parameters);
    helper = std::make_shared<const ir::Function>(std::move(made));
  }
  return ir::make_call(helper, std::move(arguments));
}

void Machine::note(std::string line) {
  if (std::ranges::count(notes_, line) == 0) notes_.push_back(std::move(line));
}

bool Machine::is_sign_clear(const Expr& scalar) {
  return tidier_.possible_ones(scalar) >> (scalar->type.bits() - 1) == 0;
}

void Machine::assume_sign_clear(const Expr& var) {
  tidier_.assume_ones(var, format::ones(var->type.bits() - 1));
}

bool Machine::is_paired(DType type) const {
  return type.bits() == 64 && type.is_integer() && !has(runtime::Feature::Int64);
}

Expr Machine::finish(const Expr& expr) {
  if (expr->operands.empty() && !is_paired(expr->type)) return expr;
  if (const auto found = finished_.find(expr); found != finished_.end()) return found->second;
  std::vector<Expr> operands;
  operands.reserve(expr->operands.size());
  for (const Expr& operand : expr->operands) operands.push_back(finish(operand));
  Expr result = finish_node(expr, std::move(operands));
  finished_.emplace(expr, result);
  if (!ir::same(result, expr)) finished_.emplace(result, result);
  return result;
}

Expr Machine::finish_node(const Expr& expr, std::vector<Expr> operands) {
  if (expr->op == ir::Op::Call) {
    const Function& function = expr->function;
    return tidier_.tidy(
        ir::make_call(function->spelling ? function : finish(function), std::move(operands)));
  }
  if (is_paired(expr->type) || is_paired(expr->operands[0]->type)) {
    note("fallback: 64-bit integers are pairs of words, because the target has no int64");
    return finish(in_pairs(*this, expr, operands));
  }
  return tidier_.tidy(ir::remake(expr, std::move(operands)));
}

Machine::Function Machine::finish(const Function& helper) {
  Function& finished = finished_helpers_[helper->name];
  if (finished == nullptr) {
    ir::Function made = *helper;
    for (Expr& parameter : made.parameters) {
      if (!is_paired(parameter->type)) continue;
      const Expr pair = ir::make_value(ir::uint32().with_lanes(2), parameter->variable->name);
      finished_.emplace(std::exchange(parameter, pair), pair);
    }
    made.body = finish(made.body);
    finished = std::make_shared<const ir::Function>(std::move(made));
  }
  return finished;
}

}  // namespace lanewise::legalize
