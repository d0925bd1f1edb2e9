// A reshape is a stage that reads its source in row-major order. The two shapes are cut into the
// smallest groups of equal size, so that an axis that both have costs no division:
//
//   (n, 128) as (n, 4, 32)   is   X[i0, i1 * 32 + i2]
#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <span>

#include "define/extent.h"
#include "define/operand.h"
#include "ir/definition.h"
#include "ir/evaluate.h"
#include "lanewise/error.h"

namespace lanewise {
namespace {

using ir::Op;

/// A number of elements, as a constant times unknowns. A var stands for itself over its
/// `multiple_of`, which joins the constant.
struct Count {
  std::int64_t factor = 1;
  std::vector<Expr> unknowns;
};

Count operator*(Count a, const Count& b) {
  if (__builtin_mul_overflow(a.factor, b.factor, &a.factor)) {
    throw DefinitionError("reshape: a shape has too many elements to count. Shrink it.");
  }
  a.unknowns.insert(a.unknowns.end(), b.unknowns.begin(), b.unknowns.end());
  return a;
}

/// The exact quotient, if there is one for certain.
std::optional<Count> divide(Count a, const Count& b) {
  if (b.factor <= 0 || a.factor % b.factor != 0) return std::nullopt;
  if (a.factor == 0) return Count{0, {}};
  a.factor /= b.factor;
  for (const Expr& unknown : b.unknowns) {
    const auto found = std::ranges::find(a.unknowns, unknown.get(), &Expr::get);
    if (found == a.unknowns.end()) return std::nullopt;
    a.unknowns.erase(found);
  }
  return a;
}

bool equal(const Count& a, const Count& b) {
  return a.factor == b.factor &&
         (a.factor == 0 || std::ranges::is_permutation(a.unknowns, b.unknowns, ir::same));
}

int unit_of(const Expr& unknown) { return unknown->variable ? unknown->variable->multiple_of : 1; }

Count count_of(const Expr& extent) {
  if (const std::optional<std::int64_t> value = ir::as_int(extent)) return {*value, {}};
  const std::vector<Expr>& operands = extent->operands;
  if (extent->op == Op::Mul) return count_of(operands[0]) * count_of(operands[1]);
  if (extent->op == Op::FloorDiv) {
    if (auto exact = divide(count_of(operands[0]), count_of(operands[1]))) return *exact;
  }
  return {unit_of(extent), {extent}};
}

Count count_of(std::span<const Expr> shape) {
  Count count;
  for (const Expr& extent : shape) count = count * count_of(extent);
  return count;
}

Operand extent_of(Count count) {
  Expr product;
  for (const Expr& unknown : count.unknowns) {
    const int unit = unit_of(unknown);
    const bool whole = count.factor % unit == 0;
    if (whole) count.factor /= unit;
    const Expr term = whole ? unknown : floordiv(unknown, unit);
    product = product.defined() ? product * term : term;
  }
  if (!product.defined()) return count.factor;
  return count.factor == 1 ? product : product * count.factor;
}

bool is_minus_one(const Operand& extent) {
  const auto* number = std::get_if<std::int64_t>(&extent.value());
  return number != nullptr && *number == -1;
}

/// `shape` with its first -1 worked out, as in NumPy, and proved to fit `tensor`.
std::vector<Expr> fitting_shape(const Tensor& tensor, Shape shape, const std::string& name) {
  const Count total = count_of(tensor.shape());
  const auto open = std::ranges::find_if(shape, is_minus_one);
  if (open != shape.end()) *open = 1;
  std::vector<Expr> extents = define::make_shape(shape, tensor.dtype(), name);
  if (open == shape.end()) {
    if (equal(total, count_of(extents))) return extents;
  } else if (const std::optional<Count> rest = divide(total, count_of(extents))) {
    *open = extent_of(*rest);
    return define::make_shape(shape, tensor.dtype(), name);
  } else {
    extents[open - shape.begin()] = ir::make_int(ir::int32(), -1);
  }
  const bool constant = total.unknowns.empty() && count_of(extents).unknowns.empty();
  throw DefinitionError(fmt::format(
      "reshape of {} from {} to {}: the numbers of elements {}.", tensor.name(),
      define::print_shape(tensor.shape()), define::print_shape(extents),
      constant ? "differ"
               : "may differ. Use the same vars on both sides, and declare multiple_of on one that "
                 "is divided"));
}

/// Appends the indices into the axes `from` of the element that `axes` pick in the axes `to`.
void map_group(std::span<const Expr> from, std::span<const Expr> to, std::span<const Expr> axes,
               std::vector<Operand>& indices) {
  if (from.size() == 1 && to.size() == 1) {
    indices.emplace_back(axes[0]);
    return;
  }
  // The position may pass 2^31, so it has the index type.
  Expr position = ir::make_index(0);
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    const Expr step = axes[axis].astype(ir::index_type());
    position = axis == 0 ? step : position * define::host_index(to[axis]) + step;
  }
  std::vector<Expr> digits(from.size());
  for (std::size_t axis = from.size(); axis-- > 0;) {
    const Expr extent = define::host_index(from[axis]);
    digits[axis] = axis == 0 ? position : position % extent;
    position = floordiv(position, extent);
  }
  indices.insert(indices.end(), digits.begin(), digits.end());
}

std::vector<Operand> source_indices(std::span<const Expr> from, std::span<const Expr> to,
                                    std::span<const Expr> axes) {
  std::vector<Operand> indices;
  std::size_t from_start = 0;
  std::size_t to_start = 0;
  const auto close_group = [&](std::size_t from_end, std::size_t to_end) {
    map_group(from.first(from_end).subspan(from_start), to.first(to_end).subspan(to_start),
              axes.first(to_end).subspan(to_start), indices);
    from_start = from_end;
    to_start = to_end;
  };
  for (std::size_t from_end = 1; from_end <= from.size(); ++from_end) {
    const Count leading = count_of(from.first(from_end));
    for (std::size_t to_end = to_start + 1; to_end <= to.size(); ++to_end) {
      if (!equal(leading, count_of(to.first(to_end)))) continue;
      close_group(from_end, to_end);
      break;
    }
  }
  close_group(from.size(), to.size());
  return indices;
}

}  // namespace

Tensor reshape(const Tensor& tensor, const Shape& shape) {
  const std::string_view suffix = ".reshaped";
  const std::string name =
      tensor.name().ends_with(suffix) ? tensor.name() : tensor.name() + std::string(suffix);
  const std::vector<Expr> extents = fitting_shape(tensor, shape, name);
  const auto element = [&](const Indices& axes) -> Operand {
    if (count_of(extents).factor == 0) return ir::make_bits(tensor.dtype(), 0);
    return tensor.at(source_indices(tensor.shape(), extents, axes));
  };
  return compute({extents.begin(), extents.end()}, element, name);
}

}  // namespace lanewise
