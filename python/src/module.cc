// The module lanewise._core, and its errors.
#include <exception>

#include "binding.h"
#include "lanewise/bundle.h"
#include "runtime/library.h"

namespace lanewise::python {
namespace {

/// Kinds that are bound later are tried first.
template <typename Kind>
nb::handle bind_error(nb::module_& module, const std::string& name, nb::handle base,
                      const char* doc) {
  PyObject* type =
      PyErr_NewExceptionWithDoc(("lanewise." + name).c_str(), doc, base.ptr(), nullptr);
  if (type == nullptr) throw nb::python_error();
  module.attr(name.c_str()) = nb::handle(type);
  // nb::exception would fail on a message that quotes a name with a lone surrogate.
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* payload) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Kind& error) {
          PyErr_SetObject(static_cast<PyObject*>(payload), to_python(error.what()).ptr());
        }
      },
      type);
  return type;
}

void bind_errors(nb::module_& module) {
  const nb::handle base =
      bind_error<Error>(module, "Error", PyExc_Exception, "The base of all that Lanewise raises.");
  bind_error<DefinitionError>(module, "DefinitionError", base, "A definition that means nothing.");
  bind_error<ScheduleError>(module, "ScheduleError", base,
                            "A step that would change the result, or that the target cannot hold.");
  bind_error<TargetError>(module, "TargetError", base,
                          "An unknown target, or a program that needs more than the target has.");
  bind_error<ArgumentError>(module, "ArgumentError", base,
                            "An argument of the wrong type, shape or device.");
  bind_error<DeviceError>(module, "DeviceError", base,
                          "A missing driver, a failed allocation, or a driver's own error.");
  bind_error<SimulationError>(module, "SimulationError", base, "A fault that `simulate` found.");
  bind_error<BundleError>(module, "BundleError", base,
                          "A missing, damaged or newer bundle, or a folder that cannot take one.");
  bind_error<InternalError>(module, "InternalError", base, "A fault in Lanewise itself.");
}

void bind_module(nb::module_& module) {
  // Kernels in a user's globals outlive the module, which is no leak.
  nb::set_leak_warnings(false);
  module.attr("__version__") = LANEWISE_VERSION;
  bind_errors(module);
  bind_expressions(module);
  bind_tensors(module);
  bind_builder(module);
  bind_schedules(module);
  bind_arrays(module);
  bind_kernels(module);
  bind_bundles(module);
  bind_formats(module);
  bind_recordings(module);
  bind_ops(module);
  bind_tuning(module);
  module.def("add_library_folder", [](const nb::bytes& folder) {
    runtime::add_library_folder({folder.c_str(), folder.size()});
  });
  for (const nb::handle value : nb::dict(module.attr("__dict__")).values()) {
    if (value.is_type()) value.attr("__module__") = "lanewise";
  }
}

}  // namespace
}  // namespace lanewise::python

NB_MODULE(_core, module) { lanewise::python::bind_module(module); }
