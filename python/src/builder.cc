// Kernels written thread by thread.
#include "lanewise/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "binding.h"

namespace lanewise::python {
namespace {

/// What `with` takes. It is open from the moment that it is made, so that the builder notices a
/// forgotten `with`.
struct ControlBlock {
  Builder builder;
  std::optional<Expr> counter;
  bool entered = false;
};

const Builder& to_builder(const Value& value) { return value.as<Builder>("a builder"); }

const Buffer& to_buffer(const Value& value) {
  return value.as<Buffer>("a buffer: a parameter of the body, or from b.shared or b.local");
}

nb::object define_extern(const Values& v) {
  const bool several = v[1].is_sequence();
  if (several && !std::ranges::all_of(v[0].items(), &Value::is_sequence)) {
    v[0].refuse("a list of shapes, one for each type");
  }
  const std::vector<Shape> shapes =
      several ? v[0].each(&Value::operands) : std::vector<Shape>{v[0].operands()};
  const std::vector<DType> dtypes = v[1].each(&Value::dtype);
  const std::vector<Tensor> inputs = v[2].each(&Value::tensor);
  const std::string name = v[4].text_or("output");
  v[3].parameters_for(
      1 + inputs.size() + dtypes.size(),
      fmt::format("the builder, {} input and {} output buffers", inputs.size(), dtypes.size()));
  const KernelBody body = [&](const Builder& builder, const std::vector<Buffer>& buffers) {
    v[3].object()(wrap(builder), *wrap_all(buffers));
  };
  if (several) return wrap_all(extern_kernel(shapes, dtypes, inputs, body, name));
  return wrap(extern_kernel(shapes[0], dtypes[0], inputs, body, name));
}

void bind_buffer(nb::module_& module) {
  nb::class_<Buffer> type(module, "Buffer", "Memory that the threads of one kernel use.");
  type.def_prop_ro("name", [](const Buffer& self) { return to_python(self.name()); })
      .def_prop_ro("dtype", [](const Buffer& self) { return to_python(self.dtype().name()); })
      .def_prop_ro("shape", [](const Buffer& self) { return wrap_shape(self.shape()); });
  const Scope scope(type, raise<DefinitionError>);
  const auto store = [](const Values& v) {
    to_buffer(v[0]).store(v[1].operands(), v[2].operand());
  };
  scope.define("__getitem__(self, index)", "The element as it is at this point.",
               [](const Values& v) { return to_buffer(v[0]).load(v[1].operands()); });
  scope.define("__setitem__(self, index, value)", "Writes one element.", store);
  scope.define("load(self, index, lanes=1)", "`lanes` elements from `index` along the last axis.",
               [](const Values& v) {
                 return to_buffer(v[0]).load(v[1].operands(),
                                             v[2].given() ? v[2].small_integer() : 1);
               });
  scope.define("store(self, index, value)", "Writes the lanes of `value` along the last axis.",
               store);
  scope.forbid({"__init__"}, "Buffers are the parameters of a body, b.shared and b.local.");
  scope.forbid({"__iter__"}, "A buffer is not iterable. Index it inside `with b.loop(n) as j`.");
  forbid_use_as_value(type,
                      "Operations apply to elements. Index the buffer, as in y[i] = x[i] + 1.");
}

void bind_block(nb::module_& module) {
  nb::class_<ControlBlock> type(module, "ControlBlock",
                                "A loop or a branch, for a `with` statement.");
  type.def("__enter__", [](ControlBlock& self) {
    if (std::exchange(self.entered, true)) {
      throw DefinitionError("A block is entered twice. Call b.loop or b.when for each `with`.");
    }
    return self.counter ? wrap(*self.counter) : nb::none();
  });
  type.def("__exit__", [](const ControlBlock& self, const nb::args&) { self.builder.end(); });
  Scope(type, raise<DefinitionError>)
      .forbid({"__iter__", "__bool__"},
              "The body is recorded once, so Python's `for` and `if` cannot open a block. Write "
              "`with b.loop(n) as j:` or `with b.when(condition):`.");
}

void bind_control(const Scope& scope) {
  scope.define("index(self, thread, extent)",
               "This thread's position on 'blockIdx.x' to 'threadIdx.z', which get `extent` steps.",
               [](const Values& v) { return to_builder(v[0]).index(v[1].text(), v[2].operand()); });
  scope.define("loop(self, extent, name='j')", "`with b.loop(n) as j` repeats its block.",
               [](const Values& v) {
                 const Builder& builder = to_builder(v[0]);
                 return ControlBlock{builder,
                                     builder.begin_loop(v[1].operand(), v[2].text_or("j"))};
               });
  scope.define("when(self, condition)", "`with b.when(c)` runs its block where c holds.",
               [](const Values& v) {
                 to_builder(v[0]).begin_when(v[1].operand());
                 return ControlBlock{to_builder(v[0]), std::nullopt};
               });
  scope.define("otherwise(self)", "`with b.otherwise()` comes directly after a `when`.",
               [](const Values& v) {
                 to_builder(v[0]).begin_otherwise();
                 return ControlBlock{to_builder(v[0]), std::nullopt};
               });
}

void bind_cooperation(const Scope& scope) {
  scope.define("shared(self, shape, dtype, name='shared')",
               "An array for the block's threads. It starts with no value.", [](const Values& v) {
                 return to_builder(v[0]).shared(v[1].operands(), v[2].dtype(),
                                                v[3].text_or("shared"));
               });
  scope.define("local(self, shape, dtype, name='local')",
               "An array for each thread. It starts as zeros.", [](const Values& v) {
                 return to_builder(v[0]).local(v[1].operands(), v[2].dtype(),
                                               v[3].text_or("local"));
               });
  scope.define("barrier(self)", "Makes the earlier writes of the block's threads visible to all.",
               [](const Values& v) { to_builder(v[0]).barrier(); });
  scope.define("atomic_add(self, buffer, index, value)", "Adds to a 32-bit integer in one step.",
               [](const Values& v) {
                 to_builder(v[0]).atomic_add(to_buffer(v[1]), v[2].operands(), v[3].operand());
               });
  scope.define(
      "sum(self, x, width)", "The sum of x over this thread's group of `width` threads.",
      [](const Values& v) { return to_builder(v[0]).sum(v[1].operand(), v[2].small_integer()); });
  scope.define("shuffle_xor(self, x, mask, width)",
               "The x of the thread whose position in the group is this one's XOR `mask`.",
               [](const Values& v) {
                 return to_builder(v[0]).shuffle_xor(v[1].operand(), v[2].small_integer(),
                                                     v[3].small_integer());
               });
}

}  // namespace

void bind_builder(nb::module_& module) {
  bind_buffer(module);
  bind_block(module);
  const nb::class_<Builder> type(module, "Builder", "Records what one thread does.");
  const Scope scope(type, raise<DefinitionError>);
  scope.forbid({"__init__"}, "A builder is the first parameter of the body that lw.extern takes.");
  bind_control(scope);
  bind_cooperation(scope);
  Scope(module, raise<DefinitionError>)
      .define("extern(shape, dtype, inputs, body, name='output')",
              "The tensor that body(b, *inputs, output) writes. Lists of shapes and types give "
              "several.",
              define_extern);
}

}  // namespace lanewise::python
