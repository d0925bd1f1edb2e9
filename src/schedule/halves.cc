// A small whole number in the low bits of 128's code is 128 more than itself, so
//
//   bfloat16(float32(scale) * (float32(code) - 8))
//
// becomes
//
//   scale * (reinterpret<bfloat16>(uint16(code) ^ 0x4300) - 136)
//
// Both round once, as every step before the product is exact.
#include "schedule/halves.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <vector>

#include "arith/analyzer.h"
#include "format/codes.h"
#include "ir/number.h"
#include "target/instructions.h"

namespace lanewise::schedule {
namespace {

using ir::Op;

/// No sum that matters comes near this, and float32 holds every whole number up to it.
constexpr std::int64_t kLargest = 1 << 16;
constexpr int kDeepest = 8;

struct Term {
  Expr integer;
  std::int64_t weight;
  arith::Range range;
};

/// A whole number, as a constant and weighted integers.
struct Sum {
  std::int64_t constant = 0;
  std::vector<Term> terms = {};

  arith::Range range() const {
    arith::Range all = {constant, constant};
    for (const Term& term : terms) {
      const std::array ends = {term.range.min * term.weight, term.range.max * term.weight};
      all = {all.min + std::ranges::min(ends), all.max + std::ranges::max(ends)};
    }
    return all;
  }

  bool has_digits(int digits) const { return range().within(-(1 << digits), 1 << digits); }

  Sum& add(const Sum& other, std::int64_t weight) {
    constant += other.constant * weight;
    for (const Term& term : other.terms)
      terms.push_back({term.integer, term.weight * weight, term.range});
    return *this;
  }

  /// Whether it sets none of the bits that `lower` may.
  bool is_above(const Sum& lower) const {
    if (lower.range().min < 0) return false;
    const auto unit =
        static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(lower.range().max + 1)));
    return constant % unit == 0 &&
           std::ranges::all_of(terms, [&](const Term& term) { return term.weight % unit == 0; });
  }

  Expr as(DType type) const {
    Expr sum = ir::make_int(ir::int32(), constant);
    for (const Term& term : terms) sum = sum + term.integer.astype(ir::int32()) * term.weight;
    return sum.astype(type);
  }
};

class Narrower {
 public:
  explicit Narrower(DType type) : type_(type), digits_(type.format().mantissa_bits + 1) {}

  std::optional<Expr> rounded(const Expr& wide) {
    if (wide->type != ir::float32() || wide->op != Op::Mul) return exact(wide);
    for (int first = 0; first < 2; ++first) {
      const Expr& scale = wide->operands[first];
      const std::optional<Expr> code = exact(wide->operands[1 - first]);
      if (!code) continue;
      if (const std::optional<Expr> narrow = exact(scale)) return *narrow * *code;
      const std::optional<Sum> whole = as_sum(wide->operands[1 - first], kDeepest);
      if (whole && spills(scale) && whole->has_digits(digits_ - *spills(scale))) {
        return in_two_parts(scale, *code);
      }
    }
    return std::nullopt;
  }

 private:
  /// The digits that a float16 has beyond this type's.
  std::optional<int> spills(const Expr& scale) const {
    if (scale->op != Op::Cast || scale->operands[0]->type != DType("float16")) return std::nullopt;
    return scale->operands[0]->type.format().mantissa_bits + 1 - digits_;
  }

  /// The product with the scale's last digits is exact, so only the fma rounds.
  Expr in_two_parts(const Expr& scale, const Expr& code) const {
    const Expr high = (scale.reinterpret(ir::uint32()) >> 16 << 16).reinterpret(ir::float32());
    const Expr low = where(abs(scale) < HUGE_VAL, scale - high, 0.0);
    return fma(high.astype(type_), code, low.astype(type_) * code);
  }

  std::optional<Expr> exact(const Expr& wide) {
    const Expr& source =
        wide->op == Op::Cast && wide->type == ir::float32() ? wide->operands[0] : wide;
    if (source->type.is_float() && format::is_subset(source->type.format(), type_.format())) {
      return source.astype(type_);
    }
    const std::optional<Sum> sum = as_sum(wide, kDeepest);
    return sum && sum->has_digits(digits_) ? std::optional(by_bias(*sum)) : std::nullopt;
  }

