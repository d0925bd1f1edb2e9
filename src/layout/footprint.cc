#include "layout/footprint.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "ir/rewrite.h"

namespace lanewise::layout {
namespace {

using ir::Op;

/// No footprint reaches further, which also keeps the arithmetic here from overflowing.
constexpr std::int64_t kLongestSpan = std::int64_t{1} << 31;

std::int64_t reach_of(const std::vector<Factor>& factors) {
  std::int64_t reach = 0;
  for (const Factor& factor : factors) reach += factor.stride * (factor.extent - 1);
  return reach;
}

/// Sorts the factors, and merges those that touch or overlap.
Footprint normalized(Expr base, std::vector<Factor> factors) {
  std::erase_if(factors, [](const Factor& factor) { return factor.extent <= 1; });
  std::ranges::stable_sort(factors, {}, &Factor::stride);
  std::vector<Factor> merged;
  for (Factor factor : factors) {
    while (!merged.empty()) {
      const Factor& last = merged.back();
      const bool touches = factor.stride == last.stride * last.extent;
      if (!touches && factor.stride > reach_of(merged)) break;
      const std::int64_t stride = std::gcd(last.stride, factor.stride);
      factor = {stride, reach_of({last, factor}) / stride + 1};
      merged.pop_back();
    }
    merged.push_back(factor);
  }
  return {std::move(base), std::move(merged)};
}

/// Splits an index into a fixed part and the steps of the free variables.
class Decomposer {
 public:
  /// If `exact`, the factors hold the index's values and no others.
  Decomposer(const ir::ExprSet& fixed, arith::Analyzer& analyzer, bool exact)
      : fixed_(fixed), analyzer_(analyzer), exact_(exact) {}

  std::optional<Footprint> operator()(const Expr& index) {
    if (const auto found = done_.find(index); found != done_.end()) return found->second;
    std::optional<Footprint> result = decompose(index);
    if (result && reach_of(result->factors) >= kLongestSpan) result.reset();
    if (!result && !exact_) result = by_range(index);
    return done_[index] = result;
  }

 private:
  bool is_fixed(const Expr& expr) const {
    return !ir::contains(expr, [&](const Expr& node) {
      // What memory holds is not known where the footprint is placed, but it does for one thread.
      return (node->op == Op::Read && !exact_) || (node->op == Op::Var && !fixed_.contains(node));
    });
  }

  std::optional<Footprint> by_range(const Expr& index) {
    const arith::Range range = analyzer_.range(index);
    if (!range.within(-kLongestSpan, kLongestSpan) || range.max - range.min >= kLongestSpan) {
      return std::nullopt;
    }
    return dense(ir::make_index(range.min), range.max - range.min + 1);
  }

  static std::optional<Footprint> scaled(std::optional<Footprint> part, std::int64_t scale) {
    if (!part || std::abs(scale) >= kLongestSpan) return std::nullopt;
    if (scale < 0) part->base = part->base + reach_of(part->factors);
    part->base = part->base * scale;
    for (Factor& factor : part->factors) factor.stride *= std::abs(scale);
    return part;
  }

  std::optional<Footprint> divided(const Expr& index, std::int64_t divisor) {
    const std::optional<Footprint> part = (*this)(index->operands[0]);
    if (!part) return std::nullopt;
    const Expr offset = analyzer_.simplify(part->base % divisor);
    const arith::Congruence known = analyzer_.congruence(part->base);
    const std::int64_t step = std::gcd(known.modulus, divisor);
    const std::int64_t highest = std::min(analyzer_.range(offset).max,
                                          divisor - step + (known.remainder % step + step) % step);
    const std::int64_t crossings = (highest + reach_of(part->factors)) / divisor;
    if (index->op == Op::FloorDiv) return dense(floordiv(part->base, divisor), crossings + 1);
    if (crossings > 0) return std::nullopt;
    return Footprint{offset, part->factors};
  }

