#include "tune/samples.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <set>

#include "ir/evaluate.h"
#include "lanewise/error.h"
#include "reference/storage.h"
#include "runtime/backend.h"
#include "tune/work.h"

namespace lanewise::tuner {
namespace {

using runtime::Access;
using runtime::Slot;

/// Random elements repeat after this many: whole bytes, and a prime that no row's length shares.
constexpr std::int64_t kPeriod = 8 * 8191;
/// A prime, whose multiples visit every index below a limit once.
constexpr std::uint64_t kIndexStep = 2654435761;
constexpr std::byte kUnwritten{0xA5};

void check_names(const runtime::Signature& signature, const Inputs& inputs) {
  std::multiset<std::string> names;
  for (const runtime::Symbol& symbol : signature.symbols) names.insert(symbol.name);
  for (const Slot& slot : signature.arguments) {
    if (slot.access != Access::Scalar) names.insert(slot.name);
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

std::int64_t extent_from(const Operand& number, const std::string& name) {
  const auto* extent = std::get_if<std::int64_t>(&number.value());
  if (extent == nullptr || *extent < 1) {
    throw ArgumentError(fmt::format("The extent {} must be a positive integer.", name));
  }
  return *extent;
}

std::vector<std::int64_t> find_symbols(const compile::Compiled& compiled, const Inputs& inputs) {
  const runtime::Signature& signature = compiled.interface.signature;
  std::map<std::int64_t, std::int64_t> known;
  std::set<std::int64_t> scalars;
  for (std::size_t i = 0; i < signature.arguments.size(); ++i) {
    const Slot& slot = signature.arguments[i];
    if (slot.access == Access::Scalar) {
      scalars.insert(slot.symbol);
      const auto* number = given<Operand>(inputs, slot.name, "a number");
      if (number != nullptr) known[slot.symbol] = compile::scalar_argument(compiled, i, *number);
    } else if (const auto* array = given<Array>(inputs, slot.name, "an array")) {
      for (std::size_t axis = 0; axis < std::min(slot.shape.size(), array->shape().size());
           ++axis) {
        const runtime::Formula& extent = slot.shape[axis];
        if (extent.kind == runtime::Formula::Kind::Symbol)
          known[extent.value] = array->shape()[axis];
      }
    }
  }
  std::vector<std::int64_t> values;
  for (const runtime::Symbol& symbol : signature.symbols) {
    const std::int64_t position = std::ssize(values);
    const auto* number = given<Operand>(inputs, symbol.name, "a number");
    if (number != nullptr && !scalars.contains(position)) {
      const std::int64_t extent = extent_from(*number, symbol.name);
      if (known.emplace(position, extent).first->second != extent) {
        throw ArgumentError(
            fmt::format("{} is given as {}, but an array makes it {}. Leave one out.", symbol.name,
                        extent, known[position]));
      }
    }
    if (!known.contains(position)) {
      throw ArgumentError(
          fmt::format("The {} {} has no value. Give a typical one among the inputs.",
                      scalars.contains(position) ? "scalar" : "extent", symbol.name));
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

/// Floats are of about unit size, so that sums and exponentials of them stay finite.
std::uint64_t random_code(const ir::Encoding& encoding, std::mt19937_64& random) {
  if (encoding.format == nullptr) return random() & encoding.mask;
  const double unit = static_cast<double>(random() >> 11) * 0x1p-53;
  return encoding.encode(encoding.format->is_signed ? 4 * unit - 2 : 2 * unit + 0.25, true);
}

/// A `limit` other than 0 asks for indices below it, which repeat as late as they can.
void fill(const Array& array, std::uint64_t limit, std::uint64_t seed) {
  const std::span bytes(static_cast<std::byte*>(array.data()), array.nbytes());
  const ir::Encoding encoding{DType(array.dtype())};
  const int bits = array.type().bits;
  const std::int64_t count = limit != 0 ? array.size() : std::min(array.size(), kPeriod);
  const auto period = static_cast<std::size_t>((count * bits + 7) / 8);
  std::ranges::fill(bytes.first(period), std::byte{0});
  reference::Storage storage(bytes);
  std::mt19937_64 random(seed);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint64_t code = limit != 0
                                   ? i * kIndexStep % limit & (encoding.mask & ~encoding.sign)
                                   : random_code(encoding, random);
    storage.write(i * bits, bits, {code, 0, {}});
  }
  for (std::size_t done = period; done < bytes.size(); done += period) {
    std::memcpy(&bytes[done], bytes.data(), std::min(period, bytes.size() - done));
  }
}

}  // namespace

Samples::Samples(const compile::Compiled& compiled, const Inputs& inputs) {
  const compile::Interface& interface = compiled.interface;
  check_names(interface.signature, inputs);
  const std::vector<std::int64_t> symbols = find_symbols(compiled, inputs);
  check_memory(interface.signature, symbols);
  const std::vector<std::int64_t> limits = index_limits(interface, symbols);
  std::vector<runtime::Argument> arguments;
  for (const Slot& slot : interface.signature.arguments) {
    const std::size_t position = arguments.size();
    if (slot.access == Access::Scalar) {
      arguments.emplace_back(symbols[slot.symbol]);
    } else if (const auto* array = given<Array>(inputs, slot.name, "an array")) {
      arguments.emplace_back(array->to(Device::host()));
    } else {
      const Array made =
          Array::empty({slot.dtype, slot.bits}, shape_of(slot, symbols), Device::host());
      if (slot.access == Access::Read || slot.access == Access::Update) {
        fill(made, limits[position], position);
      } else {
        std::fill_n(static_cast<std::byte*>(made.data()), made.nbytes(), kUnwritten);
      }
      arguments.emplace_back(made);
    }
  }
  call = runtime::bind(interface.signature, std::move(arguments));
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    if (compile::is_output(interface.signature.arguments[i]))
      written_bytes += call.array(i).nbytes();
  }
}

void Samples::move_to(Device device) {
  for (runtime::Argument& argument : call.arguments) {
    if (auto* array = std::get_if<Array>(&argument)) *array = array->to(device);
  }
}

std::vector<runtime::Argument> Samples::run(const compile::Compiled& compiled,
                                            bool simulate) const {
  std::vector<runtime::Argument> arguments = call.arguments;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!compile::is_output(compiled.interface.signature.arguments[i])) continue;
    arguments[i] = call.array(i).to(call.array(i).device());
  }
  return simulate ? compile::simulate(compiled, std::move(arguments))
                  : compile::run(compiled, std::move(arguments), {});
}

}  // namespace lanewise::tuner
