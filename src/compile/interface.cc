#include "compile/interface.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "blocks/decoding.h"
#include "compile/in_place.h"
#include "ir/definition.h"
#include "lanewise/error.h"

namespace lanewise::compile {
namespace {

using runtime::Access;

template <typename Kind>
bool is(const Tensor& tensor) {
  return std::holds_alternative<Kind>(tensor->definition);
}

bool has_role(const Expr& expr, ir::Role role) {
  return expr->op == ir::Op::Var && expr->variable->role == role;
}

class InterfaceBuilder {
 public:
  InterfaceBuilder(const std::vector<Tensor>& outputs, const Target& target)
      : stages_(ir::in_dependency_order(outputs)), target_(target) {
    interface_.outputs = outputs;
    for (const Tensor& stage : stages_) computed_.insert(stage.get());
  }

  void add(const Tensor& tensor) {
    if (!tensor.defined()) throw ArgumentError("build: an argument is an undefined tensor.");
    if (const ir::Decoding* decoding = ir::decoding_of(tensor)) {
      add_quantized(tensor, *decoding);
      return;
    }
    if (!is<ir::Placeholder>(tensor)) add_output(tensor);
    const Tensor storage = ir::storage_of(tensor);
    if (!positions_.emplace(storage.get(), static_cast<int>(arguments_.size())).second) {
      throw ArgumentError(fmt::format(
          "build: {} is among the arguments twice. List it once{}.", storage.name(),
          is_updated(storage) ? "; an update shares the argument of the tensor it changes" : ""));
    }
    for (const Expr& extent : tensor.shape()) {
      if (has_role(extent, ir::Role::Extent)) interface_.symbols.add(extent);
    }
    interface_.tensors.push_back(tensor);
    interface_.storage.push_back(storage);
    arguments_.emplace_back(storage);
  }

  void add(const Expr& scalar) {
    if (!scalar.defined()) throw ArgumentError("build: an argument is an undefined expression.");
    if (!has_role(scalar, ir::Role::Scalar)) {
      throw ArgumentError(fmt::format(
          "build: {} cannot be an argument. List tensors and values from lw.scalar; an extent "
          "from lw.var is read from the shapes.",
          scalar.str()));
    }
    if (interface_.symbols.contains(scalar)) {
      throw ArgumentError(fmt::format("build: {} is among the arguments twice. List it once.",
                                      scalar->variable->name));
    }
    interface_.symbols.add(scalar);
    interface_.storage.emplace_back();
    arguments_.emplace_back(scalar);
  }

  Interface finish() && {
    for (const Tensor& stage : stages_) {
      const ir::Decoding* decoding = ir::decoding_of(stage);
      if (decoding != nullptr && !decoding->storage.empty()) require(stage, "input");
    }
    for (const Tensor& stage : stages_) {
      if (is<ir::Placeholder>(stage)) require(stage, "input");
      require_symbols(stage);
    }
    for (const Tensor& output : interface_.outputs) require(output, "output");
    for (const Tensor& tensor : interface_.tensors) {
      if (!computed_.contains(tensor.get())) require_symbols(tensor);
    }
    write_signature();
    return std::move(interface_);
  }

 private:
  bool is_updated(const Tensor& storage) const {
    return std::ranges::any_of(stages_, [&](const Tensor& stage) {
      const auto* update = std::get_if<ir::Update>(&stage->definition);
      return update != nullptr && update->base == storage;
    });
  }

  void add_quantized(const Tensor& tensor, const ir::Decoding& decoding) {
    if (!positions_.emplace(tensor.get(), -1).second) {
      throw ArgumentError(
          fmt::format("build: {} is among the arguments twice. List it once.", tensor.name()));
    }
    QuantizedParameter parameter = {.name = tensor.name(),
                                    .format = decoding.format,
                                    .shape = {},
                                    .packing = decoding.source.defined() ? "planes" : "",
                                    .slot = arguments_.size(),
                                    .parts = {},
                                    .tensor = tensor};
    if (decoding.source.defined()) parameter.repacking = lazy_repacking(tensor, target_);
    for (const auto& [part, stored] : decoding.storage) {
      parameter.parts.push_back(part);
      add(stored);
    }
    parameter.passes_shape = std::ranges::any_of(tensor.shape(), [&](const Expr& extent) {
      const auto has_it = [&](const Tensor& stored) {
        return std::ranges::count(stored.shape(), extent.get(), &Expr::get) > 0;
      };
      return !ir::as_int(extent) &&
             std::ranges::none_of(std::views::values(decoding.storage), has_it);
    });
    if (parameter.passes_shape) {
      Shape shape = {0};
      shape.insert(shape.end(), tensor.shape().begin(), tensor.shape().end());
      add(placeholder(shape, ir::integer(8, false), tensor.name() + ".shape"));
    }
    interface_.quantized.push_back(std::move(parameter));
  }

