#include "schedule/decoded.h"

#include <algorithm>
#include <cmath>

#include "ir/number.h"
#include "ir/rewrite.h"
#include "schedule/products.h"
#include "schedule/shape.h"
#include "schedule/widths.h"

namespace lanewise::schedule {
namespace {

using ir::Op;

constexpr int kCodeBits = 8;
/// Whole numbers up to this stay exact through sums of a group's products.
constexpr std::int64_t kLargestWhole = 1024;
constexpr int kDeepestCodes = 8;

/// A sum of multiples of narrow reads, and of an int32 that a group shares.
struct Linear {
  std::vector<std::pair<Expr, std::int64_t>> reads;
  Expr rest;
  arith::Range range;

  /// The bits that may be set, unless it is more than a sum of fields.
  std::optional<std::int64_t> ones() const {
    std::int64_t mask = 0;
    for (const auto& [read, times] : reads) {
      const std::int64_t own = ((std::int64_t{1} << read->type.bits()) - 1) * times;
      if (times <= 0 || (times & (times - 1)) != 0 || (mask & own) != 0) return std::nullopt;
      mask |= own;
    }
    return range.min == 0 && range.max == mask ? std::optional(mask) : std::nullopt;
  }
};

Linear scaled(Linear form, std::int64_t factor) {
  for (auto& [read, times] : form.reads) times *= factor;
  const auto [min, max] = std::minmax({form.range.min * factor, form.range.max * factor});
  return {std::move(form.reads), form.rest * factor, {min, max}};
}

Linear added(Linear a, const Linear& b) {
  a.reads.insert(a.reads.end(), b.reads.begin(), b.reads.end());
  return {
      std::move(a.reads), a.rest + b.rest, {a.range.min + b.range.min, a.range.max + b.range.max}};
}

bool holds(DType type, const arith::Range& range) {
  if (!range.within(-kLargestWhole, kLargestWhole)) return false;
  if (!type.is_integer()) return type == ir::float32();
  const std::int64_t count = std::int64_t{1} << std::min(type.bits(), 16);
  return type.is_signed_integer() ? range.within(-count / 2, count / 2 - 1)
                                  : range.within(0, count - 1);
}

class Finder {
 public:
  explicit Finder(Expr depth) : depth_(std::move(depth)) {}

  /// The length of the aligned runs of steps over which `node` stays the same; 1 if too short.
  int run_of(const Expr& node) {
    if (const auto found = runs_.find(node); found != runs_.end()) return found->second;
    int run = ir::kMaxLanes;
    while (run > 1 && changes_within(node, run)) run = run > kSmallestGroup ? run / 2 : 1;
    return runs_[node] = run;
  }

  bool reads_codes(const Expr& node) {
    return std::ranges::any_of(reads_in(node), [&](const Expr& read) {
      return read->type.bits() <= kCodeBits && run_of(read) == 1;
    });
  }

  /// Takes scales and offsets off `found.weight`.
  void strip(Decoded& found) {
    const Expr node = found.weight;
    found.codes = codes_of(node);
    if (found.codes) {
      share(found.codes->zero, found);
      return;
    }
    if (node->op == Op::Fma) {
      found.weight = node->operands[0] * node->operands[1] + node->operands[2];
      return strip(found);
    }
    if (node->op != Op::Mul && node->op != Op::Add && node->op != Op::Sub) return;
    const int side = run_of(node->operands[0]) > 1 ? 0 : 1;
    if (run_of(node->operands[side]) == 1) return;
    Expr shared = share(node->operands[side], found);
    found.weight = node->operands[1 - side];
    if (node->op == Op::Mul) {
      found.scale = times(found.scale, shared);
      return strip(found);
    }
    shared = times(found.scale, node->op == Op::Sub && side == 1 ? -shared : shared);
    found.offset = found.offset.defined() ? found.offset + shared : shared;
    if (node->op == Op::Sub && side == 0) {
      found.scale = times(found.scale, constant(-1, ir::float32()));
    }
    strip(found);
  }

  Expr share(const Expr& node, Decoded& found) {
    found.group = std::min(found.group, run_of(node));
    return node;
  }

 private:
  bool changes_within(const Expr& node, int run) {
    if (!ir::uses(node, depth_)) return false;
    const Expr runs = analyzer_.simplify(ceil_div(extent_of(depth_), run));
    const Expr within = ir::make_counter("within", ir::make_index(run));
    const auto values = bind_axes({depth_}, {ir::make_counter("run", runs) * run + within});
    return ir::uses(analyzer_.simplify(ir::substitute(node, values)), within);
  }

  std::optional<Linear> linear(const Expr& node, int room) {
    std::optional<Linear> form = room > 0 ? decompose(node, room - 1) : std::nullopt;
    return form && holds(node->type, form->range) ? form : std::nullopt;
  }

