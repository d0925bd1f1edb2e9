// Devices and their arrays.
#include <fmt/format.h>

#include <bit>

#include "binding.h"
#include "dlpack.h"
#include "lanewise/array.h"
#include "runtime/backend.h"

namespace lanewise::python {
namespace {

const Array& to_array(const Value& value) { return value.as<Array>("an lw.Array"); }

struct Form {
  ElementType type;
  Array::Shape shape;
};

/// The lanes of a vector type are one more axis.
Form to_form(const Value& dtype, const Value& shape) {
  const DType type = dtype.dtype();
  Form form{{type.element().name(), type.bits()}, shape.each(&Value::integer)};
  if (type.is_vector()) form.shape.push_back(type.lanes());
  return form;
}

Array copy_to_device(const Values& v) {
  const Device device = to_device(v[1]);
  const auto source = nb::cast<Array>(interop().attr("as_array")(v[0].object(), "array: x"));
  return without_gil([&, is_foreign = !v[0].is<Array>()] {
    Array copy = source.to(device);
    // Another library may reuse its memory, on any stream, as soon as this returns.
    if (is_foreign) source.device().synchronize();
    return copy;
  });
}

void overwrite(const Values& v) {
  const Array& array = to_array(v[0]);
  const auto source = nb::cast<Array>(interop().attr("as_array")(v[1].object(), "write: x"));
  if (source.type() != array.type() || source.shape() != array.shape()) {
    throw ArgumentError(fmt::format(
        "write: x must be {} of shape {}, as the array is, not {} of shape {}.", array.dtype(),
        runtime::shape_text(array.shape()), source.dtype(), runtime::shape_text(source.shape())));
  }
  without_gil([&] { array.write(source.tobytes()); });
}

nb::object to_bytes(const Values& v) {
  const Array& array = to_array(v[0]);
  const auto bytes =
      nb::steal(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(array.nbytes())));
  if (!bytes.is_valid()) {
    PyErr_Clear();
    throw DeviceError(fmt::format("The host has no room for {} bytes.", array.nbytes()));
  }
  const std::span memory(PyBytes_AsString(bytes.ptr()), array.nbytes());
  without_gil([&] { array.read(std::as_writable_bytes(memory)); });
  return bytes;
}

nb::object export_dlpack(const Values& v) {
  constexpr std::int64_t kNoOrdering = -1;
  Array array = to_array(v[0]);
  const nb::tuple device = dlpack_device(array);
  if (v[3].given() && !v[3].object().equal(device)) {
    throw ArgumentError("DLPack shares an array on its own device. Copy it with lw.array first.");
  }
  const std::int64_t stream = v[1].given() ? v[1].integer() : 0;
  without_gil([&, copy = v[4].flag()] {
    if (copy) array = array.to(array.device());
    if (stream != kNoOrdering) array.share_with({std::bit_cast<void*>(stream)});
  });
  return to_capsule(array);
}

void bind_device(nb::module_& module) {
  nb::class_<Device> type(module, "Device", "A GPU as one API sees it, or the host.");
  type.def_prop_ro("kind", [](const Device& self) { return to_python(self.kind()); })
      .def_prop_ro("name", [](const Device& self) { return to_python(self.name()); })
      .def_prop_ro("label", [](const Device& self) { return to_python(self.label()); })
      .def_prop_ro("index", &Device::index)
      .def_prop_ro("is_software", &Device::is_software)
      .def("__hash__", [](const Device& self) { return nb::hash(to_python(self.label())); })
      .def("__repr__", [](const Device& self) {
        return to_python(fmt::format("<Device {}: {}>", self.label(), self.name()));
      });
  const Scope scope(type, raise<ArgumentError>);
  scope.constructor("name=None", [](const Values& v) { return to_device(v[0]); });
  scope.define("__eq__(self, other)", "", [](const Values& v) {
    return v[1].is<Device>() && to_device(v[0]) == to_device(v[1]);
  });
  scope.define(
      "synchronize(self)", "Waits for all that is queued on this device.",
      [](const Values& v) { without_gil([device = to_device(v[0])] { device.synchronize(); }); });
}

void bind_array(nb::module_& module) {
  nb::class_<Array> type(module, "Array", "Dense, row-major memory on one device.");
  type.def_prop_ro("dtype", [](const Array& self) { return to_python(self.dtype()); })
      .def_prop_ro("shape", [](const Array& self) { return wrap_all(self.shape()); })
      .def_prop_ro("ndim", [](const Array& self) { return self.shape().size(); })
      .def_prop_ro("size", &Array::size)
      .def_prop_ro("nbytes", &Array::nbytes)
      .def_prop_ro("device", &Array::device)
      .def("__dlpack_device__", dlpack_device)
      .def("__repr__", [](const Array& self) {
        return nb::str("Array(shape={}, dtype={}, device={})")
            .format(wrap_all(self.shape()), to_python(self.dtype()),
                    to_python(self.device().label()));
      });
  const Scope scope(type, raise<ArgumentError>);
  scope.forbid({"__init__"}, "Arrays come from lw.array, lw.zeros, lw.empty and kernels.");
  scope.forbid({"__getitem__", "__setitem__", "__iter__"},
               "The elements of a device array are for kernels. Copy them out with .numpy().");
  const auto to_numpy = [](const Values& v) { return interop().attr("to_numpy")(v[0].object()); };
  scope.define("numpy(self)", "Waits, and copies the elements to a NumPy array.", to_numpy);
  scope.define("__array__(self, dtype=None, copy=None)", "", [to_numpy](const Values& v) {
    if (v[2].given() && !v[2].flag()) throw ArgumentError("NumPy can only copy an lw.Array.");
    return to_numpy(v);
  });
  scope.define("tobytes(self)", "Waits, and gives the bytes as the device holds them.", to_bytes);
  scope.define("write(self, x)", "Overwrites the elements with x's, after the queued calls.",
               overwrite);
  scope.define("view(self, dtype, shape)", "The same bytes as another type and shape.",
               [](const Values& v) {
                 const Form form = to_form(v[1], v[2]);
                 return to_array(v[0]).view(form.type, form.shape);
               });
  scope.define("__dlpack__(self, stream=None, max_version=None, dl_device=None, copy=None)", "",
               export_dlpack);
}

void bind_functions(const Scope& scope) {
  scope.define(
      "devices()", "Every CUDA, Vulkan and WebGPU device here, the best first.",
      [](const Values&) { return nb::list(wrap_all(without_gil([] { return devices(); }))); });
  scope.define("synchronize()", "Waits for all that is queued on every device in use.",
               [](const Values&) { without_gil(synchronize); });
  scope.define("array(x, device=None)", "A copy of x on a device; by default, on the best one.",
               copy_to_device);
  scope.define("from_dlpack(x)", "An array on the memory of a dense CUDA or host tensor.",
               [](const Values& v) { return interop().attr("from_dlpack")(v[0].object()); });
  const auto allocating = [](Array (*allocate)(ElementType, Array::Shape, Device, Stream)) {
    return [allocate](const Values& v) {
      const Form form = to_form(v[1], v[0]);
      const Device device = to_device(v[2]);
      return without_gil([&] { return allocate(form.type, form.shape, device, {}); });
    };
  };
  scope.define("zeros(shape, dtype, device=None)", "An array of zero bits.",
               allocating(Array::zeros));
  scope.define("empty(shape, dtype, device=None)", "An array that holds anything until written.",
               allocating(Array::empty));
}

/// For the package's own use.
void bind_internals(const Scope& scope) {
  scope.define("bits_of(dtype)", "", [](const Values& v) { return v[0].dtype().bits(); });
  scope.define("address_of(array)", "", [](const Values& v) {
    return std::bit_cast<std::uintptr_t>(to_array(v[0]).data());
  });
  scope.define("wrap_host(address, dtype, shape, owner)", "", [](const Values& v) {
    const Form form = to_form(v[1], v[2]);
    return Array::wrap(std::bit_cast<void*>(v[0].integer()), form.type, form.shape, Device::host(),
                       keep_alive(v[3].object()));
  });
  scope.define("wrap_capsule(capsule, what)", "", [](const Values& v) {
    const std::string what = v[1].text();
    if (auto array = from_capsule(v[0].object(), what, std::nullopt, keep_alive(v[0].object()))) {
      return *array;
    }
    throw ArgumentError(what + " is not dense and row-major. Pass a contiguous copy.");
  });
}

}  // namespace

Device to_device(const Value& value) {
  if (value.is<Device>()) return value.as<Device>("");
  if (!value.given()) return without_gil(Device::best);
  if (!nb::isinstance<nb::str>(value.object())) {
    value.refuse("an lw.Device or a name, such as \"vulkan\"");
  }
  return without_gil([name = value.text()] { return Device(name); });
}

void bind_arrays(nb::module_& module) {
  bind_device(module);
  bind_array(module);
  const Scope scope(module, raise<ArgumentError>);
  bind_functions(scope);
  bind_internals(scope);
}

}  // namespace lanewise::python
