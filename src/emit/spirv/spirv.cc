// SPIR-V 1.3 for Vulkan, written as binary: the entry points and their statements.
#include <fmt/format.h>

#include <optional>
#include <unordered_map>
#include <utility>

#include "emit/buffer_use.h"
#include "emit/emit.h"
#include "emit/idiom.h"
#include "emit/locals.h"
#include "emit/names.h"
#include "emit/placement.h"
#include "emit/spirv/assembler.h"
#include "emit/spirv/buffers.h"
#include "emit/spirv/matrices.h"
#include "emit/spirv/operations.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise::emit {
namespace {

using ir::Op;
using runtime::Feature;
using Section = Assembler::Section;
using spv::Decoration;
using spv::StorageClass;
using enum spv::Op;

bool is_never_reserved(std::string_view /*identifier*/) { return false; }

bool loads_memory(const ir::Block& block) {
  return ir::contains(block, [](const ir::Stmt& stmt) {
    const auto* load = std::get_if<ir::Load>(&stmt);
    return load != nullptr && load->from.buffer->space != ir::Space::Local;
  });
}

class SpirvWriter {
 public:
  SpirvWriter(const runtime::Capabilities& target, spv::MemoryModel model)
      : target_(target), out_(model) {}

  Module write(const std::vector<ir::Kernel>& kernels) {
    Module module;
    for (const ir::Kernel& kernel : kernels) {
      module.entries.push_back(
          {entry_names_.claim_entry(kernel.name), shared_layout(kernel).bytes});
      write_kernel(kernel, module.entries.back().name);
    }
    // A program over empty tensors has no kernel, but a valid module has an entry point.
    if (kernels.empty()) write_kernel({}, "idle_kernel");
    module.binary = out_.bytes();
    return module;
  }

 private:
  // Functions.

  void write_helpers(const Placement& placement) {
    for (const auto& function : placement.callees()) {
      if (!function->spelling && !helpers_.contains(function->name)) write_helper(*function);
    }
  }

  void write_helper(const ir::Function& function) {
    const Placement placement(function.body);
    write_helpers(placement);
    Words signature = {out_.type_of(function.body->type)};
    for (const Expr& parameter : function.parameters) {
      signature.push_back(out_.type_of(parameter->type));
    }
    helpers_[function.name] = open_function(function.name, signature);
    for (const Expr& parameter : function.parameters) {
      define(parameter, out_.value(OpFunctionParameter, parameter->type, {}));
    }
    begin_block(out_.new_id());
    write_temporaries(placement.before_result());
    out_.statement(OpReturnValue, {evaluate(function.body)});
    out_.statement(OpFunctionEnd);
  }

  /// `signature` holds the result's type and then the parameters'.
  Id open_function(std::string_view text, const Words& signature) {
    ids_.clear();
    const Id function = out_.value(
        OpFunction, signature[0],
        {word(spv::FunctionControlMask::MaskNone), out_.shared_type(OpTypeFunction, signature)});
    name(function, text);
    return function;
  }

  void write_kernel(const ir::Kernel& kernel, const std::string& entry) {
    const Placement placement(kernel.body);
    write_helpers(placement);
    placement_ = &placement;
    const Id function = open_function(entry, {out_.shared_type(OpTypeVoid, {})});
    begin_block(out_.new_id());
    matrices_.emplace(
        out_, kernel,
        [this](const ir::Place& place) { return buffers_.pointer(place, evaluate(place.index)); },
        [this](Id id, std::string_view text) { name(id, text); });
    buffers_.declare(kernel, *matrices_);
    read_parameters(kernel, entry);
    const Words inputs = read_position(kernel);
    write_block(kernel.body);
    out_.statement(OpReturn);
    out_.statement(OpFunctionEnd);
    placement_ = nullptr;

    out_.add(Section::EntryPoints, OpEntryPoint,
             with_text({word(spv::ExecutionModel::GLCompute), function}, entry, inputs));
    out_.add(Section::ExecutionModes, OpExecutionMode,
             {function, word(spv::ExecutionMode::LocalSize), word(kernel.threads), 1, 1});
    if (out_.needs(spv::Capability::RoundingModeRTE)) {
      using enum spv::ExecutionMode;
      out_.require(spv::Capability::DenormPreserve);
      out_.require(spv::Capability::SignedZeroInfNanPreserve);
      out_.require("SPV_KHR_float_controls");
      for (const auto mode : {RoundingModeRTE, DenormPreserve, SignedZeroInfNanPreserve}) {
        out_.add(Section::ExecutionModes, OpExecutionMode, {function, word(mode), 16});
      }
    }
    if (target_.has(Feature::FloatControls)) {
      out_.require(spv::Capability::SignedZeroInfNanPreserve);
      out_.require("SPV_KHR_float_controls");
      for (const std::uint32_t width : {32, 64}) {
        if (width == 64 && !out_.needs(spv::Capability::Float64)) continue;
        out_.add(Section::ExecutionModes, OpExecutionMode,
                 {function, word(spv::ExecutionMode::SignedZeroInfNanPreserve), width});
      }
    }
  }

