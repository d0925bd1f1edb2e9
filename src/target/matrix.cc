// The layouts and encodings are those of the PTX manual's sections on mma and wgmma.
#include "target/matrix.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "ir/number.h"
#include "ir/sizes.h"

namespace lanewise::target {
namespace {

using ir::Effect;
using ir::MatrixShape;
using Kind = ir::Passing::Kind;

constexpr int kWarp = 32;
/// Of depth, in each instruction of mma and wgmma.
constexpr int kDepthBits = 256;
constexpr int kMostColumns = 256;
constexpr std::string_view kFence = "wgmma.fence.sync.aligned;";

struct PtxType {
  std::string_view type;
  std::string_view name;
};
constexpr std::array kPtxTypes = {
    PtxType{"int8", "s8"},
    PtxType{"uint8", "u8"},
    PtxType{"int32", "s32"},
    PtxType{"uint32", "s32"},
    PtxType{"float16", "f16"},
    PtxType{"bfloat16", "bf16"},
    PtxType{"float8_e4m3fn", "e4m3"},
    PtxType{"float8_e5m2", "e5m2"},
    PtxType{"float32", "f32"},
};

std::string_view ptx_name(DType type) {
  const auto* row = std::ranges::find(kPtxTypes, type.name(), &PtxType::type);
  return row == kPtxTypes.end() ? "" : row->name;
}

/// Whether every value of `type` is one of `wide`.
bool holds(DType wide, DType type) {
  if (type == wide) return true;
  if (!wide.is_float()) {
    const int spare = wide.bits() - type.bits();
    return type.is_integer() &&
           (type.is_signed_integer() ? wide.is_signed_integer() && spare >= 0 : spare > 0);
  }
  const FloatFormat& outer = wide.format();
  if (!type.is_float()) return type.is_bool() || type.bits() <= outer.mantissa_bits + 1;
  const FloatFormat& inner = type.format();
  return wide.bits() >= 16 && inner.mantissa_bits <= outer.mantissa_bits &&
         inner.mantissa_bits > 0 && ir::largest_finite(inner) <= ir::largest_finite(outer) &&
         inner.bias + inner.mantissa_bits <= outer.bias + outer.mantissa_bits;
}

std::optional<std::pair<DType, DType>> ptx_operands(Unit unit, const Product& product) {
  const auto [a, b] = std::pair(product.a, product.b);
  if (product.total == ir::int32() || product.total == ir::uint32()) {
    if (!a.is_integer() || !b.is_integer() || std::max(a.bits(), b.bits()) > 8) return std::nullopt;
    return std::pair(ir::integer(8, a.is_signed_integer()), ir::integer(8, b.is_signed_integer()));
  }
  if (product.total != ir::float32()) return std::nullopt;
  // mma has FP8 from sm_89 on, but Hopper runs it no faster than float16.
  const auto is_fp8 = [](DType type) {
    return type.is_float() && type.bits() == 8 && !ptx_name(type).empty();
  };
  if (unit == Unit::Wgmma && is_fp8(a) && is_fp8(b)) return std::pair(a, b);
  for (const DType wide : {DType("float16"), DType("bfloat16")}) {
    if (holds(wide, a) && holds(wide, b)) return std::pair(wide, wide);
  }
  return std::nullopt;
}

MatrixShape mma_shape(DType a, DType b, DType total) {
  const int each = ir::kWordBits / a.bits();
  const std::vector<ir::Digit> threads = {{4, 1, each}, {8, 0, 1}};
  return {16,
          8,
          kDepthBits / a.bits(),
          kWarp,
          {a, {threads, {{each, 1, 1}, {2, 0, 8}, {2, 1, 4 * each}}}},
          {b, {threads, {{each, 1, 1}, {2, 1, 4 * each}}}},
          {total, {{{4, 1, 2}, {8, 0, 1}}, {{2, 1, 1}, {2, 0, 8}}}}};
}

MatrixShape wgmma_shape(DType a, DType b, DType total, int columns) {
  const auto is_offered = [&](int n) { return n % (total.is_float() || n <= 32 ? 8 : 16) == 0; };
  int n = std::min(columns, kMostColumns);
  while (n > 8 && (columns % n != 0 || !is_offered(n))) --n;
  n = std::max(n, 8);
  const ir::Fragment totals = {{{4, 1, 2}, {8, 0, 1}, {4, 0, 16}},
                               {{2, 1, 1}, {2, 0, 8}, {n / 8, 1, 8}}};
  MatrixShape shape = mma_shape(a, b, total);
  shape.a.fragment.threads.push_back({4, 0, 16});
  return {64, n, shape.depth, 4 * kWarp, shape.a, {b}, {total, totals}, true, true};
}

bool divides(const MatrixShape& shape, const Product& product) {
  return product.rows % shape.rows == 0 && product.columns % shape.columns == 0 &&
         product.depth % shape.depth == 0;
}

std::optional<MatrixShape> cooperative_shape(const Product& product,
                                             const runtime::Capabilities& target) {
  const int threads = static_cast<int>(target.limits.subgroup_size);
  if (!target.has(runtime::Feature::Subgroups)) return std::nullopt;
  std::optional<MatrixShape> best;
  const auto merit = [](const MatrixShape& shape) {
    return std::pair(-shape.a.type.bits(), shape.rows * shape.columns * shape.depth);
  };
  for (const runtime::MatrixSupport& offer : target.matrices) {
    const MatrixShape shape = {offer.rows, offer.columns, offer.depth,  threads,
                               {offer.a},  {offer.b},     {offer.total}};
    const DType total = shape.total.type;
    const int each = offer.rows * offer.columns / threads;
    if (offer.a == "float16" && !target.has(runtime::Feature::F16)) continue;
    if (total.bits() == 32 && product.total.bits() == 32 &&
        total.is_float() == product.total.is_float() && shape.a.type.bits() < 32 &&
        holds(shape.a.type, product.a) && holds(shape.b.type, product.b) &&
        divides(shape, product) && each > 0 && offer.columns % each == 0 &&
        (!best || merit(shape) > merit(*best))) {
      best = shape;
    }
  }
  return best;
}

/// Such as `{%4, %5}`; `next` moves on.
std::string registers(int& next, int count) {
  std::string text = "{";
  for (int at = 0; at < count; ++at) {
    text += fmt::format("{}%{}", at == 0 ? "" : at % 16 == 0 ? ",\n" : ", ", next++);
  }
  return text + "}";
}

/// All of a matrix descriptor but the address.
ir::Passing descriptor(const ir::Rows& rows) {
  const std::uint64_t leading = rows.transposed ? rows.panel / 16 : 1;
  const std::uint64_t eight_rows = 8 * rows.pitch / 16;
  const std::uint64_t swizzle = std::countr_zero(256U / rows.pitch);
  return {Kind::Descriptor, leading << 16 | eight_rows << 32 | swizzle << 62};
}

std::string identifier(Unit unit, const MatrixShape& shape) {
  std::string name =
      fmt::format("{}_{}x{}x{}_{}_{}_{}", info_of(unit).name, shape.rows, shape.columns,
                  shape.depth, shape.a.type.name(), shape.b.type.name(), shape.total.type.name());
  for (const auto& rows : {shape.a.shared, shape.b.shared}) {
    if (!rows) continue;
    name += fmt::format("_{}{}", rows->transposed ? 't' : 'n', rows->pitch);
    if (rows->panel != 0) name += fmt::format("p{}", rows->panel);
  }
  return shape.adds ? name : name + "_first";
}

Row make(ir::Instruction instruction) {
  return std::make_shared<const ir::Instruction>(std::move(instruction));
}

Row around_multiplies(std::string_view name, Effect effect, std::string ptx, DType total,
                      int count) {
  return make({.name = fmt::format("{}_{}x{}", name, total.name(), count),
               .effect = effect,
               .ptx = std::move(ptx),
               .passing = {{Kind::Pinned, static_cast<std::uint64_t>(count)}}});
}

}  // namespace

std::optional<MatrixShape> find_shape(Unit unit, const Product& product,
                                      const runtime::Capabilities& target) {
  if (!target.has(info_of(unit).feature)) return std::nullopt;
  if (unit == Unit::CoopMat) return cooperative_shape(product, target);
  const auto types = ptx_operands(unit, product);
  if (!types) return std::nullopt;
  const auto [a, b] = *types;
  const MatrixShape shape = unit == Unit::Mma ? mma_shape(a, b, product.total)
                                              : wgmma_shape(a, b, product.total, product.columns);
  return divides(shape, product) ? std::optional(shape) : std::nullopt;
}

bool truncates(const MatrixShape& shape) {
  return shape.a.type.is_float() && shape.a.type.bits() == 8;
}

std::string mnemonic(Unit unit, const MatrixShape& shape) {
  const std::string size = fmt::format("m{}n{}k{}", shape.rows, shape.columns, shape.depth);
  const std::string_view total = ptx_name(shape.total.type);
  const std::string types =
      fmt::format("{}.{}.{}", total, ptx_name(shape.a.type), ptx_name(shape.b.type));
  if (unit == Unit::CoopMat) return fmt::format("OpCooperativeMatrixMulAddKHR {} {}", size, types);
  if (unit == Unit::Wgmma) return fmt::format("wgmma.mma_async.sync.aligned.{}.{}", size, types);
  return fmt::format("mma.sync.aligned.{}.row.col.{}.{}", size, types, total);
}

Row multiply(Unit unit, const MatrixShape& shape) {
  ir::Instruction row = {
      .name = identifier(unit, shape), .effect = Effect::Multiply, .matrix = shape};
  if (unit == Unit::CoopMat) return make(std::move(row));
  const int count = shape.rows * shape.columns / shape.threads;
  int next = 0;
  const std::string total = registers(next, count);
  row.passing = {{Kind::Registers, static_cast<std::uint64_t>(count)}};
  row.ptx = fmt::format("{}\n{},\n", mnemonic(unit, shape), total);
  if (unit == Unit::Mma) {
    const std::string a = registers(next, 4);
    row.ptx += fmt::format("{}, {}, {};", a, registers(next, 2), total);
    return make(std::move(row));
  }
  if (shape.a.shared) row.passing.push_back(descriptor(*shape.a.shared));
  row.passing.push_back(descriptor(*shape.b.shared));
  const int b = shape.a.shared ? next + 1 : next++;
  const std::string a = shape.a.shared ? fmt::format("%{}", next) : registers(next, 4);
  row.ptx += fmt::format("{}, %{}, {:d}", a, b, shape.adds);
  if (shape.total.type.is_float()) row.ptx += ", 1, 1";
  for (const auto& rows : {shape.a.shared, shape.b.shared}) {
    if (rows && shape.a.type.bits() == 16) row.ptx += fmt::format(", {:d}", rows->transposed);
  }
  row.ptx += ';';
  return make(std::move(row));
}

Row open_multiplies(DType total, int registers) {
  return around_multiplies("wgmma_fence", Effect::None, std::string(kFence), total, registers);
}

Row present_operand() {
  return make({.name = "wgmma_fence_operand", .effect = Effect::None, .ptx = std::string(kFence)});
}

Row await_multiplies(DType total, int registers) {
  return around_multiplies("wgmma_finish", Effect::AwaitMultiplies,
                           "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;",
                           total, registers);
}

Row clear_total(const MatrixShape& shape) {
  return make({.name = "clear_" + identifier(Unit::CoopMat, shape),
               .effect = Effect::Clear,
               .matrix = shape});
}

Row spill_total(const MatrixShape& shape) {
  return make({.name = "spill_" + identifier(Unit::CoopMat, shape),
               .effect = Effect::Spill,
               .matrix = shape});
}

}  // namespace lanewise::target
