// A launch plan as a C function, for programs that have nvcc and nothing of Lanewise:
//
//   extern "C" int y_launch(const void* X, void* Y, long long n, struct CUstream_st* stream) {
//     y_host::Call call(stream);
//     if (!(n >= 0 && n <= 2147483647)) return cudaErrorInvalidValue;
//     ...
//     call.launch(::Y_kernel, {y_host::divide(n + 1023, 1024), 1, 1}, {256, 0, false}, X, Y, ...);
//     return call.status;
//   }
//
// It does what `runtime::Executable` does, but refuses a misaligned pointer rather than copy.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <span>

#include "emit/names.h"
#include "emit/reserved.h"
#include "export/launcher_text.h"
#include "export/parts.h"
#include "lanewise/dtype.h"
#include "runtime/fit.h"

namespace lanewise::exporting {
namespace {

using namespace runtime;
using Kind = Formula::Kind;

struct Spelling {
  Kind kind;
  /// The last argument is the namespace of the host code.
  std::string_view pattern;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {Kind::Add, "({0} + {1})"},
    {Kind::Sub, "({0} - {1})"},
    {Kind::Mul, "({0} * {1})"},
    {Kind::FloorDiv, "{3}::divide({0}, {1})"},
    {Kind::FloorMod, "{3}::modulo({0}, {1})"},
    {Kind::Min, "{3}::smaller({0}, {1})"},
    {Kind::Max, "{3}::larger({0}, {1})"},
    {Kind::Eq, "({0} == {1})"},
    {Kind::Lt, "({0} < {1})"},
    {Kind::Le, "({0} <= {1})"},
    {Kind::Where, "({0} ? {1} : {2})"},
});

class LauncherWriter {
 public:
  LauncherWriter(const Plan& plan, const std::string& identifier)
      : plan_(plan),
        identifier_(identifier),
        host_(identifier + "_host"),
        slots_(plan.signature.arguments),
        symbols_(plan.signature.symbols.size()) {
    names_.claim("call");
    names_.claim("stream");
    slots_.insert(slots_.end(), plan.workspaces.begin(), plan.workspaces.end());
    for (const Slot& slot : slots_) slot_names_.push_back(names_.claim(slot.name));
    for (std::size_t i = 0; i < plan.signature.arguments.size(); ++i) declare_argument(i);
    for (std::size_t i = 0; i < symbols_.size(); ++i) {
      if (symbols_[i].empty()) declare_extent(i);
    }
    parameters_.emplace_back("struct CUstream_st* stream");
  }

  std::string header() const {
    std::string lines;
    for (std::size_t i = 0; i < plan_.signature.arguments.size(); ++i) {
      const Slot& slot = slots_[i];
      const bool is_code =
          slot.access == Access::Scalar && DType(slot.dtype).is_float() && slot.bits < 32;
      // A declared float's name is the user's text.
      lines +=
          fmt::format(" *   {}: {}{}, {}\n", slot_names_[i],
                      emit::Names([](std::string_view) { return false; }).claim(slot.dtype),
                      slot.shape.empty() ? "" : '[' + spell(slot.shape) + ']',
                      is_code ? "as its code" : kAccessNames.at(static_cast<int>(slot.access)));
    }
    const std::string scope = host_ + "::";
    while (lines.find(scope) != std::string::npos) lines.erase(lines.find(scope), scope.size());
    return fmt::format(kHeader, lines, prototype());
  }

  std::string source(std::string_view kernels) const {
    std::string renames;
    std::string body;
    bool has_maps = false;
    for (const Variant& variant : plan_.variants) {
      body += spell(variant);
      for (const Launch& launch : variant.launches) {
        renames += fmt::format("#define {0} {1}_{0}\n", launch.entry, identifier_);
        has_maps = has_maps || !launch.maps.empty();
      }
    }
    if (!plan_.variants.back().requirements.empty()) body += "  return cudaErrorInvalidValue;\n";
    const Capabilities& target = plan_.capabilities;
    return fmt::format(
        kSource, fmt::arg("architecture", architecture_name(target)), fmt::arg("name", identifier_),
        fmt::arg("renames", renames),
        fmt::arg("kernels", target.has(Feature::Wgmma) || target.has(Feature::Tma)
                                ? fmt::format(kSpecificCode, target.architecture, kernels)
                                : std::string(kernels)),
        fmt::arg("includes", has_maps ? "#include <cuda.h>\n" : ""),
        fmt::arg("workspaces", plan_.workspaces.size()),
        fmt::arg("buffer_bytes", target.limits.buffer_bytes),
        fmt::arg("host", fmt::format("{}{}", kCallCode, has_maps ? kMapCode : "")),
        fmt::arg("prototype", prototype()), fmt::arg("body", checks_ + body));
  }

 private:
  std::string prototype() const {
    return fmt::format("{}_launch({})", identifier_, fmt::join(parameters_, ", "));
  }

  void require(const std::string& condition) {
    checks_ += fmt::format("  if (!({})) return cudaErrorInvalidValue;\n", condition);
  }

  void declare_argument(std::size_t position) {
    const Slot& slot = slots_[position];
    const std::string& name = slot_names_[position];
    if (slot.access != Access::Scalar) {
      parameters_.push_back((slot.access == Access::Read ? "const void* " : "void* ") + name);
      return;
    }
    const DType type(slot.dtype);
    if (type.is_float() && slot.bits >= 32) {
      parameters_.push_back((slot.bits == 32 ? "float " : "double ") + name);
      symbols_[slot.symbol] = fmt::format("{}::bits_of({})", host_, name);
      return;
    }
    const bool is_signed = type.is_signed_integer();
    parameters_.push_back(fmt::format("{}{} {}", is_signed ? "" : "unsigned ",
                                      slot.bits == 64 ? "long long" : "int", name));
    symbols_[slot.symbol] = "(long long)" + name;
    if (slot.bits >= 32) return;
    const int end = 1 << (type.is_bool() ? 1 : slot.bits - (is_signed ? 1 : 0));
    require(is_signed ? fmt::format("{0} >= -{1} && {0} < {1}", name, end)
                      : fmt::format("{} < {}", name, end));
  }

