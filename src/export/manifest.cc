// Writing a manifest. Members that say nothing (false, or an empty list of extras) are left out.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "export/parts.h"
#include "runtime/files.h"

namespace lanewise::exporting {
namespace {

using namespace runtime;
using Json = nlohmann::ordered_json;

template <typename Items>
Json list(const Items& items);

Json json(int number) { return number; }

Json json(const Formula& formula) {
  const std::int64_t value = formula.value;
  if (formula.kind == Formula::Kind::Symbol) return Json::array({"symbol", value});
  if (formula.kind == Formula::Kind::Constant) {
    const bool is_exact = value >= -kLargestJsonInteger && value <= kLargestJsonInteger;
    return is_exact ? Json(value) : Json(std::to_string(value));
  }
  Json result = list(formula.operands);
  result.insert(result.begin(), std::ranges::find(kOperators, formula.kind, &Operator::kind)->name);
  return result;
}

Json json(const Symbol& symbol) {
  return {{"name", symbol.name}, {"multiple_of", symbol.multiple_of}};
}

Json json(const Slot& slot) {
  Json result = {{"name", slot.name},
                 {"dtype", slot.dtype},
                 {"bits", slot.bits},
                 {"shape", list(slot.shape)},
                 {"access", kAccessNames.at(static_cast<std::size_t>(slot.access))}};
  if (slot.access == Access::Scalar) result["symbol"] = slot.symbol;
  if (!slot.may_overwrite.empty()) result["may_overwrite"] = list(slot.may_overwrite);
  return result;
}

Json json(const FloatFormat& format) {
  return {{"name", format.name},
          {"exponent_bits", format.exponent_bits},
          {"mantissa_bits", format.mantissa_bits},
          {"bias", format.bias},
          {"specials", kSpecialsNames.at(static_cast<std::size_t>(format.specials))},
          {"signed", format.is_signed}};
}

Json json(const Binding& binding) {
  return {{"slot", binding.slot}, {"written", binding.written}, {"alignment", binding.alignment}};
}

Json json(const Word& word) { return {{"value", json(word.value)}, {"word", word.word}}; }

Json json(const TensorMap& map) {
  return {{"binding", map.binding},
          {"element_bytes", map.element_bytes},
          {"shape", list(map.shape)},
          {"box", list(map.box)},
          {"swizzle_bytes", map.swizzle_bytes}};
}

Json json(const Launch& launch) {
  Json result = {{"entry", launch.entry},
                 {"threads", launch.threads},
                 {"shared_bytes", launch.shared_bytes},
                 {"grid", list(launch.grid)},
                 {"bindings", list(launch.bindings)},
                 {"words", list(launch.words)}};
  if (!launch.maps.empty()) result["maps"] = list(launch.maps);
  if (launch.starts_early) result["starts_early"] = true;
  return result;
}

Json json(const Requirement& requirement) {
  return {{"holds", json(requirement.holds)}, {"text", requirement.text}};
}

Json json(const Variant& variant) {
  return {{"requirements", list(variant.requirements)}, {"launches", list(variant.launches)}};
}

Json json(const MatrixSupport& matrix) {
  return {{"rows", matrix.rows},   {"columns", matrix.columns},
          {"depth", matrix.depth}, {"a", matrix.a},
          {"b", matrix.b},         {"total", matrix.total}};
}

Json requirements_of(const Build& build) {
  const Capabilities& target = build.plan.capabilities;
  Json features = Json::array();
  for (std::size_t i = 0; i < target.features.size(); ++i) {
    if (target.features[i]) features.push_back(name_of(static_cast<Feature>(i)));
  }
  int threads = 0;
  std::int64_t shared_bytes = 0;
  std::size_t buffers = 0;
  for (const Build* each : build.with_repacks()) {
    for (const Variant& variant : each->plan.variants) {
      for (const Launch& launch : variant.launches) {
        threads = std::max(threads, launch.threads);
        shared_bytes = std::max(shared_bytes, launch.shared_bytes);
        buffers = std::max(buffers, launch.bindings.size());
      }
    }
  }
  Json result = {{"features", features},
                 {"threads", threads},
                 {"shared_bytes", shared_bytes},
                 {"buffers", buffers}};
  if (target.has(Feature::Subgroups)) result["subgroup_size"] = target.limits.subgroup_size;
  if (target.has(Feature::CoopMat)) result["matrices"] = list(target.matrices);
  if (target.api == Api::Cuda) {
    result["architecture"] = target.architecture;
    result["architecture_specific"] = target.architecture_specific;
  }
  return result;
}

Json json(const Build& build) {
  const Plan& plan = build.plan;
  Json result = {
      {"target", build.target}, {"api", name_of(plan.capabilities.api)}, {"code", build.code}};
  if (!build.source.empty()) result["source"] = build.source;
  result["requires"] = requirements_of(build);
  result["buffer_bytes"] = plan.capabilities.limits.buffer_bytes;
  result["padding_bytes"] = plan.capabilities.padding_bytes;
  result["symbols"] = list(plan.signature.symbols);
  result["arguments"] = list(plan.signature.arguments);
  if (!build.floats.empty()) result["floats"] = list(build.floats);
  if (!build.weights.empty()) result["weights"] = list(build.weights);
  result["workspaces"] = list(plan.workspaces);
  result["variants"] = list(plan.variants);
  return result;
}

Json json(const ListedWeights& weights) {
  Json result = {{"name", weights.name},
                 {"format", weights.format},
                 {"shape", list(weights.shape)},
                 {"slot", weights.slot},
                 {"parts", weights.parts}};
  if (weights.passes_shape) result["passes_shape"] = true;
  if (!weights.repack) return result;
  result["packing"] = weights.packing;
  result["repack"] = json(*weights.repack);
  return result;
}

Json json(const ListedKernel& kernel) {
  return {{"name", kernel.name}, {"builds", list(kernel.builds)}};
}

Json json(const ListedFile& file) {
  return {{"name", file.name}, {"bytes", file.bytes}, {"checksum", file.checksum}};
}

template <typename Items>
Json list(const Items& items) {
  Json result = Json::array();
  for (const auto& item : items) result.push_back(json(item));
  return result;
}

bool holds_object(const Json& value) {
  return value.is_structured() && std::ranges::any_of(value, [](const Json& item) {
           return item.is_object() || holds_object(item);
         });
}

/// What holds no object takes one line. The library would give each number of a formula its own.
std::string layout(const Json& value, const std::string& indent) {
  if (!value.is_structured()) return value.dump(-1, ' ', false, Json::error_handler_t::replace);
  const std::string inner = indent + "  ";
  std::vector<std::string> parts;
  for (const auto& item : value.items()) {
    const std::string key = value.is_object() ? '"' + item.key() + "\": " : "";
    parts.push_back(key + layout(item.value(), inner));
  }
  const std::string body =
      holds_object(value)
          ? fmt::format("\n{}{}\n{}", inner, fmt::join(parts, ",\n" + inner), indent)
          : fmt::format("{}", fmt::join(parts, ", "));
  return value.is_object() ? '{' + body + '}' : '[' + body + ']';
}

}  // namespace

std::string write_manifest(const Manifest& manifest) {
  Json root = {{"format", kManifestFormat},
               {"version", kManifestVersion},
               {"checksum", ""},
               {"producer", kProducer},
               {"files", list(manifest.files)},
               {"kernels", list(manifest.kernels)}};
  root["checksum"] = checksum(layout(root, "") + '\n');
  return layout(root, "") + '\n';
}

}  // namespace lanewise::exporting
