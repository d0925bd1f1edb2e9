#include "blocks/decoding.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "blocks/exact.h"
#include "blocks/planes.h"
#include "define/extent.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise::blocks {
namespace {

using ir::Op;

/// Copies of a declaration's tensors, whose float arithmetic no driver may alter.
class Copier {
 public:
  explicit Copier(std::string prefix) : prefix_(std::move(prefix)) {}

  /// The tensors that it reads have been copied or kept.
  Tensor copy(const Tensor& tensor, std::shared_ptr<const ir::Decoding> decoding) {
    ir::TensorNode node = *tensor.get();
    node.name = prefix_ + node.name;
    if (auto* stage = std::get_if<ir::Compute>(&node.definition)) {
      stage->body = with_exact_arithmetic(ir::rewrite(stage->body, [&](const Expr& part) {
        if (part->op != Op::Read) return part;
        return ir::make_read(copies_.at(part->tensor.get()), part->operands);
      }));
      stage->decoding = std::move(decoding);
    }
    return copies_[tensor.get()] = ir::make_tensor(std::move(node));
  }

  void keep(const Tensor& tensor) { copies_[tensor.get()] = tensor; }
  const Tensor& copy_of(const Tensor& tensor) const { return copies_.at(tensor.get()); }

 private:
  std::string prefix_;
  std::unordered_map<const ir::TensorNode*, Tensor> copies_;
};

/// The least multiple of all the constants that divide `axis` in `body`.
std::int64_t block_along(const Expr& axis, const Expr& body) {
  std::int64_t block = 1;
  ir::visit(body, [&](const Expr& node) {
    const bool divides = node->op == Op::FloorDiv || node->op == Op::FloorMod;
    if (!divides || !ir::same(node->operands[0], axis) || block > INT32_MAX) return;
    block = std::lcm(block, std::max<std::int64_t>(ir::as_int(node->operands[1]).value_or(1), 1));
  });
  return block;
}

/// Whether `factor` uses `column` only to count runs of that length. With 0, it must not use it.
bool is_shared(const Expr& factor, const Expr& column, std::int64_t run) {
  const Expr rest = ir::rewrite(factor, [&](const Expr& node) {
    const bool counts = run > 0 && node->op == Op::FloorDiv &&
                        ir::same(node->operands[0], column) &&
                        ir::as_int(node->operands[1]).value_or(1) % run == 0;
    return counts ? node->operands[1] : node;
  });
  return !ir::uses(rest, column);
}

/// The declaration's matrix over storage of its own, which goes into `decoding`.
Tensor declared_matrix(const Format& format, const Expr& rows, const Expr& columns,
                       const std::string& name, ir::Decoding& decoding) {
  const auto require = [&](bool holds, std::string_view flaw) {
    if (!holds) throw DefinitionError(fmt::format("The block format {}: {}.", format.name(), flaw));
  };
  const Tensor matrix = format.record->declared.decode(rows, columns, format.options());
  require(matrix.defined() && std::holds_alternative<ir::Compute>(matrix->definition) &&
              std::ranges::equal(matrix.shape(), std::vector{rows, columns}, ir::same),
          "decode must give a tensor from compute, with the shape (rows, columns)");
  require(matrix.dtype() == ir::float32(),
          fmt::format("decode gives {}. Convert it to float32 with astype", matrix.dtype().name()));
  const auto has_own_var = [&](const Expr& extent) {
    return ir::contains(extent, [&](const Expr& node) {
      return node->op == Op::Var && !ir::uses(rows, node) && !ir::uses(columns, node);
    });
  };
  Copier copier(name + ".");
  for (const Tensor& tensor : ir::in_dependency_order({matrix})) {
    const Tensor copy = copier.copy(tensor, std::make_shared<const ir::Decoding>());
    if (std::holds_alternative<ir::Placeholder>(tensor->definition)) {
      require(decoding.storage.emplace(tensor.name(), copy).second,
              fmt::format("two stored tensors are called {}. Rename one", tensor.name()));
      require(!std::ranges::any_of(tensor.shape(), has_own_var),
              fmt::format("the shape of {} uses a var. Build it from rows, columns and options",
                          tensor.name()));
      continue;
    }
    const auto* stage = std::get_if<ir::Compute>(&tensor->definition);
    const auto reduces = [](const Expr& node) { return node->op == Op::Reduce; };
    require(stage != nullptr && !ir::contains(stage->body, reduces),
            "decode may use only placeholder, compute and reshape, and no reduction");
  }
  require(!decoding.storage.empty(), "decode reads nothing that is stored");
  return copier.copy_of(matrix);
}

void check_blocks(const ir::Decoding& decoding, const Tensor& matrix, const std::string& name) {
  const std::int64_t rows = ir::as_int(matrix.shape()[0]).value_or(0);
  const std::int64_t columns = ir::as_int(matrix.shape()[1]).value_or(0);
  if (columns % decoding.block_columns != 0) {
    throw DefinitionError(fmt::format(
        "A row of {} has {} elements, which is no whole number of {}'s blocks of {}. Check that "
        "the shape is (rows, columns). If so, pad the rows or use a format with smaller blocks.",
        name, columns, decoding.format, decoding.block_columns));
  }
  if (rows % decoding.block_rows != 0) {
    throw DefinitionError(
        fmt::format("{} has {} rows, and {} packs them by {}. Pad it to a multiple of that.", name,
                    rows, decoding.format, decoding.block_rows));
  }
}

/// `matrix` as the placeholder that users see.
Tensor with_shape(const Tensor& matrix, const std::vector<Expr>& shape, const std::string& name,
                  const ir::Decoding& decoding) {
  const Tensor shaped = shape.size() == 2 ? matrix : reshape(matrix, {shape.begin(), shape.end()});
  ir::TensorNode node = *shaped.get();
  node.name = name;
  std::get<ir::Compute>(node.definition).decoding = std::make_shared<const ir::Decoding>(decoding);
  return ir::make_tensor(std::move(node));
}

}  // namespace

