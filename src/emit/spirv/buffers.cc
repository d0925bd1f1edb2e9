#include "emit/spirv/buffers.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise::emit {
namespace {

using spv::Decoration;
using spv::StorageClass;
using enum spv::Op;

StorageClass storage_of(ir::Space space) {
  if (space == ir::Space::Global) return StorageClass::StorageBuffer;
  return space == ir::Space::Shared ? StorageClass::Workgroup : StorageClass::Function;
}

bool has_global_barrier(const ir::Kernel& kernel) {
  return ir::contains(kernel.body, [](const ir::Stmt& stmt) {
    const auto* barrier = std::get_if<ir::Barrier>(&stmt);
    return barrier != nullptr && barrier->global;
  });
}

}  // namespace

void Buffers::declare(const ir::Kernel& kernel, const Matrices& matrices) {
  for (SharedArray& array : shared_arrays_) array.in_use = false;
  memory_.clear();
  const bool orders_global = has_global_barrier(kernel);
  std::uint32_t binding = 0;
  for (const BufferUse& use : buffer_uses(kernel)) {
    if (matrices.holds_totals(use.buffer)) continue;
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

Id Buffers::declare_view(const BufferUse& use, DType type, std::uint32_t binding, bool coherent) {
  const Id variable = out_.variable(out_.buffer_of(type), StorageClass::StorageBuffer);
  const bool several = use.types.size() > 1;
  name_(variable, several ? use.buffer->name + '_' + type.name() : use.buffer->name);
  out_.decorate(variable, Decoration::DescriptorSet, {0});
  out_.decorate(variable, Decoration::Binding, {binding});
  if (use.may_overlap || (use.written && several)) out_.decorate(variable, Decoration::Aliased);
  if (use.is_constant()) {
    out_.decorate(variable, Decoration::Restrict);
    // Drivers read a NonWritable buffer through a cache that does not see stores.
    out_.decorate(variable, Decoration::NonWritable);
  }
  // A barrier orders only the accesses to coherent buffers. In Vulkan's model, each says so.
  if (coherent && !out_.has_vulkan_model()) out_.decorate(variable, Decoration::Coherent);
  return variable;
}

Id Buffers::declare_array(const ir::BufferNode& buffer) {
  Id type = out_.type_of(buffer.type);
  if (!is_plain_variable(buffer)) {
    const Id length = out_.unsigned_constant(word(std::max<std::int64_t>(buffer.size, 1)));
    type = out_.shared_type(OpTypeArray, {type, length});
  }
  if (buffer.space == ir::Space::Shared) return declare_shared(buffer, type);
  // Storing part of a local word reads the rest, and an undefined operand spoils a whole result.
  const Id variable = out_.value(OpVariable, out_.pointer_to(type, StorageClass::Function),
                                 {word(StorageClass::Function), out_.zero(type)});
  name_(variable, buffer.name);
  return variable;
}

/// Khronos's validation layer holds the arrays of all entry points together against the device's
/// limit, so kernels share those that have one name and type.
Id Buffers::declare_shared(const ir::BufferNode& buffer, Id type) {
  auto array = std::ranges::find_if(shared_arrays_, [&](const SharedArray& earlier) {
    return earlier.name == buffer.name && earlier.type == type && !earlier.in_use;
  });
  if (array == shared_arrays_.end()) {
    array = shared_arrays_.insert(
        array, {buffer.name, type, out_.variable(type, StorageClass::Workgroup)});
    name_(array->variable, buffer.name);
  }
  array->in_use = true;
  return array->variable;
}

Id Buffers::pointer(const ir::Address& address, DType type) {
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
  chain.push_back(index_(address.index));
  return out_.value(OpAccessChain, out_.pointer_to(out_.type_of(type), storage_of(buffer.space)),
                    std::move(chain));
}

Id Buffers::pointer(const ir::Place& place, Id index) {
  const DType unit = place.buffer->type;
  const DType type = place.index->type;
  if (const int units = place.unit * 8 / unit.total_bits(); units != 1) {
    index = out_.value(OpIMul, type, {index, out_.constant(type, units)});
  }
  return out_.value(OpAccessChain, out_.pointer_to(out_.type_of(unit), StorageClass::Workgroup),
                    {memory_.at(place.buffer).views[0].variable, index});
}

Words Buffers::access_operands(const ir::Address& address, DType type, Id value) {
  Words operands = {pointer(address, type)};
  if (value != 0) operands.push_back(value);
  return memory_.at(address.buffer).coherent ? out_.coherently(operands, value != 0) : operands;
}

Words Buffers::atomic_operands(const ir::Address& address, DType type) {
  const bool global = address.buffer->space == ir::Space::Global;
  const spv::Scope all = out_.has_vulkan_model() ? spv::Scope::QueueFamily : spv::Scope::Device;
  return {pointer(address, type),
          out_.unsigned_constant(word(global ? all : spv::Scope::Workgroup)),
          out_.unsigned_constant(word(spv::MemorySemanticsMask::MaskNone))};
}

}  // namespace lanewise::emit
