// Exporting and loading. A loaded kernel is an lw.Kernel, so it is called as any other.
#include "binding.h"
#include "compile/compiled.h"
#include "lanewise/export.h"

namespace lanewise::python {
namespace {

std::filesystem::path to_folder(const Value& value) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(value.object().ptr(), static_cast<void*>(&encoded)) == 0) {
    PyErr_Clear();
    value.refuse("a folder's path");
  }
  const auto bytes = nb::steal<nb::bytes>(encoded);
  if (bytes.size() == 0) throw ArgumentError("The path is empty. The current folder is \".\".");
  return bytes.c_str();
}

std::optional<Device> device_if_given(const Value& value) {
  if (!value.given()) return std::nullopt;
  return to_device(value);
}

Kernel to_kernel(const LoadedKernel& loaded) {
  return Kernel(std::make_shared<const compile::Compiled>(*loaded.loaded()));
}

void export_one(const Values& v) {
  const Kernel& kernel = v[0].as<Kernel>("a kernel");
  const std::filesystem::path folder = to_folder(v[1]);
  if (!v[2].given()) return without_gil([&] { export_to(folder, kernel); });
  without_gil([&, name = v[2].text()] { export_to(folder, {{name, {kernel}}}); });
}

void export_all(const Values& v) {
  const std::filesystem::path folder = to_folder(v[0]);
  const auto kernels =
      v[1].each_entry("a dict from names to kernels or lists of kernels", [](const Value& builds) {
        return builds.each([](const Value& build) { return build.as<Kernel>("a kernel"); });
      });
  without_gil([&] { export_to(folder, kernels); });
}

Kernel load_one(const Values& v) {
  return without_gil(
      [folder = to_folder(v[0]), name = v[1].given() ? std::optional(v[1].text()) : std::nullopt,
       device = device_if_given(v[2])] { return to_kernel(load(folder, name, device)); });
}

nb::dict load_each(const Values& v) {
  const auto loaded = without_gil([folder = to_folder(v[0]), device = device_if_given(v[1])] {
    return load_all(folder, device);
  });
  nb::dict kernels;
  for (const auto& [name, kernel] : loaded) kernels[to_python(name)] = wrap(to_kernel(kernel));
  return kernels;
}

}  // namespace

void bind_bundles(nb::module_& module) {
  Scope(nb::type<Kernel>(), raise<ArgumentError>)
      .define("export(self, folder, name=None)",
              "Writes a bundle of this kernel alone. The name defaults to its first output's.",
              export_one);
  const Scope scope(module, raise<ArgumentError>);
  scope.define("export(folder, kernels)",
               "Writes a bundle. `kernels` gives each name a kernel, or a list of its builds for "
               "several targets.",
               export_all);
  scope.define("load(folder, name=None, device=None)",
               "A bundle's kernel, in the best build that the device can run.", load_one);
  scope.define("load_all(folder, device=None)", "All of a bundle's kernels by name, on one device.",
               load_each);
}

}  // namespace lanewise::python
