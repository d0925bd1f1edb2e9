#include "runtime/call.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "lanewise/error.h"
#include "runtime/backend.h"

namespace lanewise::runtime {
namespace {

constexpr std::int64_t kLargestExtent = std::numeric_limits<std::int32_t>::max();

bool may_be_left_off(const Slot& slot) {
  return slot.access == Access::Write || slot.access == Access::PartialWrite;
}

bool overlap(const Array& a, const Array& b) {
  if (a.device() != b.device() || a.nbytes() == 0 || b.nbytes() == 0) return false;
  const std::uintptr_t start_a = a.buffer().address();
  const std::uintptr_t start_b = b.buffer().address();
  if (start_a == 0) return &a.buffer() == &b.buffer();
  return start_a < start_b + b.nbytes() && start_b < start_a + a.nbytes();
}

/// Such as "n = 5, k = 3".
std::string symbols_text(const Signature& signature, std::span<const std::int64_t> symbols,
                         const std::vector<bool>& wanted) {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    if (wanted[i]) parts.push_back(fmt::format("{} = {}", signature.symbols[i].name, symbols[i]));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void mark_symbols(const Formula& formula, std::vector<bool>& used) {
  if (formula.kind == Formula::Kind::Symbol) used.at(formula.value) = true;
  for (const Formula& operand : formula.operands) mark_symbols(operand, used);
}

class Binder {
 public:
  Binder(const Signature& signature, Call& call)
      : signature_(signature), call_(call), sources_(signature.symbols.size(), kUnknown) {
    call_.symbols.resize(sources_.size());
  }

  void bind() {
    check_count();
    const std::size_t given = call_.arguments.size();
    for (std::size_t i = 0; i < given; ++i) {
      if (slot(i).access == Access::Scalar) read_scalar(i);
    }
    for (std::size_t i = 0; i < given; ++i) {
      if (slot(i).access != Access::Scalar) read_extents(i);
    }
    for (std::size_t symbol = 0; symbol < sources_.size(); ++symbol) check_symbol(symbol);
    for (std::size_t i = 0; i < given; ++i) {
      if (slot(i).access == Access::Scalar) continue;
      check_shape(i);
      for (std::size_t j = 0; j < i; ++j) {
        if (slot(j).access != Access::Scalar) check_pair(j, i);
      }
    }
  }

 private:
  static constexpr std::size_t kUnknown = std::numeric_limits<std::size_t>::max();

  const Slot& slot(std::size_t position) const { return signature_.arguments[position]; }

  void check_count() const {
    const std::size_t most = signature_.arguments.size();
    std::size_t least = most;
    while (least > 0 && may_be_left_off(slot(least - 1))) --least;
    const std::size_t given = call_.arguments.size();
    if (given >= least && given <= most) return;
    std::vector<std::string_view> names(most);
    std::ranges::transform(signature_.arguments, names.begin(), &Slot::name);
    throw ArgumentError(fmt::format(
        "This kernel takes the arguments ({}), and got {}. Only trailing outputs may be left off.",
        fmt::join(names, ", "), given));
  }

  void define(std::size_t symbol, std::int64_t value, std::size_t position) {
    if (sources_.at(symbol) != kUnknown) return;
    sources_[symbol] = position;
    call_.symbols[symbol] = value;
  }

  void read_scalar(std::size_t position) {
    const auto* value = std::get_if<std::int64_t>(&call_.arguments[position]);
    if (value == nullptr) {
      throw ArgumentError(
          fmt::format("The argument {} is a scalar of type {}. Pass a number, not an array.",
                      slot(position).name, slot(position).dtype));
    }
    define(slot(position).symbol, *value, position);
  }

  void read_extents(std::size_t position) {
    const Slot& wanted = slot(position);
    const auto* array = std::get_if<Array>(&call_.arguments[position]);
    if (array == nullptr) {
      throw ArgumentError(
          fmt::format("The argument {} is a tensor. Pass an array, not a number.", wanted.name));
    }
    if (array->dtype() != wanted.dtype || array->type().bits != wanted.bits) {
      throw ArgumentError(fmt::format(
          "The argument {} must have the dtype {}, not {}. Convert it, or view its bytes as that.",
          wanted.name, wanted.dtype, array->dtype()));
    }
    const Array::Shape& shape = array->shape();
    if (shape.size() != wanted.shape.size()) {
      throw ArgumentError(fmt::format("The argument {} must have rank {}, but its shape is {}.",
                                      wanted.name, wanted.shape.size(), shape_text(shape)));
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] > kLargestExtent) {
        throw ArgumentError(fmt::format(
            "The argument {} has the shape {}. Extents must be below 2^31: use more axes.",
            wanted.name, shape_text(shape)));
      }
      const Formula& extent = wanted.shape[axis];
      if (extent.kind == Formula::Kind::Symbol) define(extent.value, shape[axis], position);
    }
  }

  void check_symbol(std::size_t index) const {
    const Symbol& symbol = signature_.symbols[index];
    if (sources_[index] == kUnknown) {
      throw ArgumentError(fmt::format(
          "None of the arguments that were passed gives the extent {0}. Pass the output whose "
          "shape has {0}, too.",
          symbol.name));
    }
    if (symbol.multiple_of > 1 && call_.symbols[index] % symbol.multiple_of != 0) {
      throw ArgumentError(fmt::format(
          "The argument {0} gives {1} = {2}, but {1} was declared a multiple of {3}. Pad the "
          "array, or build the kernel without multiple_of.",
          slot(sources_[index]).name, symbol.name, call_.symbols[index], symbol.multiple_of));
    }
  }

