#include "arith/interval.h"

#include <algorithm>
#include <bit>

#include "arith/polynomial.h"

namespace lanewise::arith {
namespace {

using ir::Op;

constexpr std::int64_t kUnbounded = Range::kUnbounded;

Range between(__int128 min, __int128 max) {
  return {static_cast<std::int64_t>(std::clamp<__int128>(min, -kUnbounded, kUnbounded - 1)),
          static_cast<std::int64_t>(std::clamp<__int128>(max, 1 - kUnbounded, kUnbounded))};
}

Range truth(bool always, bool never) { return {always ? 1 : 0, never && !always ? 0 : 1}; }

Range minimum(Range a, Range b) { return {std::min(a.min, b.min), std::min(a.max, b.max)}; }
Range maximum(Range a, Range b) { return -minimum(-a, -b); }
Range magnitude(Range a) { return maximum(maximum(a, -a), point(0)); }

Range quotient(Range a, Range b) {
  if (b.min < 0) return join(magnitude(a), -magnitude(a));
  if (b.max == 0) return point(0);
  const std::int64_t least = std::max<std::int64_t>(b.min, 1);
  const Range result = {has_min(a) ? floor_div(a.min, a.min < 0 ? least : b.max) : -kUnbounded,
                        has_max(a) ? floor_div(a.max, a.max < 0 ? b.max : least) : kUnbounded};
  return b.min == 0 ? join(result, point(0)) : result;
}

Range remainder(Range a, Range b) {
  const Range result =
      join(join(minimum(b + point(1), point(0)), point(0)), maximum(b + point(-1), point(0)));
  return a.min >= 0 ? Range{result.min, std::min(result.max, a.max)} : result;
}

/// All ones, up to the highest bit that a non-negative range may have.
std::int64_t ones_over(Range a) {
  if (!has_max(a)) return kUnbounded;
  return (std::int64_t{1} << std::bit_width(static_cast<std::uint64_t>(a.max))) - 1;
}

Range bitwise(Op op, Range a, Range b) {
  if (op == Op::And) {
    if (a.min < 0 && b.min < 0) return {};
    return {0, std::min(a.min < 0 ? kUnbounded : a.max, b.min < 0 ? kUnbounded : b.max)};
  }
  if (a.min < 0 || b.min < 0) return {};
  return {op == Op::Or ? std::max(a.min, b.min) : 0, std::max(ones_over(a), ones_over(b))};
}

Range shift(Op op, int bits, Range a, Range count) {
  if (count.within(0, std::min(bits - 1, 61))) {
    const Range scale = {std::int64_t{1} << count.min, std::int64_t{1} << count.max};
    return op == Op::Shl ? a * scale : quotient(a, scale);
  }
  return op == Op::Shr ? join(a, point(a.min < 0 ? -1 : 0)) : Range();
}

Range compare(Op op, Range a, Range b) {
  const Range gap = b + -a;
  if (op == Op::Lt) return truth(gap.min > 0, gap.max <= 0);
  if (op == Op::Le) return truth(gap.min >= 0, gap.max < 0);
  const bool equal = gap.within(0, 0);
  const bool apart = gap.min > 0 || gap.max < 0;
  return op == Op::Eq ? truth(equal, apart) : truth(apart, equal);
}

Range logic(Op op, Range a, Range b) {
  if (op == Op::Not) return point(1) + -a;
  if (op == Op::Xor) return compare(Op::Ne, a, b);
  return op == Op::And ? minimum(a, b) : maximum(a, b);
}

Range convert(const ir::Node& node, Range a) {
  const DType from = node.operands[0]->type;
  if (node.op == Op::Reinterpret) return from.bits() == node.type.bits() ? a : Range();
  if (node.type.is_bool()) return compare(Op::Ne, a, point(0));
  if (node.op == Op::Cast) return from == ir::uint64() && !has_max(a) ? Range() : a;
  const Range limits = range_of(node.type);
  return maximum(minimum(a, {limits.max - (has_max(limits) ? 0 : 1), limits.max}),
                 {limits.min, limits.min + (has_min(limits) ? 0 : 1)});
}

/// The range before the result wraps.
Range ideal_range(const ir::Node& node, std::span<const Range> operands) {
  const Range a = operands[0];
  const Range b = operands[operands.size() > 1 ? 1 : 0];
  // clang-format off
  switch (node.op) {
    case Op::Add: return a + b;
    case Op::Sub: return a + -b;
    case Op::Mul: return a * b;
    case Op::Neg: return -a;
    case Op::Abs: return magnitude(a);
    case Op::FloorDiv: return quotient(a, b);
    case Op::FloorMod: return remainder(a, b);
    case Op::Min: return minimum(a, b);
    case Op::Max: return maximum(a, b);
    case Op::Shl: case Op::Shr: return shift(node.op, node.type.bits(), a, b);
    case Op::And: case Op::Or: case Op::Xor:
      return node.type.is_bool() ? logic(node.op, a, b) : bitwise(node.op, a, b);
    case Op::Not: return node.type.is_bool() ? logic(node.op, a, b) : -a + point(-1);
    case Op::Eq: case Op::Ne: case Op::Lt: case Op::Le: return compare(node.op, a, b);
    case Op::Where: return a.min == 1 ? b : a.max == 0 ? operands[2] : join(b, operands[2]);
    case Op::Popcount: return {0, node.type.bits()};
    case Op::Cast: case Op::CastSaturate: case Op::Reinterpret: return convert(node, a);
    case Op::Lookup: return join(a, point(0));
    case Op::Vector: case Op::Broadcast: case Op::Lane: break;
    default: return {};
  }
  // clang-format on
  Range lanes = a;
  for (const Range lane : operands) lanes = join(lanes, lane);
  return lanes;
}

}  // namespace

Range point(__int128 value) { return between(value, value); }

Range range_of(DType type) {
  if (type.is_bool()) return {0, 1};
  const __int128 values = static_cast<__int128>(1) << type.bits();
  return type.is_signed_integer() ? between(-values / 2, values / 2 - 1) : between(0, values - 1);
}

bool holds(DType type, Range range) {
  return ir::is_index(type) || (has_min(range) && has_max(range) && within(range, range_of(type)));
}

Range operator+(Range a, Range b) {
  return between(has_min(a) && has_min(b) ? a.min + b.min : -kUnbounded,
                 has_max(a) && has_max(b) ? a.max + b.max : kUnbounded);
}

Range operator-(Range a) { return {-a.max, -a.min}; }

Range operator*(Range a, Range b) {
  // An unknown end times anything but zero is past the limit again.
  const auto times = [](__int128 x, __int128 y) { return x * y; };
  const auto [min, max] = std::minmax(
      {times(a.min, b.min), times(a.min, b.max), times(a.max, b.min), times(a.max, b.max)});
  return between(min, max);
}

Range join(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

Range meet(Range a, Range b) {
  const Range both = {std::max(a.min, b.min), std::min(a.max, b.max)};
  return both.min <= both.max ? both : a;
}

Range range_of(const ir::Node& node, std::span<const Range> operands) {
  if (node.op == Op::Const) {
    if (!node.type.is_signed_integer()) return point(node.immediate);
    const int unused = 64 - node.type.bits();
    return point(static_cast<std::int64_t>(node.immediate << unused) >> unused);
  }
  if (operands.empty() || node.operands.back()->type.is_float()) return range_of(node.type);
  const Range ideal = ideal_range(node, operands);
  return holds(node.type, ideal) ? ideal : range_of(node.type);
}

}  // namespace lanewise::arith
