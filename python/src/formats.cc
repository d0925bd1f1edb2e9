// Declaring block formats, and weights in them.
#include "lanewise/formats.h"

#include "binding.h"
#include "lanewise/kernel.h"

namespace lanewise::python {
namespace {

/// Calls a declaration's function from any thread. `convert` gets its result.
class Callback {
 public:
  Callback(const Value& function, std::string role, std::size_t count, std::string_view meaning)
      : function_(keep_alive(function.object())), role_("The result of " + std::move(role)) {
    function.parameters_for(count, meaning);
  }

  template <typename Call, typename Convert>
  auto operator()(Call call, Convert convert) const {
    const nb::gil_scoped_acquire acquire;
    const nb::object result = call(nb::handle(static_cast<PyObject*>(function_.get())));
    return std::invoke(convert, Value(result, role_, raise<DefinitionError>));
  }

 private:
  std::shared_ptr<void> function_;
  std::string role_;
};

NamedTensors to_tensors(const Value& value) {
  return value.each_entry("a dict of tensors", &Value::tensor);
}

FormatOptions to_options(const Value& value) {
  return value.each_entry("a dict of integers", &Value::integer);
}

Field to_field(const Value& value) {
  const Values parts = value.items();
  if (parts.size() != 3 && parts.size() != 4) {
    value.refuse("(name, offset, dtype) or (name, offset, dtype, count)");
  }
  return {parts[0].text(), parts[1].small_integer(), parts[2].dtype(),
          parts.size() == 4 ? parts[3].small_integer() : 1};
}

BlockFormat make_block_format(const Values& v) {
  BlockFormat format = {v[0].text(), v[1].small_integer(), v[2].small_integer(),
                        v[3].each(to_field), nullptr};
  format.decode = [decode = Callback(v[4], "decode", 2, "a block and an element's position")](
                      const Block& block, const Expr& e) {
    return decode([&](nb::handle it) { return it(wrap(block), wrap(e)); }, &Value::expr);
  };
  if (!v[5].given()) return format;
  format.encode = [encode = Callback(v[5], "encode", 1, "a tensor")](const Tensor& x) {
    return encode([&](nb::handle it) { return it(wrap(x)); }, to_tensors);
  };
  return format;
}

TensorFormat make_tensor_format(const Values& v) {
  TensorFormat format = {v[0].text(), nullptr};
  format.decode = [decode = Callback(v[1], "decode", 3, "rows, columns and options")](
                      const Expr& rows, const Expr& columns, const FormatOptions& options) {
    const auto call = [&](nb::handle it) {
      const nb::tuple shape = wrap_shape({rows, columns});
      return it(shape[0], shape[1], wrap_map(options));
    };
    return decode(call, &Value::tensor);
  };
  if (v[2].given()) {
    format.encode = [encode = Callback(v[2], "encode", 2, "a tensor and options")](
                        const Tensor& x, const FormatOptions& options) {
      return encode([&](nb::handle it) { return it(wrap(x), wrap_map(options)); }, to_tensors);
    };
  }
  if (v[3].given()) format.options = to_options(v[3]);
  if (v[4].given()) {
    format.detect = [detect = Callback(v[4], "detect", 3, "arrays, rows and columns")](
                        const NamedArrays& arrays, std::int64_t rows, std::int64_t columns) {
      return detect([&](nb::handle it) { return it(wrap_map(arrays), rows, columns); }, to_options);
    };
  }
  return format;
}

void bind_declarations(nb::module_& module) {
  nb::class_<Block> block(module, "Block", "The fields of the block that is being decoded.");
  const Scope scope(block, raise<DefinitionError>);
  scope.forbid({"__init__", "__iter__"},
               "A format's decode gets a block, and indexes it by field.");
  scope.define(
      "__getitem__(self, key)", "block[field], or block[field, index].", [](const Values& v) {
        const Block& self = v[0].as<Block>("a block");
        const Values key = v[1].items();
        if (key.empty() || key.size() > 2) v[1].refuse("a field's name, and an index or none");
        return key.size() == 1 ? self(key[0].text()) : self(key[0].text(), key[1].operand());
      });

  nb::class_<BlockFormat> blocks(module, "BlockFormat",
                                 "Runs of a row's weights, each in some bytes.");
  blocks.def_prop_ro("name", [](const BlockFormat& self) { return to_python(self.name); });
  Scope(blocks, raise<DefinitionError>)
      .constructor("name, elements, bytes, fields, decode, encode=None", make_block_format);
  nb::class_<TensorFormat> tensors(module, "TensorFormat", "A matrix as several named tensors.");
  tensors.def_prop_ro("name", [](const TensorFormat& self) { return to_python(self.name); });
  Scope(tensors, raise<DefinitionError>)
      .constructor("name, decode, encode=None, options=None, detect=None", make_tensor_format);

  const Scope functions(module, raise<DefinitionError>);
  functions.define(
      "declare_format(format)", "Registers a BlockFormat or a TensorFormat.", [](const Values& v) {
        if (v[0].is<TensorFormat>()) return declare_format(v[0].as<TensorFormat>(""));
        declare_format(v[0].as<BlockFormat>("an lw.BlockFormat or an lw.TensorFormat"));
      });
  functions.define("formats()", "The names of all block formats.",
                   [](const Values&) { return nb::list(wrap_all(formats())); });
}

const Quantized& to_weights(const Value& value) { return value.as<Quantized>("an lw.Quantized"); }

/// `gguf` gives shapes as NumPy arrays.
Array::Shape to_extents(const Value& value) {
  const bool is_array = value.given() && nb::hasattr(value.object(), "tolist");
  return (is_array ? value.part(value.object().attr("tolist")()) : value).each(&Value::integer);
}

/// The best device, unless one is given or the arrays are on one.
Quantized make_quantized(const Values& v) {
  const NamedArrays arrays =
      v[0].part(interop().attr("as_named_arrays")(v[0].object()))
          .each_entry("a dict", [](const Value& item) { return item.as<Array>("an array"); });
  const Device first = arrays.empty() ? Device::host() : arrays.begin()->second.device();
  return without_gil([&, format = v[1].text(), shape = to_extents(v[2]),
                      target = v[3].given() || first.is_host() ? to_target(v[3]) : Target(first)] {
    Quantized weights = quantized(arrays, format, shape, target);
    // Another library may reuse its memory, on any stream, as soon as this returns.
    for (const auto& [name, array] : arrays) array.device().synchronize();
    return weights;
  });
}

void bind_weights(nb::module_& module) {
  nb::class_<Quantized> type(module, "Quantized", "Weights in a block format, on one device.");
  type.def_prop_ro("format", [](const Quantized& self) { return to_python(self.format()); })
      .def_prop_ro("shape", [](const Quantized& self) { return wrap_all(self.shape()); })
      .def_prop_ro("device", &Quantized::device)
      .def_prop_ro("nbytes", &Quantized::nbytes)
      .def_prop_ro("repacked", &Quantized::repacked)
      .def("__repr__", [](const Quantized& self) {
        return nb::str("Quantized(shape={}, format={}, device={}{})")
            .format(wrap_all(self.shape()), to_python(self.format()),
                    to_python(self.device().label()), self.repacked() ? ", repacked" : "");
      });
  const Scope scope(type, raise<ArgumentError>);
  scope.forbid({"__init__"}, "Weights come from lw.quantized and lw.ops.quantize.");
  scope.define("arrays(self)", "Copies of the stored tensors, by name, on the host.",
               [](const Values& v) {
                 return wrap_map(without_gil([self = to_weights(v[0])] { return self.arrays(); }));
               });
  scope.define("tobytes(self)", "The bytes of a format that has one tensor.", [](const Values& v) {
    const auto bytes = without_gil([self = to_weights(v[0])] { return self.tobytes(); });
    return nb::bytes(bytes.data(), bytes.size());
  });
  Scope(module, raise<ArgumentError>)
      .define("quantized(data, format, shape, device=None)",
              "Copies a checkpoint's bytes, or its dict of arrays, to a device or a target.",
              make_quantized);
  Scope(module.attr("Kernel"), raise<ArgumentError>)
      .define("repack(self, parameter, weights)",
              "The weights in the order in which this kernel reads a placeholder, or one of that "
              "name, that was declared with repacked=True.",
              [](const Values& v) {
                const Kernel& self = v[0].as<Kernel>("a kernel");
                const Quantized& weights = to_weights(v[2]);
                if (v[1].is<Tensor>()) {
                  return without_gil([&, it = v[1].tensor()] { return self.repack(it, weights); });
                }
                return without_gil([&, name = v[1].text()] { return self.repack(name, weights); });
              });
}

}  // namespace

void bind_formats(nb::module_& module) {
  bind_declarations(module);
  bind_weights(module);
}

}  // namespace lanewise::python
