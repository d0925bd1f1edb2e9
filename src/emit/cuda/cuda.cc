// Header-free CUDA C++, which means the same under NVRTC and nvcc whatever their default flags.
//
// Signed overflow is undefined in C++, so signed arithmetic is done on unsigned values. One
// unsigned operand is enough, and assignment converts back: `const int i = block * 256u + thread`.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "emit/buffer_use.h"
#include "emit/cuda/outlining.h"
#include "emit/cuda/ptx.h"
#include "emit/cuda/warp.h"
#include "emit/emit.h"
#include "emit/idiom.h"
#include "emit/reserved.h"
#include "emit/text_writer.h"
#include "lanewise/error.h"

namespace lanewise::emit {
namespace {

using ir::Op;

struct FloatFunction {
  Op op;
  std::string_view single;
  std::string_view wide;
};

// The compiler never contracts the `_rn` forms into a fused multiply-add.
constexpr std::array kFloatFunctions = {
    FloatFunction{Op::Add, "__fadd_rn", "__dadd_rn"},
    FloatFunction{Op::Sub, "__fsub_rn", "__dsub_rn"},
    FloatFunction{Op::Mul, "__fmul_rn", "__dmul_rn"},
    FloatFunction{Op::Div, "__fdiv_rn", "__ddiv_rn"},
    FloatFunction{Op::Fma, "__fmaf_rn", "__fma_rn"},
    FloatFunction{Op::Sqrt, "__fsqrt_rn", "__dsqrt_rn"},
    FloatFunction{Op::Min, "fminf", "fmin"},
    FloatFunction{Op::Max, "fmaxf", "fmax"},
    FloatFunction{Op::Abs, "fabsf", "fabs"},
    FloatFunction{Op::Floor, "floorf", "floor"},
    FloatFunction{Op::Ceil, "ceilf", "ceil"},
    FloatFunction{Op::Round, "rintf", "rint"},
    FloatFunction{Op::Rsqrt, "rsqrtf", "rsqrt"},
    FloatFunction{Op::Exp, "expf", "exp"},
    FloatFunction{Op::Log, "logf", "log"},
    FloatFunction{Op::Tanh, "tanhf", "tanh"},
    FloatFunction{Op::Erf, "erff", "erf"},
    FloatFunction{Op::Sin, "sinf", "sin"},
    FloatFunction{Op::Cos, "cosf", "cos"},
};

/// How the names of CUDA's conversion functions abbreviate a type: the "ll" of `__float2ll_rz`.
std::string_view abbreviation(DType type) {
  if (type.is_float()) return type.bits() == 64 ? "double" : "float";
  if (type.bits() == 64) return type.is_signed_integer() ? "ll" : "ull";
  return type.is_signed_integer() ? "int" : "uint";
}

DType unsigned_like(DType type) { return ir::integer(type.bits(), false); }

Text cast(DType type, Text operand) {
  return prefix('(' + type_name(type) + ')', std::move(operand));
}

/// `text`, which has an unsigned type, as a value of `type`.
Text from_unsigned(DType type, Text text) {
  text.as_unsigned = type.is_signed_integer();
  return text;
}

class CudaWriter final : public TextWriter {
 public:
  explicit CudaWriter(std::set<std::string> outlined)
      : TextWriter(is_reserved_in_cuda), outlined_(std::move(outlined)) {}

 private:
  /// A pointer through which a buffer is accessed as `type`.
  struct View {
    DType type;
    std::string name;
  };

