// Standard WGSL, within what both Tint and naga accept.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <utility>

#include "emit/buffer_use.h"
#include "emit/emit.h"
#include "emit/idiom.h"
#include "emit/locals.h"
#include "emit/reserved.h"
#include "emit/text_writer.h"
#include "lanewise/error.h"

namespace lanewise::emit {
namespace {

using ir::Op;

struct BuiltIn {
  Op op;
  std::string_view name;
};

constexpr std::array kBuiltIns = {
    BuiltIn{Op::Min, "min"},
    BuiltIn{Op::Max, "max"},
    BuiltIn{Op::Abs, "abs"},
    BuiltIn{Op::Floor, "floor"},
    BuiltIn{Op::Ceil, "ceil"},
    BuiltIn{Op::Round, "round"},
    BuiltIn{Op::Sqrt, "sqrt"},
    BuiltIn{Op::Rsqrt, "inverseSqrt"},
    BuiltIn{Op::Exp, "exp"},
    BuiltIn{Op::Log, "log"},
    BuiltIn{Op::Tanh, "tanh"},
    BuiltIn{Op::Sin, "sin"},
    BuiltIn{Op::Cos, "cos"},
    BuiltIn{Op::Fma, "fma"},
    BuiltIn{Op::Popcount, "countOneBits"},
};

constexpr std::uint32_t kSignBit = 0x80000000;
/// WGSL allows 127 levels of statements, and Tint counts two for each loop or condition.
constexpr int kDeepestBlock = 60;

std::string type_name(DType type) {
  if (type.is_vector()) return fmt::format("vec{}<{}>", type.lanes(), type_name(type.element()));
  if (type.is_bool()) return "bool";
  if (type.bits() != 32) throw InternalError(fmt::format("WGSL has no {}", type.name()));
  if (type.is_float()) return "f32";
  return type.is_signed_integer() ? "i32" : "u32";
}

class WgslWriter final : public TextWriter {
 public:
  WgslWriter() : TextWriter(is_reserved_in_wgsl) {}

 private:
  struct Variable {
    std::string name;
    bool atomic = false;
  };

  void open_kernel(const ir::Kernel& kernel, const std::string& entry) override {
    if (depth() > kDeepestBlock) {
      throw TargetError(fmt::format(
          "{} nests {} loops and conditions; WGSL allows {}. Fuse loops, or join conditions.",
          kernel.name, depth(), kDeepestBlock));
    }
    const std::vector<BufferUse> uses = buffer_uses(kernel);
    variables_.clear();
    int binding = 0;
    for (const BufferUse& use : uses) {
      if (use.buffer->space != ir::Space::Local) declare_at_module_scope(use, binding);
    }
    const std::string words = declare_words(kernel, entry, binding);
    separate();

    std::vector<std::string> inputs;
    const std::string group = local_names().claim("group_id");
    const std::string thread = local_names().claim("local_index");
    if (std::ranges::any_of(kernel.block, [&](const Expr& block) { return is_used(block); })) {
      inputs.push_back("@builtin(workgroup_id) " + group + ": vec3<u32>");
    }
    if (is_used(kernel.thread)) {
      inputs.push_back("@builtin(local_invocation_index) " + thread + ": u32");
    }
    line(fmt::format("@compute @workgroup_size({})", kernel.threads));
    open(fmt::format("fn {}({})", entry, fmt::join(inputs, ", ")));
    for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
      const Expr& var = kernel.parameters[i].var;
      if (is_used(var)) define(var, words + '.' + members_[i]);
    }
    for (std::size_t axis = 0; axis < kernel.block.size(); ++axis) {
      const Expr& block = kernel.block[axis];
      if (is_used(block)) define(block, fmt::format("i32({}.{})", group, "xyz"[axis]));
    }
    if (is_used(kernel.thread)) define(kernel.thread, "i32(" + thread + ')');
    for (const BufferUse& use : uses) {
      if (use.buffer->space != ir::Space::Local) continue;
      const std::string name = local_names().claim(use.buffer->name);
      variables_[use.buffer] = {name};
      line(fmt::format("var {} = {}();", name, storage_type(use)));
    }
  }

