#include "lanewise/kernel.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "compile/compiled.h"
#include "compile/records.h"
#include "compile/report.h"
#include "emit/emit.h"
#include "ir/print.h"
#include "ir/stack.h"
#include "lanewise/error.h"

namespace lanewise {
namespace {

using runtime::Api;

/// What stands at the wrong position is passed on as it is, for the runtime to refuse.
std::vector<runtime::Argument> to_runtime(const compile::Compiled& compiled,
                                          const std::vector<Argument>& arguments) {
  const std::vector<runtime::Slot>& slots = compiled.interface.signature.arguments;
  std::vector<runtime::Argument> result;
  result.reserve(slots.size());
  const std::vector<compile::QuantizedParameter>& quantized = compiled.interface.quantized;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::size_t slot = result.size();
    const auto parameter = std::ranges::find(quantized, slot, &compile::QuantizedParameter::slot);
    const auto* weights = std::get_if<Quantized>(&arguments[i]);
    if (parameter != quantized.end()) {
      for (Array& array : expand(*parameter, weights)) result.emplace_back(std::move(array));
    } else if (weights != nullptr) {
      throw compile::stray_weights(*weights, i);
    } else if (const auto* array = std::get_if<Array>(&arguments[i])) {
      result.emplace_back(*array);
    } else if (slot < slots.size() && slots[slot].access == runtime::Access::Scalar) {
      result.emplace_back(
          compile::scalar_argument(compiled, slot, std::get<Operand>(arguments[i])));
    } else {
      result.emplace_back(std::int64_t{0});
    }
  }
  return result;
}

std::vector<Array> arrays_from(std::size_t first, std::vector<runtime::Argument> arguments) {
  std::vector<Array> arrays;
  for (std::size_t i = first; i < arguments.size(); ++i) {
    arrays.push_back(std::get<Array>(std::move(arguments[i])));
  }
  return arrays;
}

void check_followed(const schedule::Chooser& chooser) {
  for (const auto& [name, value] : chooser.answers) {
    if (chooser.followed.contains(name)) continue;
    std::string offers;
    for (const auto& [known, values] : chooser.offered) {
      offers += fmt::format("\n  {}: {}", known, fmt::join(values, ", "));
    }
    throw ScheduleError(fmt::format("build: no default schedule offers {} for \"{}\". On offer:{}",
                                    value, name, offers.empty() ? " nothing." : offers));
  }
}

}  // namespace

std::vector<Array> Kernel::operator()(const std::vector<Argument>& arguments, Stream stream) const {
  std::vector<runtime::Argument> given = to_runtime(*compiled_, arguments);
  const std::size_t count = given.size();
  return arrays_from(count, compile::run(*compiled_, std::move(given), stream));
}

std::vector<Array> Kernel::simulate(const std::vector<Argument>& arguments) const {
  std::vector<runtime::Argument> given = to_runtime(*compiled_, arguments);
  const std::size_t count = given.size();
  return arrays_from(count, compile::simulate(*compiled_, std::move(given)));
}

const Target& Kernel::target() const { return compiled_->target; }

std::string Kernel::source() const {
  const emit::Module& module = compiled_->module;
  return module.binary.empty() ? module.source : emit::spirv_listing(module.binary);
}

std::string Kernel::binary() const {
  return target().capabilities().api == Api::Cuda ? compiled_->executable().plan().code
                                                  : compiled_->module.binary;
}

std::string Kernel::report() const {
  if (compiled_->exported_for) {
    return fmt::format("target: {}\nLoaded from a bundle.\n", *compiled_->exported_for);
  }
  const std::string body = compiled_->is_lowered()
                               ? compile::report(compiled_->legal, compiled_->plan)
                               : "The interpreter evaluates the definitions, stage by stage.\n";
  return fmt::format("target: {}\n{}{}", target().name(), compiled_->note, body);
}

std::string Kernel::ir(std::string_view level) const {
  if (level != "tiles" && level != "threads" && level != "legal") {
    throw ArgumentError(fmt::format(
        R"(There is no level "{}". The levels are "tiles", "threads" and "legal".)", level));
  }
  if (!compiled_->is_lowered()) {
    throw TargetError(
        "The reference target runs the definitions without lowering them. To see a level, build "
        "for another one, such as \"vulkan:baseline\".");
  }
  compiled_->require_programs("show its levels");
  if (level == "tiles") return compiled_->tiles;
  return ir::print(level == "threads" ? compiled_->threads : compiled_->legal);
}

Choices Kernel::choices() const { return compiled_->chooser.chosen; }

std::map<std::string, std::set<std::int64_t>> Kernel::alternatives() const {
  return compiled_->chooser.offered;
}

Kernel build(const Schedule& schedule, const std::vector<Parameter>& parameters,
             const Target& target, const std::optional<Choices>& choices) {
  std::shared_ptr<const compile::Compiled> compiled;
  ir::on_large_stack([&] {
    compiled = choices ? std::make_shared<compile::Compiled>(schedule, parameters, target, *choices)
                       : compile::compile_as_recorded(schedule, parameters, target);
  });
  check_followed(compiled->chooser);
  return Kernel(std::move(compiled));
}

Kernel build(std::initializer_list<Tensor> outputs, const std::vector<Parameter>& parameters,
             const Target& target, const std::optional<Choices>& choices) {
  return build(Schedule(std::vector<Tensor>(outputs)), parameters, target, choices);
}

}  // namespace lanewise
