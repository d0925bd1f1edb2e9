#include "ir/evaluate.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "ir/number.h"
#include "lanewise/error.h"

namespace lanewise::ir {
namespace {

using Bits = std::uint64_t;

[[noreturn]] void no_meaning(Op op) {
  throw InternalError(fmt::format("{} cannot be evaluated on these operands", name_of(op)));
}

// Integers and bool. The caller wraps each result to the type's width.

bool less(const Encoding& type, Bits a, Bits b) {
  return type.sign != 0 ? type.extend(a) < type.extend(b) : a < b;
}

bool is_negative(const Encoding& type, Bits a) { return (a & type.sign) != 0; }

Bits floor_divide(const Encoding& type, Bits a, Bits b) {
  if (b == 0) return 0;
  if (type.sign == 0) return a / b;
  const std::int64_t dividend = type.extend(a);
  const std::int64_t divisor = type.extend(b);
  if (divisor == -1) return -a;
  const bool rounded_up = dividend % divisor != 0 && (dividend < 0) != (divisor < 0);
  return static_cast<Bits>(dividend / divisor - (rounded_up ? 1 : 0));
}

Bits shift_right(const Encoding& type, Bits a, Bits count) {
  if (count >= static_cast<Bits>(type.bits)) return is_negative(type, a) ? type.mask : 0;
  return type.sign != 0 ? static_cast<Bits>(type.extend(a) >> count) : a >> count;
}

Bits integer_op(Op op, const Encoding& type, Bits a, Bits b, Bits c) {
  // clang-format off
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Fma: return a * b + c;
    case Op::FloorDiv: return floor_divide(type, a, b);
    case Op::FloorMod: return b == 0 ? 0 : a - floor_divide(type, a, b) * b;
    case Op::Neg: return -a;
    case Op::Shl: return b < static_cast<Bits>(type.bits) ? a << b : 0;
    case Op::Shr: return shift_right(type, a, b);
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Not: return ~a;
    case Op::Eq: return static_cast<Bits>(a == b);
    case Op::Ne: return static_cast<Bits>(a != b);
    case Op::Lt: return static_cast<Bits>(less(type, a, b));
    case Op::Le: return static_cast<Bits>(!less(type, b, a));
    case Op::Min: return less(type, b, a) ? b : a;
    case Op::Max: return less(type, a, b) ? b : a;
    case Op::Abs: return is_negative(type, a) ? -a : a;
    case Op::Floor: case Op::Ceil: case Op::Round: return a;
    case Op::Popcount: return static_cast<Bits>(std::popcount(a));
    case Op::IsNan: return 0;
    default: no_meaning(op);
  }
  // clang-format on
}

// Floats. A double has over twice the digits of any narrower format, so a sum, product, quotient or
// root that is rounded to a double first still rounds correctly. An fma or an int64 does not.

/// `nearest + error` rounded to odd, which a later rounding to fewer digits treats as exact.
double round_to_odd(double nearest, double error) {
  if (error == 0 || !std::isfinite(nearest) || (std::bit_cast<Bits>(nearest) & 1) != 0) {
    return nearest;
  }
  return std::nextafter(nearest, std::copysign(std::numeric_limits<double>::infinity(), error));
}

double fused(const Encoding& type, double a, double b, double c) {
  if (type.bits == 64) return std::fma(a, b, c);
  const double product = a * b;  // Exact.
  const double sum = product + c;
  const double from_c = sum - product;
  return round_to_odd(sum, (product - (sum - from_c)) + (c - from_c));
}

/// The ops that narrow floats compute in float32.
double bounded_op(Op op, double a, double b) {
  // clang-format off
  switch (op) {
    case Op::Div: return a / b;
    case Op::Sqrt: return std::sqrt(a);
    case Op::Rsqrt: return 1 / std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    default: no_meaning(op);
  }
  // clang-format on
}

Bits float_op(Op op, const Encoding& type, Bits a, Bits b, Bits c) {
  const double x = type.decode(a);
  const double y = type.decode(b);
  // clang-format off
  switch (op) {
    case Op::Add: case Op::AddRn: return type.encode(x + y);
    case Op::Sub: return type.encode(x - y);
    case Op::Mul: case Op::MulRn: return type.encode(x * y);
    case Op::DivRn: return type.encode(x / y);
    case Op::Fma: return type.encode(fused(type, x, y, type.decode(c)));
    case Op::Neg: return type.encode(-x);
    case Op::Abs: return type.encode(std::abs(x));
    case Op::Floor: return type.encode(std::floor(x));
    case Op::Ceil: return type.encode(std::ceil(x));
    case Op::Round: return type.encode(std::nearbyint(x));
    case Op::Eq: return static_cast<Bits>(x == y);
    case Op::Ne: return static_cast<Bits>(x != y);
    case Op::Lt: return static_cast<Bits>(x < y);
    case Op::Le: return static_cast<Bits>(x <= y);
    case Op::IsNan: return static_cast<Bits>(std::isnan(x));
    case Op::Min: return std::isnan(x) || x <= y ? a : b;
    case Op::Max: return std::isnan(x) || x >= y ? a : b;
    default: break;
  }
  // clang-format on
  const double result = bounded_op(op, x, y);
  return type.encode(type.bits == 64 ? result : static_cast<float>(result));
}

// Conversions.

Bits highest(const Encoding& type) { return type.mask ^ type.sign; }

Bits float_to_integer(const Encoding& to, double value) {
  if (std::isnan(value)) return 0;
  if (value >= static_cast<double>(highest(to))) return highest(to);
  if (value <= -static_cast<double>(to.sign)) return to.sign;
  return value < 0 ? -static_cast<Bits>(-value) : static_cast<Bits>(value);
}

Bits integer_to_float(const Encoding& to, const Encoding& from, Bits a, bool saturate) {
  const bool negative = is_negative(from, a);
  Bits magnitude = negative ? -a & from.mask : a;
  constexpr int kDigits = std::numeric_limits<double>::digits;
  if (to.bits < 64 && magnitude >> kDigits != 0) {
    constexpr Bits kLost = (Bits{1} << (64 - kDigits)) - 1;
    if ((magnitude & kLost) != 0) magnitude = (magnitude & ~kLost) | (kLost + 1);  // To odd.
  }
  const auto value = static_cast<double>(magnitude);
  return to.encode(negative ? -value : value, saturate);
}

Bits convert(const Encoding& to, const Encoding& from, Bits a, bool saturate) {
  if (to.is_bool) return static_cast<Bits>(from.format != nullptr ? from.decode(a) != 0 : a != 0);
  if (from.format != nullptr) {
    const double value = from.decode(a);
    return to.format != nullptr ? to.encode(value, saturate) : float_to_integer(to, value);
  }
  if (to.format != nullptr) return integer_to_float(to, from, a, saturate);
  if (!saturate) return static_cast<Bits>(from.extend(a));
  if (!is_negative(from, a)) return std::min(a, highest(to));
  return static_cast<Bits>(std::max(from.extend(a), to.extend(to.sign)));
}

// Folding, on all the lanes of a value.

using Lanes = std::vector<Bits>;

bool is_constant(const Expr& expr) {
  const auto is_scalar = [](const Expr& lane) { return lane->op == Op::Const; };
  return is_scalar(expr) || ((expr->op == Op::Vector || expr->op == Op::Broadcast) &&
                             std::ranges::all_of(expr->operands, is_scalar));
}

Lanes reinterpret(const Lanes& lanes, DType from, DType to) {
  const int from_bits = from.bits();
  const int to_bits = to.bits();
  Lanes result(to.lanes());
  for (int bit = 0; bit < to.total_bits(); ++bit) {
    result[bit / to_bits] |= (lanes[bit / from_bits] >> (bit % from_bits) & 1) << (bit % to_bits);
  }
  return result;
}

Bits dot4(const Node& node, const std::vector<Lanes>& operands) {
  const Encoding left(node.operands[0]->type);
  const Encoding right(node.operands[1]->type);
  Bits sum = operands[2][0];
  for (int lane = 0; lane < 4; ++lane) {
    sum += static_cast<Bits>(left.extend(operands[0][lane]) * right.extend(operands[1][lane]));
  }
  return sum & Encoding(node.type).mask;
}

/// `known` holds the values of variables, and remembers those of shared nodes.
Lanes value_of(const Expr& expr, ExprMap<Lanes>& known);

Lanes apply_op(const Node& node, const std::vector<Lanes>& operands) {
  Lanes result(node.type.lanes());
  switch (node.op) {
    case Op::Const:
      return {node.immediate};
    case Op::Vector:
    case Op::Broadcast:
      for (std::size_t lane = 0; lane < result.size(); ++lane) {
        result[lane] = operands[lane % operands.size()][0];
      }
      return result;
    case Op::Lane:
      return {operands[0][node.immediate]};
    case Op::Reinterpret:
      return reinterpret(operands[0], node.operands[0]->type, node.type);
    case Op::Dot4:
      return {dot4(node, operands)};
    case Op::Lookup:
      std::ranges::transform(operands[1], result.begin(), [&](Bits code) {
        const auto at = static_cast<Bits>(Encoding(node.operands[1]->type).extend(code));
        return at < operands[0].size() ? operands[0][at] : 0;
      });
      return result;
    case Op::Call: {
      ExprMap<Lanes> arguments;
      for (std::size_t i = 0; i < operands.size(); ++i) {
        arguments.emplace(node.function->parameters[i], operands[i]);
      }
      return value_of(node.function->body, arguments);
    }
    default:
      break;
  }
  if (!is_lanewise(node.op)) no_meaning(node.op);
  for (std::size_t lane = 0; lane < result.size(); ++lane) {
    std::array<Bits, 3> bits{};
    for (std::size_t i = 0; i < operands.size(); ++i) bits[i] = operands[i][lane];
    result[lane] = evaluate_lane(node, bits);
  }
  return result;
}

Lanes value_of(const Expr& expr, ExprMap<Lanes>& known) {
  if (const auto found = known.find(expr); found != known.end()) return found->second;
  std::vector<Lanes> operands;
  operands.reserve(expr->operands.size());
  for (const Expr& operand : expr->operands) operands.push_back(value_of(operand, known));
  return known[expr] = apply_op(*expr.get(), operands);
}

Expr make_constant(DType type, const Lanes& lanes) {
  if (std::ranges::adjacent_find(lanes, std::not_equal_to()) == lanes.end()) {
    return make_bits(type, lanes[0]);
  }
  std::vector<Expr> scalars;
  scalars.reserve(lanes.size());
  for (const Bits bits : lanes) scalars.push_back(make_bits(type.element(), bits));
  return make(Op::Vector, std::move(scalars));
}

}  // namespace