  static std::string storage_type(const BufferUse& use) {
    const ir::BufferNode& buffer = *use.buffer;
    std::string unit = type_name(buffer.type);
    if (is_plain_variable(buffer)) return unit;
    if (use.atomic) unit = "atomic<" + unit + '>';
    if (buffer.space == ir::Space::Global) return "array<" + unit + '>';
    return fmt::format("array<{}, {}>", unit, std::max<std::int64_t>(buffer.size, 1));
  }

  void declare_at_module_scope(const BufferUse& use, int& binding) {
    const bool shared = use.buffer->space == ir::Space::Shared;
    const std::string head = shared ? "var<workgroup>"
                                    : fmt::format("@group(0) @binding({}) var<storage, {}>",
                                                  binding++, use.written ? "read_write" : "read");
    const std::string type = storage_type(use);
    // Kernels that bind a buffer alike share its declaration, and so its name.
    std::string& name = bindings_[{head, use.buffer->name, type}];
    if (shared || name.empty()) {
      name = module_names().claim(use.buffer->name);
      line(fmt::format("{} {}: {};", head, name, type));
    }
    variables_[use.buffer] = {name, use.atomic};
  }

  /// Declares the uniform that holds the parameters, if there are any, and returns its name.
  std::string declare_words(const ir::Kernel& kernel, const std::string& entry, int binding) {
    members_.clear();
    if (kernel.parameters.empty()) return {};
    Names names(is_reserved_in_wgsl);
    std::vector<std::string> declarations;
    for (const ir::Parameter& parameter : kernel.parameters) {
      members_.push_back(names.claim(parameter.var->variable->name));
      declarations.push_back(members_.back() + ": " + type_name(parameter.var->type));
    }
    const std::string type = module_names().claim(entry + "_words");
    std::string name = module_names().claim("words");
    line(fmt::format("struct {} {{ {} }}", type, fmt::join(declarations, ", ")));
    line(fmt::format("@group(0) @binding({}) var<uniform> {}: {};", binding, name, type));
    return name;
  }

  std::string signature(const ir::Function& function, const std::string& name) override {
    std::vector<std::string> parameters;
    parameters.reserve(function.parameters.size());
    for (const Expr& parameter : function.parameters) {
      parameters.push_back(identifier(parameter) + ": " + type_name(parameter->type));
    }
    return fmt::format("fn {}({}) -> {}", name, fmt::join(parameters, ", "),
                       type_name(function.body->type));
  }

  std::string import_instruction(const ir::Function& function,
                                 const ir::Spelling& spelling) override {
    if (spelling.wgsl.empty()) throw InternalError(function.name + " has no spelling in WGSL");
    if (!spelling.wgsl_directive.empty()) require_directive(spelling.wgsl_directive);
    module_names().claim(spelling.wgsl);
    return spelling.wgsl;
  }

  std::string constant_declaration(DType /*type*/, const std::string& name) override {
    return "let " + name;
  }

  std::string counter_declaration(DType type, const std::string& name) override {
    return type == ir::int32() ? "var " + name : "var " + name + ": " + type_name(type);
  }

  std::string element(const ir::Address& address) {
    const ir::BufferNode& buffer = *address.buffer;
    const std::string& name = variables_.at(address.buffer).name;
    if (is_plain_variable(buffer)) return name;
    // A constant index outside an array is an error, even in code that never runs.
    if (const auto index = ir::as_int(address.index)) {
      const bool outside =
          *index < 0 || (buffer.space != ir::Space::Global && *index >= buffer.size);
      if (outside) return name + "[0]";
    }
    return name + '[' + spell_index(address.index) + ']';
  }

  std::string load(const ir::Load& load) override {
    const std::string place = element(load.from);
    return variables_.at(load.from.buffer).atomic ? "atomicLoad(&" + place + ')' : place;
  }

  std::string store(const ir::Store& store) override {
    const std::string place = element(store.to);
    const std::string value = spell(store.value).code;
    return variables_.at(store.to.buffer).atomic ? fmt::format("atomicStore(&{}, {})", place, value)
                                                 : place + " = " + value;
  }

  std::string atomic(const ir::Atomic& atomic) override {
    return fmt::format("{}(&{}, {})", atomic_function(atomic.op), element(atomic.at),
                       spell(atomic.value).code);
  }

  std::string shuffle(const ir::Shuffle& shuffle) override {
    require_directive("enable subgroups;");
    return call("subgroupShuffleXor", {spell(shuffle.value), {fmt::format("{}u", shuffle.mask)}})
        .code;
  }

