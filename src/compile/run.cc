// Calls: on a device, on the definitions, or on the legal program in the interpreter.
#include <fmt/format.h>

#include <span>
#include <utility>

#include "compile/compiled.h"
#include "ir/stack.h"
#include "lanewise/error.h"
#include "reference/reference.h"
#include "runtime/backend.h"
#include "runtime/recorder.h"

namespace lanewise::compile {
namespace {

using Bytes = std::vector<std::byte>;

/// Fills what a device leaves undefined, so that a program which relies on zeros there goes wrong.
constexpr std::byte kUndefined{0xA5};

/// The interpreter works on copies, so that a failure leaves the arguments as they were.
class Staging {
 public:
  Staging(const Compiled& compiled, const runtime::Call& call)
      : compiled_(compiled),
        call_(call),
        symbols_(compiled.interface.symbols.with_values(call.symbols)) {
    for (const runtime::Argument& argument : call.arguments) {
      const auto* array = std::get_if<Array>(&argument);
      Bytes& bytes = add(array != nullptr ? array->nbytes() : 0, kUndefined);
      if (array == nullptr) continue;
      array->device().synchronize();  // Foreign memory may be in use on any stream.
      array->read(std::span(bytes).first(array->nbytes()));
    }
  }

  void evaluate_definitions(bool strict) {
    const Interface& interface = compiled_.interface;
    std::vector<reference::Memory> memory;
    for (std::size_t i = 0; i < interface.storage.size(); ++i) {
      if (interface.storage[i].defined()) memory.push_back({interface.storage[i], slots_[i]});
    }
    reference::evaluate(interface.outputs, memory, symbols_, strict);
  }

  void simulate_launches() {
    const runtime::Plan& plan = compiled_.plan;
    const std::size_t chosen = runtime::choose_variant(plan, call_.symbols);
    for (const runtime::Slot& slot : plan.workspaces) {
      add(runtime::byte_count(slot.bits, runtime::shape_of(slot, call_.symbols)),
          slot.access == runtime::Access::PartialWrite ? std::byte{0} : kUndefined);
    }
    const std::vector<ir::Kernel>& kernels = compiled_.legal.variants[chosen].kernels;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      std::vector<std::span<std::byte>> globals;
      for (const runtime::Binding& binding : plan.variants[chosen].launches[i].bindings) {
        globals.emplace_back(slots_[binding.slot]);
      }
      reference::simulate(kernels[i], globals, symbols_);
    }
  }

  void write_outputs() const {
    const std::vector<runtime::Slot>& arguments = compiled_.interface.signature.arguments;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (!runtime::is_written(arguments[i])) continue;
      const Array& array = call_.array(i);
      array.write(std::span(slots_[i]).first(array.nbytes()));
      array.device().synchronize();
    }
  }

 private:
  Bytes& add(std::size_t size, std::byte fill) {
    return slots_.emplace_back(runtime::padded_size(size, compiled_.target.capabilities()), fill);
  }

  const Compiled& compiled_;
  const runtime::Call& call_;
  reference::Symbols symbols_;
  /// Arguments first, then workspaces.
  std::vector<Bytes> slots_;
};

std::vector<runtime::Argument> interpret(const Compiled& compiled,
                                         std::vector<runtime::Argument> arguments,
                                         const runtime::Allocator& allocator, bool strict) {
  runtime::Recorder::forbid("run the interpreter");
  const runtime::Signature& signature = compiled.interface.signature;
  runtime::Call call = runtime::bind(signature, std::move(arguments));
  runtime::allocate_outputs(signature, call, call.first_device(Device::host()), {}, allocator);
  try {
    Staging staging(compiled, call);
    ir::on_large_stack([&] {
      if (compiled.is_lowered()) {
        staging.simulate_launches();
      } else {
        staging.evaluate_definitions(strict);
      }
    });
    staging.write_outputs();
  } catch (const std::bad_alloc&) {
    throw DeviceError("The interpreter ran out of host memory. Use smaller arrays.");
  }
  return std::move(call.arguments);
}

}  // namespace

std::int64_t scalar_argument(const Compiled& compiled, std::size_t position,
                             const Operand& number) {
  const runtime::Slot& slot = compiled.interface.signature.arguments[position];
  const DType type(slot.dtype);
  const auto refuse = [&](std::string_view reason) {
    return ArgumentError(
        fmt::format("The argument {} is a scalar of type {}. {}", slot.name, slot.dtype, reason));
  };
  if (std::holds_alternative<Expr>(number.value())) {
    throw refuse("Pass a number, not an expression.");
  }
  if (std::holds_alternative<double>(number.value()) && !type.is_float()) {
    throw refuse("Pass an integer, not a float.");
  }
  try {
    const Expr value = constant(number, type);
    return ir::as_int(value).value_or(static_cast<std::int64_t>(value->immediate));
  } catch (const DefinitionError& error) {
    throw refuse(error.what());
  }
}

std::vector<runtime::Argument> run(const Compiled& compiled,
                                   std::vector<runtime::Argument> arguments, Stream stream,
                                   const runtime::Allocator& allocator) {
  if (compiled.is_lowered())
    return compiled.executable().run(std::move(arguments), stream, allocator);
  return interpret(compiled, std::move(arguments), allocator, /*strict=*/false);
}

std::vector<runtime::Argument> simulate(const Compiled& compiled,
                                        std::vector<runtime::Argument> arguments,
                                        const runtime::Allocator& allocator) {
  compiled.require_programs("be simulated");
  return interpret(compiled, std::move(arguments), allocator, /*strict=*/true);
}

}  // namespace lanewise::compile
