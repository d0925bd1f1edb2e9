// What lanewise.ops needs. It passes the arrays itself, so that they may be of any kind.
#include "binding.h"
#include "ops/matmul.h"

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

}  // namespace

void bind_ops(nb::module_& module) {
  Scope(module, raise<ArgumentError>)
      .define("prepare_matmul(a, b, out_dtype)",
              "The kernel, and the shapes of its two arguments and of the result.", prepare_matmul);
}

}  // namespace lanewise::python
