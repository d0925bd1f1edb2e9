#include "blocks/planes.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "arith/analyzer.h"
#include "ir/definition.h"
#include "ir/rewrite.h"

namespace lanewise::blocks {
namespace {

using ir::Op;

/// A byte for this many elements costs little.
constexpr std::int64_t kWidelyShared = 16;
/// The run of what does not depend on the column. It is `gcd`'s identity.
constexpr std::int64_t kWholeRow = 0;

std::vector<Expr> reads_in(const Expr& expr) {
  std::vector<Expr> reads;
  ir::visit(expr, [&](const Expr& node) {
    if (node->op == Op::Read) reads.push_back(node);
  });
  return reads;
}

bool is_gather(const Expr& node) { return node->op == Op::Read && reads_in(node).size() > 1; }

class Deriver {
 public:
  Deriver(const Tensor& matrix, std::int64_t block, std::string name)
      : matrix_(matrix),
        stage_(std::get<ir::Compute>(matrix->definition)),
        row_(stage_.axes[0]),
        column_(stage_.axes[1]),
        block_(block),
        name_(std::move(name)) {}

  Planes run() && {
    ir::TensorNode node = *matrix_.get();
    std::get<ir::Compute>(node.definition).body = convert(stage_.body, /*is_masked=*/false);
    planes_.matrix = ir::make_tensor(std::move(node));
    return std::move(planes_);
  }

 private:
  Expr convert(const Expr& node, bool is_masked) {
    if (const auto found = converted_.find(node); found != converted_.end()) return found->second;
    Expr result;
    if (const std::optional<DType> type = plane_type(node)) {
      result = read_plane(node.astype(*type), is_masked).astype(node->type);
    } else {
      std::vector<Expr> operands = node->operands;
      for (Expr& operand : operands) {
        operand = convert(operand, is_masked);
        is_masked = is_masked || node->op == Op::Where;
      }
      result = node->op == Op::Read ? read_whole(node->tensor, std::move(operands))
                                    : ir::remake(node, std::move(operands));
    }
    return converted_[node] = result;
  }

  /// The type of the plane that should hold this very node, if one should.
  std::optional<DType> plane_type(const Expr& node) {
    const std::vector<Expr> reads = reads_in(node);
    if (reads.empty() || std::ranges::any_of(reads, is_gather)) return std::nullopt;
    if (node->op == Op::Read) return node->type;
    if (!node->type.is_integer() || node->type.is_vector()) return std::nullopt;
    if (node->op == Op::Cast && node->operands[0]->op == Op::Read) return std::nullopt;
    const arith::Range range = analyzer_.range(node);
    if (node->op == Op::And && reads.size() == 1 && range.within(0, 15)) {
      // A field that the declaration cuts out of a wider one by itself.
      const auto width = static_cast<unsigned>(std::bit_width(static_cast<unsigned>(range.max)));
      return ir::integer(static_cast<int>(std::bit_ceil(width)), false);
    }
    const std::int64_t run = run_of(node);
    // One field is no larger than what follows from it, and its type shows its range.
    if (reads.size() == 1 && reads[0]->type.bits() < 8) return std::nullopt;
    if (run != kWholeRow && run < kWidelyShared) return std::nullopt;
    if (!range.within(0, UINT8_MAX) && !range.within(INT8_MIN, INT8_MAX)) return std::nullopt;
    return ir::integer(8, range.min < 0);
  }

  /// The length of the aligned runs of columns over which `node` is proved to keep its value.
  std::int64_t run_of(const Expr& node) {
    if (!ir::uses(node, column_)) return kWholeRow;
    if (const auto found = runs_.find(node); found != runs_.end()) return found->second;
    std::int64_t run = node->operands.empty() ? 1 : kWholeRow;
    for (const Expr& operand : node->operands) run = std::gcd(run, run_of(operand));
    if (node->type.is_integer() && !node->type.is_vector() && reads_in(node).empty()) {
      std::int64_t rest = block_ / run;
      for (std::int64_t prime = 2; rest > 1; ++prime) {
        if (prime * prime > rest) prime = rest;
        while (block_ % (run * prime) == 0 && is_constant_over(node, run * prime)) run *= prime;
        while (rest % prime == 0) rest /= prime;
      }
    }
    return runs_[node] = run;
  }