  void open_kernel(const ir::Kernel& kernel, const std::string& entry) override {
    threads_ = kernel.threads;
    views_.clear();
    const std::vector<BufferUse> uses = buffer_uses(kernel);
    std::vector<std::string> parameters;
    for (const BufferUse& use : uses) {
      const DType type = use.types.front();
      const std::string name = local_names().claim(use.buffer->name);
      views_[use.buffer].push_back({type, name});
      if (use.buffer->space != ir::Space::Global) continue;
      // `const` and `__restrict__` together make loads take the non-coherent path. A written buffer
      // is not restricted, or its accesses could move across a barrier. Nor is any buffer of a
      // kernel that starts early, or its loads could move above the wait for their writer.
      parameters.push_back(
          fmt::format("{}{}* {}{}", use.written ? "" : "const ", type_name(type),
                      use.is_constant() && !kernel.starts_early ? "__restrict__ " : "", name));
    }
    for (const ir::Parameter& parameter : kernel.parameters) {
      parameters.push_back(type_name(parameter.var->type) + ' ' + declare(parameter.var));
    }
    maps_.clear();
    for (const ir::TensorMap& map : ir::tensor_maps(kernel)) {
      require_definition(std::string(kTensorMapDefinition));
      maps_.emplace_back(map, local_names().claim(map.tensor->name + "_map"));
      parameters.push_back("const __grid_constant__ TensorMap " + maps_.back().second);
    }
    // Roles trade registers, which the compiler allows only if it knows how many there are.
    line(fmt::format("extern \"C\" __global__ void __launch_bounds__({}{})", kernel.threads,
                     kernel.fills_processor ? ", 1" : ""));
    if (kernel.cluster > 1) line(fmt::format("__cluster_dims__({}, 1, 1)", kernel.cluster));
    open(fmt::format("{}({})", entry, fmt::join(parameters, ", ")));
    declare_buffers(kernel, uses);
    for (std::size_t axis = 0; axis < kernel.block.size(); ++axis) {
      const Expr& block = kernel.block[axis];
      if (!is_used(block)) continue;
      std::string position = std::string("blockIdx.") + "xyzx"[axis];
      if (kernel.cluster > 1 && (axis == 0 || axis == ir::kCluster)) {
        position += fmt::format(" {} {}u", axis == 0 ? '/' : '%', kernel.cluster);
      }
      define(block, position);
    }
    if (is_used(kernel.thread)) define(kernel.thread, "threadIdx.x");
    warp_.emplace(kernel, local_names());
    if (warp_->is_wanted()) line(warp_->definition());
  }

  void declare_buffers(const ir::Kernel& kernel, const std::vector<BufferUse>& uses) {
    const SharedLayout shared = shared_layout(kernel);
    for (const BufferUse& use : uses) {
      const ir::BufferNode& buffer = *use.buffer;
      std::vector<View>& views = views_[use.buffer];
      const auto [type, name] = views.front();
      // Storing part of a local word reads the rest, which C++ needs to have a value.
      if (is_plain_variable(buffer)) {
        line(fmt::format("{} {} = {};", type_name(type), name, type.is_vector() ? "{}" : "0"));
      } else if (buffer.space == ir::Space::Local) {
        line(fmt::format("{} {}[{}] = {{}};", type_name(type), name,
                         std::max<std::int64_t>(buffer.size, 1)));
      } else if (buffer.space == ir::Space::Shared) {
        require_definition("extern __shared__ __align__(1024) uint4 shared_memory[];");
        const std::size_t offset = shared.offsets.at(use.buffer) / 16;
        declare_pointer(type_name(type), name,
                        offset == 0 ? "shared_memory" : fmt::format("shared_memory + {}", offset));
      }
      const bool read_only = buffer.space == ir::Space::Global && !use.written;
      for (const DType other : std::span(use.types).subspan(1)) {
        views.push_back({other, local_names().claim(name + '_' + other.name())});
        declare_pointer((read_only ? "const " : "") + type_name(other), views.back().name, name);
      }
    }
  }

  void declare_pointer(const std::string& type, const std::string& name, const std::string& to) {
    line(fmt::format("{0}* {1} = reinterpret_cast<{0}*>({2});", type, name, to));
  }

