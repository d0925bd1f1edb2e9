// Schedules, their stages and their axes.
#include "binding.h"
#include "lanewise/schedule.h"

namespace lanewise::python {
namespace {

Axis to_axis(const Value& value) {
  return value.as<Axis>("an axis of the stage, from s[T].axes, s[T].reduce_axes, split or fuse");
}

Stage& to_stage(const Value& value) { return value.as<Stage>("a stage, such as s[T]"); }

Schedule& to_schedule(const Value& value) { return value.as<Schedule>("a schedule"); }

nb::tuple split(const Values& v) {
  if (v[2].given() == v[3].given()) {
    throw ScheduleError("split takes either factor= or nparts=, and exactly one of them.");
  }
  Stage& stage = to_stage(v[0]);
  const auto [outer, inner] = v[2].given() ? stage.split(to_axis(v[1]), v[2].integer())
                                           : stage.split_into(to_axis(v[1]), v[3].integer());
  return wrap_all<Axis>({outer, inner});
}

void bind_axis(nb::module_& module) {
  nb::class_<Axis> type(module, "Axis", "One loop of a stage.");
  const auto name = [](const Axis& self) { return to_python(self.name()); };
  type.def_prop_ro("name", name).def("__repr__", name);
  type.def("__hash__", [](const Axis& self) { return nb::hash(to_python(self.name())); });
  const Scope scope(type, raise<ScheduleError>);
  scope.define("__eq__(self, other)", "",
               [](const Values& v) { return v[1].is<Axis>() && to_axis(v[0]) == to_axis(v[1]); });
  scope.forbid({"__init__"}, "Axes come from s[T].axes, s[T].reduce_axes, split and fuse.");
}

void bind_stage(nb::module_& module) {
  nb::class_<Stage> type(module, "Stage", "The loops that compute one tensor.");
  type.def_prop_ro("tensor", [](const Stage& self) { return self.tensor(); })
      .def_prop_ro("axes", [](const Stage& self) { return wrap_all(self.axes()); })
      .def_prop_ro("reduce_axes", [](const Stage& self) { return wrap_all(self.reduce_axes()); });
  const Scope scope(type, raise<ScheduleError>);
  scope.forbid({"__init__"}, "Stages come from a schedule, as s[T].");
  scope.define("split(self, axis, factor=None, nparts=None)",
               "Returns (outer, inner): inner has `factor` steps, or outer has `nparts`.", split);
  scope.define("fuse(self, outer, inner)", "Joins two adjacent axes into one.",
               [](const Values& v) { return to_stage(v[0]).fuse(to_axis(v[1]), to_axis(v[2])); });
  scope.define("reorder(self, *axes)", "Puts these axes in this order, in the places they held.",
               [](const Values& v) { to_stage(v[0]).reorder(v[1].each(to_axis)); });
  scope.define("unroll(self, axis)", "Writes out the steps of an axis of constant extent.",
               [](const Values& v) { to_stage(v[0]).unroll(to_axis(v[1])); });
  scope.define("vectorize(self, axis)", "Makes the steps of an axis the lanes of a vector.",
               [](const Values& v) { to_stage(v[0]).vectorize(to_axis(v[1])); });
  scope.define("bind(self, axis, thread)",
               "Spreads an axis over 'blockIdx.x' to 'threadIdx.z', or a 'cluster'.",
               [](const Values& v) { to_stage(v[0]).bind(to_axis(v[1]), v[2].text()); });
  scope.define("tensorize(self, axes, instruction)",
               "Computes one axis, or a list of them, with 'dp4a', 'mma', 'wgmma' or 'coopmat'.",
               [](const Values& v) { to_stage(v[0]).tensorize(v[1].each(to_axis), v[2].text()); });
  scope.define("pipeline(self, axis, slots)",
               "Fills the shared stages at that loop for later steps, in a ring of `slots`.",
               [](const Values& v) { to_stage(v[0]).pipeline(to_axis(v[1]), v[2].integer()); });
  scope.define("compute_at(self, stage, axis)",
               "Computes, inside that loop of `stage`, just the part that is read there.",
               [](const Values& v) { to_stage(v[0]).compute_at(to_stage(v[1]), to_axis(v[2])); });
  scope.define("compute_inline(self)", "Computes each element where it is read.",
               [](const Values& v) { to_stage(v[0]).compute_inline(); });
}

void bind_schedule(nb::module_& module) {
  nb::class_<Schedule> type(module, "Schedule", "How a definition is computed.");
  type.def_prop_ro("outputs", [](const Schedule& self) { return wrap_all(self.outputs()); });
  type.def("__str__", [](const Schedule& self) { return to_python(self.str()); });
  const Scope scope(type, raise<ScheduleError>);
  scope.constructor("outputs", [](const Values& v) { return Schedule(v[0].each(&Value::tensor)); });
  scope.forbid({"__iter__"}, "A schedule is not iterable. Take a tensor's stage as s[T].");
  scope.define("__getitem__(self, tensor)", "The stage that computes a tensor.",
               [](const Values& v) { return to_schedule(v[0])[v[1].tensor()]; });
  scope.define("cache_read(self, tensor, space, readers)",
               "A copy in 'shared' or 'local' memory, which `readers` then read in its place.",
               [](const Values& v) {
                 return to_schedule(v[0]).cache_read(v[1].tensor(), v[2].text(),
                                                     v[3].each(&Value::tensor));
               });
  scope.define(
      "cache_write(self, tensor, space)",
      "Moves the computation to a new stage in 'shared' or 'local' memory, and returns it.",
      [](const Values& v) { return to_schedule(v[0]).cache_write(v[1].tensor(), v[2].text()); });
  scope.define(
      "rfactor(self, tensor, axis)",
      "A new stage of partial results, whose first axis is that reduction axis.",
      [](const Values& v) { return to_schedule(v[0]).rfactor(v[1].tensor(), to_axis(v[2])); });
}

}  // namespace

void bind_schedules(nb::module_& module) {
  bind_axis(module);
  bind_stage(module);
  bind_schedule(module);
}

}  // namespace lanewise::python
