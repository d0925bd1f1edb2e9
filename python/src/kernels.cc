// Targets, `build` and kernels.
#include "kernels.h"

#include <fmt/format.h>

#include "call.h"

namespace lanewise::python {
namespace {

Target::Features to_features(const Value& value) {
  if (!value.given()) return {};
  if (PyAnySet_Check(value.object().ptr()))
    return to_features(value.part(nb::list(value.object())));
  return value.each(&Value::text);
}

std::map<std::string, std::int64_t> to_numbers(const Value& value) {
  if (!value.given()) return {};
  return value.each_entry("a dict, such as {\"threads\": 128}", &Value::integer);
}

/// The best device's, unless one is given.
std::string target_name(const Value& value) {
  if (value.is<Device>() || !value.given()) {
    return without_gil([device = to_device(value)] { return Target(device).name(); });
  }
  if (!nb::isinstance<nb::str>(value.object())) {
    value.refuse("a target's name, such as \"vulkan\", or an lw.Device");
  }
  return value.text();
}

Target make_target(const Values& v) {
  return without_gil([name = target_name(v[0]), enable = to_features(v[1]),
                      disable = to_features(v[2]),
                      limits = to_numbers(v[3])] { return Target(name, enable, disable, limits); });
}

Kernel build_kernel(const Values& v) {
  return without_gil([schedule = to_schedule(v[0]), parameters = v[1].each(to_parameter),
                      target = to_target({v[2].object(), "build: target", raise<TargetError>}),
                      choices = v[3].given() ? std::optional(to_numbers(v[3])) : std::nullopt] {
    return build(schedule, parameters, target, choices);
  });
}

void bind_target(nb::module_& module) {
  nb::class_<Target> type(module, "Target", "What a kernel is compiled for.");
  type.def_prop_ro("name", [](const Target& self) { return to_python(self.name()); })
      .def_prop_ro("kind", [](const Target& self) { return to_python(self.kind()); })
      .def_prop_ro("features", [](const Target& self) { return wrap_all(self.features()); })
      .def_prop_ro("device",
                   [](const Target& self) {
                     const std::optional<Device> device = self.device();
                     return device ? wrap(*device) : nb::none();
                   })
      .def_prop_ro("limits", [](const Target& self) { return wrap_map(self.limits()); })
      .def("__repr__",
           [](const Target& self) { return to_python(fmt::format("<Target {}>", self.name())); });
  Scope(type, raise<TargetError>)
      .constructor("name=None, enable=(), disable=(), limits=None", make_target);
}

auto calling(Mode mode) {
  return [mode](const Kernel& self, const nb::args& arguments, const nb::kwargs& keywords) {
    if (!keywords.empty()) {
      throw ArgumentError(
          "A kernel takes no keywords. Pass its arguments in the order of build's.");
    }
    return call(self, arguments, mode);
  };
}

void bind_kernel(nb::module_& module) {
  nb::class_<Kernel> type(module, "Kernel", "A compiled definition. Threads may share one.");
  type.def("__call__", calling(Mode::Run),
           "Runs the kernel. Trailing outputs that are left off are allocated and returned.")
      .def("simulate", calling(Mode::Simulate),
           "Like a call, but runs the final program in the interpreter, which checks it.")
      .def_prop_ro("target", [](const Kernel& self) { return self.target(); })
      .def_prop_ro("source", [](const Kernel& self) { return to_python(self.source()); })
      .def_prop_ro("choices", [](const Kernel& self) { return wrap_map(self.choices()); })
      .def_prop_ro("alternatives",
                   [](const Kernel& self) {
                     nb::dict dict;
                     for (const auto& [name, values] : self.alternatives()) {
                       dict[to_python(name)] = wrap_all(std::vector(values.begin(), values.end()));
                     }
                     return dict;
                   })
      .def_prop_ro("binary",
                   [](const Kernel& self) {
                     const std::string binary = without_gil([&] { return self.binary(); });
                     return nb::bytes(binary.data(), binary.size());
                   })
      .def("__repr__", [](const Kernel& self) {
        return to_python(fmt::format("<Kernel for {}>", self.target().name()));
      });
  const Scope scope(type, raise<ArgumentError>);
  scope.forbid({"__init__"}, "Kernels come from lw.build.");
  scope.define("report(self)", "Launches, vector widths, instructions, memory and fallbacks.",
               [](const Values& v) { return v[0].as<Kernel>("a kernel").report(); });
  scope.define("torch_op(self, name, *weights)",
               "Registers the kernel as the PyTorch operator \"library::name\", and returns it.",
               [](const Values& v) {
                 return interop().attr("register_operator")(v[0].as<Kernel>("a kernel"),
                                                            to_python(v[1].text()), v[2].object());
               });
  scope.define("ir(self, level)", "The program at one level: 'tiles', 'threads' or 'legal'.",
               [](const Values& v) { return v[0].as<Kernel>("a kernel").ir(v[1].text()); });
}

}  // namespace

Target to_target(const Value& value) {
  if (value.is<Target>()) return value.as<Target>("");
  return without_gil([name = target_name(value)] { return Target(name); });
}

Parameter to_parameter(const Value& value) {
  if (value.is<Expr>()) return value.expr();
  return value.as<Tensor>("a tensor or a value from lw.scalar");
}

Schedule to_schedule(const Value& value) {
  if (value.is<Schedule>()) return value.as<Schedule>("");
  return value.each([](const Value& item) {
    return item.as<Tensor>("a schedule, a tensor or a list of tensors");
  });
}

void bind_kernels(nb::module_& module) {
  bind_target(module);
  bind_kernel(module);
  bind_calls(module);
  Scope(module, raise<ArgumentError>)
      .define("build(schedule, arguments, target=None, choices=None)",
              "Compiles a schedule, or tensors with their default one. `arguments` lists the "
              "inputs, scalars and outputs in the order in which calls pass them.",
              build_kernel);
}

}  // namespace lanewise::python