  std::string signature(const ir::Function& function, const std::string& name) override {
    std::vector<std::string> parameters;
    parameters.reserve(function.parameters.size());
    for (const Expr& parameter : function.parameters) {
      parameters.push_back(type_name(parameter->type) + ' ' + identifier(parameter));
    }
    return fmt::format(
        "{} {} {}({})",
        outlined_.contains(function.name) ? "static __device__ __noinline__" : kDeviceFunction,
        type_name(function.body->type), name, fmt::join(parameters, ", "));
  }

  std::string import_instruction(const ir::Function& function,
                                 const ir::Spelling& spelling) override {
    if (spelling.cuda.empty()) throw InternalError(function.name + " has no spelling in CUDA");
    if (spelling.constraints.empty()) {
      module_names().claim(spelling.cuda);
      return spelling.cuda;
    }
    std::string name = module_names().claim(function.name);
    begin_function();
    std::vector<std::string> inputs;
    for (const Expr& parameter : function.parameters) {
      const char constraint = spelling.constraints.at(inputs.size() + 1);
      inputs.push_back(fmt::format("\"{}\"({}{})", constraint,
                                   constraint == 'h' ? "(unsigned short)" : "",
                                   declare(parameter)));
    }
    const char constraint = spelling.constraints.front();
    const std::string result = local_names().claim("result");
    open(signature(function, name));
    line(fmt::format(
        "{} {};", constraint == 'h' ? "unsigned short" : type_name(function.body->type), result));
    line(fmt::format("asm({} : \"={}\"({}) : {});", quoted(spelling.cuda), constraint, result,
                     fmt::join(inputs, ", ")));
    line("return " + result + ';');
    close_definition();
    return name;
  }

  std::string constant_declaration(DType type, const std::string& name) override {
    return "const " + type_name(type) + ' ' + name;
  }

  std::string counter_declaration(DType type, const std::string& name) override {
    return type_name(type) + ' ' + name;
  }

  /// The place that an access of `type` touches.
  std::string element(const ir::Address& address, DType type) {
    const View& view = *std::ranges::find(views_.at(address.buffer), type, &View::type);
    if (is_plain_variable(*address.buffer)) return view.name;
    return view.name + '[' + spell_index(address.index) + ']';
  }

  std::string load(const ir::Load& load) override { return element(load.from, load.var->type); }

  std::string store(const ir::Store& store) override {
    return element(store.to, store.value->type) + " = " + spell(store.value).code;
  }

  std::string atomic(const ir::Atomic& atomic) override {
    return call(atomic_function(atomic.op),
                {{'&' + element(atomic.at, atomic.value->type)}, spell_exact(atomic.value)})
        .code;
  }

  std::string shuffle(const ir::Shuffle& shuffle) override {
    const std::uint64_t members = (std::uint64_t{1} << std::min(threads_, 32)) - 1;
    return fmt::format("__shfl_xor_sync({:#x}u, {}, {})", members, spell_exact(shuffle.value).code,
                       shuffle.mask);
  }

  std::string issue(const ir::Issue& issue) override {
    const ir::Instruction& instruction = *issue.instruction;
    require_definition(define_instruction(issue));
    std::vector<Text> arguments;
    for (std::size_t at = 0; at < issue.places.size(); ++at) {
      const ir::Place& place = issue.places[at];
      if (instruction.passing[at].kind == ir::Passing::Kind::TensorMap) {
        const auto found = std::ranges::find(maps_, tensor_map_of(issue), &NamedMap::first);
        arguments.push_back({'&' + found->second});
      } else {
        arguments.push_back({views_.at(place.buffer).front().name});
        arguments.push_back(spell_exact(place.index));
      }
    }
    for (const Expr& operand : issue.operands) arguments.push_back(spell_exact(operand));
    return call(function_of(instruction), arguments).code;
  }

  void write_barrier(const ir::Barrier& /*barrier*/) override { line("__syncthreads();"); }

