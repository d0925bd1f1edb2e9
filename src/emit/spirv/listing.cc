// SPIR-V as text, in the syntax that spirv-as reads. Types and constants are named for what they
// are, and code is indented by its structure.
#define SPV_ENABLE_UTILITY_CODE

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spirv/unified1/GLSL.std.450.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "emit/emit.h"
#include "emit/spirv/assembler.h"

namespace lanewise::emit {
namespace {

using enum spv::Op;
using Operands = std::span<const std::uint32_t>;

constexpr std::size_t kHeaderWords = 5;

enum class Kind : std::uint8_t {
  Reference,
  Number,
  Text,
  NoFlags,
  Capability,
  Addressing,
  MemoryModel,
  ExecutionModel,
  ExecutionMode,
  Storage,
  Decoration,
  BuiltIn,
  Glsl,
  PackedFormat,
  Encoding,
  Access,
  Signs,
};

/// The kinds of the operands that follow the type and the result. The last kind repeats.
std::vector<Kind> operand_kinds(spv::Op op, Operands operands) {
  using enum Kind;
  switch (op) {
      // clang-format off
    case OpCapability: return {Capability};
    case OpExtension: case OpExtInstImport: return {Text};
    case OpMemoryModel: return {Addressing, MemoryModel};
    case OpEntryPoint: return {ExecutionModel, Reference, Text, Reference};
    case OpExecutionMode: return {Reference, ExecutionMode, Number};
    case OpDecorate:
      return {Reference, Decoration, operands[1] == word(spv::Decoration::BuiltIn) ? BuiltIn : Number};
    case OpMemberDecorate: return {Reference, Number, Decoration, Number};
    case OpTypeInt: return {Number};
    case OpTypeFloat: return {Number, Encoding};
    case OpLoad: return {Reference, Access, Reference};
    case OpStore: return {Reference, Reference, Access, Reference};
    case OpCooperativeMatrixLoadKHR: return {Reference, Reference, Reference, Access, Reference};
    case OpCooperativeMatrixStoreKHR:
      return {Reference, Reference, Reference, Reference, Access, Reference};
    case OpCooperativeMatrixMulAddKHR: return {Reference, Reference, Reference, Signs};
    case OpTypeVector: case OpCompositeExtract: return {Reference, Number};
    case OpTypePointer: case OpVariable: return {Storage, Reference};
    case OpFunction: return {NoFlags, Reference};
    case OpSelectionMerge: return {Reference, NoFlags};
    case OpLoopMerge: return {Reference, Reference, NoFlags};
    case OpExtInst: return {Reference, Glsl, Reference};
    case OpSDot: case OpUDot: case OpSUDot: return {Reference, Reference, PackedFormat};
    default: return {Reference};
      // clang-format on
  }
}

/// The header of GLSL.std.450 has no strings.
std::string glsl_name(std::uint32_t number) {
#define NAMED(name)         \
  {                         \
    GLSLstd450##name, #name \
  }
  static const std::unordered_map<std::uint32_t, std::string_view> names = {
      NAMED(RoundEven),     NAMED(FAbs),        NAMED(SAbs), NAMED(Floor), NAMED(Ceil),
      NAMED(Sin),           NAMED(Cos),         NAMED(Tanh), NAMED(Exp),   NAMED(Log),
      NAMED(Sqrt),          NAMED(InverseSqrt), NAMED(FMin), NAMED(UMin),  NAMED(SMin),
      NAMED(FMax),          NAMED(UMax),        NAMED(SMax), NAMED(Fma),   NAMED(PackHalf2x16),
      NAMED(UnpackHalf2x16)};
#undef NAMED
  const auto found = names.find(number);
  return found != names.end() ? std::string(found->second) : std::to_string(number);
}

// Nor have the masks. These are their lowest bits.
constexpr std::array kAccessFlags = {"Volatile",           "Aligned",
                                     "Nontemporal",        "MakePointerAvailable",
                                     "MakePointerVisible", "NonPrivatePointer"};
constexpr std::array kSignFlags = {"MatrixASignedComponentsKHR", "MatrixBSignedComponentsKHR",
                                   "MatrixCSignedComponentsKHR", "MatrixResultSignedComponentsKHR"};

std::string flags_text(std::span<const char* const> flags, std::uint32_t mask) {
  std::vector<std::string_view> set;
  for (std::size_t bit = 0; bit < flags.size(); ++bit) {
    if ((mask >> bit & 1) != 0) set.emplace_back(flags[bit]);
  }
  return fmt::to_string(fmt::join(set, "|"));
}

std::string_view text_of(Operands operands) {
  return reinterpret_cast<const char*>(operands.data());
}

template <typename Float, typename Bits>
std::string float_text(Bits bits) {
  const auto value = std::bit_cast<Float>(bits);
  if (std::isnormal(value) || value == 0) return fmt::format("{}", value);
  if (std::isfinite(value)) return fmt::format("{:a}", static_cast<double>(value));
  // The assembler's notation: the mantissa as it is, under an exponent one past the largest.
  constexpr int kMantissa = std::numeric_limits<Float>::digits - 1;
  constexpr int kDigits = (kMantissa + 3) / 4;
  const Bits mantissa = (bits & ((Bits{1} << kMantissa) - 1)) << (4 * kDigits - kMantissa);
  return fmt::format("{}0x1.{:0{}x}p+{}", std::signbit(value) ? "-" : "", mantissa, kDigits,
                     std::numeric_limits<Float>::max_exponent);
}

struct Instruction {
  spv::Op op;
  Id type = 0;
  Id result = 0;
  Operands operands;
};

std::vector<Instruction> parse(Operands words) {
  std::vector<Instruction> instructions;
  while (!words.empty()) {
    const std::size_t length = words[0] >> spv::WordCountShift;
    Instruction& instruction = instructions.emplace_back();
    instruction.op = static_cast<spv::Op>(words[0] & spv::OpCodeMask);
    bool has_result = false;
    bool has_type = false;
    spv::HasResultAndType(instruction.op, &has_result, &has_type);
    std::size_t next = 1;
    if (has_type) instruction.type = words[next++];
    if (has_result) instruction.result = words[next++];
    instruction.operands = words.subspan(next, length - next);
    words = words.subspan(length);
  }
  return instructions;
}

class Lister {
 public:
  std::string list(const std::vector<Instruction>& instructions) {
    for (const Instruction& instruction : instructions) choose_name(instruction);
    std::string listing = "; SPIR-V 1.3\n";
    // The labels that end the open selections and loops.
    std::vector<Id> merges;
    bool in_function = false;
    for (const Instruction& instruction : instructions) {
      const spv::Op op = instruction.op;
      if (op == OpName) continue;
      if (op == OpFunction) listing += '\n';
      if (op == OpFunctionEnd) in_function = false;
      if (op == OpLabel && !merges.empty() && merges.back() == instruction.result) {
        merges.pop_back();
      }
      const bool heads = op == OpBranchConditional && !merges.empty();
      const std::size_t depth = merges.size() + (in_function ? 1 : 0) - (heads ? 1 : 0);
      listing.append(2 * depth, ' ').append(line(instruction)) += '\n';
      if (op == OpFunction) in_function = true;
      if (op == OpSelectionMerge || op == OpLoopMerge) merges.push_back(instruction.operands[0]);
    }
    return listing;
  }

