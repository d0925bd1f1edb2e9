// SPIR-V 1.3 for Vulkan, written as binary: the entry points, their memory and their statements.
//
// A global buffer has one variable for each type as which it is accessed, all on one binding.
#include <fmt/format.h>

#include <algorithm>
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

StorageClass storage_of(ir::Space space) {
  if (space == ir::Space::Global) return StorageClass::StorageBuffer;
  return space == ir::Space::Shared ? StorageClass::Workgroup : StorageClass::Function;
}

bool has_global_barrier(const ir::Kernel& kernel) {
  bool found = false;
  ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
    const auto* barrier = std::get_if<ir::Barrier>(&stmt);
    found = found || (barrier != nullptr && barrier->global);
  });
  return found;
}

bool loads_memory(const ir::Block& block) {
  bool found = false;
  ir::visit(block, [&](const ir::Stmt& stmt) {
    const auto* load = std::get_if<ir::Load>(&stmt);
    found = found || (load != nullptr && load->from.buffer->space != ir::Space::Local);
  });
  return found;
}

class SpirvWriter {
 public:
  SpirvWriter(const runtime::Capabilities& target, spv::MemoryModel model)
      : target_(target), out_(model) {}

  Module write(const std::vector<ir::Kernel>& kernels) {
    Module module;
    for (const ir::Kernel& kernel : kernels) {
      module.entries.push_back({entry_names_.claim_entry(kernel.name), shared_bytes(kernel)});
      write_kernel(kernel, module.entries.back().name);
    }
    // A program over empty tensors has no kernel, but a valid module has an entry point.
    if (kernels.empty()) write_kernel({}, "idle_kernel");
    module.binary = out_.bytes();
    return module;
  }

 private:
  struct View {
    DType type;
    Id variable;
  };
  struct Memory {
    std::vector<View> views;
    /// Whether plain loads and stores are spelled as atomic ones.
    bool all_atomic = false;
    /// Whether threads pass values through it, across barriers.
    bool coherent = false;
  };
  struct SharedArray {
    std::string name;
    Id type;
    Id variable;
    /// By the kernel that is being written.
    bool in_use = false;
  };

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
    for (SharedArray& array : shared_arrays_) array.in_use = false;
    matrices_.emplace(
        out_, kernel, [this](const ir::Place& place) { return pointer(place); },
        [this](Id id, std::string_view text) { name(id, text); });
    declare_buffers(kernel);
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

  // Memory.

  void declare_buffers(const ir::Kernel& kernel) {
    memory_.clear();
    const bool orders_global = has_global_barrier(kernel);
    std::uint32_t binding = 0;
    for (const BufferUse& use : buffer_uses(kernel)) {
      if (matrices_->holds_totals(use.buffer)) continue;
      Memory& memory = memory_[use.buffer];
      memory.coherent = use.buffer->space == ir::Space::Global
                            ? use.written && orders_global
                            : use.buffer->space == ir::Space::Shared;
      memory.all_atomic = use.atomic && use.types.size() == 1;
      if (use.buffer->space != ir::Space::Global) {
        memory.views = {{use.buffer->type, declare_array(*use.buffer)}};
        continue;
      }
      for (const DType type : use.types) {
        memory.views.push_back({type, declare_view(use, type, binding, memory.coherent)});
      }
      ++binding;
    }
  }

  Id declare_view(const BufferUse& use, DType type, std::uint32_t binding, bool coherent) {
    const Id variable = out_.variable(out_.buffer_of(type), StorageClass::StorageBuffer);
    const bool several = use.types.size() > 1;
    name(variable, several ? use.buffer->name + '_' + type.name() : use.buffer->name);
    out_.decorate(variable, Decoration::DescriptorSet, {0});
    out_.decorate(variable, Decoration::Binding, {binding});
    if (use.may_overlap || (use.written && several)) out_.decorate(variable, Decoration::Aliased);
    if (use.is_constant()) out_.decorate(variable, Decoration::Restrict);
    // Drivers read a NonWritable buffer through a cache that does not see stores.
    if (use.is_constant()) out_.decorate(variable, Decoration::NonWritable);
    // A barrier orders only the accesses to coherent buffers. In Vulkan's model, each says so.
    if (coherent && !out_.has_vulkan_model()) out_.decorate(variable, Decoration::Coherent);
    return variable;
  }