Tensor define_decoding(const Format& format, const Shape& shape, const std::string& name,
                       bool repacked) {
  const std::vector<Expr> extents = define::make_shape(shape, ir::float32(), name);
  if (extents.empty()) {
    throw DefinitionError(
        fmt::format("{} has no axis for the blocks of {} to lie along. Give it the shape (rows, "
                    "columns).",
                    name, format.name()));
  }
  Expr rows = extents.size() > 1 ? extents[0] : constant(1, ir::int32());
  for (std::size_t axis = 1; axis + 1 < extents.size(); ++axis) {
    const auto [first, second] = std::pair(ir::as_int(rows), ir::as_int(extents[axis]));
    rows = define::make_bound(first && second ? Operand(*first * *second) : rows * extents[axis],
                              "The number of rows of " + name);
  }
  ir::Decoding decoding;
  decoding.format = format.name();
  const Tensor matrix = declared_matrix(format, rows, extents.back(), name, decoding);
  const auto& stage = std::get<ir::Compute>(matrix->definition);
  decoding.block_rows = block_along(stage.axes[0], stage.body);
  decoding.block_columns = block_along(stage.axes[1], stage.body);
  check_blocks(decoding, matrix, name);
  Tensor source = with_shape(matrix, extents, name, decoding);
  if (!repacked) return source;

  Planes planes = derive_planes(matrix, decoding.block_columns, name);
  decoding.storage = std::move(planes.stored);
  decoding.contents = std::move(planes.contents);
  decoding.source = std::move(source);
  return with_shape(planes.matrix, extents, name, decoding);
}

Expr rounded_weight(const Tensor& weights, const Expr& row, const Expr& column, DType type,
                    std::int64_t run) {
  const auto rounded = [&](const Expr& value) { return value.astype(type).astype(ir::float32()); };
  const auto& stage = std::get<ir::Compute>(weights->definition);
  const Expr& body = stage.body;
  for (int side = 0; side < 2 && (body->op == Op::Mul || body->op == Op::MulRn); ++side) {
    if (!is_shared(body->operands[side], stage.axes[1], run)) continue;
    // Without its scale, a weight of ordinary size may overflow or vanish.
    if (!is_in_range(body->operands[1 - side], type)) continue;
    return ir::substitute(body->operands[side] * rounded(body->operands[1 - side]),
                          {{stage.axes[0], row}, {stage.axes[1], column}});
  }
  return rounded(weights(row, column));
}

bool is_nibble(const Expr& value, const Expr& column) {
  std::vector<int> code_bits;
  bool has_table = false;
  ir::visit(value, [&](const Expr& node) {
    has_table = has_table || node->op == Op::Lookup;
    if (node->op == Op::Read && !node->operands.empty() &&
        ir::same(node->operands.back(), column)) {
      code_bits.push_back(node->type.bits());
    }
  });
  return !has_table && code_bits.size() == 1 && code_bits[0] <= 4;
}

bool scales_nibbles(const Tensor& weights) {
  const auto& stage = std::get<ir::Compute>(weights->definition);
  return (stage.body->op == Op::Mul || stage.body->op == Op::MulRn) &&
         is_nibble(stage.body, stage.axes[1]);
}

NamedTensors define_encoding(const Format& format, const Tensor& x) {
  NamedTensors stored = format.record->declared.encode(x, format.options());
  const auto tensors = std::views::values(stored);
  for (const Tensor& tensor : tensors) tensor.name();  // Refuses an empty one.
  Copier copier("");
  for (const Tensor& tensor : ir::in_dependency_order({tensors.begin(), tensors.end()})) {
    if (std::holds_alternative<ir::Compute>(tensor->definition)) {
      copier.copy(tensor, nullptr);
    } else if (std::holds_alternative<ir::Placeholder>(tensor->definition)) {
      copier.keep(tensor);
    } else {
      throw DefinitionError(fmt::format(
          "The block format {}: encode may use only compute and reshape.", format.name()));
    }
  }
  for (Tensor& tensor : tensors) tensor = copier.copy_of(tensor);
  return stored;
}

}  // namespace lanewise::blocks
