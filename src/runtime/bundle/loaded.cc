// Calling a loaded kernel from C++, without the compiler's knowledge of number formats.
#include "runtime/bundle/loaded.h"

#include <fmt/format.h>

#include <bit>
#include <limits>
#include <utility>

#include "lanewise/bundle.h"

namespace lanewise {
namespace {

using runtime::Slot;

/// Turns what a call passes for a scalar into its symbol's value.
class ScalarEncoder {
 public:
  explicit ScalarEncoder(const Slot& slot) : slot_(slot) {}

  runtime::Argument operator()(const Array& array) const { return array; }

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

}  // namespace

std::vector<Array> LoadedKernel::operator()(const std::vector<LoadedArgument>& arguments,
                                            Stream stream) const {
  const runtime::Executable& executable = *loaded_->executable;
  const std::vector<Slot>& slots = executable.plan().signature.arguments;
  std::vector<runtime::Argument> given;
  given.reserve(slots.size());
  // What stands at the wrong position is passed on, for the runtime to refuse.
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (i < slots.size() && slots[i].access == runtime::Access::Scalar) {
      given.push_back(std::visit(ScalarEncoder(slots[i]), arguments[i].value));
    } else if (const auto* array = std::get_if<Array>(&arguments[i].value)) {
      given.emplace_back(*array);
    } else {
      given.emplace_back(std::int64_t{0});
    }
  }
  std::vector<runtime::Argument> all = executable.run(std::move(given), stream);
  std::vector<Array> outputs;
  for (std::size_t i = arguments.size(); i < all.size(); ++i) {
    outputs.push_back(std::get<Array>(std::move(all[i])));
  }
  return outputs;
}

Device LoadedKernel::device() const { return loaded_->device; }

const std::string& LoadedKernel::target() const { return loaded_->target; }

}  // namespace lanewise
