#include "binding.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <optional>

namespace lanewise::python {
namespace {

bool is_numpy(nb::handle object, const char* type) {
  if (PyLong_CheckExact(object.ptr()) || PyBool_Check(object.ptr())) return false;
  return nb::isinstance(object, nb::module_::import_("numpy").attr(type));
}

/// The Python number in a NumPy or ml_dtypes scalar, or in an array with no axes.
nb::object unboxed(nb::handle object) {
  const bool boxed = is_numpy(object, "generic") ||
                     (is_numpy(object, "ndarray") && nb::cast<int>(object.attr("ndim")) == 0);
  return boxed ? object.attr("item")() : nb::borrow(object);
}

std::optional<Operand> to_number(nb::handle object) {
  if (PyBool_Check(object.ptr())) return object.is(Py_True);
  if (PyFloat_Check(object.ptr())) return PyFloat_AsDouble(object.ptr());
  if (!PyLong_Check(object.ptr())) return std::nullopt;
  if (std::int64_t value = 0; nb::try_cast(object, value)) return value;
  if (std::uint64_t value = 0; nb::try_cast(object, value)) return value;
  return std::nullopt;
}

/// The name in a NumPy, ml_dtypes or PyTorch object that stands for a type.
std::optional<std::string> foreign_dtype_name(nb::handle object) {
  if (std::string_view(nb::repr(object.type()).c_str()) == "<class 'torch.dtype'>") {
    std::string name = nb::str(object).c_str();
    name = name.substr(name.find('.') + 1);
    return name == "float4_e2m1fn_x2" ? "float4_e2m1fnx2" : name;
  }
  if (!object.is_type() && !is_numpy(object, "dtype")) return std::nullopt;
  try {
    const nb::object dtype = nb::module_::import_("numpy").attr("dtype")(object);
    return nb::cast<nb::str>(dtype.attr("name")).c_str();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    return std::nullopt;  // An abstract type, such as numpy.floating.
  }
}

struct Parameter {
  std::string name;
  bool optional = false;
  bool rest = false;
};

std::vector<Parameter> parse_parameters(const std::string& list) {
  std::vector<Parameter> parameters;
  for (std::size_t start = 0; start < list.size();) {
    const std::size_t end = std::min(list.find(", ", start), list.size());
    const bool rest = list[start] == '*';
    const std::string entry = list.substr(start, end - start).substr(rest ? 1 : 0);
    const std::size_t equals = entry.find('=');
    parameters.push_back({entry.substr(0, equals), equals != std::string::npos, rest});
    start = end + 2;
  }
  return parameters;
}

/// Puts each argument at its parameter. Returns what is wrong with the call, if anything.
std::string assign(const std::vector<Parameter>& parameters, const nb::tuple& args,
                   const nb::dict& kwargs, std::vector<nb::object>& objects) {
  const bool has_rest = !parameters.empty() && parameters.back().rest;
  const std::size_t named = parameters.size() - (has_rest ? 1 : 0);
  if (!has_rest && args.size() > named) return "got too many arguments";
  for (std::size_t i = 0; i < std::min(named, args.size()); ++i) objects[i] = args[i];
  if (has_rest) objects.back() = nb::handle(args)[nb::slice(named, args.size())];
  for (const auto [key, value] : kwargs) {
    const std::string keyword = Value(key, "a keyword", raise<ArgumentError>).text();
    std::size_t i = 0;
    while (i < named && parameters[i].name != keyword) ++i;
    if (i == named) return fmt::format("has no parameter `{}`", keyword);
    if (objects[i].is_valid()) return fmt::format("got `{}` twice", keyword);
    objects[i] = nb::borrow(value);
  }
  for (std::size_t i = 0; i < named; ++i) {
    if (!objects[i].is_valid() && !parameters[i].optional) {
      return fmt::format("needs `{}`", parameters[i].name);
    }
  }
  return "";
}

}  // namespace

nb::str to_python(std::string_view text) {
  // The second is for text that was cut short within a character.
  for (const char* errors : {"surrogatepass", "replace"}) {
    PyErr_Clear();
    PyObject* result =
        PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), errors);
    if (result != nullptr) return nb::steal<nb::str>(result);
  }
  throw nb::python_error();
}

std::shared_ptr<void> keep_alive(nb::handle object) {
  return {object.inc_ref().ptr(), [](void* held) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire acquire;
            if (acquire) nb::handle(static_cast<PyObject*>(held)).dec_ref();
          }};
}

nb::handle interop() {
  // The GIL guards this. A static initializer would deadlock, as an import lets go of the GIL.
  static PyObject* module = nullptr;
  if (module == nullptr) module = nb::module_::import_("lanewise._interop").release().ptr();
  return module;
}

std::string Value::text() const {
  if (!given() || !nb::isinstance<nb::str>(object_)) refuse("a string");
  const auto bytes =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(object_.ptr(), "utf-8", "surrogatepass"));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

bool Value::flag() const {
  if (!given()) return false;
  const nb::object number = unboxed(object_);
  if (!PyLong_Check(number.ptr())) refuse("True or False");
  return PyObject_IsTrue(number.ptr()) == 1;
}

std::int64_t Value::integer() const {
  const nb::object number = given() ? unboxed(object_) : nb::none();
  if (!PyLong_Check(number.ptr()) || PyBool_Check(number.ptr())) refuse("an integer");
  std::int64_t value = 0;
  if (!nb::try_cast(number, value)) raise_(role_ + " does not fit in 64 bits.");
  return value;
}