  bool is_constant_over(const Expr& node, std::int64_t run) {
    const Expr outer = ir::make_counter("run", ir::make_index(INT32_MAX / run));
    const Expr inner = ir::make_counter("step", ir::make_index(run));
    const Expr value = ir::substitute(node, {{column_, (outer * run + inner).astype(ir::int32())}});
    return !ir::uses(analyzer_.simplify(value.astype(ir::index_type())), inner);
  }

  /// A plane has every element, even those whose reads a `where` masks, and which may lie outside.
  Expr with_guards(const Expr& value) {
    return ir::rewrite(value, [&](const Expr& node) {
      Expr guarded = node;
      for (std::size_t axis = 0; node->op == Op::Read && axis < node->operands.size(); ++axis) {
        const Expr at = node->operands[axis].astype(ir::index_type());
        const Expr inside = (at >= 0) & (at < node->tensor->shape[axis].astype(ir::index_type()));
        if (!analyzer_.proves(inside))
          guarded = where(inside, guarded, ir::make_bits(node->type, 0));
      }
      return guarded;
    });
  }

  Expr read_plane(const Expr& value, bool is_masked) {
    const std::int64_t run = run_of(value);
    const bool by_row = ir::uses(value, row_);
    const Expr& columns = matrix_.shape()[1];
    const Expr width = run == kWholeRow ? minimum(columns, 1)
                       : run == 1       ? columns
                                        : floordiv(columns, run);
    const Tensor plane =
        add_plane(reads_in(value)[0]->tensor, {by_row ? Operand(matrix_.shape()[0]) : 1, width},
                  [&](const Indices& i) {
                    return ir::substitute(is_masked ? with_guards(value) : value,
                                          {{row_, i[0]}, {column_, run == 1 ? i[1] : i[1] * run}});
                  });
    const Expr zero = ir::make_int(ir::int32(), 0);
    return ir::make_read(plane, {by_row ? row_ : zero, run == kWholeRow ? zero
                                                       : run == 1       ? column_
                                                                        : floordiv(column_, run)});
  }

  Expr read_whole(const Tensor& tensor, std::vector<Expr> index) {
    const auto found = std::ranges::find(index, row_.get(), &Expr::get);
    const auto first = found == index.end() ? 0 : found - index.begin();
    Shape shape(tensor.shape().begin(), tensor.shape().end());
    std::swap(shape[0], shape[first]);
    std::swap(index[0], index[first]);
    const Tensor plane = add_plane(tensor, shape, [&](Indices i) {
      std::swap(i[0], i[first]);
      return ir::make_read(tensor, i);
    });
    return ir::make_read(plane, std::move(index));
  }

  /// The plane is named after `origin`.
  Tensor add_plane(const Tensor& origin, const Shape& shape,
                   const std::function<Operand(const Indices&)>& body) {
    const std::string stem = origin.name().substr(name_.size() + 1);
    std::string key = stem;
    for (int twin = 2; planes_.stored.contains(key); ++twin) key = fmt::format("{}{}", stem, twin);
    const std::string name = fmt::format("{}.{}", name_, key);
    const Tensor& contents = planes_.contents[key] = compute(shape, body, name + ".plane");
    return planes_.stored[key] = ir::make_tensor(
               {name, contents.shape(), contents.dtype(), ir::Placeholder{.is_plane = true}});
  }

  const Tensor& matrix_;
  const ir::Compute& stage_;
  const Expr& row_;
  const Expr& column_;
  std::int64_t block_;
  std::string name_;
  arith::Analyzer analyzer_;
  ir::ExprMap<Expr> converted_;
  ir::ExprMap<std::int64_t> runs_;
  Planes planes_;
};

}  // namespace

Planes derive_planes(const Tensor& matrix, std::int64_t block, const std::string& name) {
  return Deriver(matrix, block, name).run();
}

}  // namespace lanewise::blocks
