#include "compile/plan.h"

#include <algorithm>

#include "ir/instruction.h"
#include "ir/rewrite.h"
#include "target/transfers.h"

namespace lanewise::compile {
namespace {

/// The value of a load, a store or an atomic.
const Expr& moved_by(const ir::Stmt& stmt) {
  if (const auto* load = std::get_if<ir::Load>(&stmt)) return load->var;
  if (const auto* store = std::get_if<ir::Store>(&stmt)) return store->value;
  return std::get<ir::Atomic>(stmt).value;
}

class Planner {
 public:
  explicit Planner(const Interface& interface)
      : symbols_(interface.symbols), slots_(interface.storage) {}

  runtime::Launch launch(const ir::Kernel& kernel, const emit::EntryPoint& entry) {
    runtime::Launch launch;
    launch.entry = entry.name;
    launch.threads = kernel.threads;
    launch.shared_bytes = entry.shared_bytes;
    launch.starts_early = kernel.starts_early;
    std::ranges::transform(kernel.grid, launch.grid.begin(),
                           [&](const Expr& extent) { return symbols_.formula(extent); });
    if (kernel.cluster > 1) launch.grid[0] = symbols_.formula(kernel.grid[0] * kernel.cluster);
    for (const ir::Buffer& buffer : kernel.buffers) {
      if (buffer->space == ir::Space::Global) launch.bindings.push_back(binding(kernel, buffer));
    }
    for (const ir::Parameter& parameter : kernel.parameters) {
      launch.words.push_back({symbols_.formula(parameter.value), parameter.word});
    }
    for (const ir::TensorMap& map : ir::tensor_maps(kernel)) {
      const Tensor& tensor = map.tensor->tensor;
      const auto binding =
          std::ranges::find(launch.bindings, slot(tensor), &runtime::Binding::slot);
      const int lanes = target::fetched_lanes(tensor.dtype());
      std::vector<runtime::Formula> shape = make_slot(tensor, symbols_).shape;
      if (lanes > 1) {
        using Kind = runtime::Formula::Kind;
        shape.back() = {Kind::FloorDiv, 0, {shape.back(), {Kind::Constant, lanes, {}}}};
      }
      launch.maps.push_back({.binding = static_cast<int>(binding - launch.bindings.begin()),
                             .element_bytes = tensor.dtype().bits() * lanes / 8,
                             .shape = std::move(shape),
                             .box = map.box,
                             .swizzle_bytes = map.swizzle_bytes});
    }
    return launch;
  }

  const std::vector<runtime::Slot>& workspaces() const { return workspaces_; }

 private:
  runtime::Binding binding(const ir::Kernel& kernel, const ir::Buffer& buffer) {
    runtime::Binding binding{.slot = slot(buffer->tensor), .written = false, .alignment = 1};
    ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
      if (const auto* issue = std::get_if<ir::Issue>(&stmt)) {
        for (const ir::Place& place : issue->places) {
          if (place.buffer == buffer) binding.alignment = std::max(binding.alignment, place.unit);
        }
      }
      const ir::Address* address = ir::address_of(stmt);
      if (address == nullptr || address->buffer != buffer) return;
      binding.written = binding.written || ir::written_by(stmt) != nullptr;
      binding.alignment = std::max(binding.alignment, moved_by(stmt).dtype().total_bits() / 8);
    });
    return binding;
  }

  /// A tensor that is no argument gets a workspace.
  int slot(const Tensor& tensor) {
    const auto position = std::ranges::find(slots_, tensor) - slots_.begin();
    if (position == std::ssize(slots_)) {
      slots_.push_back(tensor);
      workspaces_.push_back(make_slot(tensor, symbols_));
    }
    return static_cast<int>(position);
  }

  const Symbols& symbols_;
  std::vector<Tensor> slots_;
  std::vector<runtime::Slot> workspaces_;
};

}  // namespace

runtime::Plan make_plan(const ir::Program& legal, const Interface& interface,
                        const std::vector<emit::EntryPoint>& entries) {
  runtime::Plan plan;
  plan.signature = interface.signature;
  Planner planner(interface);
  auto entry = entries.begin();
  for (const ir::Variant& variant : legal.variants) {
    runtime::Variant& planned = plan.variants.emplace_back();
    for (const ir::Condition& condition : variant.conditions) {
      planned.requirements.push_back({interface.symbols.formula(condition.holds), condition.text});
    }
    for (const ir::Kernel& kernel : variant.kernels) {
      planned.launches.push_back(planner.launch(kernel, *entry++));
    }
  }
  plan.workspaces = planner.workspaces();
  return plan;
}

}  // namespace lanewise::compile