Encoding::Encoding(DType type)
    : bits(type.is_bool() ? 1 : type.bits()),
      is_bool(type.is_bool()),
      mask(~Bits{0} >> (64 - bits)),
      sign(type.is_signed_integer() ? Bits{1} << (bits - 1) : 0),
      format(type.is_float() ? &type.format() : nullptr) {}

double Encoding::decode(Bits code) const {
  if (bits == 64) return std::bit_cast<double>(code);
  if (bits == 32) return std::bit_cast<float>(static_cast<std::uint32_t>(code));
  return decode_float(*format, code);
}

Bits Encoding::encode(double value, bool saturate) const {
  if (bits == 64 && !saturate) return std::bit_cast<Bits>(value);
  if (bits == 32 && !saturate) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return encode_float(*format, value, saturate);
}

Bits LaneOp::operator()(Bits a, Bits b, Bits c) const {
  if (op == Op::Where) return a != 0 ? b : c;
  if (op == Op::Reinterpret) return a;
  if (op == Op::Cast || op == Op::CastSaturate) {
    return convert(result, operand, a, op == Op::CastSaturate) & result.mask;
  }
  if (operand.format != nullptr) return float_op(op, operand, a, b, c);
  return integer_op(op, operand, a, b, c) & result.mask;
}

Bits evaluate_lane(const Node& node, std::span<const Bits> operands) {
  std::array<Bits, 3> bits{};
  std::copy_n(operands.begin(), node.operands.size(), bits.begin());
  return LaneOp(node.op, node.type, node.operands.back()->type)(bits[0], bits[1], bits[2]);
}

Expr fold(const Expr& expr) {
  const Op op = expr->op;
  if (expr->operands.empty() || !std::ranges::all_of(expr->operands, is_constant)) return expr;
  if (op == Op::Read || op == Op::Reduce || op == Op::Checked || op == Op::Vector ||
      op == Op::Broadcast) {
    return expr;
  }
  ExprMap<Lanes> known;
  return make_constant(expr->type, value_of(expr, known));
}

}  // namespace lanewise::ir
