// What a thread computes of a matrix instruction's operands, and of the scales of its totals.
#include <map>
#include <numeric>
#include <unordered_map>

#include "ir/rewrite.h"
#include "layout/fragment.h"
#include "tile/matrix.h"
#include "tile/products.h"

namespace lanewise::tile {
namespace {

Loop make_lanes(int count) {
  const Expr extent = ir::make_index(count);
  return {"lane", ir::make_counter("lane", extent), extent, 0, Mark::Vector, 0, true};
}

Expr in_words(const Expr& lanes) {
  return lanes.reinterpret(ir::uint32().with_lanes(lanes->type.total_bits() / 32));
}

}  // namespace

Products::Registers Products::load_operand(int side, std::vector<Guard> guards, ir::Block& out) {
  std::erase_if(guards, [&](const Guard& guard) {
    return guard.kind == Guard::Kind::Terms &&
           is_zero_outside(context_.kernel, side, guard, context_.bindings, context_.analyzer);
  });
  return matrix_.keeps_order ? load_in_order(side, guards, out) : load_in_runs(side, guards, out);
}

/// `position` is along the side, and along the depth.
Expr Products::operand_at(int side, const std::array<Expr, 2>& position, const Loop& lanes,
                          const std::vector<Guard>& guards, ir::Block& out) {
  std::array all = {ir::make_index(0), ir::make_index(0), position[1]};
  all.at(side) = position[0];
  Point point = point_at(all, &lanes, guards, out);
  if (tile_.stage.needed && tile_.stage.reducer->needed) point.check(matrix_.operands.at(side));
  return point.zeroed(point.value(matrix_.operands.at(side)), Guard::Kind::Terms);
}

// The order of a sum's terms is free, as long as both operands agree on it. So a thread takes its
// share of several instructions' depth as neighbouring elements, which one access loads.
Products::Registers Products::load_in_runs(int side, const std::vector<Guard>& guards,
                                           ir::Block& out) {
  const ir::MatrixShape& shape = matrix_.shape;
  const ir::MatrixOperand& operand = side == 0 ? shape.a : shape.b;
  const ir::Fragment& fragment = operand.fragment;
  const int share = layout::count(fragment.elements, 1);
  const int steps = std::gcd(parts(2), 128 / (share * operand.type.bits()));
  const Loop lanes = make_lanes(share * steps);

  Registers result(parts(side));
  for (int part = 0; part < parts(side); ++part) {
    const Expr first = layout::position(fragment.threads, 0, member_) +
                       part * (side == 0 ? shape.rows : shape.columns);
    for (int step = 0; step < parts(2); step += steps) {
      const Expr depth = step * shape.depth +
                         layout::rank(fragment.threads, 1, member_) * lanes.extent + lanes.var;
      std::unordered_map<int, Expr> lines;
      for (int next = 0; next < steps; ++next) {
        std::vector<Expr> elements;
        for (int at = 0; at < layout::count(fragment.elements); ++at) {
          const int line = layout::position(fragment.elements, 0, at);
          if (!lines.contains(line))
            lines[line] = operand_at(side, {first + line, depth}, lanes, guards, out);
          elements.push_back(
              ir::make_lane(lines[line], next * share + layout::rank(fragment.elements, 1, at)));
        }
        result[part].push_back(in_words(join(elements)));
      }
    }
  }
  return result;
}

// The fragments of several instructions make one vector, so memory that was laid out for them comes
// in whole accesses.
Products::Registers Products::load_in_order(int side, const std::vector<Guard>& guards,
                                            ir::Block& out) {
  const ir::MatrixShape& shape = matrix_.shape;
  ir::Fragment fragment =
      side == 0 ? layout::with_rows_together(shape.a.fragment) : shape.b.fragment;
  const int each = layout::count(fragment.elements);
  const int steps = std::gcd(parts(2), ir::kMaxLanes / each);
  fragment.elements.push_back({steps, 1, shape.depth});
  const Loop lanes = make_lanes(each * steps);
  const auto position = [&](int axis, int first) {
    return layout::position(fragment.threads, axis, member_) +
           layout::position(fragment.elements, axis, lanes.var) + first;
  };

  Registers result(parts(side));
  for (int part = 0; part < parts(side); ++part) {
    const Expr line = position(0, part * (side == 0 ? shape.rows : shape.columns));
    for (int step = 0; step < parts(2); step += steps) {
      const Expr all =
          operand_at(side, {line, position(1, step * shape.depth)}, lanes, guards, out);
      for (int next = 0; next < steps; ++next) {
        result[part].push_back(in_words(slice(all, next * each, each)));
      }
    }
  }
  return result;
}

/// One for each of the thread's totals, or none.
std::vector<Expr> Products::load_scales(const std::vector<Guard>& guards, ir::Block& out) {
  if (matrix_.scales.empty()) return {};
  const Expr scale =
      std::accumulate(matrix_.scales.begin() + 1, matrix_.scales.end(), matrix_.scales[0],
                      [](const Expr& a, const Expr& b) { return a * b; });
  const Expr plain = context_.analyzer.simplify(ir::substitute(scale, tile_.values));
  std::map<std::array<int, 2>, Expr> known;
  std::vector<Expr> scales;
  for (int at = 0; at < total_->size; ++at) {
    std::array<int, 2> key = {0, 0};
    std::array position = {ir::make_index(0), ir::make_index(0), ir::make_index(0)};
    for (int axis = 0; axis < 2; ++axis) {
      if (!ir::uses(plain, matrix_.vars.at(axis))) continue;
      key.at(axis) = layout::position(held_.elements, axis, at);
      position.at(axis) = layout::position(held_.threads, axis, member_) + key.at(axis);
    }
    if (!known.contains(key)) {
      Point point = point_at(position, nullptr, guards, out);
      if (tile_.stage.needed && tile_.stage.reducer->needed) point.check(scale);
      known[key] = point.value(scale);
    }
    scales.push_back(known[key]);
  }
  return scales;
}

}  // namespace lanewise::tile