  void read_parameters(const ir::Kernel& kernel, const std::string& entry) {
    if (kernel.parameters.empty()) return;
    Words members;
    for (const ir::Parameter& parameter : kernel.parameters) {
      members.push_back(out_.type_of(parameter.var->type));
    }
    const Id block = out_.block_of(members);
    const Id words = out_.variable(block, StorageClass::PushConstant);
    name(block, entry + "_words");
    name(words, "words");
    for (std::uint32_t i = 0; i < members.size(); ++i) {
      const Expr& var = kernel.parameters[i].var;
      if (!placement_->is_used(var)) continue;
      const Id pointer =
          out_.value(OpAccessChain, out_.pointer_to(members[i], StorageClass::PushConstant),
                     {words, out_.unsigned_constant(i)});
      define(var, out_.value(OpLoad, members[i], {pointer}));
    }
  }

  /// Gives the block and thread variables their values, and returns the inputs that it read.
  Words read_position(const ir::Kernel& kernel) {
    Words inputs;
    const auto read = [&](spv::BuiltIn built_in, DType type, std::string_view text) {
      Id& variable = built_ins_[built_in];
      if (variable == 0) {
        variable = out_.variable(out_.type_of(type), StorageClass::Input);
        out_.decorate(variable, Decoration::BuiltIn, {word(built_in)});
        name(variable, text);
      }
      inputs.push_back(variable);
      return out_.value(OpLoad, type, {variable});
    };
    const auto define_signed = [&](const Expr& var, Id value) {
      define(var, out_.value(OpBitcast, var->type, {value}));
    };
    Id group = 0;
    for (std::uint32_t axis = 0; axis < kernel.block.size(); ++axis) {
      if (!placement_->is_used(kernel.block[axis])) continue;
      if (group == 0) group = read(spv::BuiltIn::WorkgroupId, "uint32x3", "group_id");
      define_signed(kernel.block[axis],
                    out_.value(OpCompositeExtract, ir::uint32(), {group, axis}));
    }
    if (placement_->is_used(kernel.thread)) {
      define_signed(kernel.thread,
                    read(spv::BuiltIn::LocalInvocationIndex, ir::uint32(), "local_index"));
    }
    return inputs;
  }

  // Statements.

  void write_block(const ir::Block& block) {
    for (const ir::Stmt& stmt : block) {
      if (placement_->is_idle(stmt)) continue;
      if (!std::holds_alternative<ir::Issue>(stmt) && ir::named_by(stmt) == nullptr) {
        matrices_->forget_operands();
      }
      write_temporaries(placement_->before(stmt));
      std::visit([&](const auto& alternative) { write(alternative); }, stmt);
    }
  }

  void write_temporaries(std::span<const Temporary> temporaries) {
    for (const Temporary& temporary : temporaries) {
      ids_[temporary.value.get()] = operation(temporary.value);
    }
  }

  void write(const ir::Let& let) {
    const Id value = evaluate(let.value);
    if (let.value->op == Op::Const || let.value->op == Op::Var) {
      ids_[let.var.get()] = value;
    } else {
      define(let.var, value);
    }
  }

  void write(const ir::Load& load) {
    const DType type = load.var->type;
    define(load.var, buffers_.is_all_atomic(load.from.buffer)
                         ? out_.value(OpAtomicLoad, type, buffers_.atomic_operands(load.from, type))
                         : out_.value(OpLoad, type, buffers_.access_operands(load.from, type)));
  }

  void write(const ir::Store& store) {
    const DType type = store.value->type;
    const Id value = evaluate(store.value);
    if (!buffers_.is_all_atomic(store.to.buffer)) {
      out_.statement(OpStore, buffers_.access_operands(store.to, type, value));
      return;
    }
    Words operands = buffers_.atomic_operands(store.to, type);
    operands.push_back(value);
    out_.statement(OpAtomicStore, operands);
  }

  void write(const ir::Atomic& atomic) {
    const DType type = atomic.value->type;
    Words operands = buffers_.atomic_operands(atomic.at, type);
    operands.push_back(evaluate(atomic.value));
    const spv::Op bitwise = atomic.op == Op::And ? OpAtomicAnd : OpAtomicOr;
    out_.value(atomic.op == Op::Add ? OpAtomicIAdd : bitwise, type, std::move(operands));
  }

  void write(const ir::For& loop) {
    const DType type = loop.var->type;
    const Id extent = evaluate(loop.extent);
    const Id entry = block_;
    const Id header = out_.new_id();
    const Id body = out_.new_id();
    const Id step = out_.new_id();
    const Id done = out_.new_id();
    const Id next = out_.new_id();
    out_.statement(OpBranch, {header});

    begin_block(header);
    const Id counter = out_.value(OpPhi, type, {out_.constant(type, 0), entry, next, step});
    define(loop.var, counter);
    const Id more = out_.value(type.is_signed_integer() ? OpSLessThan : OpULessThan, ir::boolean(),
                               {counter, extent});
    out_.statement(OpLoopMerge, {done, step, word(spv::LoopControlMask::MaskNone)});
    out_.statement(OpBranchConditional, {more, body, done});

    const bool was_bare = std::exchange(is_in_bare_loop_, !loads_memory(loop.body));
    write_arm(body, loop.body, step);
    is_in_bare_loop_ = was_bare;
    begin_block(step);
    out_.statement(OpIAdd, {out_.type_of(type), next, counter, out_.constant(type, 1)});
    out_.statement(OpBranch, {header});
    begin_block(done);
  }

