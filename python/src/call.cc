// Numbers, device arrays and dense PyTorch tensors are taken here, without running any Python. A
// call with anything else first goes through `Staging` in _interop.py, which turns it into those.
#include "call.h"

#include <fmt/format.h>

#include <bit>
#include <optional>

#include "compile/compiled.h"
#include "dlpack.h"

namespace lanewise::python {
namespace {

using runtime::Slot;

class Call {
 public:
  explicit Call(const compile::Compiled& compiled)
      : compiled_(compiled), slots_(compiled.interface.signature.arguments) {}

  nb::object operator()(const nb::tuple& given, Mode mode) {
    nb::object staging;
    if (!take(given)) {
      staging = interop().attr("Staging")(given, describe_slots());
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

  bool is_torch(nb::handle object) {
    if (object.type().is(torch_type_)) return true;
    const nb::object torch = interop().attr("torch_for")(object.type());
    if (torch.is_none()) return false;
    torch_ = torch;
    torch_type_ = object.type();
    to_dlpack_ = torch.attr("to_dlpack");
    return true;
  }

  std::optional<Array> borrow_tensor(nb::handle object, const Slot& slot) {
    if (!is_torch(object)) return std::nullopt;
    nb::object capsule;
    try {
      capsule = to_dlpack_(object);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      throw ArgumentError(fmt::format("PyTorch cannot share {}: {}. Pass a plain, strided tensor.",
                                      slot.name, nb::str(error.value()).c_str()));
    }
    // The tensor outlives the call, and PyTorch orders the reuse of its memory on this stream.
    std::optional<Array> array = from_capsule(capsule, slot.name, slot.shape.size());
    if (array && !stream_ && !array->device().is_host()) {
      const nb::object handle = torch_.attr("current_stream")(array->device().index());
      stream_ = Stream{std::bit_cast<void*>(nb::cast<std::uintptr_t>(handle))};
    }
    return array;
  }

  nb::list describe_slots() const {
    nb::list slots;
    for (const Slot& slot : slots_) {
      slots.append(nb::make_tuple(to_python(slot.name), to_python(slot.dtype),
                                  slot.access == runtime::Access::Scalar,
                                  compile::is_output(slot)));
    }
    return slots;
  }

  nb::handle first_array(const nb::tuple& given) const {
    for (std::size_t i = 0; i < std::min(given.size(), slots_.size()); ++i) {
      if (slots_[i].access != runtime::Access::Scalar) return PyTuple_GetItem(given.ptr(), i);
    }
    return {};
  }

  /// PyTorch's outputs come from its own allocator, which knows about streams and graphs.
  runtime::Allocator allocator_like(nb::handle first) {
    if (!torch_.is_valid() || !is_torch(first)) return {};
    return [this, first](const Slot& slot, const Array::Shape& shape) {
      const nb::gil_scoped_acquire acquire;
      outputs_.push_back(torch_.attr("allocate")(first, to_python(slot.name), to_python(slot.dtype),
                                                 wrap_all(shape)));
      return borrow_tensor(outputs_.back(), slot).value();
    };
  }

  std::vector<runtime::Argument> run(Mode mode, const runtime::Allocator& allocator) {
    const nb::gil_scoped_release release;
    if (mode == Mode::Simulate)
      return compile::simulate(compiled_, std::move(arguments_), allocator);
    return compile::run(compiled_, std::move(arguments_), stream_.value_or(Stream{}), allocator);
  }

  const compile::Compiled& compiled_;
  const std::vector<Slot>& slots_;
  std::vector<runtime::Argument> arguments_;
  std::vector<nb::object> outputs_;
  std::optional<Stream> stream_;
  /// These three are null until a PyTorch tensor is seen.
  nb::object torch_;
  nb::handle torch_type_;
  nb::object to_dlpack_;
};

}  // namespace

nb::object call(const Kernel& kernel, const nb::tuple& arguments, Mode mode) {
  return Call(kernel.compiled())(arguments, mode);
}

}  // namespace lanewise::python
