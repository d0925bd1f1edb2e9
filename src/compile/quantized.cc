#include "compile/quantized.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <optional>

#include "blocks/decoding.h"
#include "blocks/weights.h"
#include "compile/compiled.h"
#include "lanewise/error.h"
#include "runtime/backend.h"

namespace lanewise {
namespace compile {
namespace {

using Arrangements = std::vector<schedule::Arrangement>;

Kernel build_repacking(const Tensor& tensor, const Target& target,
                       const Arrangements& arrangements) {
  const ir::Decoding& decoding = *ir::decoding_of(tensor);
  std::vector<Tensor> planes;
  for (const auto& [part, contents] : decoding.contents) {
    const auto found =
        std::ranges::find(arrangements, decoding.storage.at(part), &schedule::Arrangement::plane);
    planes.push_back(found == arrangements.end() ? contents : found->arranged(contents));
  }
  std::vector<Parameter> parameters = {decoding.source};
  parameters.insert(parameters.end(), planes.begin(), planes.end());
  return build(planes, parameters, target, Choices());
}

/// Run-time extents are left to the check of the arrays.
void check_form(const QuantizedParameter& parameter, const Quantized& weights) {
  if (weights.format() != parameter.format) {
    throw ArgumentError(fmt::format(
        "The argument {0} must have the format {1}, not {2}. To take these weights, declare {0} "
        "with \"{2}\".",
        parameter.name, parameter.format, weights.format()));
  }
  const auto is_open = [](const runtime::Formula& extent) {
    return extent.kind != runtime::Formula::Kind::Constant;
  };
  const auto agrees = [&](const runtime::Formula& extent, std::int64_t given) {
    return is_open(extent) || extent.value == given;
  };
  if (std::ranges::equal(parameter.shape, weights.shape(), agrees)) return;
  std::string wanted;
  for (const runtime::Formula& extent : parameter.shape) {
    wanted +=
        (wanted.empty() ? "" : ", ") + (is_open(extent) ? "any" : fmt::to_string(extent.value));
  }
  throw ArgumentError(fmt::format("The argument {} must have the shape ({}), not {}.",
                                  parameter.name, wanted, runtime::shape_text(weights.shape())));
}

Quantized repack(const Kernel& kernel, const std::string& name, const Tensor& tensor,
                 const Quantized& weights) {
  const std::vector<QuantizedParameter>& parameters = kernel.compiled().interface.quantized;
  const auto is_meant = [&](const QuantizedParameter& it) {
    return it.repacking &&
           (tensor.defined() && it.tensor.defined() ? it.tensor == tensor : it.name == name);
  };
  if (std::ranges::count_if(parameters, is_meant) != 1) {
    throw ArgumentError(
        fmt::format("repack: {} must be exactly one of this kernel's arguments, and declared with "
                    "repacked=True.",
                    name));
  }
  const QuantizedParameter& parameter = *std::ranges::find_if(parameters, is_meant);
  if (weights.repacked()) {
    throw ArgumentError("repack: these weights are repacked already. Pass those from quantized.");
  }
  check_form(parameter, weights);
  return weights.weights().repacked(parameter.packing, [&] {
    const Kernel repacking = parameter.repacking();
    const std::vector<Argument> source = {weights.weights().borrow()};
    // The kernel may only ever be simulated, so this must not need a device.
    const bool simulates = weights.device().is_host() && !kernel.target().device();
    const std::vector<Array> arrays = simulates ? repacking.simulate(source) : repacking(source);
    // Any stream may read them next.
    weights.device().synchronize();
    NamedArrays planes;
    for (const std::string& part : parameter.parts) planes.emplace(part, arrays[planes.size()]);
    blocks::Description description = weights.weights().description();
    description.packing = parameter.packing;
    return Quantized(std::make_shared<blocks::Weights>(std::move(description), std::move(planes)));
  });
}

}  // namespace

std::function<Kernel()> lazy_repacking(const Tensor& tensor, const Target& target,
                                       const Arrangements& arrangements) {
  struct Built {
    std::mutex mutex;
    std::optional<Kernel> kernel;
  };
  return [=, built = std::make_shared<Built>()] {
    const std::scoped_lock lock(built->mutex);
    if (!built->kernel) built->kernel = build_repacking(tensor, target, arrangements);
    return *built->kernel;
  };
}

std::vector<QuantizedParameter> quantized_parameters(const runtime::Loaded& loaded) {
  std::vector<QuantizedParameter> parameters;
  for (const runtime::ListedWeights& listed : loaded.weights) {
    QuantizedParameter parameter = {.name = listed.name,
                                    .format = listed.format,
                                    .shape = listed.shape,
                                    .packing = listed.packing,
                                    .slot = listed.slot,
                                    .parts = listed.parts,
                                    .passes_shape = listed.passes_shape};
    if (const auto& repack = loaded.repacks[parameters.size()]) {
      parameter.repacking = [kernel = Kernel(std::make_shared<const Compiled>(*repack))] {
        return kernel;
      };
    }
    parameters.push_back(std::move(parameter));
  }
  return parameters;
}

void take_arranged(Interface& interface, const Arrangements& arrangements, const Target& target) {
  for (QuantizedParameter& parameter : interface.quantized) {
    for (const auto& [part, plane] : ir::decoding_of(parameter.tensor)->storage) {
      const auto found = std::ranges::find(arrangements, plane, &schedule::Arrangement::plane);
      if (found == arrangements.end()) continue;
      const auto slot = std::ranges::find(interface.storage, plane) - interface.storage.begin();
      interface.storage[slot] = found->stored;
      interface.signature.arguments[slot].shape = make_slot(found->stored, interface.symbols).shape;
      parameter.packing += fmt::format("; {} by {}", part, found->describe());
      parameter.repacking = lazy_repacking(parameter.tensor, target, arrangements);
    }
  }
}

std::vector<Array> expand(const QuantizedParameter& parameter, const Quantized* weights) {
  if (weights == nullptr) {
    throw ArgumentError(fmt::format(
        "The argument {} is in the block format {}. Pass weights from {}.", parameter.name,
        parameter.format, parameter.packing.empty() ? "quantized" : "kernel.repack"));
  }
  check_form(parameter, *weights);
  if (weights->weights().description().packing != parameter.packing) {
    throw ArgumentError(fmt::format(
        parameter.packing.empty()
            ? fmt::runtime(
                  "The argument {} is read in the checkpoint's own order, and these weights "
                  "are repacked. Pass those from quantized.")
            : fmt::runtime("The argument {0} is repacked, in this kernel's own order. Convert the "
                           "weights once, with kernel.repack({0}, weights)."),
        parameter.name));
  }
  std::vector<Array> arrays = weights->weights().lend();
  if (parameter.passes_shape) {
    Array::Shape shape = weights->shape();
    shape.insert(shape.begin(), 0);
    arrays.push_back(Array::wrap(nullptr, "uint8", std::move(shape), Device::host()));
  }
  return arrays;
}

ArgumentError stray_weights(const Quantized& weights, std::size_t position) {
  return ArgumentError{fmt::format(
      "Argument {0} holds {1} weights, and the kernel takes none there. Declare that placeholder "
      "with \"{1}\", or pass the result of ops.dequantize.",
      position, weights.format())};
}

}  // namespace compile

Quantized Kernel::repack(const Tensor& parameter, const Quantized& weights) const {
  return compile::repack(*this, parameter.name(), parameter, weights);
}

Quantized Kernel::repack(const std::string& parameter, const Quantized& weights) const {
  return compile::repack(*this, parameter, Tensor(), weights);
}

}  // namespace lanewise
