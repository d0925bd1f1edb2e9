// Numbers, device arrays and the dense tensors of one framework are taken here.
// A call with anything else first goes through `Staging` in _interop.py, which turns it into those.
#include "call.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "compile/compiled.h"
#include "framework.h"
#include "runtime/recorder.h"

namespace lanewise::python {
namespace {

using runtime::Slot;

class Call {
 public:
  explicit Call(const Kernel& kernel)
      : kernel_(kernel),
        compiled_(kernel.compiled()),
        slots_(compiled_.interface.signature.arguments) {}

  nb::object operator()(const nb::tuple& given, Mode mode) {
    nb::object staging;
    const bool is_dense = take(given);
    if (!is_dense || framework_ != nullptr) {
      runtime::Recorder::forbid("take other arrays than lw.Array, which lw.array makes");
    }
    if (!is_dense) {
      const nb::list slots = describe_slots();
      if (mode == Mode::Run && nb::cast<bool>(interop().attr("is_for_jax")(given, slots))) {
        return interop().attr("call_in_jax")(nb::find(kernel_), given);
      }
      staging = interop().attr("Staging")(given, slots);
      const nb::object dense = staging.attr("arguments");
      if (!take(nb::tuple(nb::handle(dense)))) {
        throw InternalError("An argument is still not dense after staging.");
      }
    }
    const nb::handle first = first_array(given);
    const std::vector<runtime::Argument> all = run(mode, allocator_like(first));
    if (staging.is_valid()) staging.attr("finish")();
    for (std::size_t i = given.size() + outputs_.size(); i < all.size(); ++i) {
      const nb::object array = wrap(std::get<Array>(all[i]));
      const bool is_wanted = first.is_valid() && nb::isinstance<Array>(first);
      outputs_.push_back(is_wanted ? array
                                   : interop().attr("adopt")(array, first ? first : nb::none()));
    }
    if (outputs_.empty()) return nb::none();
    return outputs_.size() == 1 ? outputs_[0] : wrap_all(outputs_);
  }

  /// Takes numbers and `lw.Array`s. `outputs` are the memory of those that were left off.
  void run_on(Stream stream, const nb::tuple& given, const nb::tuple& outputs) {
    take(given);
    stream_ = stream;
    std::vector<Array> arrays;
    for (const nb::handle output : outputs) arrays.push_back(nb::cast<Array>(output));
    std::size_t next = 0;
    run(Mode::Run, [&](const Slot&, const Array::Shape&) { return arrays.at(next++); });
  }

  /// Refuses what a call would refuse for its types and shapes, and touches no memory.
  void check(const nb::tuple& given) {
    take(given);
    runtime::bind(compiled_.interface.signature, std::move(arguments_));
  }

 private:
  /// Returns false if some argument needs staging.
  bool take(const nb::tuple& given) {
    arguments_.clear();
    arguments_.reserve(slots_.size());
    std::size_t position = 0;
    for (const nb::handle object : given) {
      if (position >= slots_.size()) {
        arguments_.emplace_back(std::int64_t{0});  // The runtime refuses the count.
      } else if (slots_[position].access == runtime::Access::Scalar) {
        arguments_.emplace_back(scalar(object, position));
      } else if (nb::isinstance<Array>(object)) {
        arguments_.emplace_back(nb::cast<const Array&>(object));
      } else if (std::optional<Array> array = borrow_tensor(object, slots_[position])) {
        arguments_.emplace_back(std::move(*array));
      }
      ++position;
    }
    return arguments_.size() == position;
  }

  std::int64_t scalar(nb::handle object, std::size_t position) const {
    const Value value(object, "The scalar " + slots_[position].name, raise<ArgumentError>);
    return compile::scalar_argument(compiled_, position, value.number());
  }

  /// The first framework that a call meets is its own.
  std::optional<Array> borrow_tensor(nb::handle object, const Slot& slot) {
    const Framework* framework = Framework::of(object);
    if (framework_ == nullptr) framework_ = framework;
    if (framework == nullptr || framework != framework_) return std::nullopt;
    // The tensor outlives the call, and its framework orders its memory's reuse on this stream.
    std::optional<Array> array = framework->borrow(object, slot);
    if (array && !stream_ && !array->device().is_host()) {
      stream_ = framework->current_stream(array->device());
    }
    return array;
  }

  nb::list describe_slots() const {
    nb::list slots;
    for (const Slot& slot : slots_) {
      slots.append(nb::make_tuple(to_python(slot.name), to_python(slot.dtype),
                                  slot.access == runtime::Access::Scalar,
                                  runtime::is_written(slot)));
    }
    return slots;
  }

