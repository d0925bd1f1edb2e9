#include "define/extent.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <limits>

#include "define/operand.h"
#include "ir/definition.h"
#include "ir/evaluate.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise::define {
namespace {

using ir::Op;
using Int32 = std::numeric_limits<std::int32_t>;

bool is_scalar_integer(DType type) { return type.is_integer() && !type.is_vector(); }
bool fits_int32(DType type) { return type.bits() < 32 || type == ir::int32(); }

/// The host's integers never wrap, so types in which small values do wrap are left out.
bool host_computes(const Expr& node) {
  static constexpr std::array kArithmetic = {Op::Add, Op::Sub,      Op::Mul,
                                             Op::Neg, Op::FloorDiv, Op::FloorMod};
  static constexpr std::array kChoices = {Op::Const, Op::Min, Op::Max, Op::Where,
                                          Op::Eq,    Op::Ne,  Op::Lt,  Op::Le};
  const Op op = node->op;
  const DType type = node->type;
  if (type.is_float() || type.is_vector()) return false;
  if (op == Op::Var) return has_role(node, ir::Role::Extent) || has_role(node, ir::Role::Scalar);
  if (op == Op::And || op == Op::Or || op == Op::Not) return type.is_bool();
  if (op == Op::Cast || std::ranges::count(kArithmetic, op) > 0) {
    return type.is_signed_integer() && type.bits() >= 32;
  }
  return std::ranges::count(kChoices, op) > 0;
}

void check_host(const Expr& bound, std::string_view what) {
  // A launch plan holds each formula as a tree, so a shared part counts at each use.
  ir::ExprMap<int> sizes;
  ir::visit(bound, [&](const Expr& node) {
    if (!host_computes(node)) {
      throw DefinitionError(fmt::format(
          "{} must be known before the kernel starts, but holds {}. Build it from integers, var "
          "and scalar with + - * // %, minimum, maximum and where, in int32 or int64.",
          what, ir::print_briefly(node)));
    }
    int size = 1;
    for (const Expr& operand : node->operands) size += sizes[operand];
    if (size > ir::kMaxExtentSize) {
      throw DefinitionError(fmt::format(
          "{} has more than {} terms. Compute it yourself, and pass it as a var or a scalar.", what,
          ir::kMaxExtentSize));
    }
    sizes[node] = size;
  });
}

void check_count(const std::vector<Expr>& shape, DType type, std::string_view name) {
  double count = type.lanes();
  for (const Expr& extent : shape) {
    count *= static_cast<double>(std::max<std::int64_t>(ir::as_int(extent).value_or(1), 1));
  }
  if (count > static_cast<double>(std::int64_t{1} << ir::kMaxElementsLog2)) {
    throw DefinitionError(fmt::format("The shape {} of {} has more than 2^{} elements. Shrink it.",
                                      print_shape(shape), name, ir::kMaxElementsLog2));
  }
}

/// A number stays whole here, so that a message can show one that int32 cannot hold.
Expr integer_of(const Operand& value, std::string_view what) {
  const bool is_signed = std::holds_alternative<std::int64_t>(value.value());
  const bool is_number = is_signed || std::holds_alternative<std::uint64_t>(value.value());
  Expr expr = is_number ? typed(value, ir::integer(64, is_signed)) : value.expr();
  if (!is_scalar_integer(expr->type)) {
    throw DefinitionError(fmt::format("{} must be a scalar integer, but {} is {}.", what,
                                      ir::print_briefly(expr), expr->type.name()));
  }
  return expr;
}

/// Whether the integer constant lies in [low, high].
bool lies_in(const Expr& constant, std::int64_t low, std::int64_t high) {
  const std::int64_t value = *ir::as_int(constant);
  return low <= value && value <= high && (value >= 0 || constant->type.is_signed_integer());
}

std::string digits_of(const Expr& constant) {
  return constant->type.is_signed_integer() ? fmt::to_string(*ir::as_int(constant))
                                            : fmt::to_string(constant->immediate);
}

Expr clamp_to_int32(const Expr& value) {
  if (fits_int32(value->type)) return value.astype(ir::int32());
  const Expr capped = minimum(value, Int32::max());
  return (value->type.is_signed_integer() ? maximum(capped, Int32::min()) : capped)
      .astype(ir::int32());
}

}  // namespace

