#include "target/instructions.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numbers>
#include <utility>
#include <vector>

namespace lanewise::target {
namespace {

using ir::Op;
using runtime::Api;
using runtime::Feature;
using Arguments = const std::vector<Expr>&;

struct Row {
  std::string name;
  std::vector<DType> parameters;
  std::function<Expr(Arguments)> meaning;
  std::optional<Feature> feature;
  ir::Spelling spelling;
  /// The first CUDA architecture that has it, where `feature` does not say.
  int architecture = 0;
  std::string spirv_name = {};
};

ir::Spelling ptx(std::string text, std::string constraints) {
  ir::Spelling spelling;
  spelling.cuda = std::move(text);
  spelling.constraints = std::move(constraints);
  return spelling;
}

ir::Spelling glsl(std::uint32_t number, std::string wgsl) {
  ir::Spelling spelling;
  spelling.spirv_glsl = number;
  spelling.wgsl = std::move(wgsl);
  return spelling;
}

ir::Spelling packed_dot(std::uint32_t opcode, std::string wgsl) {
  constexpr std::uint32_t kPackedVectorFormat4x8Bit = 0;
  constexpr std::uint32_t kDotProductInput4x8BitPacked = 6018;
  constexpr std::uint32_t kDotProduct = 6019;
  ir::Spelling spelling;
  spelling.spirv_opcode = opcode;
  spelling.spirv_literals = {kPackedVectorFormat4x8Bit};
  spelling.spirv_capabilities = {kDotProductInput4x8BitPacked, kDotProduct};
  spelling.spirv_extension = "SPV_KHR_integer_dot_product";
  spelling.wgsl = std::move(wgsl);
  spelling.wgsl_directive = "requires packed_4x8_integer_dot_product;";
  return spelling;
}

/// The value of `type` at the bottom of a word.
Expr from_word(const Expr& word, DType type) {
  return word.astype(ir::integer(type.total_bits(), false)).reinterpret(type);
}

Expr to_word(const Expr& value) {
  return value.reinterpret(ir::integer(value->type.total_bits(), false)).astype(ir::uint32());
}

void add_dot_products(std::vector<Row>& rows) {
  const DType word = ir::uint32();
  for (const char left : {'s', 'u'}) {
    for (const char right : {'s', 'u'}) {
      const auto meaning = [=](Arguments x) {
        return dot4(x[0].reinterpret(left == 's' ? "int8x4" : "uint8x4"),
                    x[1].reinterpret(right == 's' ? "int8x4" : "uint8x4"), x[2]);
      };
      rows.push_back({fmt::format("dp4a_{}{}", left, right),
                      {word, word, ir::int32()},
                      meaning,
                      Feature::Dot4,
                      ptx(fmt::format("dp4a.{}32.{}32 %0, %1, %2, %3;", left, right), "rrrr")});
    }
  }
  const auto dot = [](DType left, DType right, DType result) {
    return [=](Arguments x) {
      return dot4(x[0].reinterpret(left), x[1].reinterpret(right), ir::make_int(result, 0));
    };
  };
  // clang-format off
  rows.push_back({"dot4_ss", {word, word}, dot("int8x4", "int8x4", ir::int32()), Feature::Dot4,
                  packed_dot(4450, "dot4I8Packed"), 0, "OpSDot"});
  rows.push_back({"dot4_uu", {word, word}, dot("uint8x4", "uint8x4", word), Feature::Dot4,
                  packed_dot(4451, "dot4U8Packed"), 0, "OpUDot"});
  rows.push_back({"dot4_su", {word, word}, dot("int8x4", "uint8x4", ir::int32()), Feature::Dot4,
                  packed_dot(4452, ""), 0, "OpSUDot"});
  // clang-format on
}

void add_conversions(std::vector<Row>& rows) {
  const DType word = ir::uint32();
  const DType single = ir::float32();
  const auto encode = [](DType type, bool saturate) {
    return [=](Arguments x) {
      return to_word((x.size() == 1 ? x[0] : ir::make(Op::Vector, x)).astype(type, saturate));
    };
  };
  const auto decode = [](DType type) {
    return [=](Arguments x) { return from_word(x[0], type).astype(ir::float32()); };
  };
  const auto truncate = [](DType type) { return [=](Arguments x) { return x[0].astype(type); }; };

  constexpr std::uint32_t kOpFConvert = 115;
  ir::Spelling convert;
  convert.spirv_opcode = kOpFConvert;

  // PTX names the upper lane first.
  // clang-format off
  rows.insert(rows.end(), {
      {"to_float16", {single}, encode("float16", false), Feature::F16,
       ptx("cvt.rn.f16.f32 %0, %1;", "hf")},
      {"to_float16x2", {single, single}, encode("float16", false), Feature::F16,
       ptx("cvt.rn.f16x2.f32 %0, %2, %1;", "rff"), 80},
      {"operands_to_float16x2", {single, single}, encode("float16", false), Feature::F16Controls,
       convert, 0, "OpFConvert"},
      {"to_bfloat16x2", {single, single}, encode("bfloat16", false), Feature::Bf16,
       ptx("cvt.rn.bf16x2.f32 %0, %2, %1;", "rff")},
      {"from_float16", {word}, decode("float16"), Feature::F16,
       ptx("cvt.f32.f16 %0, %1;", "fh")},
      {"from_float16x2", {word}, decode("float16x2"), Feature::F16,
       glsl(62, "unpack2x16float"), 0, "UnpackHalf2x16"},
      // Drivers round this as they like, so it is for zeros and normal float16 values only.
      {"exactly_to_float16x2", {single.with_lanes(2)}, encode("float16", false), std::nullopt,
       glsl(58, "pack2x16float"), 0, "PackHalf2x16"},
      {"to_int32", {single}, truncate(ir::int32()), std::nullopt,
       ptx("cvt.rzi.s32.f32 %0, %1;", "rf")},
      {"to_uint32", {single}, truncate(word), std::nullopt,
       ptx("cvt.rzi.u32.f32 %0, %1;", "rf")},
  });
  for (const auto& [name, suffix] : {std::pair{"float8_e4m3fn", "e4m3"}, {"float8_e5m2", "e5m2"}}) {
    const DType pair = DType(name).with_lanes(2);
    rows.push_back({fmt::format("saturate_to_{}x2", name), {single, single}, encode(pair, true),
                    Feature::Fp8,
                    ptx(fmt::format("cvt.rn.satfinite.{}x2.f32 %0, %2, %1;", suffix), "hff")});
    rows.push_back({fmt::format("widen_{}x2", name), {word},
                    [=](Arguments x) { return to_word(from_word(x[0], pair).astype("float16")); },
                    Feature::Fp8, ptx(fmt::format("cvt.rn.f16x2.{}x2 %0, %1;", suffix), "rh")});
  }
  // clang-format on
}

/// Arithmetic on two 16-bit floats in a word. Naming the rounding keeps it from being fused.
void add_paired_arithmetic(std::vector<Row>& rows) {
  for (const bool brain : {false, true}) {
    const DType pair = brain ? "bfloat16x2" : "float16x2";
    for (const Op op : {Op::Add, Op::Sub, Op::Mul, Op::Fma}) {
      const auto meaning = [=](std::vector<Expr> operands) {
        for (Expr& operand : operands) operand = from_word(operand, pair);
        return to_word(ir::make(op, std::move(operands)));
      };
      const bool fused = op == Op::Fma;
      rows.push_back({fmt::format("{}_{}", ir::name_of(op), pair.name()),
                      std::vector(fused ? 3 : 2, ir::uint32()), meaning,
                      brain ? Feature::Bf16 : Feature::F16,
                      ptx(fmt::format("{}.rn.{}x2 %0, %1, %2{};", ir::name_of(op),
                                      brain ? "bf16" : "f16", fused ? ", %3" : ""),
                          fused ? "rrrr" : "rrr"),
                      brain && !fused ? 90 : 0});
    }
  }
}

/// ptxas finds none of these by itself: with two constants it makes two instructions of a `lop3`.
/// It folds a repeated half into the instruction that uses it.
void add_bit_moves(std::vector<Row>& rows) {
  const DType word = ir::uint32();
  rows.push_back({"mask_and_flip",
                  {word, word, word},
                  [](Arguments x) { return (x[0] & x[1]) ^ x[2]; },
                  std::nullopt,
                  ptx("lop3.b32 %0, %1, %2, %3, 0x6a;", "rrrr")});
  rows.push_back({"and_or",
                  {word, word, word},
                  [](Arguments x) { return (x[0] & x[1]) | x[2]; },
                  std::nullopt,
                  ptx("lop3.b32 %0, %1, %2, %3, 0xea;", "rrrr")});
  for (const int half : {0, 1}) {
    rows.push_back(
        {fmt::format("repeat_half_{}", half),
         {word},
         [=](Arguments x) { return ((x[0] >> (16 * half)) & 0xffff) * 0x10001; },
         std::nullopt,
         ptx(fmt::format(
                 "{{ .reg .b16 h0, h1; mov.b32 {{h0, h1}}, %1; mov.b32 %0, {{h{0}, h{0}}}; }}",
                 half),
             "rr")});
  }
}

void add_extremes(std::vector<Row>& rows) {
  for (const Op op : {Op::Min, Op::Max}) {
    rows.push_back(
        {fmt::format("nan_{}_float32", ir::name_of(op)),
         {ir::float32(), ir::float32()},
         [=](Arguments x) { return ir::make(op, x); },
         Feature::NanMinMax,
         ptx(op == Op::Min ? "min.NaN.f32 %0, %1, %2;" : "max.NaN.f32 %0, %1, %2;", "fff")});
  }
}

const std::vector<Row>& table() {
  static const std::vector<Row> rows = [] {
    std::vector<Row> all;
    add_dot_products(all);
    add_conversions(all);
    add_paired_arithmetic(all);
    add_bit_moves(all);
    add_extremes(all);
    // The one row that is not exact: it is within two units in the last place.
    all.push_back({"near_exp2",
                   {ir::float32()},
                   [](Arguments x) { return exp(x[0] * std::numbers::ln2); },
                   std::nullopt,
                   ptx("ex2.approx.ftz.f32 %0, %1;", "ff")});
    return all;
  }();
  return rows;
}

/// Empty if the API's language has no such instruction.
std::string mnemonic_of(const Row& row, Api api) {
  if (api == Api::Cuda) {
    // A block declares its registers first.
    const std::string& text = row.spelling.cuda;
    const std::size_t start = text.starts_with('{') ? text.find("; ") + 2 : 0;
    return text.substr(start, text.find(' ', start) - start);
  }
  if (api == Api::Vulkan) return row.spirv_name;
  return api == Api::WebGpu ? row.spelling.wgsl : "";
}

}  // namespace

std::optional<Instruction> find_instruction(std::string_view name,
                                            const runtime::Capabilities& target) {
  const auto row = std::ranges::find_if(table(), [&](const Row& it) {
    return it.name == name && (!it.feature || target.has(*it.feature)) &&
           target.architecture >= it.architecture && !mnemonic_of(it, target.api).empty();
  });
  if (row == table().end()) return std::nullopt;

  auto function = std::make_shared<ir::Function>();
  function->name = row->name;
  for (const DType type : row->parameters) {
    const char letter = static_cast<char>('a' + function->parameters.size());
    function->parameters.push_back(ir::make_value(type, {letter}));
  }
  function->body = row->meaning(function->parameters);
  function->spelling = row->spelling;
  return Instruction{std::move(function), mnemonic_of(*row, target.api)};
}

}  // namespace lanewise::target
