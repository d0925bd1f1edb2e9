// Tensors and the functions that define them.
#include <fmt/format.h>

#include "binding.h"
#include "ir/node.h"
#include "lanewise/formats.h"

namespace lanewise::python {
namespace {

/// The names that the parameters of `function` give to `rank` axes; `*i` gives i0, i1 and so on.
std::vector<std::string> axis_names(const Value& function, std::size_t rank) {
  std::vector<std::string> names;
  const std::string meaning = fmt::format("one index for each of the shape's {} axes", rank);
  for (const auto [name, taken] : function.parameters_for(rank, meaning)) {
    const std::string text = function.part(name).text();
    if (!nb::isinstance<nb::tuple>(taken)) {
      names.push_back(text);
      continue;
    }
    for (std::size_t i = 0; i < nb::len(taken); ++i) names.push_back(text + std::to_string(i));
  }
  return names;
}

Tensor define_compute(const Values& v) {
  const Shape shape = v[0].operands();
  const std::string name = v[2].text_or("output");
  const auto body = [&](const Indices& indices) {
    const nb::object result = v[1].object()(*wrap_all(indices));
    return Value(result, "compute: the element of " + name, raise<DefinitionError>).operand();
  };
  return compute(shape, body, name, axis_names(v[1], shape.size()));
}

Tensor define_update(const Values& v) {
  const Shape shape = v[1].operands();
  axis_names(v[2], shape.size());
  const auto change = [&](const Indices& indices) {
    const Value result(v[2].object()(*wrap_all(indices)), "update: the result of `change`",
                       raise<DefinitionError>);
    const std::vector<Value> pair = result.items();
    if (pair.size() != 2) result.refuse("a pair (index, value)");
    return Change{pair[0].operands(), pair[1].operand()};
  };
  return update(v[0].tensor(), shape, change, v[3].text_or(""));
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> type(module, "Tensor", "An input, or one stage of a definition.");
  type.def_prop_ro("name", [](const Tensor& self) { return to_python(self.name()); })
      .def_prop_ro("dtype", [](const Tensor& self) { return to_python(self.dtype().name()); })
      .def_prop_ro("shape", [](const Tensor& self) { return wrap_shape(self.shape()); })
      .def_prop_ro("ndim", [](const Tensor& self) { return self.shape().size(); })
      .def("__hash__", [](const Tensor& self) { return std::hash<const void*>()(self.get()); })
      .def("__repr__", [](const Tensor& self) {
        return nb::str("Tensor({!r}, shape={}, dtype={})")
            .format(to_python(self.name()), wrap_shape(self.shape()),
                    to_python(self.dtype().name()));
      });
  const Scope scope(type, raise<DefinitionError>);
  scope.define("__getitem__(self, indices)", "The element at one index for each axis.",
               [](const Values& v) { return v[0].tensor().at(v[1].operands()); });
  scope.forbid({"__init__"}, "Tensors come from lw.placeholder, lw.compute and lw.extern.");
  scope.forbid({"__iter__"}, "A tensor is not iterable. Index it, or put it in a list.");
  scope.forbid({"__setitem__"}, "Tensors are immutable. Use lw.compute, lw.update or lw.extern.");
  forbid_use_as_value(type,
                      "Operations apply to elements, not to whole tensors. Index the tensor inside "
                      "lw.compute, as in lw.compute(X.shape, lambda *i: X[i] + 1).");
}

}  // namespace

void forbid_use_as_value(nb::handle type, const std::string& advice) {
  std::vector<std::string> names = {"astype", "reinterpret"};
  for (const char* name : {"neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "array"}) {
    names.push_back(fmt::format("__{}__", name));
  }
  for (const char* name : {"add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow",
                           "matmul", "lshift", "rshift", "and", "or", "xor"}) {
    names.push_back(fmt::format("__{}__", name));
    names.push_back(fmt::format("__r{}__", name));
  }
  const Scope scope(type, raise<DefinitionError>);
  scope.forbid(names, advice);
  scope.forbid({"__len__"}, "An extent may be unknown until the kernel runs. Use `.shape[0]`.");
  // `==` tells whether two are the same, so `X == 0` would silently be the constant False.
  scope.define("__eq__(self, other)", "", [advice](const Values& v) {
    // An expression counts as a number here, since it has `__index__`.
    if (PyNumber_Check(v[1].object().ptr()) != 0) throw DefinitionError(advice);
    if (v[0].is<Tensor>() && v[1].is<Tensor>()) return v[0].tensor() == v[1].tensor();
    return v[0].object().is(v[1].object());
  });
  // Python would ask `__len__`.
  scope.define("__bool__(self)", "", [](const Values&) { return true; });
  type.attr("__array_priority__") = kAboveNumpy;
}

nb::tuple wrap_shape(const std::vector<Expr>& shape) {
  nb::list extents;
  for (const Expr& extent : shape) {
    const std::optional<std::int64_t> constant = ir::as_int(extent);
    extents.append(constant ? wrap(*constant) : wrap(extent));
  }
  return nb::tuple(extents);
}

void bind_tensors(nb::module_& module) {
  bind_tensor(module);
  const Scope scope(module, raise<DefinitionError>);
  scope.define("placeholder(shape, dtype, name='input', repacked=False)",
               "An input, of a type or of a block format.", [](const Values& v) {
                 const bool is_text = v[1].given() && nb::isinstance<nb::str>(v[1].object());
                 return placeholder(v[0].operands(), is_text ? v[1].text() : v[1].dtype().name(),
                                    v[2].text_or("input"), v[3].flag());
               });
  scope.define("compute(shape, body, name='output')",
               "The tensor whose element at each index is body(*index).", define_compute);
  scope.define("reshape(tensor, shape)", "The elements in row-major order, under another shape.",
               [](const Values& v) { return reshape(v[0].tensor(), v[1].operands()); });
  scope.define("update(tensor, shape, change, name=None)",
               "`tensor` changed in place: change(*i) gives (index, value) for each i in `shape`.",
               define_update);
}

}  // namespace lanewise::python
