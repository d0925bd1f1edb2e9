// Calling a loaded kernel from C++, without the compiler's knowledge of number formats.
#include "runtime/bundle/loaded.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "lanewise/bundle.h"
#include "runtime/backend.h"

namespace lanewise {
namespace {

using runtime::Formula;
using runtime::ListedWeights;
using runtime::Slot;

/// Turns what a call passes for a scalar into its symbol's value.
class ScalarEncoder {
 public:
  explicit ScalarEncoder(const Slot& slot) : slot_(slot) {}

  runtime::Argument operator()(const Array& array) const { return array; }
  runtime::Argument operator()(const StoredWeights&) const { refuse("Pass a number."); }

  runtime::Argument operator()(Bits bits) const {
    if (is_integer()) refuse("Pass an integer, not Bits.");
    if (bits.code > largest_code()) refuse(fmt::format("It has {} bits.", slot_.bits));
    return static_cast<std::int64_t>(bits.code);
  }

  runtime::Argument operator()(double number) const {
    if (slot_.dtype == "float64") return std::bit_cast<std::int64_t>(number);
    if (slot_.dtype == "float32") return std::bit_cast<std::uint32_t>(static_cast<float>(number));
    refuse(is_integer() ? "Pass an integer, not a float." : "Pass its code, as Bits{code}.");
  }

  template <std::integral Integer>
  runtime::Argument operator()(Integer number) const {
    // By way of a double, it would be rounded twice.
    if (slot_.dtype == "float32") return (*this)(double{static_cast<float>(number)});
    if (!is_integer()) return (*this)(static_cast<double>(number));
    const std::uint64_t most = slot_.dtype == "bool" ? 1 : largest_code() >> (is_signed() ? 1 : 0);
    const std::int64_t least = is_signed() ? static_cast<std::int64_t>(~most) : 0;
    if (std::cmp_less(number, least) || std::cmp_greater(number, most)) {
      refuse(fmt::format("It holds {} to {}, not {}.", least, most, number));
    }
    return static_cast<std::int64_t>(number);
  }

 private:
  bool is_signed() const { return slot_.dtype == fmt::format("int{}", slot_.bits); }
  bool is_integer() const {
    return is_signed() || slot_.dtype == "bool" || slot_.dtype == fmt::format("uint{}", slot_.bits);
  }
  std::uint64_t largest_code() const {
    return std::numeric_limits<std::uint64_t>::max() >> (64 - slot_.bits);
  }

  [[noreturn]] void refuse(std::string_view advice) const {
    throw ArgumentError(
        fmt::format("The argument {} is a scalar of type {}. {}", slot_.name, slot_.dtype, advice));
  }