  nb::handle first_array(const nb::tuple& given) const {
    for (std::size_t i = 0; i < std::min(given.size(), slots_.size()); ++i) {
      if (slots_[i].access != runtime::Access::Scalar) return PyTuple_GetItem(given.ptr(), i);
    }
    return {};
  }

  runtime::Allocator allocator_like(nb::handle first) {
    if (framework_ == nullptr || Framework::of(first) != framework_) return {};
    return [this, first](const Slot& slot, const Array::Shape& shape) {
      const nb::gil_scoped_acquire acquire;
      outputs_.push_back(framework_->allocate(first, slot, shape));
      return borrow_tensor(outputs_.back(), slot).value();
    };
  }

  std::vector<runtime::Argument> run(Mode mode, const runtime::Allocator& allocator) {
    const nb::gil_scoped_release release;
    if (mode == Mode::Simulate)
      return compile::simulate(compiled_, std::move(arguments_), allocator);
    return compile::run(compiled_, std::move(arguments_), stream_.value_or(Stream{}), allocator);
  }

  const Kernel& kernel_;
  const compile::Compiled& compiled_;
  const std::vector<Slot>& slots_;
  std::vector<runtime::Argument> arguments_;
  std::vector<nb::object> outputs_;
  std::optional<Stream> stream_;
  const Framework* framework_ = nullptr;
};

/// As `Formula` in _signature.py.
nb::object describe(const runtime::Formula& formula) {
  if (formula.kind == runtime::Formula::Kind::Constant) return nb::int_(formula.value);
  nb::list parts;
  parts.append(static_cast<int>(formula.kind));
  if (formula.kind == runtime::Formula::Kind::Symbol) parts.append(formula.value);
  for (const runtime::Formula& operand : formula.operands) parts.append(describe(operand));
  return nb::tuple(parts);
}

/// The fields of each `Parameter` in _signature.py.
nb::list parameters_of(const Kernel& kernel) {
  nb::list parameters;
  for (const Slot& slot : kernel.compiled().interface.signature.arguments) {
    nb::list shape;
    for (const runtime::Formula& extent : slot.shape) shape.append(describe(extent));
    parameters.append(nb::make_tuple(to_python(slot.name), to_python(slot.dtype), slot.bits,
                                     static_cast<int>(slot.access), slot.symbol, shape));
  }
  return parameters;
}

const Quantized* as_weights(nb::handle object) {
  return nb::isinstance<Quantized>(object) ? nb::cast<Quantized*>(object) : nullptr;
}

/// The arrays of `weights`, one set for each block-format parameter, by the slots that they fill.
nb::dict weights_by_slot(const Kernel& kernel, const nb::tuple& weights) {
  const std::vector<compile::QuantizedParameter>& quantized = kernel.compiled().interface.quantized;
  if (weights.size() != quantized.size()) {
    throw ArgumentError(fmt::format(
        "torch_op: this kernel has {} arguments in block formats, and got weights for {}. Pass "
        "them after the name, in order.",
        quantized.size(), weights.size()));
  }
  nb::dict arrays;
  for (std::size_t i = 0; i < quantized.size(); ++i) {
    std::size_t slot = quantized[i].slot;
    for (Array& array : expand(quantized[i], as_weights(weights[i]))) {
      arrays[nb::int_(slot++)] = wrap(std::move(array));
    }
  }
  return arrays;
}

/// `given` with the arrays of its quantized weights in their place.
nb::tuple expanded(const Kernel& kernel, const nb::tuple& given) {
  const std::vector<compile::QuantizedParameter>& quantized = kernel.compiled().interface.quantized;
  if (quantized.empty()) return given;
  nb::list arguments;
  for (const nb::handle object : given) {
    const auto found =
        std::ranges::find(quantized, arguments.size(), &compile::QuantizedParameter::slot);
    if (found == quantized.end()) {
      arguments.append(object);
      continue;
    }
    for (Array& array : expand(*found, as_weights(object)))
      arguments.append(wrap(std::move(array)));
  }
  return nb::tuple(arguments);
}

}  // namespace

nb::object call(const Kernel& kernel, const nb::tuple& arguments, Mode mode) {
  return Call(kernel)(expanded(kernel, arguments), mode);
}

void bind_calls(nb::module_& module) {
  module.def("parameters_of", parameters_of);
  module.def("weights_by_slot", weights_by_slot);
  module.def("check_call",
             [](const Kernel& kernel, const nb::tuple& given) { Call(kernel).check(given); });
  module.def("call_on_stream", [](const Kernel& kernel, nb::handle stream, const nb::tuple& given,
                                  const nb::tuple& outputs) {
    Call(kernel).run_on(to_stream(stream), given, outputs);
  });
}

}  // namespace lanewise::python