  void write_barrier(const ir::Barrier& barrier) override {
    if (barrier.global) line("storageBarrier();");
    line("workgroupBarrier();");
  }

  Text literal(const Expr& constant, bool is_mask) override {
    const auto bits = static_cast<std::uint32_t>(constant->immediate);
    if (constant->type.is_float()) {
      const auto value = std::bit_cast<float>(bits);
      if (bits == 0 || std::isnormal(value)) return float_literal(value);
      // Tint rejects a constant infinity or NaN, and may lose -0 and subnormals. The result of a
      // function is never a constant.
      require_definition("fn f32_from_bits(bits: u32) -> f32 {\n  return bitcast<f32>(bits);\n}");
      return {fmt::format("f32_from_bits({:#x}u)", bits)};
    }
    Text text = integer_literal(constant, is_mask);
    if (!constant->type.is_signed_integer()) {
      text.code += 'u';
    } else if (bits == kSignBit) {
      return call("i32", {text});
    }
    return text;
  }

  Text spell_unsigned(const Expr& expr) {
    if (expr->op == Op::Const) return spell(ir::make_bits(ir::uint32(), expr->immediate));
    return expr->type == ir::uint32() ? spell(expr) : call("u32", {spell(expr)});
  }

  Text operation(const Expr& expr) override {
    const Expr& a = expr->operands[0];
    const Expr& b = expr->operands.back();
    switch (expr->op) {
      case Op::Cast:
        return call(type_name(expr->type), {spell(a)});
      case Op::Reinterpret:
        return call(expr->type.is_integer() && a->type.is_integer()
                        ? type_name(expr->type)
                        : "bitcast<" + type_name(expr->type) + '>',
                    {spell(a)});
      case Op::Vector:
        return call(type_name(expr->type), spell_operands(expr));
      case Op::Where:
        return call("select", {spell(b), spell(expr->operands[1]), spell(a)});
      case Op::Neg:
        if (expr->type == ir::uint32()) return infix(Op::Sub, {"0u"}, spell(a));
        return prefix("-", spell(a));
      case Op::Not:
        return prefix(expr->type.is_bool() ? "!" : "~", spell(a));
      case Op::Shl:
      case Op::Shr:
        return infix(expr->op, spell(a), shift_count(b));
      case Op::FloorDiv:
      case Op::FloorMod:
        return division(expr->op, a, b);
      default:
        break;
    }
    const auto* built_in = std::ranges::find(kBuiltIns, expr->op, &BuiltIn::op);
    if (built_in != kBuiltIns.end()) return call(built_in->name, spell_operands(expr));
    if (expr->operands.size() != 2) throw_not_legal(expr);
    const bool is_mask = expr->op == Op::And || expr->op == Op::Or || expr->op == Op::Xor;
    // naga makes a branch of each `&&` and `||`, and SwiftShader needs tens of gigabytes for a
    // hundred of those.
    const bool logical = a->type.is_bool() && expr->op != Op::And && expr->op != Op::Or;
    return infix(expr->op, spell(a, is_mask), spell(b, is_mask), logical);
  }

  // A constant count of 32 or more, and a constant divisor of zero, are errors even where the
  // result does not matter.

  Text shift_count(const Expr& count) {
    return spell_unsigned(
        count->op == Op::Const ? ir::make_bits(ir::uint32(), count->immediate % 32) : count);
  }

  /// Unsigned, which takes fewer instructions.
  Text division(Op op, const Expr& a, const Expr& b) {
    Text text = infix(op, spell_unsigned(a), ir::is_int(b, 0) ? Text{"1u"} : spell_unsigned(b));
    return a->type.is_signed_integer() ? call("i32", {std::move(text)}) : text;
  }

  std::map<std::array<std::string, 3>, std::string> bindings_;
  std::unordered_map<ir::Buffer, Variable> variables_;
  /// The member of the uniform struct for each of the kernel's parameters.
  std::vector<std::string> members_;
};

}  // namespace

Module wgsl(const std::vector<ir::Kernel>& kernels, const runtime::Capabilities& /*target*/) {
  return WgslWriter().write(split_local_arrays(kernels));
}

}  // namespace lanewise::emit