  void declare_extent(std::size_t position) {
    const Symbol& symbol = plan_.signature.symbols[position];
    const std::string& name = symbols_[position] = names_.claim(symbol.name);
    parameters_.push_back("long long " + name);
    require(fmt::format("{0} >= 0 && {0} <= 2147483647", name));
    if (symbol.multiple_of > 1) require(fmt::format("{} % {} == 0", name, symbol.multiple_of));
  }

  std::string spell(const Formula& formula) const {
    if (formula.kind == Kind::Symbol) return symbols_[formula.value];
    if (formula.kind == Kind::Constant) {
      // C has no literal for the least integer.
      const bool is_least = formula.value == std::numeric_limits<std::int64_t>::min();
      return is_least ? fmt::format("({} - 1)", formula.value + 1) : std::to_string(formula.value);
    }
    std::array<std::string, 3> operands;
    std::ranges::transform(formula.operands, operands.begin(),
                           [&](const Formula& operand) { return spell(operand); });
    // A choice between literals is an `int`, whose products would overflow early.
    if (formula.kind == Kind::Where) operands[1].insert(0, "(long long)");
    const auto* row = std::ranges::find(kSpellings, formula.kind, &Spelling::kind);
    return fmt::format(fmt::runtime(row->pattern), operands[0], operands[1], operands[2], host_);
  }

  std::string spell(std::span<const Formula> formulas) const {
    std::vector<std::string> parts;
    for (const Formula& formula : formulas) parts.push_back(spell(formula));
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  std::string spell(const Launch& launch, const std::string& indent) const {
    std::vector<std::string> parameters;
    parameters.reserve(launch.bindings.size() + launch.words.size() + launch.maps.size() + 1);
    for (const Binding& binding : launch.bindings) parameters.push_back(slot_names_[binding.slot]);
    for (const Word& word : launch.words) {
      parameters.push_back(
          fmt::format("(unsigned)({}{})", spell(word.value), word.word == 0 ? "" : " >> 32"));
    }
    for (const TensorMap& map : launch.maps) {
      parameters.push_back(
          fmt::format("{}::describe(call, {}, {}, {{{}}}, {{{}}}, CU_TENSOR_MAP_DATA_TYPE_UINT{}, "
                      "CU_TENSOR_MAP_SWIZZLE_{})",
                      host_, parameters[map.binding], map.element_bytes,
                      spell(std::vector(map.shape.rbegin(), map.shape.rend())),
                      fmt::join(map.box.rbegin(), map.box.rend(), ", "), map.element_bytes * 8,
                      map.swizzle_bytes == 0 ? "NONE" : fmt::format("{}B", map.swizzle_bytes)));
    }
    parameters.insert(parameters.begin(), fmt::format("{{{}, {}, {}}}", launch.threads,
                                                      launch.shared_bytes, launch.starts_early));
    return fmt::format("{}call.launch(::{}, {{{}}}, {});\n", indent, launch.entry,
                       spell(launch.grid), fmt::join(parameters, ",\n    " + indent));
  }

  std::string spell(const Variant& variant) const {
    std::vector<std::string> conditions;
    conditions.reserve(variant.requirements.size());
    for (const Requirement& requirement : variant.requirements) {
      conditions.push_back(spell(requirement.holds));
    }
    std::vector<int> alignments(slots_.size());
    for (const Launch& launch : variant.launches) {
      for (const Binding& binding : launch.bindings) {
        alignments[binding.slot] = std::max(alignments[binding.slot], binding.alignment);
      }
    }
    const std::string indent = conditions.empty() ? "  " : "    ";
    std::string body;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      if (alignments[i] == 0) continue;
      const Slot& slot = slots_[i];
      const std::string bytes =
          fmt::format("call.measure({}, {{{}}})", slot.bits, spell(slot.shape));
      body += i < plan_.signature.arguments.size()
                  ? fmt::format("{}call.check({}, {}, {});\n", indent, slot_names_[i],
                                alignments[i], bytes)
                  : fmt::format("{}void* const {} = call.allocate({}, {});\n", indent,
                                slot_names_[i], bytes, slot.access == Access::PartialWrite);
    }
    for (const Launch& launch : variant.launches) body += spell(launch, indent);
    body += indent + "return call.status;\n";
    if (conditions.empty()) return body;
    return fmt::format("  if ({}) {{\n{}  }}\n", fmt::join(conditions, " && "), body);
  }

  const Plan& plan_;
  std::string identifier_;
  std::string host_;
  emit::Names names_{emit::is_reserved_in_cuda};
  /// Arguments first, then workspaces.
  std::vector<Slot> slots_;
  std::vector<std::string> slot_names_;
  /// Each as an expression of type `long long`.
  std::vector<std::string> symbols_;
  std::vector<std::string> parameters_;
  std::string checks_;
};

}  // namespace

Launcher write_launcher(const Plan& plan, std::string_view source, const std::string& identifier) {
  const LauncherWriter writer(plan, identifier);
  return {writer.source(source), writer.header()};
}

}  // namespace lanewise::exporting