  const Slot& slot_;
};

/// The values of the symbols that are axes of the weights. The others are 0.
std::vector<std::int64_t> symbols_of(const runtime::Signature& signature,
                                     const ListedWeights& listed, const StoredWeights& weights) {
  const auto agrees = [](const Formula& extent, std::int64_t given) {
    return extent.kind != Formula::Kind::Constant || extent.value == given;
  };
  if (weights.format != listed.format || !std::ranges::equal(listed.shape, weights.shape, agrees)) {
    throw ArgumentError(fmt::format(
        "The argument {} cannot be {} of shape {}. Pass {} in the shape that it was declared with.",
        listed.name, weights.format, runtime::shape_text(weights.shape), listed.format));
  }
  std::vector<std::int64_t> symbols(signature.symbols.size());
  for (std::size_t axis = 0; axis < weights.shape.size(); ++axis) {
    const Formula& extent = listed.shape[axis];
    if (extent.kind == Formula::Kind::Symbol) symbols[extent.value] = weights.shape[axis];
  }
  return symbols;
}

/// Appends the arrays for the slots of `listed`.
void expand(const runtime::Signature& signature, const ListedWeights& listed,
            const StoredWeights* weights, std::vector<runtime::Argument>& given) {
  if (weights == nullptr || weights->packing != listed.packing) {
    throw ArgumentError(fmt::format("The argument {} is in the block format {}. Pass {}.",
                                    listed.name, listed.format,
                                    listed.repack ? "what this kernel's repack gives"
                                                  : "a checkpoint's arrays, as StoredWeights"));
  }
  const std::vector<std::int64_t> symbols = symbols_of(signature, listed, *weights);
  for (const std::string& part : listed.parts) {
    const auto found = weights->arrays.find(part);
    if (found == weights->arrays.end() || weights->arrays.size() != listed.parts.size()) {
      throw ArgumentError(fmt::format("The argument {} must hold the arrays {}.", listed.name,
                                      fmt::join(listed.parts, ", ")));
    }
    const Slot& slot = signature.arguments[given.size()];
    const Array::Shape shape = runtime::shape_of(slot, symbols);
    // Any other is left for the runtime to take or refuse as it is.
    const bool fits = found->second.nbytes() == runtime::byte_count(slot.bits, shape);
    given.emplace_back(fits ? found->second.view({slot.dtype, slot.bits}, shape) : found->second);
  }
  if (!listed.passes_shape) return;
  Array::Shape shape = weights->shape;
  shape.insert(shape.begin(), 0);
  given.emplace_back(Array::wrap(nullptr, "uint8", std::move(shape), Device::host()));
}

}  // namespace

std::vector<Array> LoadedKernel::operator()(const std::vector<LoadedArgument>& arguments,
                                            Stream stream) const {
  const runtime::Executable& executable = *loaded_->executable;
  const runtime::Signature& signature = executable.plan().signature;
  const std::vector<Slot>& slots = signature.arguments;
  std::vector<runtime::Argument> given;
  given.reserve(slots.size());
  // What stands at the wrong position is passed on, for the runtime to refuse.
  for (const auto& [value] : arguments) {
    const std::size_t at = given.size();
    const auto listed = std::ranges::find(loaded_->weights, at, &ListedWeights::slot);
    if (listed != loaded_->weights.end()) {
      expand(signature, *listed, std::get_if<StoredWeights>(&value), given);
    } else if (at < slots.size() && slots[at].access == runtime::Access::Scalar) {
      given.push_back(std::visit(ScalarEncoder(slots[at]), value));
    } else if (const auto* array = std::get_if<Array>(&value)) {
      given.emplace_back(*array);
    } else if (at < slots.size() && std::holds_alternative<StoredWeights>(value)) {
      throw ArgumentError(fmt::format(
          "The argument {} is a plain tensor. Pass an array, not weights.", slots[at].name));
    } else {
      given.emplace_back(std::int64_t{0});
    }
  }
  const std::size_t first_output = given.size();
  std::vector<runtime::Argument> all = executable.run(std::move(given), stream);
  std::vector<Array> outputs;
  for (std::size_t i = first_output; i < all.size(); ++i) {
    outputs.push_back(std::get<Array>(std::move(all[i])));
  }
  return outputs;
}

StoredWeights LoadedKernel::repack(const std::string& parameter,
                                   const StoredWeights& weights) const {
  const std::vector<ListedWeights>& all = loaded_->weights;
  const auto is_meant = [&](const ListedWeights& it) { return it.repack && it.name == parameter; };
  if (std::ranges::count_if(all, is_meant) != 1) {
    throw ArgumentError(fmt::format(
        "repack: {} must be exactly one of this kernel's arguments, and declared as repacked.",
        parameter));
  }
  const auto listed = std::ranges::find_if(all, is_meant);
  const std::vector<Array> arrays = LoadedKernel(loaded_->repacks[listed - all.begin()])({weights});
  StoredWeights repacked{weights.format, weights.shape, {}, listed->packing};
  for (std::size_t i = 0; i < arrays.size(); ++i)
    repacked.arrays.emplace(listed->parts[i], arrays[i]);
  return repacked;
}

Device LoadedKernel::device() const { return loaded_->device; }

const std::string& LoadedKernel::target() const { return loaded_->target; }

}  // namespace lanewise
