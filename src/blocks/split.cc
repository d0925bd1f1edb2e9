// Weights that are too large for one binding, as several matrices of fewer rows. The format's own
// definition, at both sizes, shows along which axis of each stored tensor the rows lie.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>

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

/// Whether `matrix` picks the place along `axis` of `stored` by the column too.
bool mixes_columns(const Tensor& matrix, const Tensor& stored, std::size_t axis) {
  const auto& stage = std::get<ir::Compute>(matrix->definition);
  return ir::contains(stage.body, [&](const Expr& node) {
    return node->op == ir::Op::Read && node->tensor == stored &&
           ir::uses(node->operands[axis], stage.axes[1]);
  });
}

/// The stored tensor `name` of `part`, which starts at row `first` of `whole`.
Array slice(const Array& array, const std::string& name, const Tensor& whole, const Tensor& part,
            std::int64_t first) {
  const Tensor& large = ir::decoding_of(whole)->storage.at(name);
  const Tensor& small = ir::decoding_of(part)->storage.at(name);
  const auto differs = std::ranges::mismatch(large.shape(), small.shape(), ir::same).in1;
  if (differs == large.shape().end()) return array;
  const std::size_t axis = differs - large.shape().begin();
  const std::int64_t rows = *ir::as_int(whole.shape()[0]);
  const std::int64_t stride = bits_from(large, axis);
  const std::int64_t taken = bits_from(small, axis);
  const auto scaled = [&](std::int64_t count) { return static_cast<__int128>(stride) * count; };
  if (bits_from(large, axis + 1) != bits_from(small, axis + 1) ||
      mixes_columns(whole, large, axis) ||
      scaled(*ir::as_int(part.shape()[0])) != static_cast<__int128>(taken) * rows ||
      scaled(first) % (rows * 8) != 0 || (stride | taken) % 8 != 0) {
    throw ArgumentError(fmt::format(
        "The weights are too large for one binding, and {} of {} cannot be cut between rows. Make "
        "several matrices of fewer rows.",
        name, ir::decoding_of(whole)->format));
  }
  const auto start = static_cast<std::int64_t>(scaled(first) / rows);
  const std::int64_t runs = bits_from(large, 0) / stride;
  const Array result = Array::empty("uint8", {runs * taken / 8}, Device::host());
  for (std::int64_t run = 0; run < runs; ++run) {
    std::memcpy(static_cast<std::byte*>(result.data()) + run * taken / 8,
                static_cast<const std::byte*>(array.data()) + (run * stride + start) / 8,
                taken / 8);
  }
  Array::Shape shape = array.shape();
  shape[axis] = *ir::as_int(small.shape()[axis]);
  return result.view(array.type(), shape);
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
    NamedArrays arrays = on_host;
    for (auto& [name, array] : arrays) array = slice(array, name, repacked.source, part, first);
    parts.emplace_back(std::make_shared<Weights>(std::move(own), std::move(arrays)));
  }
  return parts;
}

}  // namespace lanewise::blocks