 private:
  void choose_name(const Instruction& instruction) {
    const bool stated = instruction.op == OpName;
    const Id id = stated ? instruction.operands[0] : instruction.result;
    if (instruction.op == OpTypeInt || instruction.op == OpTypeFloat) scalars_[id] = instruction;
    if (instruction.op == OpConstant) numbers_[id] = instruction.operands[0];
    std::string name =
        stated ? std::string(text_of(instruction.operands.subspan(1))) : describe(instruction);
    if (name.empty() || names_.contains(id)) return;
    while (!taken_.insert(name).second) name += '_';
    names_[id] = std::move(name);
  }

  /// A name for a type or a constant; empty for anything else.
  std::string describe(const Instruction& instruction) const {
    const Operands operands = instruction.operands;
    switch (instruction.op) {
        // clang-format off
      case OpExtInstImport: return "glsl";
      case OpTypeVoid: return "void";
      case OpTypeBool: return "bool";
      case OpTypeInt: return fmt::format("{}int{}", operands[1] != 0 ? "" : "u", operands[0]);
      case OpTypeFloat: return fmt::format("{}float{}", operands.size() > 1 ? "b" : "", operands[0]);
      case OpTypeCooperativeMatrixKHR:
        return fmt::format("{}_{}x{}_{}", name(operands[0]), numbers_.at(operands[2]), numbers_.at(operands[3]),
                           std::array{"a", "b", "total"}.at(numbers_.at(operands[4])));
      case OpTypeVector: return fmt::format("{}x{}", name(operands[0]), operands[1]);
      case OpTypeArray: case OpTypeRuntimeArray: return name(operands[0]) + "_array";
      case OpTypePointer: return spell(Kind::Storage, operands[0]) + '_' + name(operands[1]);
      case OpConstantTrue: return "true";
      case OpConstantFalse: return "false";
      case OpConstantNull: return name(instruction.type) + "_zero";
      // clang-format on
      case OpConstant: {
        std::string value = constant_text(instruction);
        std::ranges::replace(value, '-', 'n');
        std::ranges::replace(value, '.', '_');
        std::erase(value, '+');
        return name(instruction.type) + '_' + value;
      }
      default:
        return {};
    }
  }