  Text literal(const Expr& constant, bool is_mask) override {
    const DType type = constant->type;
    const std::uint64_t bits = constant->immediate;
    if (type == ir::float32()) {
      const auto value = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
      return std::isfinite(value) ? float_literal(value)
                                  : Text{fmt::format("__uint_as_float({:#x}u)", bits)};
    }
    if (type.is_float()) {
      const auto value = std::bit_cast<double>(bits);
      return std::isfinite(value) ? float_literal(value)
                                  : Text{fmt::format("__longlong_as_double({:#x}ull)", bits)};
    }
    // No literal is the most negative value: its digits alone would have a wider type.
    if (type.is_signed_integer() && bits == std::uint64_t{1} << (type.bits() - 1)) {
      return cast(type, literal(ir::make_bits(unsigned_like(type), bits), true));
    }
    Text text = integer_literal(constant, is_mask);
    if (!type.is_signed_integer()) text.code += 'u';
    if (type.bits() == 64) text.code += "ll";
    return text;
  }

  Text exact(Text text, DType type) override {
    return text.as_unsigned ? cast(type, std::move(text)) : text;
  }

  /// An integer as the unsigned type of its width.
  Text to_unsigned(const Expr& expr, Text text) {
    const DType type = unsigned_like(expr->type);
    if (expr->op == Op::Const) return literal(ir::make_bits(type, expr->immediate), false);
    if (expr->type != type && !text.as_unsigned) return cast(type, std::move(text));
    text.as_unsigned = false;
    return text;
  }
  Text spell_unsigned(const Expr& expr) { return to_unsigned(expr, spell(expr)); }

  Text operation(const Expr& expr) override {
    if (std::optional<Text> text = warp_ ? warp_->spell(expr) : std::nullopt) return *text;
    const std::vector<Expr>& operands = expr->operands;
    switch (expr->op) {
      case Op::Cast:
        return conversion(expr->type, operands[0]);
      case Op::Reinterpret:
        return reinterpretation(expr->type, operands[0]);
      case Op::Vector:
        return call("make_" + type_name(expr->type), spell_operands(expr));
      case Op::Where:
        return {within(Form::Or, spell(operands[0])) + " ? " +
                    within(Form::Or, spell_exact(operands[1])) + " : " +
                    within(Form::Or, spell_exact(operands[2])),
                Form::Conditional};
      default:
        break;
    }
    if (expr->type.is_float()) return float_operation(expr);
    if (!expr->type.is_bool()) return integer_operation(expr);
    if (expr->op == Op::Not) return prefix("!", spell(operands[0]));
    return infix(expr->op, spell_exact(operands[0]), spell_exact(operands.at(1)),
                 operands[0]->type.is_bool());
  }

  Text float_operation(const Expr& expr) {
    if (expr->op == Op::Neg) return prefix("-", spell(expr->operands[0]));
    const auto* row = std::ranges::find(kFloatFunctions, expr->op, &FloatFunction::op);
    if (row == kFloatFunctions.end()) throw_not_legal(expr);
    return call(expr->type.bits() == 64 ? row->wide : row->single, spell_operands(expr));
  }

  Text integer_operation(const Expr& expr) {
    const DType type = expr->type;
    const Expr& a = expr->operands[0];
    const Expr& b = expr->operands.back();
    switch (expr->op) {
      case Op::Add:
      case Op::Sub:
      case Op::Mul:
        return wrapping(expr->op, a, b);
      case Op::FloorDiv:
      case Op::FloorMod:
        return from_unsigned(type, infix(expr->op, spell_unsigned(a), divisor(b)));
      case Op::Neg:
        return from_unsigned(type,
                             infix(Op::Sub, spell(ir::make_int(unsigned_like(type), 0)), spell(a)));
      case Op::Shl:
        return from_unsigned(type, infix(Op::Shl, spell_unsigned(a), shift_count(b)));
      case Op::Shr:
        return infix(Op::Shr, spell_exact(a), shift_count(b));
      case Op::And:
      case Op::Or:
      case Op::Xor:
        return mixed(expr->op, spell(a, true), spell(b, true));
      case Op::Not:
        return prefix("~", spell_exact(a));
      case Op::Min:
        return call("min", spell_operands(expr));
      case Op::Max:
        return call("max", spell_operands(expr));
      case Op::Abs:
        return absolute(a);
      case Op::Popcount: {
        Text count = call(type.bits() == 64 ? "__popcll" : "__popc", {spell(a)});
        return type == ir::int32() ? count : cast(type, std::move(count));
      }
      default:
        throw_not_legal(expr);
    }
  }

