// From a schedule to code and a launch plan.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "compile/compiled.h"
#include "compile/plan.h"
#include "emit/emit.h"
#include "ir/stack.h"
#include "ir/type.h"
#include "ir/verify.h"
#include "lanewise/error.h"
#include "legalize/legalize.h"
#include "legalize/verify_legal.h"
#include "schedule/state.h"
#include "tile/lower.h"

namespace lanewise::compile {
namespace {

using runtime::Capabilities;

struct Pass {
  std::string_view name;
  void (*run)(ir::Kernel&, const Capabilities&);
};

constexpr auto kLegalization = std::to_array<Pass>({
    {"fit_grid", legalize::fit_grid},
    {"lower_collectives", legalize::lower_collectives},
    {"round_operands", legalize::round_operands},
    {"legalize_storage", legalize::legalize_storage},
    {"legalize_values", legalize::legalize_values},
});

struct Language {
  emit::Module (*emit)(const std::vector<ir::Kernel>&, const Capabilities&);
  /// What the driver loads.
  std::string (*code)(const emit::Module&, const Capabilities&);
  /// The 32-bit parameters that every device of the API can pass to a launch.
  std::size_t parameter_words;
  /// In all the arrays of one thread. WGSL promises 8 KiB; from 16 KiB, NVIDIA's Vulkan driver
  /// fails to compile, and wgpu-native then gives up the device.
  std::int64_t local_bytes;
};

/// In the order of `runtime::Api`.
constexpr auto kLanguages = std::to_array<Language>({
    {emit::cuda,
     [](const emit::Module& module, const Capabilities& target) {
       return emit::compile_cubin(module.source, target);
     },
     512, 256 << 10},
    {emit::spirv, [](const emit::Module& module, const Capabilities&) { return module.binary; }, 32,
     8 << 10},
    {emit::wgsl, [](const emit::Module& module, const Capabilities&) { return module.source; },
     4096, 8 << 10},
});

const Language& language_of(const Target& target) {
  return kLanguages.at(static_cast<std::size_t>(target.capabilities().api));
}

/// Returns the kernels of all variants, in order.
std::vector<ir::Kernel> legalize_all(ir::Program& program, const Capabilities& target) {
  std::vector<ir::Kernel> kernels;
  for (ir::Variant& variant : program.variants) {
    for (ir::Kernel& kernel : variant.kernels) {
      ir::verify(kernel, "lower");
      for (const Pass& pass : kLegalization) {
        pass.run(kernel, target);
        ir::verify(kernel, pass.name);
      }
      legalize::verify_legal(kernel, target);
      kernels.push_back(kernel);
    }
  }
  return kernels;
}

std::int64_t local_array_bytes(const ir::Kernel& kernel) {
  std::int64_t bytes = 0;
  for (const ir::Buffer& buffer : kernel.buffers) {
    if (buffer->space != ir::Space::Local || buffer->size == 1) continue;
    bytes += buffer->size * buffer->type.total_bits() / 8;
  }
  return bytes;
}

void check_resources(const std::vector<ir::Kernel>& kernels, const emit::Module& module,
                     const Target& target) {
  const Language& language = language_of(target);
  const std::int64_t shared_bytes = target.capabilities().limits.shared_bytes;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    if (module.entries[i].shared_bytes > shared_bytes) {
      throw TargetError(fmt::format(
          "{} needs {} bytes of shared memory; {} has {}. Use smaller tiles or shared buffers, or "
          "fewer threads in a reduction.",
          kernels[i].name, module.entries[i].shared_bytes, target.name(), shared_bytes));
    }
    if (const std::int64_t bytes = local_array_bytes(kernels[i]); bytes > language.local_bytes) {
      throw TargetError(fmt::format(
          "{} needs {} bytes of local memory; a thread of {} has {}. Use smaller local stages or "
          "arrays, or shared ones.",
          kernels[i].name, bytes, target.name(), language.local_bytes));
    }
    if (kernels[i].parameters.size() > language.parameter_words) {
      throw TargetError(fmt::format(
          "{} needs {} words for its scalars and extents; {} passes {}. Put scalars in a tensor.",
          kernels[i].name, kernels[i].parameters.size(), target.name(), language.parameter_words));
    }
  }
}

}  // namespace

Compiled::Compiled(const Schedule& schedule, const std::vector<Parameter>& parameters,
                   const Target& target, Choices choices)
    : target(target), interface(make_interface(schedule.outputs(), parameters, target)) {
  // The caller's schedule may take further steps.
  recipe = {Schedule(std::make_shared<schedule::State>(schedule.state())), parameters};
  chooser.answers = std::move(choices);
  if (!is_lowered()) {
    module.source = schedule.str();
    return;
  }
  const Capabilities& capabilities = target.capabilities();
  tile::Lowered lowered = tile::lower(schedule, interface.tensors, capabilities, chooser);
  take_arranged(interface, lowered.arrangements, target);
  tiles = std::move(lowered.tiles);
  suffixes = std::move(lowered.suffixes);
  threads = std::move(lowered.program);
  const bool in_place = std::ranges::any_of(
      interface.signature.arguments, [](const auto& slot) { return !slot.may_overwrite.empty(); });
  for (ir::Variant& variant : threads.variants) {
    for (ir::Kernel& kernel : variant.kernels) kernel.may_run_in_place = in_place;
  }
  legal = threads;
  const std::vector<ir::Kernel> kernels = legalize_all(legal, capabilities);
  module = language_of(target).emit(kernels, capabilities);
  check_resources(kernels, module, target);
  plan = make_plan(legal, interface, module.entries);
  plan.capabilities = capabilities;
  if (target.device()) executable();
}

Compiled::Compiled(const runtime::Loaded& loaded)
    : target(loaded.device),
      exported_for(loaded.target),
      plan(loaded.executable->plan()),
      executable_(loaded.executable) {
  for (const FloatFormat& format : loaded.floats) ir::add_float(format);
  interface.signature = plan.signature;
  interface.quantized = quantized_parameters(loaded);
  module.source = loaded.source;
  const std::string code = std::exchange(plan.code, "");
  if (plan.capabilities.api == runtime::Api::Vulkan) module.binary = code;
  if (plan.capabilities.api == runtime::Api::WebGpu) module.source = code;
}

void Compiled::require_programs(std::string_view action) const {
  if (!exported_for) return;
  throw TargetError(fmt::format(
      "A kernel from a bundle holds code alone, and cannot {}. Use the one that lw.build gives.",
      action));
}

const runtime::Executable& Compiled::executable() const {
  const std::lock_guard lock(mutex_);
  if (!executable_) {
    runtime::Plan complete = plan;
    ir::on_large_stack(
        [&] { complete.code = language_of(target).code(module, target.capabilities()); });
    executable_ = std::make_shared<runtime::Executable>(std::move(complete), target.device());
  }
  return *executable_;
}

}  // namespace lanewise::compile