  Expr by_bias(const Sum& sum) const {
    const DType half = ir::integer(16, false);
    const std::int64_t bias = std::int64_t{1} << (digits_ - 1);
    std::uint64_t flipped = ir::encode_float(type_.format(), static_cast<double>(bias));
    std::int64_t taken = 0;
    Expr fields;
    Sum rest = {sum.constant};
    for (const Term& term : sum.terms) {
      const int bits = std::min(term.integer->type.bits(), 16);
      const std::int64_t mask = ((std::int64_t{1} << bits) - 1) * term.weight;
      const auto weight = static_cast<std::uint64_t>(term.weight);
      if (!std::has_single_bit(weight) || mask >= bias || (mask & taken) != 0) {
        rest.terms.push_back(term);
        continue;
      }
      taken |= mask;
      if (term.integer->type.is_signed_integer()) {
        flipped |= weight << (bits - 1);
        rest.constant -= term.weight << (bits - 1);
      }
      Expr field = term.integer.reinterpret(ir::integer(bits, false)).astype(half);
      if (weight > 1) field = field << std::countr_zero(weight);
      fields = fields.defined() ? fields ^ field : field;
    }
    if (!fields.defined() || !rest.has_digits(digits_)) return sum.as(type_);
    const Expr biased = (fields ^ ir::make_bits(half, flipped)).reinterpret(type_);
    const Sum offset = Sum{bias}.add(rest, -1);
    if (offset.has_digits(digits_)) return biased - offset.as(type_);
    return biased - Sum{bias}.as(type_) + rest.as(type_);
  }

  std::optional<Sum> as_sum(const Expr& node, int depth) {
    const DType type = node->type;
    if (!type.is_integer() && type != ir::float32()) return std::nullopt;
    std::optional<Sum> sum = depth > 0 ? combined(node, depth - 1) : std::nullopt;
    if (sum && sum->range().within(-kLargest, kLargest) && (type.is_float() || fits(*sum, type)))
      return sum;
    if (type.is_float() || ir::is_index(type)) return std::nullopt;
    const arith::Range range = analyzer_.range(node);
    if (!range.within(-kLargest, kLargest)) return std::nullopt;
    return Sum{0, {{node, 1, range}}};
  }

  static bool fits(const Sum& sum, DType type) {
    const std::int64_t count = std::int64_t{1} << std::min(type.bits(), 32);
    const std::int64_t least = type.is_signed_integer() ? -count / 2 : 0;
    return sum.range().within(least, least + count - 1);
  }

  std::optional<Sum> combined(const Expr& node, int depth) {
    if (node->op == Op::Const) {
      const double value = node->type.is_float()
                               ? ir::decode_float(node->type.format(), node->immediate)
                               : static_cast<double>(*ir::as_int(node));
      if (value != std::floor(value) || std::abs(value) > kLargest) return std::nullopt;
      return Sum{static_cast<std::int64_t>(value)};
    }
    if (node->op == Op::Cast) return as_sum(node->operands[0], depth);
    if (node->op == Op::Read || node->operands.size() != 2) return std::nullopt;
    std::optional<Sum> a = as_sum(node->operands[0], depth);
    const std::optional<Sum> b = as_sum(node->operands[1], depth);
    if (!a || !b) return std::nullopt;
    if (node->op == Op::Add || (node->op == Op::Or && (a->is_above(*b) || b->is_above(*a))))
      return a->add(*b, 1);
    if (node->op == Op::Sub) return a->add(*b, -1);
    if (node->op == Op::Mul && a->terms.empty()) return Sum().add(*b, a->constant);
    if (node->op == Op::Mul && b->terms.empty()) return Sum().add(*a, b->constant);
    if (node->op == Op::Shl && b->terms.empty() && b->range().within(0, 15))
      return Sum().add(*a, std::int64_t{1} << b->constant);
    return std::nullopt;
  }

  DType type_;
  int digits_;
  arith::Analyzer analyzer_;
};

}  // namespace

Expr in_halves(const Expr& operand, const runtime::Capabilities& target) {
  const DType type = operand->type;
  if (operand->op != Op::Cast ||
      !target::find_instruction(fmt::format("mul_{}x2", type.name()), target)) {
    return operand;
  }
  return Narrower(type).rounded(operand->operands[0]).value_or(operand);
}

}  // namespace lanewise::schedule
