#include "blocks/exact.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "arith/analyzer.h"
#include "format/codes.h"
#include "ir/evaluate.h"
#include "ir/number.h"
#include "ir/rewrite.h"

namespace lanewise::blocks {
namespace {

using ir::Op;

constexpr int kLowestNormal = -126;
constexpr int kDigits = 24;

/// A finite value is a multiple of 2^low, is below 2^high, and has at most `digits` digits.
struct Digits {
  int low = 0;
  int high = 0;
  int digits = 0;
};

Digits either(Digits a, Digits b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), std::max(a.digits, b.digits)};
}

/// What rounding to `type` leaves of a value.
Digits within(DType type, Digits value = {-2000, 2000, 64}) {
  const FloatFormat& record = type.format();
  return {std::max(value.low, format::Codes(record).finest_exponent),
          std::min(value.high + 1, std::ilogb(ir::largest_finite(record)) + 1),
          std::min(value.digits, record.mantissa_bits + 1)};
}

Digits of_number(double value) {
  if (value == 0 || !std::isfinite(value)) return {};
  const int high = std::ilogb(value) + 1;
  const int digits =
      53 - std::countr_zero(static_cast<std::uint64_t>(std::ldexp(std::abs(value), 53 - high)));
  return {high - digits, high, digits};
}

bool is_arithmetic(Op op) { return op == Op::Add || op == Op::Sub || op == Op::Mul; }

class Analysis {
 public:
  bool may_stray(const Expr& node) {
    const auto is_risky = [&](Expr operand) {
      while (operand->op == Op::Neg) operand = Expr(operand->operands[0]);
      return of(operand).low < kLowestNormal ||
             (is_arithmetic(operand->op) && unrounded(operand).digits > kDigits);
    };
    return unrounded(node).low < kLowestNormal || std::ranges::any_of(node->operands, is_risky);
  }

  bool is_in_range(const Expr& node, DType type) {
    const Digits value = unrounded(node);
    const Digits room = within(type);
    if (room.high == within(node->type).high) return true;
    // Rounding drops the lowest digits, and may carry into a new one.
    const int dropped = std::max(value.digits - room.digits, 0);
    return value.high + std::min(dropped, 1) <= room.high && value.low + dropped >= room.low;
  }

 private:
  Digits of(const Expr& node) {
    if (const auto found = known_.find(node); found != known_.end()) return found->second;
    const Digits digits = within(node->type, unrounded(node));
    return known_[node] = digits;
  }

  Digits unrounded(const Expr& node) {
    const std::vector<Expr>& operands = node->operands;
    switch (node->op) {
      case Op::Const:
        return of_number(ir::Encoding(node->type).decode(node->immediate));
      case Op::Cast: {
        if (operands[0]->type.is_float()) return of(operands[0]);
        const arith::Range range = analyzer_.range(operands[0]);
        const auto width = static_cast<int>(
            std::bit_width(static_cast<std::uint64_t>(std::max(-range.min, range.max))));
        return {0, width, width};
      }
      case Op::Mul: {
        const Digits a = of(operands[0]);
        const Digits b = of(operands[1]);
        return {a.low + b.low, a.high + b.high, a.digits + b.digits};
      }
      case Op::Add:
      case Op::Sub: {
        const Digits both = either(of(operands[0]), of(operands[1]));
        return {both.low, both.high + 1, both.high + 1 - both.low};
      }
      case Op::Where:
        return either(of(operands[1]), of(operands[2]));
      case Op::Neg:
      case Op::Lookup:
        return of(operands[0]);
      case Op::Vector: {
        Digits all;
        for (const Expr& lane : operands) all = either(all, of(lane));
        return all;
      }
      default:
        return within(node->type);
    }
  }

  arith::Analyzer analyzer_;
  ir::ExprMap<Digits> known_;
};

}  // namespace

Expr with_exact_arithmetic(const Expr& expr) {
  Analysis analysis;
  return ir::rewrite(expr, [&](const Expr& node) {
    if (node->type.element() != ir::float32()) return node;
    const std::vector<Expr>& operands = node->operands;
    if (node->op == Op::Div) return ir::make(Op::DivRn, operands);
    if (!is_arithmetic(node->op) || !analysis.may_stray(node)) return node;
    if (node->op == Op::Sub) return ir::make(Op::AddRn, {operands[0], -operands[1]});
    return ir::make(node->op == Op::Add ? Op::AddRn : Op::MulRn, operands);
  });
}

bool is_in_range(const Expr& value, DType type) { return Analysis().is_in_range(value, type); }

}  // namespace lanewise::blocks