int Value::small_integer() const {
  const std::int64_t value = integer();
  if (!std::in_range<int>(value)) raise_(fmt::format("{} is out of range: {}.", role_, value));
  return static_cast<int>(value);
}

DType Value::dtype() const {
  constexpr std::string_view kExpected =
      "a type's name, such as \"float32\", or a NumPy, ml_dtypes or PyTorch dtype";
  if (!given()) refuse(kExpected);
  if (nb::isinstance<nb::str>(object_)) return text();
  const std::optional<std::string> name = foreign_dtype_name(object_);
  if (!name) refuse(kExpected);
  return *name;
}

Operand Value::operand() const {
  if (is<Expr>()) return expr();
  if (is<Tensor>()) {
    raise_(fmt::format("{0} is the whole tensor {1}. Index it for an element, as in {1}[i].", role_,
                       tensor().name()));
  }
  return number("an expression or a number");
}

Operand Value::number(std::string_view expected) const {
  if (given()) {
    if (auto number = to_number(object_)) return *number;
    if (auto number = to_number(unboxed(object_))) return *number;
    if (PyLong_Check(object_.ptr())) {
      raise_(role_ + " is an integer that does not fit in 64 bits. Write a float if you mean one.");
    }
  }
  refuse(expected);
}

bool Value::is_sequence() const {
  return given() && (PyList_Check(object_.ptr()) || PyTuple_Check(object_.ptr()));
}

std::vector<Value> Value::items() const {
  if (!is_sequence()) return {*this};
  std::vector<Value> items;
  for (const nb::handle item : object_) {
    items.emplace_back(item, fmt::format("{}[{}]", role_, items.size()), raise_);
  }
  return items;
}

std::map<std::string, Value> Value::entries(std::string_view expected) const {
  const nb::object mapping = nb::module_::import_("collections.abc").attr("Mapping");
  if (!given() || !nb::isinstance(object_, mapping)) refuse(expected);
  nb::dict dict;
  dict.update(object_);
  std::map<std::string, Value> entries;
  for (const auto [key, entry] : dict) {
    const std::string name = Value(key, role_ + ": each key", raise_).text();
    entries.try_emplace(name, entry, fmt::format("{}[\"{}\"]", role_, name), raise_);
  }
  return entries;
}

nb::dict Value::parameters_for(std::size_t count, std::string_view meaning) const {
  if (!given() || PyCallable_Check(object_.ptr()) == 0) refuse("a function");
  try {
    const nb::object signature = nb::module_::import_("inspect").attr("signature")(object_);
    const nb::object arguments = nb::make_tuple(0) * nb::int_(count);
    return nb::dict(signature.attr("bind")(*arguments).attr("arguments"));
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_ValueError)) return {};  // Compiled functions have no signature.
    if (!error.matches(PyExc_TypeError)) throw;
    raise_(fmt::format("{} must take {}: {}.", role_, meaning, nb::str(error.value()).c_str()));
    throw;
  }
}

void Value::refuse(std::string_view expected) const {
  raise_(fmt::format("{} must be {}, not {}.", role_, expected,
                     given() ? nb::inst_name(object_).c_str() : "None"));
  throw InternalError("A Raise function returned.");
}

Scope::Matcher Scope::matcher(const std::string& function, const std::string& parameters) const {
  return [function, parameters, parsed = parse_parameters(parameters), raise = raise_](
             const nb::tuple& args, const nb::dict& kwargs) {
    std::vector<nb::object> objects(parsed.size());
    if (const std::string fault = assign(parsed, args, kwargs, objects); !fault.empty()) {
      raise(fmt::format("{}({}) {}.", function, parameters, fault));
    }
    Values values;
    for (std::size_t i = 0; i < parsed.size(); ++i) {
      values.emplace_back(objects[i], function + ": " + parsed[i].name, raise);
    }
    return values;
  };
}

void Scope::define_function(const std::string& signature, const char* doc,
                            const std::function<nb::object(const Values&)>& body) const {
  const std::size_t open = signature.find('(');
  const std::string name = signature.substr(0, open);
  const std::string declaration = "def " + signature;
  const Matcher match = matcher(name, signature.substr(open + 1, signature.size() - open - 2));
  if (!scope_.is_type()) {
    nb::cpp_function_def(
        [match, body](const nb::args& args, const nb::kwargs& kwargs) {
          return body(match(args, kwargs));
        },
        nb::scope(scope_), nb::name(name.c_str()), nb::sig(declaration.c_str()), doc);
    return;
  }
  nb::cpp_function_def(
      [match, body](nb::handle self, const nb::args& args, const nb::kwargs& kwargs) {
        return body(match(nb::tuple(nb::make_tuple(self) + args), kwargs));
      },
      nb::scope(scope_), nb::name(name.c_str()), nb::is_method(), nb::sig(declaration.c_str()),
      doc);
}

void Scope::forbid(const std::vector<std::string>& names, const std::string& message) const {
  for (const std::string& name : names) {
    const auto refuse = [message, raise = raise_](nb::handle, const nb::args&, const nb::kwargs&) {
      raise(message);
    };
    nb::cpp_function_def(refuse, nb::scope(scope_), nb::name(name.c_str()), nb::is_method());
  }
}

}  // namespace lanewise::python