  void write(const ir::If& branch) {
    const Id condition = evaluate(branch.condition);
    const Id then = out_.new_id();
    const Id done = out_.new_id();
    const Id otherwise = branch.otherwise.empty() ? done : out_.new_id();
    out_.statement(OpSelectionMerge, {done, word(spv::SelectionControlMask::MaskNone)});
    out_.statement(OpBranchConditional, {condition, then, otherwise});
    write_arm(then, branch.then, done);
    if (otherwise != done) write_arm(otherwise, branch.otherwise, done);
    begin_block(done);
  }

  void write(const ir::Barrier& barrier) {
    using Semantics = spv::MemorySemanticsMask;
    const Semantics semantics = Semantics::AcquireRelease | Semantics::WorkgroupMemory |
                                (barrier.global ? Semantics::UniformMemory : Semantics::MaskNone);
    const Id scope = constant(spv::Scope::Workgroup);
    out_.statement(OpControlBarrier, {scope, scope, constant(semantics)});
  }

  void write(const ir::Shuffle& shuffle) {
    out_.require(spv::Capability::GroupNonUniformShuffle);
    define(shuffle.var, out_.value(OpGroupNonUniformShuffleXor, shuffle.var->type,
                                   {constant(spv::Scope::Subgroup), evaluate(shuffle.value),
                                    constant(shuffle.mask)}));
  }

  static void write(const ir::AllReduce& /*reduce*/) {
    throw InternalError("AllReduce in a legal kernel");
  }
  void write(const ir::Issue& issue) { matrices_->write(issue); }
  static void write(const ir::Check& /*check*/) {}

  void write_arm(Id label, const ir::Block& block, Id successor) {
    begin_block(label);
    write_block(block);
    out_.statement(OpBranch, {successor});
  }

  void begin_block(Id label) {
    out_.statement(OpLabel, {label});
    block_ = label;
    if (matrices_) matrices_->forget_operands();
  }

  // Values.

  Id evaluate(const Expr& expr) {
    if (expr->op == Op::Const) return out_.constant(expr->type, expr->immediate);
    if (const auto found = ids_.find(expr.get()); found != ids_.end()) return found->second;
    if (expr->op == Op::Var) {
      throw InternalError(fmt::format("{} is used outside its scope", expr->variable->name));
    }
    return operation(expr);
  }

  Id operation(const Expr& written) {
    const Expr expr = idiomatic(written);
    Words operands;
    for (const Expr& operand : expr->operands) operands.push_back(evaluate(operand));
    if (is_in_bare_loop_ && (expr->op == Op::Min || expr->op == Op::Max) &&
        expr->type.is_integer()) {
      const Expr is_less = ir::make(Op::Lt, expr->operands);
      const Id condition = assemble_operation(out_, is_less, operands);
      if (expr->op == Op::Max) std::swap(operands[0], operands[1]);
      return out_.value(OpSelect, expr->type, {condition, operands[0], operands[1]});
    }
    if (expr->op != Op::Call || expr->function->spelling) {
      return assemble_operation(out_, expr, operands);
    }
    operands.insert(operands.begin(), helpers_.at(expr->function->name));
    return out_.value(OpFunctionCall, expr->type, std::move(operands));
  }

  template <typename Enum>
  Id constant(Enum value) {
    return out_.unsigned_constant(word(value));
  }

  void define(const Expr& var, Id value) {
    ids_[var.get()] = value;
    // spirv-val counts a name among the uses that a storage-only type may not have.
    if (var->type.is_bool() || var->type.bits() >= 32) name(value, var->variable->name);
  }

  void name(Id id, std::string_view text) { out_.name(id, debug_names_.claim(text)); }

  const runtime::Capabilities& target_;
  Assembler out_;
  Names entry_names_{is_never_reserved};
  Names debug_names_{is_never_reserved};
  std::unordered_map<std::string, Id> helpers_;
  std::unordered_map<spv::BuiltIn, Id> built_ins_;
  Buffers buffers_{out_, [this](Id id, std::string_view text) { name(id, text); },
                   [this](const Expr& index) {
                     return has_constant_offset(index) ? operation(index) : evaluate(index);
                   }};

  // Of the function that is being written.
  const Placement* placement_ = nullptr;
  std::unordered_map<const ir::Node*, Id> ids_;
  std::optional<Matrices> matrices_;
  Id block_ = 0;
  /// SwiftShader loses the result of a loop that loads nothing, if it takes an integer minimum or
  /// maximum with a constant. A comparison and a choice work.
  bool is_in_bare_loop_ = false;
};

}  // namespace

Module spirv(const std::vector<ir::Kernel>& kernels, const runtime::Capabilities& target) {
  return SpirvWriter(target, memory_model_for(kernels)).write(split_local_arrays(kernels));
}

}  // namespace lanewise::emit
