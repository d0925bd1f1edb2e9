#include "runtime/plan.h"

#include <algorithm>
#include <cstddef>

#include "lanewise/error.h"

namespace lanewise::runtime {
namespace {

using Kind = Formula::Kind;

void refuse_if(bool overflowed) {
  if (overflowed) {
    throw ArgumentError(
        "a size computed from this call's extents and scalars overflows 64 bits. Pass smaller "
        "ones.");
  }
}

std::int64_t floor_mod(std::int64_t a, std::int64_t b) {
  if (b == 0 || b == -1) return 0;
  const std::int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

std::int64_t apply(Kind kind, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  switch (kind) {
    case Kind::Add:
      refuse_if(__builtin_add_overflow(a, b, &result));
      return result;
    case Kind::Sub:
      refuse_if(__builtin_sub_overflow(a, b, &result));
      return result;
    case Kind::Mul:
      refuse_if(__builtin_mul_overflow(a, b, &result));
      return result;
    case Kind::FloorDiv:
      if (b == 0) return 0;
      if (b == -1) return apply(Kind::Sub, 0, a);
      return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case Kind::FloorMod:
      return floor_mod(a, b);
    case Kind::Min:
      return std::min(a, b);
    case Kind::Max:
      return std::max(a, b);
    case Kind::Eq:
      return a == b ? 1 : 0;
    case Kind::Lt:
      return a < b ? 1 : 0;
    case Kind::Le:
      return a <= b ? 1 : 0;
    default:
      throw InternalError("a formula of an unknown kind");
  }
}

}  // namespace

std::int64_t evaluate(const Formula& formula, std::span<const std::int64_t> symbols) {
  const auto operand = [&](std::size_t i) { return evaluate(formula.operands.at(i), symbols); };
  switch (formula.kind) {
    case Kind::Constant:
      return formula.value;
    case Kind::Symbol:
      if (static_cast<std::size_t>(formula.value) >= symbols.size()) {
        throw InternalError("a formula names a symbol that its signature lacks");
      }
      return symbols[static_cast<std::size_t>(formula.value)];
    case Kind::Where:
      return operand(0) != 0 ? operand(1) : operand(2);
    default:
      return apply(formula.kind, operand(0), operand(1));
  }
}

}  // namespace lanewise::runtime
