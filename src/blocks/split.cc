// Weights that are too large for one binding, as several matrices of fewer rows. The format's own
// definition, at both sizes, shows along which axis of each stored tensor the rows lie, and whether
// a part that is cut there still decodes to its rows of the whole.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "arith/analyzer.h"
#include "blocks/decoding.h"
#include "blocks/weights.h"
#include "ir/rewrite.h"
#include "ir/sizes.h"
#include "lanewise/error.h"
#include "runtime/backend.h"

namespace lanewise::blocks {
namespace {

/// Parts of a multiple of this many rows fill whole tiles.
constexpr std::int64_t kTileRows = 256;

/// The bits of the axes from `first` on.
std::int64_t bits_from(const Tensor& tensor, std::size_t first) {
  std::int64_t bits = tensor.dtype().total_bits();
  for (const Expr& extent : tensor.shape() | std::views::drop(first)) bits *= *ir::as_int(extent);
  return bits;
}

[[noreturn]] void refuse_cut(const Tensor& whole, std::string_view flaw) {
  throw ArgumentError(fmt::format(
      "The weights are too large for one binding, and {} cannot be cut between rows: {}. Make "
      "several matrices of fewer rows.",
      ir::decoding_of(whole)->format, flaw));
}

/// Where a part's stored tensor lies in that of the whole.
struct Cut {
  Tensor large;
  std::size_t axis = 0;
  std::int64_t start = 0;
};
/// By the part's tensor.
using Cuts = std::unordered_map<const ir::TensorNode*, Cut>;

/// For `part`, which starts at row `first` of `whole`.
Cuts find_cuts(const Tensor& whole, const Tensor& part, std::int64_t first) {
  const __int128 rows = *ir::as_int(whole.shape()[0]);
  const __int128 own_rows = *ir::as_int(part.shape()[0]);
  Cuts cuts;
  for (const auto& [name, small] : ir::decoding_of(part)->storage) {
    const Tensor& large = ir::decoding_of(whole)->storage.at(name);
    Cut& cut = cuts[small.get()] = {large};
    const auto differs = std::ranges::mismatch(large.shape(), small.shape(), ir::same).in1;
    if (differs == large.shape().end()) continue;
    cut.axis = differs - large.shape().begin();
    const __int128 extent = *ir::as_int(*differs);
    cut.start = static_cast<std::int64_t>(extent * first / rows);
    const std::int64_t step = bits_from(large, cut.axis + 1);
    if (step != bits_from(small, cut.axis + 1) ||
        extent * own_rows != *ir::as_int(small.shape()[cut.axis]) * rows ||
        (cut.start * step | bits_from(large, cut.axis) | bits_from(small, cut.axis)) % 8 != 0) {
      refuse_cut(whole, fmt::format("no axis of {} has whole bytes for each part", name));
    }
  }
  return cuts;
}

/// The bytes of `small`, from those of `cut.large`. Both are on the host.
Array slice(const Array& array, const Cut& cut, const Tensor& small) {
  if (std::ranges::equal(cut.large.shape(), small.shape(), ir::same)) return array;
  const std::int64_t stride = bits_from(cut.large, cut.axis) / 8;
  const std::int64_t taken = bits_from(small, cut.axis) / 8;
  const std::int64_t start = cut.start * bits_from(small, cut.axis + 1) / 8;
  Array::Shape shape = array.shape();
  shape[cut.axis] = *ir::as_int(small.shape()[cut.axis]);
  const Array result = Array::empty(array.type(), shape, Device::host());
  for (std::int64_t run = 0; run * taken < bits_from(small, 0) / 8; ++run) {
    std::memcpy(static_cast<std::byte*>(result.data()) + run * taken,
                static_cast<const std::byte*>(array.data()) + run * stride + start, taken);
  }
  return result;
}

/// An element of `matrix`, as an expression that reads stored tensors only.
Expr element_of(const Tensor& matrix, const Expr& row, const Expr& column) {
  std::unordered_map<const ir::TensorNode*, Expr> bodies;
  const auto inlined = [&](const Expr& node) {
    if (!bodies.contains(node->tensor.get())) return node;
    ir::ExprMap<Expr> position;
    for (const Expr& axis : std::get<ir::Compute>(node->tensor->definition).axes) {
      position.emplace(axis, node->operands[position.size()].astype(ir::int32()));
    }
    return ir::substitute(bodies.at(node->tensor.get()), position);
  };
  for (const Tensor& tensor : ir::in_dependency_order({matrix})) {
    if (const auto* stage = std::get_if<ir::Compute>(&tensor->definition)) {
      bodies.emplace(tensor.get(), ir::rewrite(stage->body, inlined));
    }
  }
  return inlined(ir::make_read(matrix, {row, column}));
}

/// Whether each row of `part` is proved to be that of `whole`, counted from `first`.
bool decodes_alike(const Tensor& whole, const Tensor& part, std::int64_t first, const Cuts& cuts) {
  arith::Analyzer analyzer;
  const auto as_index = [&](const Expr& value) {
    return analyzer.simplify(value.astype(ir::index_type()));
  };
  // Only indices have a normal form, so every integer passes through one.
  const auto normal = [&](const Expr& node) {
    if (node->op != ir::Op::Read) {
      const bool is_integer = node->type.is_integer() && !node->type.is_vector();
      return is_integer ? as_index(node).astype(node->type) : node;
    }
    const auto found = cuts.find(node->tensor.get());
    const Cut cut = found != cuts.end() ? found->second : Cut{node->tensor};
    std::vector<Expr> index;
    for (const Expr& entry : node->operands) {
      index.push_back(as_index(as_index(entry) + (index.size() == cut.axis ? cut.start : 0)));
    }
    return ir::make_read(cut.large, std::move(index));
  };
  const Expr row = ir::make_counter("row", as_index(part.shape()[0]));
  const Expr column = ir::make_counter("column", as_index(part.shape()[1]));
  return ir::same(ir::rewrite(element_of(part, row, column), normal),
                  ir::rewrite(element_of(whole, row + first, column), normal));
}

}  // namespace

std::int64_t rows_at_once(std::int64_t rows, std::int64_t step, std::int64_t row_bytes,
                          const Target& target) {
  if (is_bindable(rows * row_bytes, target)) return rows;
  const runtime::Capabilities& device = target.capabilities();
  const std::int64_t most = (device.limits.buffer_bytes - device.padding_bytes) / row_bytes;
  if (most >= kTileRows && kTileRows % step == 0) step = kTileRows;
  if (most < step) {
    throw ArgumentError(
        fmt::format("{} rows take {} bytes, and {} binds at most {}. Use shorter rows.", step,
                    step * row_bytes, target.name(), device.limits.buffer_bytes));
  }
  const std::int64_t parts = ir::parts_of(rows, most / step * step);
  return ir::parts_of(rows, parts * step) * step;
}

std::vector<Quantized> split_rows(const Quantized& whole, std::int64_t other_bytes) {
  const Description& description = whole.weights().description();
  const std::int64_t rows = description.rows();
  const std::int64_t columns = description.shape.back();
  if (rows == 0) return {};
  const Format format = find_format(description.format);
  const Tensor planes = define_decoding(format, {rows, columns}, "w", true);
  const ir::Decoding& repacked = *ir::decoding_of(planes);
  std::int64_t row_bytes = other_bytes;
  for (const ir::Decoding* decoding : {&repacked, ir::decoding_of(repacked.source)}) {
    for (const Tensor& stored : std::views::values(decoding->storage)) {
      row_bytes = std::max(row_bytes, ir::parts_of(bits_from(stored, 0), rows * 8));
    }
  }
  // Eight rows of any type are whole bytes.
  const std::int64_t step = std::lcm(repacked.block_rows, 8);
  const std::int64_t each = rows_at_once(rows, step, row_bytes, description.target);
  if (each == rows) return {};

  NamedArrays on_host = whole.weights().arrays();
  if (!on_host.begin()->second.device().is_host()) on_host = whole.arrays();
  std::vector<Quantized> parts;
  for (std::int64_t first = 0; first < rows; first += each) {
    Description own = description;
    own.shape = {std::min(each, rows - first), columns};
    const Tensor part = define_decoding(format, {own.shape[0], columns}, "w", false);
    const Cuts cuts = find_cuts(repacked.source, part, first);
    if (!decodes_alike(repacked.source, part, first, cuts)) {
      refuse_cut(part, "a row's values depend on where it lies in the matrix");
    }
    NamedArrays arrays;
    for (const auto& [name, small] : ir::decoding_of(part)->storage) {
      arrays.emplace(name, slice(on_host.at(name), cuts.at(small.get()), small));
    }
    parts.emplace_back(std::make_shared<Weights>(std::move(own), std::move(arrays)));
  }
  return parts;
}

}  // namespace lanewise::blocks
