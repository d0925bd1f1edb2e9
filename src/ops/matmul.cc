#include "ops/matmul.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "lanewise/error.h"
#include "lanewise/ops.h"
#include "ops/cache.h"

namespace lanewise::ops {
namespace {

/// In a shape, the extent that each call gives.
constexpr std::int64_t kAnyExtent = -1;

template <typename Axes>
Axes in_memory_order(const Factor& factor, Axes axes) {
  if (factor.is_turned) std::swap(axes.end()[-2], axes.end()[-1]);
  return axes;
}

DType total_type(DType a, DType b) {
  const bool is_wide = std::max(a.bits(), b.bits()) == 64;
  if (a.is_float() || b.is_float()) return is_wide ? "float64" : "float32";
  return is_wide ? "int64" : "int32";
}

/// Both factors have two axes or more, and `batch` is their leading axes, broadcast.
Kernel build_product(const Factor& a, const Factor& b, const Array::Shape& batch, DType out_dtype,
                     Device device) {
  const Expr m = var("m");
  const auto with_m = [&](const Array::Shape& extents) {
    Shape shape;
    for (const std::int64_t extent : extents) {
      shape.push_back(extent == kAnyExtent ? Operand(m) : Operand(extent));
    }
    return shape;
  };
  const Tensor left = placeholder(with_m(in_memory_order(a, a.shape)), a.dtype, "a");
  const Tensor right = placeholder(with_m(in_memory_order(b, b.shape)), b.dtype, "b");
  const Expr k = reduce_axis(a.shape.back(), "k");
  const auto element = [&](const Indices& i) {
    const auto read = [&](const Tensor& tensor, const Factor& factor, Expr row, Expr column) {
      std::vector<Operand> index;
      for (std::size_t axis = 0; axis + 2 < factor.shape.size(); ++axis) {
        const Expr& own = i[i.size() - factor.shape.size() + axis];
        index.push_back(factor.shape[axis] == 1 ? Operand(0) : Operand(own));
      }
      index.insert(index.end(), {std::move(row), std::move(column)});
      return tensor.at(in_memory_order(factor, index)).astype(total_type(a.dtype, b.dtype));
    };
    const Expr first = read(left, a, i.end()[-2], k);
    return sum(first * read(right, b, k, i.back()), {k}).astype(out_dtype);
  };
  Array::Shape shape = batch;
  shape.insert(shape.end(), {a.shape.end()[-2], b.shape.back()});
  const Tensor product = compute(with_m(shape), element, "matmul");
  return build(product, {left, right, product}, device);
}

void check_type(DType type, std::string_view name) {
  if (!type.is_vector() && !type.is_bool()) return;
  throw ArgumentError(
      fmt::format("matmul: {} is {}. Use a scalar integer or float type.", name, type.name()));
}

/// The leading axes of the product, or nothing if those of the factors disagree.
std::optional<Array::Shape> broadcast_batch(const Array::Shape& a, const Array::Shape& b) {
  Array::Shape batch(std::max(a.size(), b.size()) - 2, 1);
  for (const Array::Shape* shape : {&a, &b}) {
    for (std::size_t back = 3; back <= shape->size(); ++back) {
      const std::int64_t extent = (*shape)[shape->size() - back];
      std::int64_t& common = batch[batch.size() + 2 - back];
      if (extent == 1) continue;
      if (common != 1 && common != extent) return std::nullopt;
      common = extent;
    }
  }
  return batch;
}

}  // namespace

MatmulCall prepare_matmul(Factor a, Factor b, std::optional<DType> out_dtype) {
  const DType type = out_dtype.value_or(total_type(a.dtype, b.dtype));
  check_type(a.dtype, "a");
  check_type(b.dtype, "b");
  check_type(type, "out_dtype");
  const auto refuse = [of_a = a.shape, of_b = b.shape](std::string_view rule) {
    return ArgumentError(fmt::format("matmul: a has the shape ({}) and b has ({}). {}",
                                     fmt::join(of_a, ", "), fmt::join(of_b, ", "), rule));
  };
  if (a.shape.empty() || b.shape.empty()) throw refuse("Each needs an axis at least.");
  const bool has_rows = a.shape.size() > 1;
  const bool has_columns = b.shape.size() > 1;
  if (!has_rows) a.shape.insert(a.shape.begin(), 1);
  if (!has_columns) {
    b.shape.push_back(1);
    b.is_turned = true;
  }
  if (a.shape.back() != b.shape.end()[-2]) {
    throw refuse("A row of a must be as long as a column of b.");
  }
  std::optional<Array::Shape> batch = broadcast_batch(a.shape, b.shape);
  if (!batch) throw refuse("Their leading axes must be equal, or 1.");
  Array::Shape result = *batch;
  if (has_rows) result.push_back(a.shape.end()[-2]);
  if (has_columns) result.push_back(b.shape.back());

  if (b.shape.size() == 2 && !a.is_turned) {
    // Every row meets the same b, so they all make one tall matrix.
    a.shape = {
        std::accumulate(a.shape.begin(), a.shape.end() - 1, std::int64_t{1}, std::multiplies{}),
        a.shape.back()};
    batch->clear();
  }
  Array::Shape shape_of_a = in_memory_order(a, a.shape);
  // A single row gets a kernel of its own, as tiles would mostly multiply padding.
  if (std::int64_t& m = a.shape.end()[-2]; m != 1) m = kAnyExtent;
  const Device device = !a.device.is_host()   ? a.device
                        : !b.device.is_host() ? b.device
                                              : Device::best();
  const std::string key =
      fmt::format("{} {} {} {} {} {} {} {}", a.dtype.name(), a.shape, a.is_turned, b.dtype.name(),
                  b.shape, b.is_turned, type.name(), device.label());
  return {cached(key, [&] { return build_product(a, b, *batch, type, device); }),
          std::move(shape_of_a), in_memory_order(b, b.shape), std::move(result)};
}

Array matmul(const Array& a, const Array& b, std::optional<DType> out_dtype, Stream stream) {
  const MatmulCall call = prepare_matmul({a.dtype(), a.shape(), a.device()},
                                         {b.dtype(), b.shape(), b.device()}, out_dtype);
  const Array product =
      call.kernel({a.view(a.type(), call.a), b.view(b.type(), call.b)}, stream)[0];
  return product.view(product.type(), call.result);
}

}  // namespace lanewise::ops
