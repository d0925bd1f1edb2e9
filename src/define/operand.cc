#include "define/operand.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/evaluate.h"
#include "ir/node.h"
#include "ir/number.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise {
namespace define {
namespace {

/// Either kind of 64-bit integer.
struct Whole {
  bool negative;
  std::uint64_t magnitude;
};

Expr float_literal(double value, DType type) {
  if (!type.is_float()) {
    throw DefinitionError(
        fmt::format("The float {} cannot take the type {}. Write an integer, or convert the other "
                    "operand with astype.",
                    value, type.name()));
  }
  return ir::make_bits(type, ir::encode_float(type.format(), value));
}

Expr whole_literal(Whole number, DType type) {
  const std::uint64_t bits = number.negative ? 0 - number.magnitude : number.magnitude;
  if (type.is_float()) {
    const ir::LaneOp convert(ir::Op::Cast, type, ir::integer(64, number.negative));
    return ir::make_bits(type, convert(bits));
  }
  const bool is_signed = type.is_signed_integer();
  const int value_bits = type.is_bool() ? 1 : type.bits() - (is_signed ? 1 : 0);
  const std::uint64_t highest = ~std::uint64_t{0} >> (64 - value_bits);
  const std::uint64_t deepest = is_signed ? highest + 1 : 0;
  if (number.magnitude > (number.negative ? deepest : highest)) {
    throw DefinitionError(fmt::format(
        "The number {}{} does not fit {}, which holds {}{} to {}. Use a wider type, through "
        "astype or const.",
        number.negative ? "-" : "", number.magnitude, type.name(), is_signed ? "-" : "", deepest,
        highest));
  }
  return ir::make_bits(type, bits);
}

DType leading_type(std::span<const Operand> operands, bool prefer_float) {
  bool all_bool = true;
  for (const Operand& operand : operands) {
    if (const auto* expr = std::get_if<Expr>(&operand.value())) return expr->dtype();
    prefer_float = prefer_float || std::holds_alternative<double>(operand.value());
    all_bool = all_bool && std::holds_alternative<bool>(operand.value());
  }
  if (prefer_float) return ir::float32();
  return all_bool ? ir::boolean() : ir::int32();
}

}  // namespace

Expr typed(const Operand& operand, DType type) {
  type = type.element();
  return std::visit(ir::Overloaded{
                        [](const Expr& expr) {
                          expr.dtype();  // Refuses an empty one.
                          return expr;
                        },
                        [&](bool value) { return whole_literal({false, value ? 1U : 0U}, type); },
                        [&](std::uint64_t value) { return whole_literal({false, value}, type); },
                        [&](std::int64_t value) {
                          const auto bits = static_cast<std::uint64_t>(value);
                          return whole_literal({value < 0, value < 0 ? 0 - bits : bits}, type);
                        },
                        [&](double value) { return float_literal(value, type); },
                    },
                    operand.value());
}

std::vector<Expr> unify(std::span<const Operand> operands, bool prefer_float) {
  const DType type = leading_type(operands, prefer_float);
  std::vector<Expr> values;
  values.reserve(operands.size());
  int lanes = 1;
  for (const Operand& operand : operands) {
    values.push_back(typed(operand, type));
    lanes = std::max(lanes, values.back()->type.lanes());
  }
  if (lanes > 1) {
    for (Expr& value : values) value = widen(value, lanes);
  }
  return values;
}

Expr widen(const Expr& value, int lanes) {
  const DType type = value.dtype();
  return type.is_vector() ? value : ir::make(ir::Op::Broadcast, type.with_lanes(lanes), value);
}

void check_lanes(DType type) {
  if (type.lanes() < 1 || type.lanes() > ir::kMaxLanes) {
    throw DefinitionError(fmt::format("A value of {} lanes of {}: use 1 to {} lanes.", type.lanes(),
                                      type.element().name(), ir::kMaxLanes));
  }
}

void check_limits(const Expr& node, std::string_view name) {
  check_lanes(node->type);
  if (node->depth > ir::kMaxWrittenDepth) {
    throw DefinitionError(
        fmt::format("An expression in {} nests more than {} operations deep. Use a reduction or a "
                    "loop in place of a long chain, or split it among stages.",
                    name, ir::kMaxWrittenDepth));
  }
}

Expr stored_value(const Operand& value, DType type, std::string_view name) {
  Expr stored = widen(typed(value, type), type.lanes());
  if (stored->type.element() != type.element() || (type.is_vector() && stored->type != type)) {
    throw DefinitionError(fmt::format("{} holds {}, but {} is {}. Convert it with astype.", name,
                                      type.name(), ir::print_briefly(stored), stored->type.name()));
  }
  return stored;
}

}  // namespace define

Expr Operand::expr() const { return define::typed(*this, define::leading_type({this, 1}, false)); }

}  // namespace lanewise
