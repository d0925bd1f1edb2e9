// `tune`, and what the command line needs to check and to time a kernel.
#include <fmt/format.h>

#include "binding.h"
#include "blocks/weights.h"
#include "compile/records.h"
#include "kernels.h"
#include "lanewise/tune.h"
#include "tune/judge.h"
#include "tune/samples.h"
#include "tune/shifted_sums.h"
#include "tune/timer.h"
#include "tune/work.h"

namespace lanewise::python {
namespace {

using compile::Compiled;

constexpr double kDefaultSeconds = 30;
constexpr int kBursts = 7;

Argument to_input(nb::handle object, const std::string& role) {
  const Value value(object, role, raise<ArgumentError>);
  if (value.is<Quantized>()) return value.as<Quantized>("");
  if (!nb::hasattr(object, "__dlpack__")) return value.number("a number or an array");
  auto array = nb::cast<Array>(interop().attr("as_array")(object, to_python(role)));
  without_gil([&] { array.device().synchronize(); });  // Another library may still be writing it.
  return array;
}

Inputs to_inputs(const Value& value) {
  if (!value.given()) return {};
  Inputs inputs;
  for (const auto& [name, input] : value.entries("a dict, such as {\"n\": 4096}")) {
    inputs.emplace(name, to_input(input.object(), "The input " + name));
  }
  return inputs;
}

double to_seconds(const Value& value) {
  if (!value.given()) return kDefaultSeconds;
  const Operand number = value.number("a number of seconds");
  const auto* whole = std::get_if<std::int64_t>(&number.value());
  const auto* real = std::get_if<double>(&number.value());
  if (whole == nullptr && real == nullptr) value.refuse("a number of seconds");
  return whole != nullptr ? static_cast<double>(*whole) : *real;
}

Tuning tune_kernel(const Values& v) {
  const Value& callback = v[5];
  if (callback.given() && PyCallable_Check(callback.object().ptr()) == 0) {
    callback.refuse("a function of one argument");
  }
  const auto progress = [&](const Tuning& state) {
    const nb::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (callback.given()) callback.object()(wrap(state));
  };
  const Schedule schedule = to_schedule(v[0]);
  const std::vector<Parameter> parameters = v[1].each(to_parameter);
  const Target target = to_target({v[2].object(), "tune: target", raise<TargetError>});
  const Inputs inputs = to_inputs(v[3]);
  const double seconds = to_seconds(v[4]);
  return without_gil([&] { return tune(schedule, parameters, target, inputs, seconds, progress); });
}

void bind_result(nb::module_& module) {
  nb::class_<Tuning> type(module, "Tuning", "What `tune` found.");
  type.def_prop_ro("kernel", [](const Tuning& self) { return self.kernel; })
      .def_prop_ro("choices", [](const Tuning& self) { return wrap_map(self.choices); })
      .def_ro("seconds", &Tuning::seconds)
      .def_ro("default_seconds", &Tuning::default_seconds)
      .def_ro("tried", &Tuning::tried)
      .def_prop_ro("rejected", [](const Tuning& self) { return wrap_all(self.rejected); })
      .def_prop_ro("record",
                   [](const Tuning& self) {
                     return nb::steal(PyUnicode_DecodeFSDefault(self.record.c_str()));
                   })
      .def("__repr__", [](const Tuning& self) {
        return to_python(fmt::format("<Tuning: {}; {:.1f} us, from {:.1f}>",
                                     compile::describe(self.choices), self.seconds * 1e6,
                                     self.default_seconds * 1e6));
      });
  const Scope scope(type, raise<ArgumentError>);
  scope.forbid({"__init__"}, "A Tuning comes from lw.tune.");
  scope.forbid({"__call__"}, "lw.tune returns a Tuning. Call its `.kernel`.");
}

const Compiled& compiled_of(const Value& value) { return value.as<Kernel>("a kernel").compiled(); }

nb::list wrap_parameters(const std::vector<Parameter>& parameters) {
  nb::list list;
  for (const Parameter& parameter : parameters) {
    list.append(std::visit([](const auto& value) { return wrap(value); }, parameter));
  }
  return list;
}

nb::tuple recipe_of(const Values& v) {
  const std::optional<compile::Recipe>& recipe = compiled_of(v[0]).recipe;
  if (!recipe) throw ArgumentError("A kernel from a bundle has no definition to build from.");
  return nb::make_tuple(recipe->schedule, wrap_parameters(recipe->parameters));
}

nb::list symbols_of(const Values& v) {
  nb::list list;
  const compile::Interface& interface = compiled_of(v[0]).interface;
  for (const Expr& symbol : interface.symbols.variables()) {
    list.append(
        nb::make_tuple(to_python(symbol->variable->name), tuner::multiple_of(interface, symbol)));
  }
  return list;
}

nb::dict formats_of(const Values& v) {
  nb::dict formats;
  for (const compile::QuantizedParameter& parameter : compiled_of(v[0]).interface.quantized) {
    formats[to_python(parameter.name)] = to_python(parameter.format);
  }
  return formats;
}

/// A kernel with arguments to try it on.
struct Trial {
  Kernel kernel;
  tuner::Samples samples;
  std::optional<tuner::Judge> judge = {};
  bool has_shifted_sums = false;

