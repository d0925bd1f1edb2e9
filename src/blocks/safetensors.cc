// The formats that checkpoints store as several tensors, through the public interface. The tensors
// have the names that those checkpoints give them.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "blocks/registry.h"
#include "lanewise/error.h"

namespace lanewise::blocks {
namespace {

Expr f32(const Expr& x) { return x.astype("float32"); }

/// 32 elements share a power of two.
TensorFormat microscaling(const std::string& name, const FormatOptions& defaults,
                          DType (*element_type)(const FormatOptions&)) {
  const auto decode = [=](const Expr& rows, const Expr& columns, const FormatOptions& options) {
    const Tensor weight = placeholder({rows, columns}, element_type(options), "weight");
    const Tensor scale =
        placeholder({rows, floordiv(columns, 32)}, "float8_e8m0fnu", "weight_scale");
    return compute({rows, columns}, [&](const Indices& i) {
      return f32(scale(i[0], floordiv(i[1], 32))) * f32(weight(i[0], i[1]));
    });
  };
  // The standard's own conversion: the block's largest magnitude gets the type's top exponent.
  const auto encode = [=](const Tensor& x, const FormatOptions& options) {
    const DType type = element_type(options);
    const Expr top =
        f32(constant(0x1p100, "float32").astype(type, true)).reinterpret("int32") >> 23;
    const Expr k = reduce_axis(32);
    const Tensor scale = compute({x.shape()[0], floordiv(x.shape()[1], 32)}, [&](const Indices& i) {
      const Expr exponent = max(abs(x(i[0], i[1] * 32 + k)), {k}).reinterpret("int32") >> 23;
      const Expr code = where((exponent & 255) == 255, 255, maximum(exponent - top + 127, 0));
      return code.astype("uint8").reinterpret("float8_e8m0fnu");
    });
    const Tensor weight = compute({x.shape()[0], x.shape()[1]}, [&](const Indices& i) {
      return (x(i[0], i[1]) / f32(scale(i[0], floordiv(i[1], 32)))).astype(type, true);
    });
    return NamedTensors{{"weight", weight}, {"weight_scale", scale}};
  };
  return {name, decode, encode, defaults};
}

TensorFormat ocp_mxfp8() {
  TensorFormat format = microscaling("ocp_mxfp8", {{"e5m2", 0}}, [](const FormatOptions& options) {
    return DType(options.at("e5m2") != 0 ? "float8_e5m2" : "float8_e4m3fn");
  });
  format.detect = [](const NamedArrays& arrays, std::int64_t, std::int64_t) {
    const bool is_e5m2 = arrays.contains("weight") && arrays.at("weight").dtype() == "float8_e5m2";
    return FormatOptions{{"e5m2", is_e5m2 ? 1 : 0}};
  };
  return format;
}

Tensor decode_nvfp4(const Expr& rows, const Expr& columns, const FormatOptions& /*options*/) {
  const Tensor weight = placeholder({rows, columns}, "float4_e2m1fn", "weight");
  const Tensor scale = placeholder({rows, floordiv(columns, 16)}, "float8_e4m3fn", "weight_scale");
  const Tensor overall = placeholder({}, "float32", "weight_scale_2");
  return compute({rows, columns}, [&](const Indices& i) {
    return f32(scale(i[0], floordiv(i[1], 16))) * f32(weight(i[0], i[1])) * overall();
  });
}

/// What GPTQ and AWQ share: integers in int32 words, with a scale and a zero for each group of
/// columns in each row. Their tensors have the columns first.
struct Groups {
  Groups(const Expr& rows, const Expr& columns, const FormatOptions& options)
      : bits(options.at("bits")), size(options.at("group")) {
    if ((bits != 2 && bits != 4 && bits != 8) || (size < 1 && size != -1) || size > INT32_MAX) {
      throw DefinitionError(fmt::format(
          "Grouped integers cannot have bits={} and group={}. Use 2, 4 or 8 bits, and a positive "
          "group, or -1 for the whole row.",
          bits, size));
    }
    const Expr count = size == -1 ? constant(1, "int32") : floordiv(columns - 1, size) + 1;
    zeros = placeholder({count, rows}, code_type(), "qzeros");
    scales =
        placeholder({count, rows}, options.at("bfloat16") != 0 ? "bfloat16" : "float16", "scales");
  }

  std::int64_t in_word() const { return 32 / bits; }
  DType code_type() const { return fmt::format("uint{}", bits); }
  Expr group_of(const Expr& column) const {
    return size == -1 ? constant(0, "int32") : floordiv(column, size);
  }