  Id declare_array(const ir::BufferNode& buffer) {
    Id type = out_.type_of(buffer.type);
    if (!is_plain_variable(buffer)) {
      const Id length = out_.unsigned_constant(word(std::max<std::int64_t>(buffer.size, 1)));
      type = out_.shared_type(OpTypeArray, {type, length});
    }
    if (buffer.space == ir::Space::Shared) return declare_shared(buffer, type);
    // Storing part of a local word reads the rest, and an undefined operand spoils a whole result.
    const Id variable = out_.value(OpVariable, out_.pointer_to(type, StorageClass::Function),
                                   {word(StorageClass::Function), out_.zero(type)});
    name(variable, buffer.name);
    return variable;
  }

  /// Khronos's validation layer holds the arrays of all entry points together against the device's
  /// limit, so kernels share those that have one name and type.
  Id declare_shared(const ir::BufferNode& buffer, Id type) {
    auto array = std::ranges::find_if(shared_arrays_, [&](const SharedArray& earlier) {
      return earlier.name == buffer.name && earlier.type == type && !earlier.in_use;
    });
    if (array == shared_arrays_.end()) {
      array = shared_arrays_.insert(
          array, {buffer.name, type, out_.variable(type, StorageClass::Workgroup)});
      name(array->variable, buffer.name);
    }
    array->in_use = true;
    return array->variable;
  }

  Id pointer(const ir::Address& address, DType type) {
    const ir::BufferNode& buffer = *address.buffer;
    const std::vector<View>& views = memory_.at(address.buffer).views;
    const auto view = std::ranges::find(views, type, &View::type);
    if (view == views.end()) {
      throw TargetError(fmt::format(
          "{} is accessed at two widths, which SPIR-V 1.3 allows only in global memory. Leave "
          "\"shared_views\" off.",
          buffer.name));
    }
    if (is_plain_variable(buffer)) return view->variable;
    Words chain = {view->variable};
    if (buffer.space == ir::Space::Global) chain.push_back(out_.unsigned_constant(0));
    chain.push_back(has_constant_offset(address.index) ? operation(address.index)
                                                       : evaluate(address.index));
    return out_.value(OpAccessChain, out_.pointer_to(out_.type_of(type), storage_of(buffer.space)),
                      std::move(chain));
  }

  Id pointer(const ir::Place& place) {
    const DType unit = place.buffer->type;
    const DType type = place.index->type;
    Id index = evaluate(place.index);
    if (const int units = place.unit * 8 / unit.total_bits(); units != 1) {
      index = out_.value(OpIMul, type, {index, out_.constant(type, units)});
    }
    return out_.value(OpAccessChain, out_.pointer_to(out_.type_of(unit), StorageClass::Workgroup),
                      {memory_.at(place.buffer).views[0].variable, index});
  }

  /// The operands of a plain load, or of a store of `value`.
  Words access_operands(const ir::Address& address, DType type, Id value = 0) {
    Words operands = {pointer(address, type)};
    if (value != 0) operands.push_back(value);
    return memory_.at(address.buffer).coherent ? out_.coherently(operands, value != 0) : operands;
  }

  /// The pointer, scope and semantics with which an atomic instruction's operands start.
  Words atomic_operands(const ir::Address& address, DType type) {
    const bool global = address.buffer->space == ir::Space::Global;
    const spv::Scope all = out_.has_vulkan_model() ? spv::Scope::QueueFamily : spv::Scope::Device;
    return {pointer(address, type), constant(global ? all : spv::Scope::Workgroup),
            constant(spv::MemorySemanticsMask::MaskNone)};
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
    define(load.var, memory_.at(load.from.buffer).all_atomic
                         ? out_.value(OpAtomicLoad, type, atomic_operands(load.from, type))
                         : out_.value(OpLoad, type, access_operands(load.from, type)));
  }

  void write(const ir::Store& store) {
    const DType type = store.value->type;
    const Id value = evaluate(store.value);
    if (!memory_.at(store.to.buffer).all_atomic) {
      out_.statement(OpStore, access_operands(store.to, type, value));
      return;
    }
    Words operands = atomic_operands(store.to, type);
    operands.push_back(value);
    out_.statement(OpAtomicStore, operands);
  }

  void write(const ir::Atomic& atomic) {
    const DType type = atomic.value->type;
    Words operands = atomic_operands(atomic.at, type);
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
  std::vector<SharedArray> shared_arrays_;

  // Of the function that is being written.
  const Placement* placement_ = nullptr;
  std::unordered_map<const ir::Node*, Id> ids_;
  std::unordered_map<ir::Buffer, Memory> memory_;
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