  tuner::Work work() const {
    return tuner::count_work(kernel.compiled().interface, samples.call().symbols);
  }

  /// Its own kernel's outputs count as right. Shifted sums are slow, so they wait for a fault.
  tuner::Verdict check(const Kernel& other, bool simulate) {
    if (!judge) judge.emplace(kernel.compiled().interface, samples.run(kernel));
    const std::vector<runtime::Argument> results = samples.run(other, simulate);
    tuner::Verdict verdict = (*judge)(results);
    if (verdict.fault.empty() || has_shifted_sums) return verdict;
    for (const Kernel& each : tuner::with_shifted_sums(kernel)) judge->allow(samples.run(each));
    has_shifted_sums = true;
    return (*judge)(results);
  }

  double time() const {
    tuner::Timer timer(samples.call().arguments, tuner::device_of(kernel.target()));
    timer.time(kernel.compiled(), 1);
    timer.time_for(kernel.compiled(), tuner::kBurstSeconds);
    std::vector<double> times(kBursts);
    for (double& each : times) each = timer.time_for(kernel.compiled(), tuner::kBurstSeconds);
    return tuner::median(times);
  }
};

/// For each array: its type, its bytes, and whether it is an input that is in no block format.
nb::list arrays_of(const Trial& trial) {
  nb::list list;
  const compile::Interface& interface = trial.kernel.compiled().interface;
  const std::vector<int> owners = tuner::owners_of_slots(interface);
  for (std::size_t i = 0; i < owners.size(); ++i) {
    const runtime::Slot& slot = interface.signature.arguments[i];
    if (slot.access == runtime::Access::Scalar) continue;
    list.append(nb::make_tuple(to_python(slot.dtype), trial.samples.call().array(i).nbytes(),
                               slot.access == runtime::Access::Read && owners[i] < 0));
  }
  return list;
}

void bind_trial(nb::module_& module) {
  nb::class_<Trial> type(module, "Trial");
  type.def_prop_ro("operations", [](const Trial& self) { return self.work().operations; })
      .def_prop_ro("steps", [](const Trial& self) { return self.work().steps; })
      .def_prop_ro("arrays", arrays_of)
      .def("time", [](const Trial& self) { return without_gil([&] { return self.time(); }); })
      .def("check", [](Trial& self, const Kernel& other, bool simulate) {
        const tuner::Verdict verdict = without_gil([&] { return self.check(other, simulate); });
        return nb::make_tuple(verdict.is_identical, to_python(verdict.fault));
      });
  Scope(type, raise<ArgumentError>).constructor("kernel, inputs", [](const Values& v) {
    return without_gil([kernel = v[0].as<Kernel>("a kernel"), inputs = to_inputs(v[1])] {
      const Device device = blocks::device_of(kernel.target());
      return Trial{kernel, tuner::Samples(kernel, inputs, device)};
    });
  });
}

}  // namespace

void bind_tuning(nb::module_& module) {
  bind_result(module);
  bind_trial(module);
  const Scope scope(module, raise<ArgumentError>);
  scope.define("tune(schedule, arguments, target=None, inputs=None, seconds=30, progress=None)",
               "Like `build`, but times other choices on the device and records the best. `inputs` "
               "gives extents, scalars and any arrays by name; other arrays are random.",
               tune_kernel);
  scope.define("recipe_of(kernel)", "Its schedule and arguments.", recipe_of);
  scope.define("symbols_of(kernel)", "The name of each, and its multiple, which is 0 for a scalar.",
               symbols_of);
  scope.define("formats_of(kernel)", "Its arguments' block formats, by name.", formats_of);
  scope.define("arguments_of(schedule)", "Its inputs, scalars and outputs.", [](const Values& v) {
    return wrap_parameters(tuner::parameters_of(to_schedule(v[0]).outputs()));
  });
  scope.define("why_missing(kind)", "What to install; empty if there is such a device.",
               [](const Values& v) {
                 return without_gil([kind = v[0].text()] { return why_missing(kind); });
               });
}

}  // namespace lanewise::python
