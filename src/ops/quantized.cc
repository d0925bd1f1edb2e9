// The ready kernels on block formats: building each once, and cutting what is too large for one.
#include "ops/quantized.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "blocks/decoding.h"
#include "blocks/weights.h"
#include "lanewise/error.h"
#include "lanewise/ops.h"
#include "ops/cache.h"
#include "ops/linear.h"

namespace lanewise::ops {
namespace {

constexpr std::int64_t kFloatBytes = 4;

std::string key_of(const Target& target) {
  return fmt::format("{} {} {}", target.name(), target.features(), target.limits());
}

std::int64_t rows_of(const Array::Shape& shape) {
  return std::accumulate(shape.begin(), shape.end() - 1, std::int64_t{1}, std::multiplies());
}

const blocks::Description& describe(const Quantized& w, std::string_view operation) {
  if (!w.repacked()) return w.weights().description();
  throw ArgumentError(fmt::format(
      "{}: these weights are repacked for one kernel. Pass those from quantized.", operation));
}

std::span<std::byte> bytes_of(const Array& on_host) {
  return {static_cast<std::byte*>(on_host.data()), on_host.nbytes()};
}

Array decode(const Quantized& w) {
  const blocks::Description& it = w.weights().description();
  const std::string key =
      fmt::format("dequantize {} {} {}", it.format, it.shape, key_of(it.target));
  const Kernel kernel = cached(key, [&] {
    const Shape shape(it.shape.begin(), it.shape.end());
    const Tensor weights = placeholder(shape, it.format, "w");
    const auto element = [&](const Indices& i) { return weights.at({i.begin(), i.end()}); };
    const Tensor values = compute(shape, element, "dequantize");
    return build(values, {weights, values}, it.target);
  });
  return kernel({w.weights().borrow()})[0];
}

/// The stored tensors of the matrix `x`, in the order of their names.
NamedArrays encode(const Array& x, const blocks::Format& format, const Target& target) {
  const Expr rows = format.record->elements > 0 ? var("blocks") : constant(x.shape()[0], "int32");
  const Tensor input = placeholder({rows, x.shape()[1]}, DType(x.dtype()), "x");
  const auto widened = [&](const Indices& i) { return input(i[0], i[1]).astype("float32"); };
  const NamedTensors stored =
      blocks::define_encoding(format, compute({rows, x.shape()[1]}, widened, "x.float32"));
  const std::string key = fmt::format("quantize {} {} {} {} {}", format.name(), x.dtype(),
                                      rows.str(), x.shape()[1], key_of(target));
  const Kernel kernel = cached(key, [&] {
    const auto tensors = std::views::values(stored);
    const std::vector<Tensor> outputs(tensors.begin(), tensors.end());
    std::vector<Parameter> parameters = {input};
    parameters.insert(parameters.end(), outputs.begin(), outputs.end());
    return build(outputs, parameters, target);
  });
  const std::vector<Array> results = kernel({x});
  NamedArrays arrays;
  for (const auto& [name, tensor] : stored) arrays.emplace(name, results[arrays.size()]);
  return arrays;
}

/// The bytes of `blocks`, which are on the host and have one block in each row.
std::vector<std::byte> encode_in_parts(const Array& blocks, std::int64_t each,
                                       const blocks::Format& format, const Target& target) {
  const std::int64_t count = blocks.shape()[0];
  const std::size_t block_bytes = blocks.nbytes() / count;
  std::vector<std::byte> bytes;
  for (std::int64_t first = 0; first < count; first += each) {
    const Array part =
        Array::wrap(&bytes_of(blocks)[first * block_bytes], blocks.type(),
                    {std::min(each, count - first), blocks.shape()[1]}, Device::host());
    std::ranges::copy(bytes_of(encode(part, format, target).begin()->second),
                      std::back_inserter(bytes));
  }
  return bytes;
}

std::vector<Product> make_products(LinearForm form, const Quantized& w) {
  const Target& target = w.weights().description().target;
  const auto& parts = w.weights().remembered<std::vector<Quantized>>(
      "parts", [&] { return blocks::split_rows(w); });
  if (!parts.empty()) w.weights().park();
  std::vector<Product> products;
  for (const Quantized& part : parts.empty() ? std::vector{w} : parts) {
    form.rows = part.shape()[0];
    const std::string key =
        fmt::format("linear {} {} {} {} {} {}", form.format, part.shape(), form.batch.value_or(-1),
                    form.dtype.name(), form.int8_activations, key_of(target));
    const Kernel kernel = cached(key, [&] {
      const Linear it = define_linear(form, target);
      return build(it.y, {it.x, it.w, it.y}, target);
    });
    products.push_back({kernel, kernel.repack("w", part)});
    part.weights().park();
  }
  return products;
}

/// Writes `part` over the columns of `whole` from `first` on.
void place(const Array& part, const Array& whole, std::int64_t first, const Target& target,
           Stream stream) {
  const Kernel kernel = cached(fmt::format("place {} {}", part.dtype(), key_of(target)), [&] {
    const Expr rows = var("rows");
    const Expr start = scalar("first", "int32");
    const Tensor from = placeholder({rows, var("columns")}, DType(part.dtype()), "part");
    const Tensor to = placeholder({rows, var("all")}, DType(part.dtype()), "whole");
    const Tensor placed = update(to, {rows, from.shape()[1]}, [&](const Indices& i) {
      return Change{{i[0], start + i[1]}, from(i[0], i[1])};
    });
    return build(placed, {from, to, start}, target);
  });
  kernel({part, whole, first}, stream);
}

}  // namespace

Array dequantize(const Quantized& w) {
  const blocks::Description& it = describe(w, "dequantize");
  const std::int64_t row_bytes = it.shape.back() * kFloatBytes;
  if (blocks::is_bindable(std::max<std::size_t>(it.rows() * row_bytes, w.nbytes()), it.target)) {
    return decode(w);
  }
  const std::vector<Quantized> parts = blocks::split_rows(w, row_bytes);
  if (parts.empty()) return decode(w);
  const Array whole = Array::empty("float32", it.shape, Device::host());
  std::span<std::byte> rest = bytes_of(whole);
  for (const Quantized& part : parts) {
    const Array values = decode(part);
    values.read(rest.first(values.nbytes()));
    rest = rest.subspan(values.nbytes());
  }
  return whole.to(it.device);
}

Quantized quantize(const Array& x, const std::string& format, const std::optional<Target>& target) {
  const Target chosen = target ? *target : x.device().is_host() ? Target() : Target(x.device());
  const Device device = blocks::device_of(chosen);
  try {
    const blocks::Format found = blocks::find_format(format);
    if (!found.record->declared.encode) {
      throw DefinitionError(fmt::format(
          "{} has no encoder. Pass its bytes to quantized, from the tool that makes them.",
          format));
    }
    if (!DType(x.dtype()).is_float()) {
      throw DefinitionError(fmt::format("x is {}. Convert it to a float type.", x.dtype()));
    }
    // This refuses a shape that is no whole number of blocks.
    placeholder({x.shape().begin(), x.shape().end()}, format, "x");
    const int elements = found.record->elements;
    const std::int64_t columns = elements > 0 ? elements : x.shape().back();
    const std::int64_t rows = elements > 0 ? x.size() / elements : rows_of(x.shape());
    const Array matrix = x.view(x.type(), {rows, columns});
    const std::int64_t row_bytes = columns * std::max<std::int64_t>(kFloatBytes, x.type().bits / 8);
    const std::int64_t each =
        elements > 0 ? blocks::rows_at_once(rows, 8, row_bytes, chosen) : rows;
    if (each < rows) {
      const Array on_host = x.device().is_host() ? matrix : matrix.to(Device::host());
      return quantized(encode_in_parts(on_host, each, found, chosen), format, x.shape(), chosen);
    }
    const NamedArrays arrays =
        encode(x.device() == device ? matrix : matrix.to(device), found, chosen);
    try {
      return blocks::adopt(arrays, format, x.shape(), chosen);
    } catch (const ArgumentError& error) {
      throw DefinitionError(fmt::format(
          "{}'s encode must give the tensors that its decode reads. {}", format, error.what()));
    }
  } catch (const DefinitionError& error) {
    throw ArgumentError(fmt::format("quantize: {}", error.what()));
  }
}

LinearCall prepare_linear(DType dtype, const Array::Shape& shape, const Quantized& w,
                          std::optional<DType> activations) {
  const blocks::Description& it = describe(w, "linear");
  if (it.shape.size() != 2 || shape.empty() || shape.back() != it.shape[1]) {
    throw ArgumentError(
        fmt::format("linear: x has the shape ({}) and w has ({}). w must be a matrix, with rows as "
                    "long as x's.",
                    fmt::join(shape, ", "), fmt::join(it.shape, ", ")));
  }
  if (!dtype.is_float() || dtype.is_vector() || (dtype.bits() != 16 && dtype.bits() != 32)) {
    throw ArgumentError(
        fmt::format("linear: x is {}. Convert it to float16, bfloat16 or float32.", dtype.name()));
  }
  if (activations && *activations != "int8") {
    throw ArgumentError(
        fmt::format("linear: activations is {}. Use int8, or leave it out.", activations->name()));
  }
  const std::int64_t rows = rows_of(shape);
  const std::optional<std::int64_t> batch = batch_for(rows);
  const bool is_int8 = activations.has_value();
  const auto& products = w.weights().remembered<std::vector<Product>>(
      fmt::format("{} {} {}", batch.value_or(-1), dtype.name(), is_int8),
      [&] { return make_products({it.format, 0, it.shape[1], batch, dtype, is_int8}, w); });
  Array::Shape result = shape;
  result.back() = it.shape[0];
  return {products, {rows, shape.back()}, std::move(result)};
}

Array linear(const Array& x, const Quantized& w, std::optional<DType> activations, Stream stream) {
  const LinearCall call = prepare_linear(x.dtype(), x.shape(), w, activations);
  const Array given = x.view(x.type(), call.x);
  if (call.products.size() == 1) {
    const auto& [kernel, weights] = call.products[0];
    return kernel({given, weights}, stream)[0].view(x.type(), call.result);
  }
  const Array matrix = x.device().is_host() ? given.to(w.device()) : given;
  const Array whole = Array::empty(x.type(), {call.x[0], w.shape()[0]}, w.device(), stream);
  std::int64_t first = 0;
  for (const auto& [kernel, weights] : call.products) {
    place(kernel({matrix, weights}, stream)[0], whole, first, kernel.target(), stream);
    first += weights.shape()[0];
  }
  return (x.device().is_host() ? whole.to(x.device()) : whole).view(x.type(), call.result);
}

}  // namespace lanewise::ops
