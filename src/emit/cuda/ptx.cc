#include "emit/cuda/ptx.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

namespace lanewise::emit {
namespace {

using Kind = ir::Passing::Kind;

constexpr std::size_t kArgumentsInLine = 8;

std::string in_lines(const std::vector<std::string>& arguments) {
  std::string text;
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    text += at == 0 ? " " : at % kArgumentsInLine == 0 ? ",\n        " : ", ";
    text += arguments[at];
  }
  return text;
}

struct Wrapper {
  /// Totals that are only written must get registers of their own: ptxas 13.0 takes equal uses of
  /// one register, before and after such a product, for one value.
  bool overwrites;
  std::vector<std::string> parameters;
  std::vector<std::string> outputs;
  std::vector<std::string> inputs;

  void add_place(const ir::Place& place, const ir::Passing& passing, const std::string& name) {
    if (passing.kind == Kind::TensorMap) {
      parameters.push_back("const TensorMap* " + name);
      inputs.push_back(fmt::format("\"l\"({})", name));
      return;
    }
    const bool in_registers = passing.kind == Kind::Registers || passing.kind == Kind::Pinned;
    const DType type = place.buffer->type;
    parameters.push_back(fmt::format("{0}* {1}, {2} {1}_at",
                                     in_registers ? type_name(type) : "const void", name,
                                     passing.kind == Kind::Global ? "long long" : "int"));
    const std::string shared = fmt::format("(unsigned)__cvta_generic_to_shared({})", name);
    if (in_registers) {
      for (std::uint64_t at = 0; at < passing.number; ++at) {
        outputs.push_back(fmt::format("\"{3}{0}\"({1}[{1}_at + {2}])", type.is_float() ? 'f' : 'r',
                                      name, at, overwrites ? '=' : '+'));
      }
    } else if (passing.kind == Kind::Global) {
      inputs.push_back(fmt::format("\"l\"((const char*){0} + {0}_at * {1})", name, place.unit));
    } else if (passing.kind == Kind::Shared) {
      inputs.push_back(fmt::format("\"r\"({} + {}_at * {})", shared, name, place.unit));
    } else {
      inputs.push_back(fmt::format("\"l\"({:#x}ull << 32 | ({:#x}u + ({} >> 4 & 0x3fffu) + {}_at))",
                                   passing.number >> 32, passing.number & 0xffffffff, shared,
                                   name));
    }
  }

  void add_operand(DType type, const std::string& name) {
    parameters.push_back(type_name(type) + ' ' + name);
    for (int lane = 0; lane < type.lanes(); ++lane) {
      const std::string member = type.is_vector() ? fmt::format(".{}", "xyzw"[lane]) : "";
      inputs.push_back(fmt::format("\"r\"({}{})", name, member));
    }
  }
};

}  // namespace

std::string type_name(DType type) {
  if (type.is_bool()) return "bool";
  const bool is_signed = type.is_signed_integer();
  if (type.is_vector()) {
    const std::string_view element = type.is_float() ? "float" : is_signed ? "int" : "uint";
    return fmt::format("{}{}", element, type.lanes());
  }
  if (type.is_float()) return type.bits() == 64 ? "double" : "float";
  if (type.bits() == 64) return is_signed ? "long long" : "unsigned long long";
  if (type.bits() == 32) return is_signed ? "int" : "unsigned";
  return type.bits() == 16 ? "unsigned short" : "unsigned char";
}

std::string quoted(std::string_view ptx) {
  std::string code = "\"";
  for (const char c : ptx) code += c == '\n' ? std::string(" \"\n      \"") : std::string(1, c);
  return code + '"';
}

std::string function_of(const ir::Instruction& instruction) { return "ptx_" + instruction.name; }

std::string define_instruction(const ir::Issue& issue) {
  const ir::Instruction& instruction = *issue.instruction;
  Wrapper wrapper = {instruction.matrix && !instruction.matrix->adds, {}, {}, {}};
  char name = 'a';
  for (std::size_t at = 0; at < issue.places.size(); ++at) {
    wrapper.add_place(issue.places[at], instruction.passing[at], {name++});
  }
  for (const Expr& operand : issue.operands) wrapper.add_operand(operand->type, {name++});
  // A product of registers touches no memory, so loads may move across it.
  const bool is_pure = instruction.matrix && !instruction.matrix->late;
  return fmt::format("{} void {}({}) {{\n  asm{}(\n      {}\n      :{}\n      :{}{});\n}}",
                     kDeviceFunction, function_of(instruction), fmt::join(wrapper.parameters, ", "),
                     is_pure ? "" : " volatile", emit::quoted(instruction.ptx),
                     in_lines(wrapper.outputs), in_lines(wrapper.inputs),
                     is_pure ? "" : "\n      : \"memory\"");
}

}  // namespace lanewise::emit