  /// An operator whose result is unsigned if either operand is.
  static Text mixed(Op op, Text left, Text right) {
    const bool as_unsigned = left.as_unsigned || right.as_unsigned;
    Text text = infix(op, std::move(left), std::move(right));
    text.as_unsigned = as_unsigned;
    return text;
  }

  Text wrapping(Op op, const Expr& a, const Expr& b) {
    Text left = spell(a);
    Text right = spell(b);
    if (b->op == Op::Const) {
      right = spell_unsigned(b);
    } else if (a->op == Op::Const || !right.as_unsigned) {
      left = to_unsigned(a, std::move(left));
    }
    return from_unsigned(a->type, infix(op, std::move(left), std::move(right)));
  }

  /// Never zero, since a quotient may be evaluated where its value does not matter.
  Text divisor(const Expr& expr) {
    const Expr one = ir::make_int(unsigned_like(expr->type), 1);
    if (expr->op == Op::Const) return spell_unsigned(expr->immediate == 0 ? one : expr);
    return call("max", {spell_unsigned(expr), spell(one)});
  }

  Text shift_count(const Expr& expr) {
    if (expr->op != Op::Const) return spell(expr);
    return {std::to_string(expr->immediate % expr->type.bits())};
  }

  Text absolute(const Expr& operand) {
    if (!operand->type.is_signed_integer()) return spell(operand);
    require_definition(fmt::format(
        "{0} {1} wrapping_abs({1} x) {{\n  return x < 0 ? -({2})x : x;\n}}", kDeviceFunction,
        type_name(operand->type), type_name(unsigned_like(operand->type))));
    return call("wrapping_abs", {spell_exact(operand)});
  }

  Text conversion(DType to, const Expr& operand) {
    const DType from = operand->type;
    if (to.is_bool()) return infix(Op::Ne, spell(operand), {"0"});
    if (from.is_float() && to.is_integer()) {
      // Unlike a cast, these are defined for every value.
      return call(fmt::format("__{}2{}_rz", abbreviation(from), abbreviation(to)),
                  {spell(operand)});
    }
    if (from.is_integer() && to.is_integer() && from.bits() == to.bits()) {
      return from_unsigned(to, spell_unsigned(operand));
    }
    const bool narrows = to.is_integer() && to.bits() < from.bits();
    return cast(to, narrows ? spell(operand) : spell_exact(operand));
  }

  Text reinterpretation(DType to, const Expr& operand) {
    const DType from = operand->type;
    if (from.is_integer() && to.is_integer()) return conversion(to, operand);
    if (to.bits() == 32) {
      return call(fmt::format("__{}_as_{}", abbreviation(from), abbreviation(to)),
                  {spell(operand)});
    }
    if (to.is_float()) return call("__longlong_as_double", {spell(operand)});
    Text bits = call("__double_as_longlong", {spell(operand)});
    return to.is_signed_integer() ? bits : cast(to, std::move(bits));
  }

  using NamedMap = std::pair<ir::TensorMap, std::string>;

  std::set<std::string> outlined_;
  int threads_ = 1;
  std::optional<Warp> warp_;
  std::vector<NamedMap> maps_;
  std::unordered_map<ir::Buffer, std::vector<View>> views_;
};

}  // namespace

Module cuda(const std::vector<ir::Kernel>& kernels, const runtime::Capabilities& /*target*/) {
  return CudaWriter(outlined_helpers(kernels)).write(kernels);
}

}  // namespace lanewise::emit
