// Binding functions so that every mistake in a call raises a lanewise error.
//
// Left alone, nanobind answers a wrong argument with a TypeError that lists signatures. Here a
// function takes plain objects and converts them through `Value`, which names the function, the
// parameter and what it expected.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "lanewise/error.h"
#include "lanewise/expr.h"
#include "lanewise/target.h"
#include "lanewise/tensor.h"

namespace lanewise::python {

namespace nb = nanobind;

/// Throws the kind of error that a wrong argument of some function deserves.
using Raise = void (*)(const std::string& message);

template <typename Kind>
[[noreturn]] void raise(const std::string& message) {
  throw Kind(message);
}

/// Text crosses as UTF-8, with its NULs and lone surrogates.
nb::str to_python(std::string_view text);

/// One argument of a call. Each conversion either succeeds or raises.
class Value {
 public:
  /// `role` reads like "sum: axis". A null `object` was left out.
  Value(nb::handle object, std::string role, Raise raise)
      : object_(nb::borrow(object)), role_(std::move(role)), raise_(raise) {}

  nb::handle object() const { return object_; }
  /// False if it was left out or is None.
  bool given() const { return object_.is_valid() && !object_.is_none(); }

  std::string text() const;
  std::string text_or(const std::string& fallback) const { return given() ? text() : fallback; }
  /// False unless given.
  bool flag() const;
  std::int64_t integer() const;
  int small_integer() const;
  DType dtype() const;
  /// A NumPy scalar counts as the Python number of its value.
  Operand number(std::string_view expected = "a number") const;
  /// An expression or a number.
  Operand operand() const;
  Expr expr() const { return as<Expr>("an expression"); }
  Tensor tensor() const { return as<Tensor>("a tensor"); }

  template <typename T>
  bool is() const {
    return given() && nb::isinstance<T>(object_) && nb::inst_ready(object_);
  }
  template <typename T>
  T& as(std::string_view expected) const {
    if (!is<T>()) refuse(expected);
    return *nb::inst_ptr<T>(object_);
  }

  bool is_sequence() const;
  /// The items of a list or tuple. Anything else is one item.
  std::vector<Value> items() const;
  template <typename Convert>
  auto each(Convert convert) const {
    std::vector<std::invoke_result_t<Convert, const Value&>> results;
    for (const Value& item : items()) results.push_back(std::invoke(convert, item));
    return results;
  }
  std::vector<Operand> operands() const { return each(&Value::operand); }
  /// The values of a mapping by their keys, which must be strings.
  std::map<std::string, Value> entries(std::string_view expected) const;
  template <typename Convert>
  auto each_entry(std::string_view expected, Convert convert) const {
    std::map<std::string, std::invoke_result_t<Convert, const Value&>> results;
    for (const auto& [name, entry] : entries(expected)) {
      results.emplace(name, std::invoke(convert, entry));
    }
    return results;
  }
  /// Checks that this is a function of `count` arguments, which `meaning` describes. Returns the
  /// names of the parameters that take them; that of a `*name` maps to a tuple.
  nb::dict parameters_for(std::size_t count, std::string_view meaning) const;
  /// Another object that is blamed on this argument.
  Value part(nb::handle object) const { return {object, role_, raise_}; }

  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  nb::object object_;
  std::string role_;
  Raise raise_;
};

/// One value for each parameter, starting with `self` in a method.
using Values = std::vector<Value>;

template <typename T>
nb::object wrap(T value) {
  if constexpr (std::is_same_v<T, std::string>) {
    return to_python(value);
  } else if constexpr (std::is_base_of_v<nb::object, T>) {
    return value;
  } else {
    return nb::cast(std::move(value));
  }
}

template <typename T>
nb::tuple wrap_all(const std::vector<T>& values) {
  nb::list list;
  for (const T& value : values) list.append(wrap(value));
  return nb::tuple(list);
}

template <typename T>
nb::dict wrap_map(const std::map<std::string, T>& values) {
  nb::dict dict;
  for (const auto& [name, value] : values) dict[to_python(name)] = wrap(value);
  return dict;
}

/// Constant extents become Python integers.
nb::tuple wrap_shape(const std::vector<Expr>& shape);

/// As `__array_priority__`, it makes a NumPy scalar on the left defer to the reflected operator.
inline constexpr double kAboveNumpy = 100;

/// Makes operators, `len` and NumPy's functions raise on the objects of a class that has a shape.
void forbid_use_as_value(nb::handle type, const std::string& advice);

/// A module or a class. A `signature` reads like "sum(expr, axis, fast=False)"; "*name" may stand
/// last, and collects the remaining arguments.
class Scope {
 public:
  Scope(nb::handle scope, Raise raise) : scope_(scope), raise_(raise) {}

  template <typename Body>
  void define(const std::string& signature, const char* doc, Body body) const {
    define_function(signature, doc, [body](const Values& values) -> nb::object {
      if constexpr (std::is_void_v<std::invoke_result_t<Body, const Values&>>) {
        body(values);
        return nb::none();
      } else {
        return wrap(body(values));
      }
    });
  }

  /// `make` returns the new object. It gets no `self`.
  template <typename Make>
  void constructor(const std::string& parameters, Make make) const {
    using T = std::invoke_result_t<Make, const Values&>;
    auto match = matcher(nb::cast<nb::str>(scope_.attr("__name__")).c_str(), parameters);
    nb::cpp_function_def(
        [match, make](T* self, const nb::args& args, const nb::kwargs& kwargs) {
          new (self) T(make(match(args, kwargs)));
        },
        nb::scope(scope_), nb::name("__init__"), nb::is_method(),
        nb::sig(("def __init__(self, " + parameters + ")").c_str()));
  }

  /// Makes each of the methods `names` raise with `message`.
  void forbid(const std::vector<std::string>& names, const std::string& message) const;

 private:
  using Matcher = std::function<Values(const nb::tuple&, const nb::dict&)>;

  Matcher matcher(const std::string& function, const std::string& parameters) const;
  void define_function(const std::string& signature, const char* doc,
                       const std::function<nb::object(const Values&)>& body) const;

  nb::handle scope_;
  Raise raise_;
};

/// The module lanewise._interop, which knows NumPy and PyTorch. It is imported at its first use.
nb::handle interop();

/// A reference that any thread may drop, at any time.
std::shared_ptr<void> keep_alive(nb::handle object);

/// An lw.Device or a name. The best device, unless one is given.
Device to_device(const Value& value);

/// An lw.Target, an lw.Device or a name. The best device, unless one is given.
Target to_target(const Value& value);

/// Runs `work`, which touches no Python object, while other threads run.
template <typename Work>
auto without_gil(Work work) {
  const nb::gil_scoped_release release;
  return work();
}

void bind_expressions(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_builder(nb::module_& module);
void bind_schedules(nb::module_& module);
void bind_arrays(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_bundles(nb::module_& module);
void bind_formats(nb::module_& module);
void bind_recordings(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_tuning(nb::module_& module);

}  // namespace lanewise::python
