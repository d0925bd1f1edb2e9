#include "schedule/shape.h"

#include <algorithm>
#include <ranges>

#include "ir/rewrite.h"

namespace lanewise::schedule {
namespace {

constexpr std::int64_t kAssumedExtent = 4096;
constexpr std::int64_t kLargestEstimate = std::int64_t{1} << 31;

Expr longest(const std::vector<Expr>& axes) {
  const auto reversed = std::views::reverse(axes);
  return *std::ranges::max_element(reversed, {}, [](const Expr& axis) { return estimate({axis}); });
}

}  // namespace

bool is_long(const Expr& axis) { return !ir::is_int(axis->variable->extent, 1); }

std::vector<Expr> long_axes(const Stage& stage) {
  std::vector<Expr> axes;
  std::ranges::copy_if(stage.axes, std::back_inserter(axes), is_long);
  return axes;
}

std::vector<Expr> all_axes(const Stage& stage) {
  std::vector<Expr> axes = stage.axes;
  if (stage.reducer) std::ranges::copy(stage.reducer->axes, std::back_inserter(axes));
  return axes;
}

int loop_of(const Stage& stage, const Expr& axis) {
  const std::vector<Expr> axes = all_axes(stage);
  const auto position = std::ranges::find(axes, axis.get(), &Expr::get) - axes.begin();
  const auto rank = std::ssize(stage.axes);
  return position < rank ? static_cast<int>(position) : stage.reduce_loops[position - rank];
}

std::vector<int> loops_of(const Stage& stage, const std::vector<Expr>& axes) {
  std::vector<int> loops(axes.size());
  std::ranges::transform(axes, loops.begin(), [&](const Expr& e) { return loop_of(stage, e); });
  return loops;
}

bool is_constant(const std::vector<Expr>& axes) {
  return std::ranges::all_of(
      axes, [](const Expr& axis) { return axis->variable->extent->op == ir::Op::Const; });
}

std::int64_t estimate(const std::vector<Expr>& axes) {
  std::int64_t points = 1;
  for (const Expr& axis : axes) {
    const std::int64_t steps = ir::as_int(axis->variable->extent).value_or(kAssumedExtent);
    points = std::min(points * steps, kLargestEstimate);
  }
  return points;
}

std::int64_t size_of(const Stage& stage) {
  std::int64_t size = 0;
  for_each_expression(stage, [&](const Expr& e) { ir::visit(e, [&](const Expr&) { ++size; }); });
  return size;
}

bool has_plain_reduction(const Stage& stage) {
  bool found = false;
  for_each_expression(stage, [&](const Expr& expr) {
    found =
        found || ir::contains(expr, [](const Expr& node) { return node->op == ir::Op::Reduce; });
  });
  return found;
}

Expr largest_read(const Stage& stage) {
  Expr largest;
  std::int64_t most = -1;
  for (const Expr& read : reads_in(stage.reducer->term)) {
    std::vector<Expr> axes = all_axes(stage);
    std::erase_if(axes, [&](const Expr& axis) { return !ir::uses(read, axis); });
    const std::int64_t bits = estimate(axes) * read->type.total_bits();
    if (bits > most) largest = read;
    most = std::max(most, bits);
  }
  return largest;
}

bool steps_through(const Expr& read, const Expr& axis) {
  for (std::size_t at = read->operands.size(); at-- > 0;) {
    if (!ir::is_int(read->tensor->shape[at], 1)) return ir::uses(read->operands[at], axis);
  }
  return false;
}

bool runs_along_memory(const Stage& stage) {
  const Expr read = largest_read(stage);
  const auto is_run = [&](const Expr& axis) {
    return !read.defined() || steps_through(read, axis);
  };
  // A window that slides with a spatial axis is better read along that axis.
  const bool slides = read.defined() && estimate(stage.reducer->axes) < 256 &&
                      std::ranges::any_of(stage.axes, is_run) && stage.reducer->axes.size() > 1;
  return !slides && std::ranges::any_of(stage.reducer->axes, is_run);
}

std::optional<Contraction> find_contraction(const Stage& stage) {
  std::vector<Expr> axes = long_axes(stage);
  if (!stage.reducer || stage.reducer->axes.empty() || axes.size() < 2) return std::nullopt;
  const Expr depth = longest(stage.reducer->axes);
  const Expr column = axes.back();
  std::vector<Expr> reads = reads_in(stage.reducer->term);
  std::erase_if(reads, [&](const Expr& read) { return !ir::uses(read, depth); });
  const auto any_uses = [&](const Expr& first, const Expr& second) {
    return std::ranges::any_of(
        reads, [&](const Expr& read) { return ir::uses(read, first) && ir::uses(read, second); });
  };
  axes.pop_back();
  std::erase_if(axes,
                [&](const Expr& row) { return any_uses(row, column) || !any_uses(row, row); });
  if (axes.empty() || !any_uses(column, column)) return std::nullopt;
  Contraction found = {longest(axes), column, depth};
  if (std::min(estimate(axes), estimate({column})) < kSmallestTile) return std::nullopt;
  return found;
}

}  // namespace lanewise::schedule
