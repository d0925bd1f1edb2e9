// Needs a logical kernel. Guarantees a grid that spreads over the axes of the launch wherever one
// axis may not hold it. The kernel's own block variables keep their meaning:
//
//   grid (n, 1, 1)      becomes     grid (columns, ceil(n / 65535), 1)
//   body(block)                     if x < n - y * columns:
//                                     block = y * columns + x
//                                     body(block)
//
// `columns` is as small as it can be, so there is less than one surplus block for each row.
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "arith/analyzer.h"
#include "legalize/legalize.h"
#include "schedule/indices.h"

namespace lanewise::legalize {
namespace {

using schedule::ceil_div;

constexpr int kAxes = 3;
constexpr std::int64_t kNarrowIndexMax = std::numeric_limits<std::int32_t>::max();
/// No launch of more blocks would ever end.
constexpr std::int64_t kMostWideBlocks = std::int64_t{1} << 46;

class GridFolder {
 public:
  GridFolder(ir::Kernel& kernel, const runtime::Limits& limits)
      : kernel_(kernel),
        limits_{std::max<std::int64_t>(limits.grid_x / kernel.cluster, 1), limits.grid_yz,
                limits.grid_yz} {}

  void run() {
    std::vector<int> large;
    std::vector<int> spare;
    for (int axis = 0; axis < kAxes; ++axis) {
      if (most(extent(axis)) > limits_[axis]) large.push_back(axis);
      if (!kernel_.block[axis].defined() && ir::is_int(kernel_.grid[axis], 1)) {
        spare.push_back(axis);
      }
    }
    if (large.empty()) return;
    if (large.size() > 1 || !fold_into_spare(large[0], spare)) fold_all();
    kernel_.notes.push_back(fmt::format("the grid is folded: axis {} may pass {} blocks",
                                        "xyz"[large[0]], limits_[large[0]]));
  }

 private:
  Expr extent(int axis) const {
    return ir::make(ir::Op::Cast, ir::index_type(), kernel_.grid[axis]);
  }

  /// A block variable is an index, so it cannot pass that type's range.
  std::int64_t most(const Expr& blocks) {
    return std::min(analyzer_.range(blocks).max,
                    kernel_.wide_indices ? kMostWideBlocks : kNarrowIndexMax);
  }

  Expr non_negative(const Expr& blocks) {
    return analyzer_.range(blocks).min < 0 ? maximum(blocks, 0) : blocks;
  }

  /// One axis spills into unused ones, which takes no division.
  bool fold_into_spare(int axis, const std::vector<int>& spare) {
    const Expr total = non_negative(extent(axis));
    std::vector<int> axes = {axis};
    std::int64_t rows = (most(total) - 1) / limits_[axis] + 1;
    for (const int next : spare) {
      if (rows == 1) break;
      axes.push_back(next);
      rows = (rows - 1) / limits_[next] + 1;
    }
    if (rows > 1 && axes.size() < kAxes) return false;
    const Expr block = kernel_.block[axis];
    const Position position = spread(total, axes);
    guard(position, block.defined() ? ir::Block{ir::Let{block, position.number}} : ir::Block{});
    return true;
  }

  /// All the blocks are numbered in one sequence, and each finds its place by division.
  void fold_all() {
    const auto blocks = kernel_.block;
    const std::array<Expr, kAxes> extents = {non_negative(extent(0)), non_negative(extent(1)),
                                             non_negative(extent(2))};
    const Expr total = extents[0] * extents[1] * extents[2];
    const Position position = spread(total, {0, 1, 2});
    ir::Block lets;
    Expr rest = position.number;
    for (int axis = 0; axis < kAxes; ++axis) {
      const bool last = std::all_of(extents.begin() + axis + 1, extents.end(), [&](const Expr& e) {
        return ir::is_int(analyzer_.simplify(e), 1);
      });
      const Expr size = last ? Expr() : pass(extents[axis], fmt::format("blocks_{}", "xyz"[axis]));
      if (blocks[axis].defined())
        lets.emplace_back(ir::Let{blocks[axis], last ? rest : rest % size});
      rest = last ? ir::make_index(0) : floordiv(rest, size);
    }
    guard(position, std::move(lets));
    // A sequence too long for the index type stays too long for the device, which refuses it.
    if (!kernel_.wide_indices && analyzer_.range(total).max > kNarrowIndexMax) {
      kernel_.grid[0] = where(total <= kNarrowIndexMax, kernel_.grid[0], total);
    }
  }

  struct Position {
    Expr number;
    /// Whether the block is no surplus one.
    Expr wanted;
  };

  /// Lays `total` blocks over `axes`, the first of which runs fastest.
  Position spread(const Expr& total, const std::vector<int>& axes) {
    Expr remaining = total;
    for (const int axis : axes) {
      Expr size = remaining;
      if (axis != axes.back()) {
        remaining = analyzer_.simplify(maximum(ceil_div(size, limits_[axis]), 1));
        size = ceil_div(size, remaining);
      }
      kernel_.grid[axis] = analyzer_.simplify(size);
      const std::int64_t bound = std::clamp<std::int64_t>(most(size), 1, limits_[axis]);
      kernel_.block[axis] =
          ir::make_counter(fmt::format("block_{}", "xyz"[axis]), ir::make_index(bound));
    }
    Expr row_start = ir::make_index(0);
    for (std::size_t at = axes.size() - 1; at > 0; --at) {
      const int below = axes[at - 1];
      row_start = (row_start + kernel_.block[axes[at]]) *
                  pass(kernel_.grid[below], fmt::format("grid_{}", "xyz"[below]));
    }
    row_start = analyzer_.simplify(row_start);
    // The sum of the two could overflow in a surplus block.
    const Expr& column = kernel_.block[axes[0]];
    return {row_start + column, column < pass(total, "blocks") - row_start};
  }

  /// A host expression as the kernel sees it. Any block that runs sees at least 1.
  Expr pass(const Expr& host, std::string name) {
    Expr value = analyzer_.simplify(host);
    if (ir::as_int(value)) return ir::is_int(value, 0) ? ir::make_index(1) : value;
    Expr var = ir::make_var(ir::index_type(), {std::move(name), ir::Role::Axis, ir::make_index(1),
                                               ir::make_index(most(value))});
    kernel_.parameters.push_back({var, value});
    return var;
  }

  void guard(const Position& position, ir::Block body) {
    std::ranges::move(kernel_.body, std::back_inserter(body));
    if (analyzer_.proves(position.wanted)) {
      kernel_.body = std::move(body);
    } else {
      kernel_.body.clear();
      kernel_.body.emplace_back(ir::If{position.wanted, std::move(body), {}});
    }
  }

  ir::Kernel& kernel_;
  std::array<std::int64_t, kAxes> limits_;
  arith::Analyzer analyzer_;
};

}  // namespace

void fit_grid(ir::Kernel& kernel, const runtime::Capabilities& target) {
  GridFolder(kernel, target.limits).run();
}

}  // namespace lanewise::legalize
