#include "tune/samples.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "blocks/weights.h"
#include "lanewise/error.h"
#include "runtime/backend.h"
#include "tune/random.h"
#include "tune/work.h"

namespace lanewise::tuner {
namespace {

using compile::Interface;
using compile::QuantizedParameter;
using runtime::Access;
using runtime::Formula;
using runtime::Slot;

constexpr std::byte kUnwritten{0xA5};

void check_names(const Interface& interface, const Inputs& inputs) {
  std::multiset<std::string> names;
  for (const runtime::Symbol& symbol : interface.signature.symbols) names.insert(symbol.name);
  for (const QuantizedParameter& parameter : interface.quantized) names.insert(parameter.name);
  const std::vector<int> owners = owners_of_slots(interface);
  for (std::size_t i = 0; i < owners.size(); ++i) {
    const Slot& slot = interface.signature.arguments[i];
    if (slot.access != Access::Scalar && owners[i] < 0) names.insert(slot.name);
  }
  for (const auto& [name, input] : inputs) {
    if (names.count(name) == 1) continue;
    throw ArgumentError(
        names.contains(name)
            ? fmt::format("Several of the kernel's inputs are called {}. Name them apart.", name)
            : fmt::format("The kernel has no extent, scalar or tensor called {}. It has: {}.", name,
                          fmt::join(names, ", ")));
  }
}

/// Null unless it was given. `wanted` names the kind in the message.
template <typename Kind>
const Kind* given(const Inputs& inputs, const std::string& name, std::string_view wanted) {
  const auto found = inputs.find(name);
  if (found == inputs.end()) return nullptr;
  if (const Kind* value = std::get_if<Kind>(&found->second)) return value;
  throw ArgumentError(fmt::format("The input {} must be {}.", name, wanted));
}

const Quantized* given_weights(const Inputs& inputs, const std::string& name) {
  constexpr std::string_view kWanted = "weights from `quantized`, not yet repacked";
  const auto* weights = given<Quantized>(inputs, name, kWanted);
  if (weights == nullptr || !weights->repacked()) return weights;
  throw ArgumentError(fmt::format("The input {} must be {}.", name, kWanted));
}

/// By the symbol's position: the scalars that are given, and the extents that given arrays have.
std::map<std::int64_t, std::int64_t> implied_symbols(const compile::Compiled& compiled,
                                                     const Inputs& inputs) {
  std::map<std::int64_t, std::int64_t> known;
  const auto read = [&](const std::vector<Formula>& extents, const Array::Shape& shape) {
    for (std::size_t axis = 0; axis < std::min(extents.size(), shape.size()); ++axis) {
      if (extents[axis].kind == Formula::Kind::Symbol) known[extents[axis].value] = shape[axis];
    }
  };
  const std::vector<Slot>& slots = compiled.interface.signature.arguments;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const Slot& slot = slots[i];
    if (slot.access != Access::Scalar) {
      if (const auto* array = given<Array>(inputs, slot.name, "an array"))
        read(slot.shape, array->shape());
    } else if (const auto* number = given<Operand>(inputs, slot.name, "a number")) {
      known[slot.symbol] = compile::scalar_argument(compiled, i, *number);
    }
  }
  for (const QuantizedParameter& parameter : compiled.interface.quantized) {
    if (const auto* weights = given_weights(inputs, parameter.name))
      read(parameter.shape, weights->shape());
  }
  return known;
}

std::vector<std::int64_t> find_symbols(const compile::Compiled& compiled, const Inputs& inputs) {
  std::map<std::int64_t, std::int64_t> known = implied_symbols(compiled, inputs);
  std::vector<std::int64_t> values;
  for (const Expr& symbol : compiled.interface.symbols.variables()) {
    const std::string& name = symbol->variable->name;
    const std::int64_t position = std::ssize(values);
    const std::int64_t multiple = multiple_of(compiled.interface, symbol);
    const auto* number = given<Operand>(inputs, name, "a number");
    if (number != nullptr && multiple != 0) {
      const auto* extent = std::get_if<std::int64_t>(&number->value());
      if (extent == nullptr || *extent < 1 || *extent % multiple != 0) {
        throw ArgumentError(
            fmt::format("The extent {} must be a positive {}.", name,
                        multiple > 1 ? fmt::format("multiple of {}", multiple) : "integer"));
      }
      if (known.emplace(position, *extent).first->second != *extent) {
        throw ArgumentError(
            fmt::format("{} is given as {}, but an array makes it {}. Leave one out.", name,
                        *extent, known[position]));
      }
    }
    if (!known.contains(position)) {
      throw ArgumentError(
          fmt::format("The {} {} has no value. Give a typical one among the inputs.",
                      multiple == 0 ? "scalar" : "extent", name));
    }
    values.push_back(known[position]);
  }
  return values;
}

/// Filling more than there is would get the process killed.
void check_memory(const runtime::Signature& signature, std::span<const std::int64_t> symbols) {
  double bytes = 0;
  for (const Slot& slot : signature.arguments) {
    bytes += static_cast<double>(runtime::byte_count(slot.bits, shape_of(slot, symbols)));
  }
  const auto memory = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (3 * bytes <= memory) return;
  throw ArgumentError(fmt::format(
      "The arguments take {:.1f} GB, over a third of this machine's memory. Use smaller extents.",
      bytes / 1e9));
}

Array unwritten(const Slot& slot, std::span<const std::int64_t> symbols) {
  Array array = Array::empty({slot.dtype, slot.bits}, shape_of(slot, symbols), Device::host());
  std::fill_n(static_cast<std::byte*>(array.data()), array.nbytes(), kUnwritten);
  return array;
}

/// Puts the weights into their slots, in the order in which `kernel` reads them.
void place_weights(const Kernel& kernel, const std::vector<Quantized>& weights,
                   std::vector<runtime::Argument>& arguments) {
  const Interface& interface = kernel.compiled().interface;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const QuantizedParameter& parameter = interface.quantized[i];
    const Quantized packed =
        parameter.packing.empty() ? weights[i] : kernel.repack(parameter.tensor, weights[i]);
    std::ranges::copy(expand(parameter, &packed), &arguments[parameter.slot]);
  }
}

}  // namespace