  std::optional<Linear> decompose(const Expr& node, int room) {
    if (node->op == Op::Const && node->type == ir::float32()) {
      const double value = ir::decode_float(node->type.format(), node->immediate);
      if (std::abs(value) > kLargestWhole || value != std::floor(value)) return std::nullopt;
      return decompose(ir::make_int(ir::int32(), static_cast<std::int64_t>(value)), room);
    }
    if (node->type.is_integer() && run_of(node) > 1) {
      return Linear{{}, node.astype(ir::int32()), analyzer_.range(node)};
    }
    if (node->op == Op::Read && node->type.is_integer()) {
      return Linear{{{node, 1}}, ir::make_int(ir::int32(), 0), analyzer_.range(node)};
    }
    if (node->op == Op::Cast) return linear(node->operands[0], room);
    if (node->operands.size() != 2 || node->op == Op::Read) return std::nullopt;
    std::optional<Linear> a = linear(node->operands[0], room);
    std::optional<Linear> b = linear(node->operands[1], room);
    if (!a || !b) return std::nullopt;
    const auto is_fixed = [](const Linear& x) { return x.range.min == x.range.max; };
    switch (node->op) {
      case Op::Or:
        if (!a->ones() || !b->ones() || (*a->ones() & *b->ones()) != 0) return std::nullopt;
        return added(*a, *b);
      case Op::Add:
        return added(*a, *b);
      case Op::Sub:
        return added(*a, scaled(*b, -1));
      case Op::Shl:
        if (!is_fixed(*b) || !b->range.within(0, kCodeBits)) return std::nullopt;
        return scaled(*a, std::int64_t{1} << b->range.min);
      case Op::Mul:
        if (is_fixed(*a)) std::swap(a, b);
        return is_fixed(*b) ? std::optional(scaled(*a, b->range.min)) : std::nullopt;
      default:
        return std::nullopt;
    }
  }

  std::optional<Codes> codes_of(const Expr& node) {
    std::optional<Linear> form = linear(node, kDeepestCodes);
    if (!form || form->reads.empty()) return std::nullopt;
    std::ranges::sort(form->reads, {}, [](const auto& entry) { return entry.second; });
    Codes codes = {{}, 0, analyzer_.simplify(-form->rest)};
    for (const auto& [read, times] : form->reads) {
      const bool is_last = codes.fields.size() + 1 == form->reads.size();
      if (times != 1 << codes.bits || (read->type.is_signed_integer() && !is_last)) {
        return std::nullopt;
      }
      codes.fields.push_back({read, codes.bits});
      codes.bits += read->type.bits();
    }
    return codes.bits <= kCodeBits ? std::optional(codes) : std::nullopt;
  }

  Expr depth_;
  arith::Analyzer analyzer_;
  ir::ExprMap<int> runs_;
};

}  // namespace

int Codes::phases(int width, int group) const {
  int widest = 1;
  for (const Field& field : fields) widest = std::max(widest, field.read->type.bits());
  return std::min(width / widest, group * width / kWordBits);
}

std::optional<Decoded> find_decoded(const Stage& stage) {
  const Reducer& reducer = *stage.reducer;
  if (reducer.op != Op::Add || reducer.term->type != ir::float32() || reducer.axes.size() != 1 ||
      size_of(stage) > kLargestStage || has_plain_reduction(stage) ||
      !ir::is_int(start_of(reducer.axes[0]), 0)) {
    return std::nullopt;
  }
  Finder finder(reducer.axes[0]);
  std::vector<Expr> factors = factors_of(reducer.term);
  const auto shared = std::ranges::stable_partition(
      factors, [&](const Expr& factor) { return finder.run_of(factor) == 1; });
  const std::vector<Expr> common(shared.begin(), shared.end());
  factors.resize(factors.size() - common.size());

  std::vector<Expr> axes = long_axes(stage);
  std::ranges::sort(axes, std::greater(),
                    [&](const Expr& e) { return std::pair(estimate({e}), loop_of(stage, e)); });
  for (const Expr& axis : axes) {
    const auto uses_axis = [&](const Expr& factor) { return ir::uses(factor, axis); };
    const auto factor = std::ranges::find_if(factors, uses_axis);
    if (factors.size() < 2 || std::ranges::count_if(factors, uses_axis) != 1 ||
        !finder.reads_codes(*factor)) {
      continue;
    }
    Decoded found = {reducer.axes[0], *factor, *factor};
    factors.erase(factor);
    for (const Expr& other : factors) found.other = times(found.other, other);
    for (const Expr& part : common) found.common = times(found.common, finder.share(part, found));
    finder.strip(found);
    return found;
  }
  return std::nullopt;
}

Expr as_byte(const Expr& value) {
  if (value->op != Op::Cast || !value->operands[0]->type.is_integer()) return {};
  const Expr& whole = value->operands[0];
  const arith::Range range = arith::Analyzer().range(whole);
  for (const DType type : {ir::integer(kCodeBits, true), ir::integer(kCodeBits, false)}) {
    if (holds(type, range)) return whole.astype(type);
  }
  return {};
}

Expr times(const Expr& a, const Expr& b) { return !a.defined() ? b : b.defined() ? a * b : a; }

}  // namespace lanewise::schedule
