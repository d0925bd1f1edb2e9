// Expressions, the functions on them, and declared float formats.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "binding.h"
#include "runtime/bundle/manifest.h"

namespace lanewise::python {
namespace {

using Unary = Expr (*)(const Operand&);
using Binary = Expr (*)(const Operand&, const Operand&);

template <typename Function>
struct Row {
  const char* name;
  Function function;
  const char* doc = "";
};

constexpr auto kArithmetic = std::to_array<Row<Binary>>({
    {"add", operator+},
    {"sub", operator-},
    {"mul", operator*},
    {"truediv", operator/},
    {"floordiv", floordiv},
    {"mod", operator%},
    {"lshift", operator<<},
    {"rshift", operator>>},
    {"and", operator&},
    {"or", operator|},
    {"xor", operator^},
});

constexpr auto kComparisons = std::to_array<Row<Binary>>({
    {"eq", operator==},
    {"ne", operator!=},
    {"lt", operator<},
    {"le", operator<=},
    {"gt", operator>},
    {"ge", operator>=},
});

constexpr auto kUnaryFunctions = std::to_array<Row<Unary>>({
    {"abs", abs, "The absolute value."},
    {"floor", floor, "Rounds towards minus infinity."},
    {"ceil", ceil, "Rounds towards plus infinity."},
    {"round", round, "Rounds to the nearest integer, ties to even."},
    {"sqrt", sqrt, "The square root."},
    {"rsqrt", rsqrt, "One over the square root."},
    {"exp", exp, "The exponential function."},
    {"log", log, "The natural logarithm."},
    {"tanh", tanh, "The hyperbolic tangent."},
    {"erf", erf, "The error function."},
    {"sin", sin, "The sine, of radians."},
    {"cos", cos, "The cosine, of radians."},
    {"popcount", popcount, "The number of set bits."},
    {"isnan", isnan, "Whether x is NaN."},
});

constexpr auto kBinaryFunctions = std::to_array<Row<Binary>>({
    {"minimum", minimum, "The smaller value, or NaN if either is."},
    {"maximum", maximum, "The larger value, or NaN if either is."},
    {"div_rn", div_rn, "The correctly rounded quotient, on every target."},
});

constexpr auto kReductions =
    std::to_array<Row<Expr (*)(const Operand&, const std::vector<Expr>&)>>({
        {"max", max, "The largest value over one reduction axis or a list of them."},
        {"min", min, "The smallest value over one reduction axis or a list of them."},
        {"argmax", argmax, "The int32 position of the first largest value."},
    });

void bind_operators(const Scope& scope) {
  for (const auto& row : kArithmetic) {
    scope.define(fmt::format("__{}__(self, other)", row.name), row.doc,
                 [row](const Values& v) { return row.function(v[0].expr(), v[1].operand()); });
    scope.define(fmt::format("__r{}__(self, other)", row.name), row.doc,
                 [row](const Values& v) { return row.function(v[1].operand(), v[0].expr()); });
  }
  for (const auto& row : kComparisons) {
    scope.define(fmt::format("__{}__(self, other)", row.name), row.doc,
                 [row](const Values& v) { return row.function(v[0].expr(), v[1].operand()); });
  }
  scope.define("__neg__(self)", "", [](const Values& v) { return -v[0].expr(); });
  scope.define("__pos__(self)", "", [](const Values& v) { return v[0].expr(); });
  scope.define("__invert__(self)", "", [](const Values& v) { return ~v[0].expr(); });
  scope.define("__abs__(self)", "", [](const Values& v) { return abs(v[0].expr()); });
  scope.define("__getitem__(self, lane)", "",
               [](const Values& v) { return v[0].expr()[v[1].operand()]; });
}

void forbid_python_protocols(const Scope& scope) {
  scope.forbid({"__init__"}, "Expressions come from tensors, lw.var, lw.scalar and lw.const.");
  scope.forbid({"__bool__"},
               "An expression has no value until the kernel runs, so Python's `if`, `and`, `or`, "
               "`not`, `min`, `max` and chained comparisons cannot use it. Write lw.where, `&`, "
               "`|`, `~`, lw.minimum or lw.maximum; in a builder, `with b.when(...)`.");
  scope.forbid({"__index__", "__int__", "__float__", "__round__", "__trunc__"},
               "An expression has no value until the kernel runs, so it is no Python number. Use "
               "astype and the functions of lanewise; to loop, lw.reduce_axis or b.loop.");
  scope.forbid({"__iter__", "__len__"},
               "An expression is no sequence. Take a vector's lanes as v[lane].");
  scope.forbid({"__setitem__"}, "Expressions are immutable. Make a new vector with lw.vector.");
  scope.forbid({"__pow__", "__rpow__"},
               "Expressions have no `**`. Multiply, or use lw.sqrt, lw.exp and lw.log.");
  scope.forbid({"__divmod__", "__rdivmod__"}, "Expressions have no divmod. Use `//` and `%`.");
  scope.forbid({"__array__"},
               "An expression has no value until the kernel runs, so NumPy cannot use it. Use the "
               "functions of lanewise, such as lw.exp and lw.where.");
  scope.forbid({"__matmul__", "__rmatmul__"},
               "Expressions have no `@`. Write the product with lw.sum over an lw.reduce_axis.");
}

void bind_expr(nb::module_& module) {
  nb::class_<Expr> type(module, "Expr", "An immutable value in a definition.");
  type.def_prop_ro("dtype", [](const Expr& self) { return to_python(self.dtype().name()); });
  type.def("__repr__", [](const Expr& self) { return to_python(self.str()); });
  const Scope scope(type, raise<DefinitionError>);
  scope.define("astype(self, dtype, saturate=False)",
               "Converts each lane. With `saturate`, what is too large becomes the largest value.",
               [](const Values& v) { return v[0].expr().astype(v[1].dtype(), v[2].flag()); });
  scope.define("reinterpret(self, dtype)", "The same bits as another type, lane 0 lowest.",
               [](const Values& v) { return v[0].expr().reinterpret(v[1].dtype()); });
  bind_operators(scope);
  forbid_python_protocols(scope);
  // `==` builds an expression, so dictionaries must go by identity.
  type.attr("__hash__") = nb::module_::import_("builtins").attr("object").attr("__hash__");
  type.attr("__array_priority__") = kAboveNumpy;
}

void bind_leaves(const Scope& scope) {
  scope.define(
      "var(name, multiple_of=1)",
      "An extent that each call reads from the shapes of its arguments.",
      [](const Values& v) { return var(v[0].text(), v[1].given() ? v[1].small_integer() : 1); });
  scope.define("scalar(name, dtype)", "A value that is passed at each call.",
               [](const Values& v) { return scalar(v[0].text(), v[1].dtype()); });
  scope.define("const(value, dtype)", "A number as a value of that type.",
               [](const Values& v) { return constant(v[0].operand(), v[1].dtype()); });
  scope.define("reduce_axis(extent, stop=None, name='k')",
               "An axis to reduce over: of this extent, or over (start, stop).",
               [](const Values& v) {
                 std::vector<Operand> bounds = v[0].operands();
                 const bool name_is_second =
                     v[1].given() && !v[2].given() && nb::isinstance<nb::str>(v[1].object());
                 const std::string name = v[name_is_second ? 1 : 2].text_or("k");
                 if (v[1].given() && !name_is_second) bounds.push_back(v[1].operand());
                 if (bounds.size() == 1) return reduce_axis(bounds[0], name);
                 if (bounds.size() != 2) v[0].refuse("an extent or a pair (start, stop)");
                 return reduce_axis(bounds[0], bounds[1], name);
               });
}

void bind_functions(const Scope& scope) {
  for (const auto& row : kUnaryFunctions) {
    scope.define(fmt::format("{}(x)", row.name), row.doc,
                 [row](const Values& v) { return row.function(v[0].operand()); });
  }
  for (const auto& row : kBinaryFunctions) {
    scope.define(fmt::format("{}(a, b)", row.name), row.doc,
                 [row](const Values& v) { return row.function(v[0].operand(), v[1].operand()); });
  }
  for (const auto& row : kReductions) {
    scope.define(fmt::format("{}(expr, axis)", row.name), row.doc, [row](const Values& v) {
      return row.function(v[0].operand(), v[1].each(&Value::expr));
    });
  }
  scope.define(
      "sum(expr, axis, fast=False)",
      "The sum over one reduction axis or a list of them. `fast` allows narrower partial sums.",
      [](const Values& v) { return sum(v[0].operand(), v[1].each(&Value::expr), v[2].flag()); });
  scope.define(
      "where(condition, a, b)", "`a` where the condition holds, else `b`.",
      [](const Values& v) { return where(v[0].operand(), v[1].operand(), v[2].operand()); });
  scope.define("fma(a, b, c)", "a * b + c, fused.",
               [](const Values& v) { return fma(v[0].operand(), v[1].operand(), v[2].operand()); });
  scope.define("vector(*lanes)", "A vector of these scalars.",
               [](const Values& v) { return vector(v[0].operands()); });
  scope.define("broadcast(x, lanes)", "A vector with x in every lane.",
               [](const Values& v) { return broadcast(v[0].operand(), v[1].small_integer()); });
  scope.define("dot4(a, b, acc)", "`acc` plus the dot product of two vectors of four bytes.",
               [](const Values& v) { return dot4(v[0].expr(), v[1].expr(), v[2].operand()); });
}

FloatFormat make_format(const Values& v) {
  const std::string specials = v[4].text_or("ieee");
  const auto* found = std::ranges::find(runtime::kSpecialsNames, specials);
  if (found == runtime::kSpecialsNames.end()) {
    throw DefinitionError(fmt::format("FloatFormat: specials is \"{}\", but must be one of {}.",
                                      specials, fmt::join(runtime::kSpecialsNames, ", ")));
  }
  return {.name = v[0].text(),
          .exponent_bits = v[1].small_integer(),
          .mantissa_bits = v[2].small_integer(),
          .bias = v[3].small_integer(),
          .specials = static_cast<Specials>(found - runtime::kSpecialsNames.begin()),
          .is_signed = !v[5].given() || v[5].flag()};
}

void bind_float_formats(nb::module_& module) {
  nb::class_<FloatFormat> type(module, "FloatFormat", "The record of a small float format.");
  type.def_prop_ro("name", [](const FloatFormat& self) { return to_python(self.name); })
      .def_ro("exponent_bits", &FloatFormat::exponent_bits)
      .def_ro("mantissa_bits", &FloatFormat::mantissa_bits)
      .def_ro("bias", &FloatFormat::bias)
      .def_prop_ro(
          "specials",
          [](const FloatFormat& self) {
            return to_python(runtime::kSpecialsNames.at(static_cast<std::size_t>(self.specials)));
          })
      .def_ro("is_signed", &FloatFormat::is_signed);
  Scope(type, raise<DefinitionError>)
      .constructor("name, exponent_bits, mantissa_bits, bias, specials='ieee', is_signed=True",
                   make_format);
  Scope(module, raise<DefinitionError>)
      .define("declare_float(format)",
              "Registers a format and returns its name, which then works as a dtype.",
              [](const Values& v) {
                return declare_float(v[0].as<FloatFormat>("an lw.FloatFormat")).name();
              });
}

}  // namespace

void bind_expressions(nb::module_& module) {
  bind_expr(module);
  bind_float_formats(module);
  const Scope scope(module, raise<DefinitionError>);
  bind_leaves(scope);
  bind_functions(scope);
}

}  // namespace lanewise::python