Samples::Samples(const Kernel& kernel, const Inputs& inputs, Device device) {
  const Interface& interface = kernel.compiled().interface;
  const std::vector<Slot>& slots = interface.signature.arguments;
  check_names(interface, inputs);
  const std::vector<std::int64_t> symbols = find_symbols(kernel.compiled(), inputs);
  check_memory(interface.signature, symbols);
  RandomData random(interface, symbols);

  for (const QuantizedParameter& parameter : interface.quantized) {
    const Quantized* own = given_weights(inputs, parameter.name);
    NamedArrays arrays = own != nullptr ? own->arrays() : random.weights(parameter.tensor);
    for (auto& [part, array] : arrays) array = array.to(device);
    blocks::Description description = {
        own != nullptr ? own->format() : parameter.format,
        own != nullptr ? own->shape()
                       : shape_of(make_slot(parameter.tensor, interface.symbols), symbols),
        kernel.target(), device, ""};
    weights_.emplace_back(
        std::make_shared<blocks::Weights>(std::move(description), std::move(arrays)));
  }
  std::vector<runtime::Argument> arguments(slots.size(), std::int64_t{0});
  place_weights(kernel, weights_, arguments);
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const Slot& slot = slots[i];
    if (slot.access == Access::Scalar) {
      arguments[i] = symbols[slot.symbol];
    } else if (std::holds_alternative<std::int64_t>(arguments[i])) {
      const auto* own = given<Array>(inputs, slot.name, "an array");
      const bool is_input = slot.access == Access::Read || slot.access == Access::Update;
      const Array array = own != nullptr ? *own
                          : is_input     ? random.array(interface.storage[i])
                                         : unwritten(slot, symbols);
      arguments[i] = array.to(device);
      if (runtime::is_written(slot)) written_bytes_ += array.nbytes();
    }
  }
  call_ = runtime::bind(interface.signature, std::move(arguments));
}

std::vector<runtime::Argument> Samples::run(const Kernel& kernel, bool simulate) const {
  const compile::Compiled& compiled = kernel.compiled();
  std::vector<runtime::Argument> arguments = call_.arguments;
  place_weights(kernel, weights_, arguments);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!runtime::is_written(compiled.interface.signature.arguments[i])) continue;
    arguments[i] = call_.array(i).to(call_.array(i).device());
  }
  return simulate ? compile::simulate(compiled, std::move(arguments))
                  : compile::run(compiled, std::move(arguments), {});
}

}  // namespace lanewise::tuner
