#include "ir/node.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <utility>

#include "ir/definition.h"
#include "ir/intern.h"
#include "ir/op.h"
#include "ir/print.h"
#include "lanewise/error.h"

namespace lanewise::ir {
namespace {

Node node_of(Op op, DType type, std::vector<Expr> operands = {}, std::uint64_t immediate = 0) {
  return {op, type, std::move(operands), immediate, nullptr, Tensor(), nullptr};
}

[[noreturn]] void refuse(std::string_view what, std::span<const Expr> operands,
                         std::string_view problem) {
  std::vector<std::string> described;
  for (const Expr& operand : operands.first(std::min<std::size_t>(operands.size(), 4))) {
    described.push_back(fmt::format("{} ({})", print_briefly(operand), operand->type.name()));
  }
  throw DefinitionError(
      fmt::format("`{}` of {}: {}.", what, fmt::join(described, " and "), problem));
}

[[noreturn]] void refuse(Op op, std::span<const Expr> operands, std::string_view problem) {
  const OpInfo& info = info_of(op);
  refuse(info.symbol.empty() ? info.name : info.symbol, operands, problem);
}

void check_arity(Op op, std::span<const Expr> operands) {
  const int arity = info_of(op).arity;
  if ((arity != kAnyArity && std::cmp_not_equal(arity, operands.size())) ||
      !std::ranges::all_of(operands, &Expr::defined)) {
    throw InternalError(fmt::format("`{}` has missing or extra operands.", name_of(op)));
  }
}

DType common_type(Op op, std::span<const Expr> operands) {
  const DType type = operands.front()->type;
  for (const Expr& operand : operands) {
    if (operand->type == type) continue;
    refuse(op, operands,
           operand->type.element() == type.element()
               ? "the lane counts differ"
               : "the types differ. Convert one of them with astype");
  }
  return type;
}

/// Why `op` does not take `type`, or nothing.
std::string_view objection(Op op, DType type) {
  const Domain domain = info_of(op).domain;
  if (domain == Domain::Any) return {};
  if (type.is_bool() && domain != Domain::Bits) {
    return "bool has no arithmetic. Use & | ^ ~, or convert with astype";
  }
  if (type.is_integer() && domain == Domain::Floats) {
    return op == Op::Div ? "it takes floats. Use // on integers, or convert with astype"
                         : "it takes floats. Convert with astype";
  }
  if (type.is_float() && (domain == Domain::Integers || domain == Domain::Bits)) {
    return op == Op::FloorDiv || op == Op::FloorMod
               ? "it takes integers. Use / and floor on floats"
               : "it takes integers. Use astype for the value, or reinterpret for the bits";
  }
  return {};
}

DType vector_type(std::span<const Expr> lanes) {
  if (lanes.empty()) throw DefinitionError("A vector needs at least one lane.");
  const DType type = common_type(Op::Vector, lanes);
  if (type.is_vector()) refuse(Op::Vector, lanes, "each lane must be a scalar");
  return type.with_lanes(static_cast<int>(lanes.size()));
}

DType dot4_type(std::span<const Expr> operands) {
  for (const Expr& factor : operands.first(2)) {
    if (!factor->type.is_integer() || factor->type.bits() != 8 || factor->type.lanes() != 4) {
      refuse(Op::Dot4, operands, "the first two must be int8x4 or uint8x4");
    }
  }
  const DType type = operands[2]->type;
  if (type != int32() && type != uint32()) {
    refuse(Op::Dot4, operands, "the accumulator must be int32 or uint32");
  }
  return type;
}

DType result_type(Op op, std::span<const Expr> operands) {
  if (op == Op::Vector) return vector_type(operands);
  if (op == Op::Dot4) return dot4_type(operands);
  if (op == Op::Lookup) return operands[0]->type.with_lanes(operands[1]->type.lanes());
  const Typing typing = info_of(op).typing;
  if (typing == Typing::Convert || typing == Typing::Special) {
    throw InternalError(fmt::format("`{}` has a constructor of its own.", name_of(op)));
  }
  const DType type = common_type(op, operands.subspan(typing == Typing::Select ? 1 : 0));
  if (const std::string_view problem = objection(op, type); !problem.empty()) {
    refuse(op, operands, problem);
  }
  if (typing == Typing::Same) return type;
  const DType mask = boolean().with_lanes(type.lanes());
  if (typing == Typing::Test) return mask;
  if (operands[0]->type != mask) {
    refuse(op, operands, fmt::format("the condition must be {}, such as x != 0", mask.name()));
  }
  return type;
}

/// Why `op` cannot turn `from` into `to`, or nothing.
std::string_view objection(Op op, DType from, DType to) {
  if (op == Op::Broadcast) {
    return from == to.element() && to.lanes() > 0 ? "" : "only a scalar of that type broadcasts";
  }
  if (op == Op::Reinterpret) {
    if (from.is_bool() || to.is_bool() || is_index(from) || is_index(to)) {
      return "one of these types has no fixed bits. Use astype";
    }
    return from.total_bits() == to.total_bits() ? "" : "the total bits differ";
  }
  if (info_of(op).typing != Typing::Convert) {
    throw InternalError(fmt::format("`{}` is not a conversion.", name_of(op)));
  }
  return from.lanes() == to.lanes() ? "" : "a conversion keeps the lanes";
}

}  // namespace

Expr make(Op op, std::vector<Expr> operands) {
  check_arity(op, operands);
  const DType type = result_type(op, operands);
  if (op == Op::Vector && operands.size() == 1) return operands[0];
  return intern(node_of(op, type, std::move(operands)));
}

Expr make(Op op, DType type, Expr operand) {
  check_arity(op, {&operand, 1});
  // Saturation turns a float's infinities into finite values, even within one type.
  if (operand->type == type && !(op == Op::CastSaturate && type.is_float())) return operand;
  if (const std::string_view problem = objection(op, operand->type, type); !problem.empty()) {
    refuse(fmt::format("{} to {}", name_of(op), type.name()), {&operand, 1}, problem);
  }
  if (op == Op::Reinterpret && operand->op == op) return make(op, type, operand->operands[0]);
  return intern(node_of(op, type, {std::move(operand)}));
}

Expr remake(const Expr& like, std::vector<Expr> operands) {
  if (std::ranges::equal(like->operands, operands, same)) return like;
  const Op op = like->op;
  check_arity(op, operands);
  switch (op) {
    case Op::Read:
      return make_read(like->tensor, std::move(operands));
    case Op::Reduce:
      return make_reduce(static_cast<Reduction>(like->immediate), operands[0],
                         {operands.begin() + 1, operands.end()});
    case Op::Checked:
      return make_checked(like->tensor, operands[0], operands[1]);
    case Op::Cast:
    case Op::CastSaturate:
      return make(op, like->type.with_lanes(operands[0]->type.lanes()), operands[0]);
    case Op::Reinterpret:
      return make(op, like->type, operands[0]);
    case Op::Broadcast:
      return make(op, operands[0]->type.with_lanes(like->type.lanes()), operands[0]);
    case Op::Lane:
      return make_lane(operands[0], static_cast<int>(like->immediate));
    case Op::Call:
      return make_call(like->function, std::move(operands));
    default:
      return make(op, std::move(operands));
  }
}

Expr make_var(DType type, Variable variable) {
  Node node = node_of(Op::Var, type);
  node.variable = std::make_shared<const Variable>(std::move(variable));
  return intern(std::move(node));
}

Expr make_value(DType type, std::string name) {
  return make_var(type, {std::move(name), Role::Value, Expr(), Expr()});
}

Expr make_counter(std::string name, Expr extent) {
  return make_var(index_type(), {std::move(name), Role::Axis, Expr(), std::move(extent)});
}

Expr make_bits(DType type, std::uint64_t bits) {
  bits = type.is_bool() ? (bits != 0 ? 1 : 0) : bits & (~std::uint64_t{0} >> (64 - type.bits()));
  Expr scalar = intern(node_of(Op::Const, type.element(), {}, bits));
  return type.is_vector() ? make(Op::Broadcast, type, std::move(scalar)) : scalar;
}

Expr make_int(DType type, std::int64_t value) {
  if (type.is_float()) throw InternalError(fmt::format("{} is no integer type.", type.name()));
  return make_bits(type, static_cast<std::uint64_t>(value));
}

Expr make_index(std::int64_t value) { return make_int(index_type(), value); }
Expr make_bool(bool value) { return make_bits(boolean(), value ? 1 : 0); }

Expr make_lane(const Expr& vector, int lane) {
  const DType type = vector->type;
  if (lane < 0 || lane >= type.lanes()) {
    refuse(fmt::format("lane {}", lane), {&vector, 1}, "there is no such lane");
  }
  if (!type.is_vector()) return vector;
  if (vector->op == Op::Vector) return vector->operands[lane];
  if (vector->op == Op::Broadcast) return vector->operands[0];
  return intern(node_of(Op::Lane, type.element(), {vector}, lane));
}

Expr make_read(const Tensor& tensor, std::vector<Expr> indices) {
  check_arity(Op::Read, indices);
  if (indices.size() != tensor->shape.size()) {
    throw DefinitionError(fmt::format("{} has {} axes, but is read with {} indices.", tensor->name,
                                      tensor->shape.size(), indices.size()));
  }
  for (const Expr& index : indices) {
    if (!index->type.is_integer() || index->type.is_vector()) {
      refuse(tensor->name, {&index, 1}, "an index must be a scalar integer");
    }
  }
  Node node = node_of(Op::Read, tensor->type, std::move(indices));
  node.tensor = tensor;
  return intern(std::move(node));
}

Expr make_reduce(Reduction reduction, Expr value, const std::vector<Expr>& axes) {
  const DType type = value->type;
  if (type.is_bool() && (reduction == Reduction::Sum || reduction == Reduction::FastSum)) {
    refuse("sum", {&value, 1}, "bool has no arithmetic. To count, convert with astype");
  }
  std::vector<Expr> operands = {std::move(value)};
  operands.insert(operands.end(), axes.begin(), axes.end());
  const DType result = reduction == Reduction::ArgMax ? int32().with_lanes(type.lanes()) : type;
  return intern(
      node_of(Op::Reduce, result, std::move(operands), static_cast<std::uint64_t>(reduction)));
}

Expr make_checked(const Tensor& tensor, Expr condition, Expr value) {
  if (condition->type != boolean()) {
    refuse(Op::Checked, {&condition, 1}, "the condition must be a scalar bool");
  }
  const DType type = value->type;
  Node node = node_of(Op::Checked, type, {std::move(condition), std::move(value)});
  node.tensor = tensor;
  return intern(std::move(node));
}

Expr make_call(std::shared_ptr<const Function> function, std::vector<Expr> arguments) {
  check_arity(Op::Call, arguments);
  if (!std::ranges::equal(arguments, function->parameters, {}, &Expr::dtype, &Expr::dtype)) {
    refuse(function->name, arguments, "the arguments do not match its parameters");
  }
  Node node = node_of(Op::Call, function->body.dtype(), std::move(arguments));
  node.function = std::move(function);
  return intern(std::move(node));
}

std::optional<std::int64_t> as_int(const Expr& expr) {
  if (!expr.defined() || expr->op != Op::Const || expr->type.is_float()) return std::nullopt;
  const int unused = expr->type.is_signed_integer() ? 64 - expr->type.bits() : 0;
  return static_cast<std::int64_t>(expr->immediate << unused) >> unused;
}

}  // namespace lanewise::ir

namespace lanewise {

DType Expr::dtype() const {
  if (!defined()) throw DefinitionError("An empty Expr was used. Assign it a value first.");
  return node_->type;
}

std::string Expr::str() const { return ir::print(*this); }

}  // namespace lanewise