  void check_shape(std::size_t position) const {
    const Slot& wanted = slot(position);
    const Array::Shape& shape = call_.array(position).shape();
    const auto value_of = [&](const Formula& extent) { return evaluate(extent, call_.symbols); };
    if (std::ranges::equal(wanted.shape, shape, {}, value_of)) return;
    std::vector<bool> used(sources_.size());
    for (const Formula& extent : wanted.shape) mark_symbols(extent, used);
    std::string reasons;
    for (std::size_t i = 0; i < used.size(); ++i) {
      if (!used[i]) continue;
      reasons += fmt::format(" {} = {} comes from {}.", signature_.symbols[i].name,
                             call_.symbols[i], slot(sources_[i]).name);
    }
    throw ArgumentError(fmt::format("The argument {} must have the shape {}, not {}.{}",
                                    wanted.name, shape_text(shape_of(wanted, call_.symbols)),
                                    shape_text(shape), reasons));
  }

  bool lies_on(std::size_t output, std::size_t input) const {
    const Array& a = call_.array(output);
    const Array& b = call_.array(input);
    return std::ranges::count(slot(output).may_overwrite, static_cast<int>(input)) != 0 &&
           a.data() == b.data() && a.type() == b.type() && a.shape() == b.shape();
  }

  void check_pair(std::size_t i, std::size_t j) const {
    const Array& a = call_.array(i);
    const Array& b = call_.array(j);
    if (a.device() != b.device() && !a.device().is_host() && !b.device().is_host()) {
      throw ArgumentError(
          fmt::format("The argument {} is on {}, and {} is on {}. Copy them to one device.",
                      slot(i).name, a.device().label(), slot(j).name, b.device().label()));
    }
    if (!is_written(slot(i)) && !is_written(slot(j))) return;
    if (!overlap(a, b) || lies_on(i, j) || lies_on(j, i)) return;
    throw ArgumentError(fmt::format(
        "The arguments {} and {} overlap, and {} is written. Pass separate arrays: only an "
        "elementwise output may lie on an input, of the same shape and type.",
        slot(i).name, slot(j).name, slot(is_written(slot(j)) ? j : i).name));
  }

  const Signature& signature_;
  Call& call_;
  /// For each symbol, the argument that gave its value.
  std::vector<std::size_t> sources_;
};

Array allocate_output(const Slot& slot, Array::Shape shape, Device device, Stream stream,
                      const Allocator& allocator) {
  const bool zeroed = slot.access == Access::PartialWrite;
  if (!allocator) {
    const auto make = zeroed ? Array::zeros : Array::empty;
    return make({slot.dtype, slot.bits}, std::move(shape), device, stream);
  }
  Array array = allocator(slot, shape);
  if (zeroed) {
    array.device().backend().zero(array.buffer(), 0, stream);
  } else {
    zero_padding(array, stream);
  }
  return array;
}

}  // namespace

Device Call::first_device(Device otherwise) const {
  for (const Argument& argument : arguments) {
    if (const auto* given = std::get_if<Array>(&argument)) return given->device();
  }
  return otherwise;
}

bool is_written(const Slot& slot) { return may_be_left_off(slot) || slot.access == Access::Update; }

Call bind(const Signature& signature, std::vector<Argument> arguments) {
  Call call{.symbols = {}, .arguments = std::move(arguments)};
  Binder(signature, call).bind();
  return call;
}

void allocate_outputs(const Signature& signature, Call& call, Device device, Stream stream,
                      const Allocator& allocator) {
  for (std::size_t i = call.arguments.size(); i < signature.arguments.size(); ++i) {
    const Slot& slot = signature.arguments[i];
    call.arguments.emplace_back(
        allocate_output(slot, shape_of(slot, call.symbols), device, stream, allocator));
  }
}

void zero_padding(const Array& array, Stream stream) {
  Backend& backend = array.device().backend();
  const auto whole_bytes = static_cast<std::size_t>(array.size() * array.type().bits / 8);
  if (whole_bytes == padded_size(array.nbytes(), backend.capabilities())) return;
  backend.zero(array.buffer(), whole_bytes / 4 * 4, stream);
}

Array::Shape shape_of(const Slot& slot, std::span<const std::int64_t> symbols) {
  Array::Shape shape(slot.shape.size());
  std::ranges::transform(slot.shape, shape.begin(),
                         [&](const Formula& extent) { return evaluate(extent, symbols); });
  const auto is_valid = [](std::int64_t extent) { return extent >= 0 && extent <= kLargestExtent; };
  if (std::ranges::all_of(shape, is_valid)) return shape;
  throw ArgumentError(fmt::format(
      "These arguments give {} the shape {}. Extents must be at least 0 and below 2^31.", slot.name,
      shape_text(shape)));
}

std::size_t choose_variant(const Plan& plan, std::span<const std::int64_t> symbols) {
  const Requirement* failed = nullptr;
  for (std::size_t i = 0; i < plan.variants.size(); ++i) {
    const std::vector<Requirement>& requirements = plan.variants[i].requirements;
    const auto found = std::ranges::find_if(requirements, [&](const Requirement& requirement) {
      return evaluate(requirement.holds, symbols) == 0;
    });
    if (found == requirements.end()) return i;
    failed = &*found;
  }
  if (failed == nullptr) throw InternalError("a plan with no variant");
  std::vector<bool> used(symbols.size());
  mark_symbols(failed->holds, used);
  throw ArgumentError(fmt::format("This kernel cannot run with {}: {}",
                                  symbols_text(plan.signature, symbols, used), failed->text));
}

}  // namespace lanewise::runtime
