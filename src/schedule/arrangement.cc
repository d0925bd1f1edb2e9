#include "schedule/arrangement.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "ir/definition.h"
#include "ir/rewrite.h"
#include "ir/sizes.h"
#include "schedule/indices.h"
#include "schedule/shape.h"
#include "schedule/widths.h"
#include "target/transfers.h"

namespace lanewise::schedule {
namespace {

using layout::Digits;

constexpr int kHalfBits = 16;
/// What one fetch takes along an axis.
constexpr int kLongestLine = 256;

/// The digits as bits, on an axis of columns that are `run` terms wide.
Digits bits_of(const Digits& digits, std::int64_t run) {
  Digits bits;
  for (const ir::Digit& digit : digits) {
    const std::int64_t width = digit.axis == 0 ? 1 : run;
    for (int stride = digit.stride; stride < digit.stride * digit.extent; stride *= 2) {
      if (stride >= width) bits.push_back({2, digit.axis, static_cast<int>(stride / width)});
    }
  }
  return bits;
}

/// Joins neighbouring digits that count on, which keeps the index expressions short.
Digits joined(const Digits& bits) {
  Digits digits;
  for (const ir::Digit& bit : bits) {
    ir::Digit* last = digits.empty() ? nullptr : &digits.back();
    if (last != nullptr && last->axis == bit.axis && last->stride * last->extent == bit.stride) {
      last->extent *= bit.extent;
    } else {
      digits.push_back(bit);
    }
  }
  return digits;
}

bool is_plane(const Expr& read) {
  const auto* input = std::get_if<ir::Placeholder>(&read->tensor->definition);
  return input != nullptr && input->is_plane;
}

}  // namespace

std::optional<Plane> as_plane(const Expr& read, const Expr& row, const Expr& k) {
  if (!is_plane(read) || read->operands.size() != 2 ||
      !ir::same(read->operands[0], position_of(row)) ||
      !std::ranges::all_of(read->tensor->shape, [](const Expr& e) { return ir::as_int(e) > 0; })) {
    return std::nullopt;
  }
  const Expr& column = read->operands[1];
  const bool is_shared = column->op == ir::Op::FloorDiv;
  const std::int64_t run = is_shared ? ir::as_int(column->operands[1]).value_or(0) : 1;
  const bool fits = ir::same(is_shared ? column->operands[0] : column, position_of(k)) &&
                    std::has_single_bit(static_cast<std::uint64_t>(run)) &&
                    estimate({row}) <= ir::as_int(read->tensor->shape[0]) &&
                    estimate({k}) <= *ir::as_int(read->tensor->shape[1]) * run;
  return fits ? std::optional(Plane{read->tensor, run}) : std::nullopt;
}

std::vector<Expr> Arrangement::index_of(const Expr& row, const Expr& column) const {
  Expr within = ir::make_index(0);
  int weight = 1;
  for (const ir::Digit& digit : order) {
    within =
        within + floordiv(digit.axis == 0 ? row : column, digit.stride) % digit.extent * weight;
    weight *= digit.extent;
  }
  const std::int64_t line = *ir::as_int(stored->shape[2]);
  return {floordiv(column, layout::count(order, 1)),
          floordiv(row, layout::count(order, 0)) * (weight / line) + floordiv(within, line),
          within % line};
}

Tensor Arrangement::arranged(const Tensor& contents) const {
  const auto& source = std::get<ir::Compute>(contents->definition);
  const auto element = [&](const Indices& index) {
    const std::int64_t line = *ir::as_int(stored->shape[2]);
    const std::int64_t lines = layout::count(order) / line;
    const std::array unit = {floordiv(position_of(index[1]), lines), position_of(index[0])};
    const Expr within = position_of(index[1]) % lines * line + position_of(index[2]);
    ir::ExprMap<Expr> at;
    for (int axis = 0; axis < 2; ++axis) {
      const Expr position =
          unit.at(axis) * layout::count(order, axis) + layout::position(order, axis, within);
      at[source.axes[axis]] = minimum(position.astype(ir::int32()), plane->shape[axis] - 1);
    }
    return ir::substitute(source.body, at);
  };
  return compute({stored->shape.begin(), stored->shape.end()}, element, contents->name);
}

std::string Arrangement::describe() const {
  std::string text;
  for (const ir::Digit& digit : order) {
    text += fmt::format("{}{}{}x{}", text.empty() ? "" : " ", digit.axis == 0 ? 'r' : 'c',
                        digit.stride, digit.extent);
  }
  return text;
}

void arrange(std::vector<Arrangement>& arrangements, const Plane& source,
             const ir::Fragment& fragment, bool pairs) {
  const Tensor& plane = source.tensor;
  const std::int64_t run = source.run;
  if (std::ranges::count(arrangements, plane, &Arrangement::plane) > 0) return;
  Digits order = bits_of(fragment.elements, run);
  // How many of the lowest digits it takes to fill that many bits.
  const auto filling = [&](int bits) {
    auto end = order.begin();
    for (int held = plane->type.bits(); held < bits && end != order.end(); held *= 2) ++end;
    return end;
  };
  if (pairs && run == 1) std::rotate(order.begin(), order.begin() + 1, filling(2 * kHalfBits));
  const Digits threads = bits_of(fragment.threads, run);
  order.insert(filling(kAccessBits), threads.begin(), threads.end());
  // A unit is a whole number of accesses, so that it can be fetched.
  while (layout::count(order) * plane->type.bits() < kAccessBits) {
    order.push_back({2, 1, layout::count(order, 1)});
  }

  const auto units = [&](int axis) {
    const std::int64_t each = layout::count(order, axis);
    return ir::parts_of(*ir::as_int(plane->shape[axis]), each);
  };
  const int line =
      std::min(layout::count(order), kLongestLine * target::fetched_lanes(plane->type));
  const std::vector extents = {ir::make_int(ir::int32(), units(1)),
                               ir::make_int(ir::int32(), units(0) * layout::count(order) / line),
                               ir::make_int(ir::int32(), line)};
  arrangements.push_back({plane,
                          ir::make_tensor({plane->name, extents, plane->type, ir::Placeholder{}}),
                          joined(order)});
}

Expr read_arranged(const Expr& expr, const std::vector<Arrangement>& arrangements) {
  arith::Analyzer analyzer;
  return ir::rewrite(expr, [&](const Expr& node) {
    if (node->op != ir::Op::Read) return node;
    const auto found = std::ranges::find(arrangements, node->tensor, &Arrangement::plane);
    if (found == arrangements.end()) return node;
    const std::vector<Expr>& at = node->operands;
    std::vector<Expr> index = found->index_of(at[0], at[1]);
    for (Expr& position : index) position = analyzer.simplify(position);
    const Expr read = ir::make_read(found->stored, std::move(index));
    const std::vector<Bound> bounds = unproved_bounds(at, node->tensor->shape, analyzer);
    return bounds.empty() ? read : ir::make_checked(node->tensor, all_hold(bounds), read);
  });
}

}  // namespace lanewise::schedule