  std::string constant_text(const Instruction& constant) const {
    const Instruction& type = scalars_.at(constant.type);
    const std::uint32_t low = constant.operands[0];
    const bool wide = constant.operands.size() == 2;
    const std::uint64_t bits = wide ? std::uint64_t{constant.operands[1]} << 32 | low : low;
    if (type.op == OpTypeFloat) return wide ? float_text<double>(bits) : float_text<float>(low);
    if (type.operands[1] != 0) {
      return std::to_string(wide ? static_cast<std::int64_t>(bits)
                                 : static_cast<std::int32_t>(low));
    }
    return bits >= 0x7fff ? fmt::format("{:#x}", bits) : std::to_string(bits);
  }

  std::string name(Id id) const {
    const auto found = names_.find(id);
    return found != names_.end() ? found->second : std::to_string(id);
  }

  std::string line(const Instruction& instruction) const {
    std::string text = instruction.result != 0 ? '%' + name(instruction.result) + " = " : "";
    text += spv::OpToString(instruction.op);
    if (instruction.type != 0) text += " %" + name(instruction.type);
    if (instruction.op == OpConstant) return text + ' ' + constant_text(instruction);
    Operands rest = instruction.operands;
    const std::vector<Kind> kinds = operand_kinds(instruction.op, rest);
    for (std::size_t i = 0; !rest.empty(); ++i) {
      const Kind kind = kinds[std::min(i, kinds.size() - 1)];
      const bool is_text = kind == Kind::Text;
      text += is_text ? fmt::format(" \"{}\"", text_of(rest)) : ' ' + spell(kind, rest[0]);
      rest = rest.subspan(is_text ? text_of(rest).size() / 4 + 1 : 1);
    }
    return text;
  }

  std::string spell(Kind kind, std::uint32_t value) const {
    switch (kind) {
        // clang-format off
      case Kind::Reference: return '%' + name(value);
      case Kind::NoFlags: return "None";
      case Kind::Capability: return CapabilityToString(spv::Capability{value});
      case Kind::Addressing: return AddressingModelToString(spv::AddressingModel{value});
      case Kind::MemoryModel: return MemoryModelToString(spv::MemoryModel{value});
      case Kind::ExecutionModel: return ExecutionModelToString(spv::ExecutionModel{value});
      case Kind::ExecutionMode: return ExecutionModeToString(spv::ExecutionMode{value});
      case Kind::Storage: return StorageClassToString(spv::StorageClass{value});
      case Kind::Decoration: return DecorationToString(spv::Decoration{value});
      case Kind::BuiltIn: return BuiltInToString(spv::BuiltIn{value});
      case Kind::PackedFormat: return PackedVectorFormatToString(spv::PackedVectorFormat{value});
      case Kind::Encoding: return FPEncodingToString(spv::FPEncoding{value});
      case Kind::Access: return flags_text(kAccessFlags, value);
      case Kind::Signs: return flags_text(kSignFlags, value);
      case Kind::Glsl: return glsl_name(value);
      default: return std::to_string(value);
        // clang-format on
    }
  }

  std::unordered_map<Id, std::string> names_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<Id, Instruction> scalars_;
  /// The lowest word of each constant.
  std::unordered_map<Id, std::uint32_t> numbers_;
};

}  // namespace

std::string spirv_listing(const std::string& binary) {
  Words words(binary.size() / sizeof(std::uint32_t));
  std::memcpy(words.data(), binary.data(), words.size() * sizeof(std::uint32_t));
  return Lister().list(parse(Operands(words).subspan(kHeaderWords)));
}

}  // namespace lanewise::emit