  void add_output(const Tensor& tensor) {
    if (!computed_.contains(tensor.get())) {
      throw ArgumentError(fmt::format(
          "build: the argument {} is neither an input nor a stage of what is built. Add it to the "
          "outputs, or leave it out.",
          tensor.name()));
    }
    std::vector<Tensor>& outputs = interface_.outputs;
    if (std::ranges::find(outputs, tensor) == outputs.end()) outputs.push_back(tensor);
  }

  void require(const Tensor& tensor, std::string_view role) const {
    if (positions_.contains(ir::storage_of(tensor).get())) return;
    throw ArgumentError(fmt::format("build: the {} {} is not among the arguments. Add it to them.",
                                    role, tensor.name()));
  }

  void require_symbols(const Tensor& tensor) const {
    for (const Expr& symbol : symbols_of(tensor)) {
      if (interface_.symbols.contains(symbol)) continue;
      const std::string& name = symbol->variable->name;
      if (has_role(symbol, ir::Role::Scalar)) {
        throw ArgumentError(fmt::format(
            "build: {} uses the scalar {}, which is not among the arguments. Add it to them.",
            tensor.name(), name));
      }
      throw ArgumentError(fmt::format(
          "build: {0} uses the extent {1}, which no argument's shape gives. Make {1} itself the "
          "length of some argument's axis, or pass the value as an lw.scalar.",
          tensor.name(), name));
    }
  }

  runtime::Slot slot_of(const Expr& scalar) {
    return {.name = scalar->variable->name,
            .dtype = scalar.dtype().name(),
            .bits = scalar.dtype().bits(),
            .shape = {},
            .access = Access::Scalar,
            .symbol = interface_.symbols.add(scalar),
            .may_overwrite = {}};
  }

  runtime::Slot slot_of(const Tensor& tensor) const {
    runtime::Slot slot = make_slot(tensor, interface_.symbols);
    if (slot.access == Access::Read && is_updated(tensor)) slot.access = Access::Update;
    return slot;
  }

  void write_signature() {
    runtime::Signature& signature = interface_.signature;
    for (const Expr& symbol : interface_.symbols.variables()) {
      signature.symbols.push_back({symbol->variable->name, symbol->variable->multiple_of});
    }
    for (const Parameter& argument : arguments_) {
      signature.arguments.push_back(
          std::visit([&](const auto& value) { return slot_of(value); }, argument));
    }
    for (QuantizedParameter& parameter : interface_.quantized) {
      parameter.shape = make_slot(parameter.tensor, interface_.symbols).shape;
    }
    const auto in_place = find_in_place_outputs(stages_, interface_.outputs);
    for (const Tensor& input : interface_.tensors) {
      const auto found = in_place.find(input.get());
      if (found == in_place.end() || found->second == input) continue;
      signature.arguments[positions_.at(found->second.get())].may_overwrite.push_back(
          positions_.at(input.get()));
    }
  }

  std::vector<Tensor> stages_;
  const Target& target_;
  std::unordered_set<const ir::TensorNode*> computed_;
  /// With each update replaced by its storage.
  std::vector<Parameter> arguments_;
  std::unordered_map<const ir::TensorNode*, int> positions_;
  Interface interface_;
};

}  // namespace

Interface make_interface(const std::vector<Tensor>& outputs,
                         const std::vector<Parameter>& arguments, const Target& target) {
  InterfaceBuilder builder(outputs, target);
  for (const Parameter& argument : arguments) {
    std::visit([&](const auto& value) { builder.add(value); }, argument);
  }
  return std::move(builder).finish();
}

runtime::Slot make_slot(const Tensor& tensor, const Symbols& symbols) {
  const DType type = tensor.dtype();
  runtime::Slot slot;
  slot.name = tensor.name();
  slot.dtype = type.element().name();
  slot.bits = type.bits();
  for (const Expr& extent : tensor.shape()) slot.shape.push_back(symbols.formula(extent));
  if (type.is_vector()) slot.shape.push_back({runtime::Formula::Kind::Constant, type.lanes(), {}});
  if (is<ir::Compute>(tensor)) slot.access = Access::Write;
  if (is<ir::Extern>(tensor)) slot.access = Access::PartialWrite;
  return slot;
}

}  // namespace lanewise::compile