Expr make_bound(const Operand& value, std::string_view what) {
  const Expr bound = ir::rewrite(integer_of(value, what), ir::fold);
  if (bound->op != Op::Const) {
    check_host(bound, what);
    return clamp_to_int32(bound);
  }
  if (!lies_in(bound, Int32::min(), Int32::max())) {
    throw DefinitionError(fmt::format("{} is {}, but must fit int32: extents are below 2^31.", what,
                                      digits_of(bound)));
  }
  return ir::make_int(ir::int32(), *ir::as_int(bound));
}

Expr at_least_zero(const Expr& bound) {
  return has_role(bound, ir::Role::Extent) ? bound : ir::fold(maximum(bound, 0));
}

std::vector<Expr> make_shape(const Shape& shape, DType type, std::string_view name) {
  check_lanes(type);
  if (shape.size() > ir::kMaxRank) {
    throw DefinitionError(fmt::format("{} has {} axes, and the limit is {}. Merge some of them.",
                                      name, shape.size(), ir::kMaxRank));
  }
  std::vector<Expr> extents;
  for (const Operand& entry : shape) {
    const std::string what = fmt::format("The extent of axis {} of {}", extents.size(), name);
    const Expr& extent = extents.emplace_back(make_bound(entry, what));
    if (ir::as_int(extent).value_or(0) < 0) {
      throw DefinitionError(fmt::format("{} is {}, but cannot be negative.", what, extent.str()));
    }
    if (ir::contains(extent, [](const Expr& node) { return has_role(node, ir::Role::Scalar); })) {
      throw DefinitionError(fmt::format("{} is {}, but a shape cannot use a scalar. Use a var.",
                                        what, ir::print_briefly(extent)));
    }
  }
  check_count(extents, type, name);
  return extents;
}

std::string print_shape(const std::vector<Expr>& shape) {
  std::vector<std::string> extents(shape.size());
  std::ranges::transform(shape, extents.begin(), ir::print_briefly);
  return fmt::format("({}{})", fmt::join(extents, ", "), shape.size() == 1 ? "," : "");
}

Expr make_count(const Operand& value, std::string_view what) {
  const Expr count = integer_of(value, what);
  if (count->op == Op::Const) return host_index(make_bound(count, what));
  return clamp_to_int32(count).astype(ir::index_type());
}

Expr host_index(const Expr& host) {
  return ir::rewrite(host, [](const Expr& node) {
    if (node->type.is_bool()) return node;
    const Expr& value = node->op == Op::Cast ? node->operands[0] : node;
    return ir::fold(value.astype(ir::index_type()));
  });
}

std::vector<Expr> make_indices(const std::vector<Operand>& indices, const std::vector<Expr>& shape,
                               std::string_view name, int lanes) {
  if (indices.size() != shape.size()) {
    throw DefinitionError(
        fmt::format("{} has the shape {} and takes one index for each axis, but got {}.", name,
                    print_shape(shape), indices.size()));
  }
  std::vector<Expr> result;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string what = fmt::format("The index on axis {} of {}", axis, name);
    Expr index = integer_of(indices[axis], what);
    if (index->op == Op::Const) {
      const int reach = axis + 1 == shape.size() ? lanes : 1;
      if (!lies_in(index, 0, ir::as_int(shape[axis]).value_or(Int32::max()) - reach)) {
        throw DefinitionError(fmt::format(
            "{} is {}{}, which is out of bounds for the shape {}. Indices count up from 0.", what,
            digits_of(index), reach > 1 ? fmt::format(" with {} lanes", reach) : "",
            print_shape(shape)));
      }
      index = ir::make_int(ir::int32(), *ir::as_int(index));
    }
    result.push_back(index);
  }
  return result;
}

Expr is_inside(const Expr& index, const Expr& extent) {
  const Expr value = fits_int32(index->type) ? index.astype(ir::index_type()) : index;
  if (value->type.is_signed_integer()) return (0 <= value) & (value < extent.astype(value->type));
  return value < ir::fold(maximum(extent, 0)).astype(value->type);
}

}  // namespace lanewise::define