  std::optional<Footprint> decompose(const Expr& index) {
    if (is_fixed(index)) return Footprint{index, {}};
    const std::vector<Expr>& operands = index->operands;
    const auto constant = [&](int at) { return ir::as_int(operands[at]); };
    switch (index->op) {
      case Op::Var:
        return by_range(index);
      case Op::Neg:
        return scaled((*this)(operands[0]), -1);
      case Op::Add:
      case Op::Sub: {
        std::optional<Footprint> sum = (*this)(operands[0]);
        const auto other = scaled((*this)(operands[1]), index->op == Op::Add ? 1 : -1);
        if (!sum || !other) return std::nullopt;
        sum->base = sum->base + other->base;
        sum->factors.insert(sum->factors.end(), other->factors.begin(), other->factors.end());
        return sum;
      }
      case Op::Mul:
        if (constant(1)) return scaled((*this)(operands[0]), *constant(1));
        return constant(0) ? scaled((*this)(operands[1]), *constant(0)) : std::nullopt;
      case Op::FloorDiv:
      case Op::FloorMod:
        if (exact_ || constant(1).value_or(0) <= 0) return std::nullopt;
        return divided(index, *constant(1));
      default:
        return std::nullopt;
    }
  }

  const ir::ExprSet& fixed_;
  arith::Analyzer& analyzer_;
  bool exact_;
  ir::ExprMap<std::optional<Footprint>> done_;
};

}  // namespace

std::int64_t Footprint::size() const {
  std::int64_t size = 1;
  for (const Factor& factor : factors) size *= factor.extent;
  return size;
}

std::int64_t Footprint::span() const { return reach_of(factors) + 1; }

std::int64_t Footprint::run() const {
  return !factors.empty() && factors.front().stride == 1 ? factors.front().extent : 1;
}

Expr Footprint::slot_of(const Expr& index) const {
  Expr rest = index - base;
  Expr slot = ir::make_index(0);
  for (const Factor& factor : std::views::reverse(factors)) {
    slot = slot * factor.extent + floordiv(rest, factor.stride);
    rest = rest % factor.stride;
  }
  return slot;
}

Expr Footprint::index_of(const Expr& slot) const {
  Expr rest = slot;
  Expr index = base;
  for (const Factor& factor : factors) {
    index = index + (&factor == &factors.back() ? rest : rest % factor.extent) * factor.stride;
    rest = floordiv(rest, factor.extent);
  }
  return index;
}

Footprint dense(Expr base, std::int64_t size) { return normalized(std::move(base), {{1, size}}); }

std::optional<Footprint> footprint_of(const Expr& index, const ir::ExprSet& fixed,
                                      arith::Analyzer& analyzer) {
  std::optional<Footprint> parts = Decomposer(fixed, analyzer, false)(index);
  if (!parts) return std::nullopt;
  return normalized(analyzer.simplify(parts->base), std::move(parts->factors));
}

std::optional<Footprint> unite(const Footprint& a, const Footprint& b, arith::Analyzer& analyzer) {
  const std::optional<std::int64_t> gap = ir::as_int(analyzer.simplify(b.base - a.base));
  if (gap == 0 && a.factors == b.factors) return a;
  if (gap && std::abs(*gap) < kLongestSpan) {
    const Footprint& low = *gap < 0 ? b : a;
    const Footprint& high = *gap < 0 ? a : b;
    return dense(low.base, std::max(low.span(), std::abs(*gap) + high.span()));
  }
  return std::nullopt;
}

std::int64_t covered_run(const Expr& index, const ir::ExprSet& fixed, std::int64_t limit,
                         arith::Analyzer& analyzer) {
  std::optional<Footprint> parts = Decomposer(fixed, analyzer, true)(index);
  if (!parts) return 1;
  std::ranges::stable_sort(parts->factors, {}, &Factor::stride);
  std::int64_t run = 1;
  std::int64_t unit = analyzer.alignment(analyzer.simplify(parts->base), limit);
  for (const Factor& factor : parts->factors) {
    if (factor.stride == run) {
      run *= factor.extent;
    } else {
      unit = std::gcd(unit, factor.stride);
    }
  }
  return std::gcd(unit, run);
}

}  // namespace lanewise::layout
