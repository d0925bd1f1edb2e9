#include "ops/linear.h"

#include <algorithm>
#include <numeric>

#include "blocks/decoding.h"
#include "lanewise/formats.h"

namespace lanewise::ops {
namespace {

/// Up to this many rows, each number has a kernel of its own.
constexpr std::int64_t kLargestExactBatch = 16;
/// With fewer rows, a matrix unit would mostly multiply padding.
constexpr std::int64_t kSmallestMatrixBatch = 8;
/// The fewest terms whose total is worth scaling.
constexpr std::int64_t kScaledRun = 32;
/// The activations that share an int8 scale.
constexpr std::int64_t kActivationBlock = 32;

using Element = std::function<Expr(const Expr& row, const Expr& column)>;

/// `x` as float32, after rounding each block to int8 times a scale. Reading it takes two buffers,
/// or one if no more are `spare`.
Element as_int8(const Tensor& x, std::int64_t columns, std::int64_t spare) {
  const std::int64_t block = std::gcd(columns, kActivationBlock);
  const Expr& batch = x.shape()[0];
  const Expr k = reduce_axis(block, "k");
  const auto peak = [&](const Indices& i) {
    return max(abs(x(i[0], i[1] * block + k).astype("float32")), {k}) / 127;
  };
  const Tensor scales = compute({batch, columns / block}, peak, "x.scales", {"m", "block"});
  const auto code = [&](const Indices& i) {
    const Expr scale = scales(i[0], i[1]);
    const Expr value = x(i[0], i[1] * block + i[2]).astype("float32");
    return where(scale > 0, round(value / scale), 0).astype("int8");
  };
  // With a row for each block, one launch makes both.
  const Tensor codes =
      compute({batch, columns / block, block}, code, "x.codes", {"m", "block", "k"});
  Element value = [=](const Expr& m, const Expr& column) {
    const Expr at = floordiv(column, block);
    return codes(m, at, column % block).astype("float32") * scales(m, at);
  };
  if (spare >= 2) return value;
  return compute(
      {batch, columns}, [&](const Indices& i) { return value(i[0], i[1]); }, "x.rounded");
}

bool has(const Target& target, const std::string& feature) {
  return std::ranges::count(target.features(), feature) > 0;
}

/// Matrix units take both factors in one 16-bit type.
bool rounds_weights(const LinearForm& form, const Tensor& w, const Target& target) {
  const bool is_many = form.batch.value_or(kSmallestMatrixBatch) >= kSmallestMatrixBatch;
  return form.dtype.bits() == 16 && !form.int8_activations &&
         (is_many ? has(target, "mma") || has(target, "coopmat")
                  : has(target, "mma") && blocks::scales_nibbles(w));
}

}  // namespace

std::optional<std::int64_t> batch_for(std::int64_t rows) {
  return rows <= kLargestExactBatch ? std::optional(rows) : std::nullopt;
}

Linear define_linear(const LinearForm& form, const Target& target) {
  const Expr batch = form.batch ? constant(*form.batch, "int32") : var("m");
  const Tensor x = placeholder({batch, form.columns}, form.dtype, "x");
  const Tensor w = placeholder({form.rows, form.columns}, form.format, "w", /*repacked=*/true);
  const Element plain = [&](const Expr& m, const Expr& k) { return x(m, k).astype("float32"); };
  const std::int64_t spare =
      target.limits().at("buffers") - std::ssize(ir::decoding_of(w)->storage) - 1;
  const Element activation = form.int8_activations ? as_int8(x, form.columns, spare) : plain;
  const bool rounds = rounds_weights(form, w, target);
  // With few rows, there are fewer totals to scale than weights.
  const bool scales_totals = form.batch && *form.batch <= kLargestExactBatch && has(target, "mma");
  const Expr k = reduce_axis(form.columns, "k");
  const auto element = [&](const Indices& i) {
    const Expr weight =
        rounds ? blocks::rounded_weight(w, i[1], k, form.dtype, scales_totals ? kScaledRun : 0)
               : w(i[1], k);
    return sum(activation(i[0], k) * weight, {k}).astype(form.dtype);
  };
  return {x, w, compute({batch, form.rows}, element, "linear", {"m", "n"})};
}

}  // namespace lanewise::ops