  std::int64_t bits;
  std::int64_t size;
  Tensor zeros;
  Tensor scales;
};

Tensor decode_gptq(const Expr& rows, const Expr& columns, const FormatOptions& options) {
  const Groups groups(rows, columns, options);
  const std::int64_t each = groups.in_word();
  const Tensor codes =
      placeholder({floordiv(columns, each), rows, each}, groups.code_type(), "qweight");
  const Tensor order = placeholder({columns}, "int32", "g_idx");
  return compute({rows, columns}, [&](const Indices& i) {
    const Expr group = options.at("g_idx") != 0 ? order(i[1]) : groups.group_of(i[1]);
    const Expr zero = groups.zeros(group, i[0]).astype("int32") + 1;
    const Expr code = codes(floordiv(i[1], each), i[0], i[1] % each);
    return f32(groups.scales(group, i[0])) * (f32(code) - f32(zero));
  });
}

Tensor decode_awq(const Expr& rows, const Expr& columns, const FormatOptions& options) {
  const Groups groups(rows, columns, options);
  const std::int64_t each = groups.in_word();
  const Tensor codes = placeholder({columns, rows}, groups.code_type(), "qweight");
  return compute({rows, columns}, [&](const Indices& i) {
    // The even rows of a word come before its odd ones.
    const Expr at = floordiv(i[0], each) * each + i[0] % 2 * (each / 2) + floordiv(i[0] % each, 2);
    const Expr group = groups.group_of(i[1]);
    return f32(groups.scales(group, i[0])) * (f32(codes(i[1], at)) - f32(groups.zeros(group, at)));
  });
}

/// What does not fit is left at its default, for the check of the arrays to report.
FormatOptions detect_groups(const NamedArrays& arrays, std::int64_t rows, std::int64_t columns) {
  if (!arrays.contains("qweight") || !arrays.contains("scales") || rows * columns == 0) return {};
  const Array& scales = arrays.at("scales");
  FormatOptions options = {{"bfloat16", scales.dtype() == "bfloat16" ? 1 : 0}};
  for (const std::int64_t bits : {2, 4, 8}) {
    if (std::cmp_equal(arrays.at("qweight").nbytes() * 8, rows * columns * bits)) {
      options["bits"] = bits;
    }
  }
  const std::int64_t count =
      (scales.dtype() == "float32" ? scales.size()
                                   : static_cast<std::int64_t>(scales.nbytes()) / 2) /
      rows;
  if (count == 0) return options;
  // Groups of a power of two, of which the last is cut short, must not pass for smaller ones.
  const std::int64_t size = (columns + count - 1) / count;
  const auto rounded = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(size)));
  options["group"] = count > 1 && (columns + rounded - 1) / rounded == count ? rounded : size;
  return options;
}

FormatOptions detect_gptq(const NamedArrays& arrays, std::int64_t rows, std::int64_t columns) {
  FormatOptions options = detect_groups(arrays, rows, columns);
  if (!arrays.contains("g_idx") || !options.contains("group")) return options;
  const Array& given = arrays.at("g_idx");
  options["g_idx"] = 1;
  if (given.dtype() != "int32" || given.size() != columns) return options;
  const std::vector<std::int32_t> groups = given.to_vector<std::int32_t>();
  // The last group may be cut short, so the first gives the size.
  const std::int64_t first = std::ranges::count(groups, 0);
  const auto count_of = [&](std::int64_t each) { return (columns + each - 1) / each; };
  if (first > 0 && count_of(first) == count_of(options["group"])) options["group"] = first;
  const std::int64_t size = options["group"];
  bool is_in_order = columns % size == 0;
  std::int64_t column = 0;
  for (const std::int64_t group : groups) {
    if (group < 0 || group * size >= columns) {
      throw ArgumentError(fmt::format(
          "gptq: g_idx[{}] is {}, and scales has the groups 0 to {}. Pass one layer's arrays.",
          column, group, (columns - 1) / size));
    }
    is_in_order = group == column++ / size && is_in_order;
  }
  options["g_idx"] = is_in_order ? 0 : 1;
  return options;
}

}  // namespace

std::vector<TensorFormat> safetensors_formats() {
  const FormatOptions grouped = {{"bits", 4}, {"group", 128}, {"bfloat16", 0}};
  FormatOptions reordered = grouped;
  reordered["g_idx"] = 0;
  return {
      microscaling("ocp_mxfp4", {}, [](const FormatOptions&) { return DType("float4_e2m1fn"); }),
      ocp_mxfp8(),
      {"nvfp4", decode_nvfp4},
      {"gptq", decode_gptq, nullptr, reordered, detect_gptq},
      {"awq", decode_awq, nullptr, grouped, detect_groups},
  };
}

}  // namespace lanewise::blocks
