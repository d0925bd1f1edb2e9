// What lanewise.ops needs. It passes the arrays itself, so that they may be of any kind.
#include "lanewise/ops.h"

#include "binding.h"
#include "ops/linear.h"
#include "ops/matmul.h"
#include "ops/quantized.h"

namespace lanewise::python {
namespace {

ops::Factor to_factor(const Value& value) {
  const Values parts = value.items();
  return {parts.at(0).dtype(), parts.at(1).each(&Value::integer),
          parts.at(2).is<Device>() ? parts[2].as<Device>("") : Device(parts[2].text()),
          parts.at(3).flag()};
}

nb::tuple prepare_matmul(const Values& v) {
  const Value out_dtype(v[2].object(), "matmul: out_dtype", raise<ArgumentError>);
  const ops::MatmulCall call =
      without_gil([a = to_factor({v[0].object(), "matmul: a", raise<ArgumentError>}),
                   b = to_factor({v[1].object(), "matmul: b", raise<ArgumentError>}),
                   type = out_dtype.given() ? std::optional(out_dtype.dtype()) : std::nullopt] {
        return ops::prepare_matmul(a, b, type);
      });
  return nb::make_tuple(call.kernel, wrap_all(call.a), wrap_all(call.b), wrap_all(call.result));
}

/// Blames `value` on an argument of the public function.
Value as_role(const Value& value, const char* role) {
  return {value.object(), role, raise<ArgumentError>};
}

Quantized to_weights(const Value& value, const char* role) {
  return as_role(value, role).as<Quantized>("weights from lw.quantized");
}

std::optional<DType> to_activations(const Value& value) {
  return value.given() ? std::optional(as_role(value, "linear: activations").dtype())
                       : std::nullopt;
}

nb::tuple prepare_linear(const Values& v) {
  const Quantized w = to_weights(v[2], "linear: w");
  const ops::LinearCall call =
      without_gil([&, type = as_role(v[0], "linear: the type of x").dtype(),
                   shape = v[1].each(&Value::integer), activations = to_activations(v[3])] {
        return ops::prepare_linear(type, shape, w, activations);
      });
  nb::list products;
  for (const auto& [kernel, weights] : call.products)
    products.append(nb::make_tuple(kernel, weights));
  return nb::make_tuple(products, wrap_all(call.x), wrap_all(call.result));
}

nb::tuple define_linear(const Values& v) {
  const ops::Linear it =
      ops::define_linear({v[0].text(), v[1].integer(), v[2].integer(),
                          ops::batch_for(v[3].integer()), v[4].dtype(), v[5].flag()},
                         to_target(v[6]));
  return nb::make_tuple(it.x, it.w, it.y);
}

void bind_quantized_ops(const Scope& scope) {
  scope.define("prepare_linear(dtype, shape, w, activations)",
               "Each kernel with its weights, and the shapes of their x and of the result.",
               prepare_linear);
  scope.define("define_linear(format, rows, columns, batch, dtype, int8, target)",
               "The tensors x, w and y of the kernel that linear builds.", define_linear);
  scope.define("linear(x, w, activations)", "", [](const Values& v) {
    return without_gil(
        [x = v[0].as<Array>("an lw.Array"), w = to_weights(v[1], "linear: w"),
         activations = to_activations(v[2])] { return ops::linear(x, w, activations); });
  });
  scope.define("dequantize(w)", "", [](const Values& v) {
    return without_gil([w = to_weights(v[0], "dequantize: w")] { return ops::dequantize(w); });
  });
  scope.define("quantize(x, format, device)", "", [](const Values& v) {
    return without_gil([x = v[0].as<Array>("an lw.Array"), format = v[1].text(),
                        target = v[2].given() ? std::optional(to_target(v[2])) : std::nullopt] {
      Quantized weights = ops::quantize(x, format, target);
      // Another library may reuse its memory, on any stream, as soon as this returns.
      x.device().synchronize();
      return weights;
    });
  });
}

}  // namespace

void bind_ops(nb::module_& module) {
  bind_quantized_ops(Scope(module, raise<ArgumentError>));
  Scope(module, raise<ArgumentError>)
      .define("prepare_matmul(a, b, out_dtype)",
              "The kernel, and the shapes of its two arguments and of the result.", prepare_matmul);
}

}  // namespace lanewise::python
