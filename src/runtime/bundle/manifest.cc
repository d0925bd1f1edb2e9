// Reading a manifest. Nothing in it is trusted: each value is checked as it is taken.
#include "runtime/bundle/manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "lanewise/bundle.h"
#include "runtime/bundle/node.h"
#include "runtime/files.h"

namespace lanewise::runtime {
namespace {

constexpr int kDeepestFormula = 500;
constexpr int kLargestBias = 1 << 16;
constexpr std::size_t kLargestMapRank = 5;
constexpr std::int64_t kMostWords = 4096;

class PlanReader {
 public:
  Plan read(const Node& build, Capabilities capabilities) {
    plan_.capabilities = std::move(capabilities);
    plan_.signature.symbols = build["symbols"].each([](const Node& symbol) {
      return Symbol{symbol["name"].text(), symbol["multiple_of"].integer(1)};
    });
    const std::size_t arguments = build["arguments"].json().size();
    plan_.signature.arguments =
        build["arguments"].each([&](const Node& node) { return slot(node, arguments); });
    plan_.workspaces = build["workspaces"].each([&](const Node& node) { return slot(node, 0); });
    plan_.variants = build["variants"].each([&](const Node& node) { return variant(node); });
    build["variants"].require(!plan_.variants.empty(), "a list of at least one");
    return plan_;
  }

  std::vector<Formula> formulas(const Node& list) const {
    return list.each([&](const Node& node) { return formula(node); });
  }

 private:
  Formula formula(const Node& node, int depth = 0) const {
    const Json& json = node.json();
    if (json.is_number()) return {Formula::Kind::Constant, node.integer(-kLargestJsonInteger), {}};
    if (json.is_string()) {
      const std::string_view digits = node.text();
      Formula constant;
      const auto [end, error] = std::from_chars(digits.begin(), digits.end(), constant.value);
      node.require(error == std::errc() && end == digits.end(), "an integer of 64 bits");
      return constant;
    }
    node.require(json.is_array() && json.size() >= 2, "a formula");
    node.require(depth < kDeepestFormula, "nested less deeply");
    const std::string name = node.item(0).text();
    if (name == "symbol" && json.size() == 2) {
      return {Formula::Kind::Symbol, node.item(1).position_in(plan_.signature.symbols), {}};
    }
    const auto* row = std::ranges::find(kOperators, name, &Operator::name);
    node.require(row != kOperators.end() && row->operands == json.size() - 1, "a formula");
    Formula result{row->kind, 0, {}};
    for (std::size_t i = 1; i < json.size(); ++i) {
      result.operands.push_back(formula(node.item(i), depth + 1));
    }
    return result;
  }

  Slot slot(const Node& node, std::size_t arguments) const {
    Slot slot;
    slot.name = node["name"].text();
    slot.dtype = node["dtype"].text();
    slot.bits = node["bits"].power_of_two(64);
    slot.shape = formulas(node["shape"]);
    slot.access = node["access"].one_of<Access>(kAccessNames);
    if (slot.access == Access::Scalar) {
      slot.symbol = node["symbol"].position_in(plan_.signature.symbols);
    }
    slot.may_overwrite = node["may_overwrite"].each_if_any(
        [&](const Node& input) { return input.small(0, static_cast<int>(arguments) - 1); });
    return slot;
  }

  Binding binding(const Node& node) const {
    const std::vector<Slot>& arguments = plan_.signature.arguments;
    const int slot =
        node["slot"].small(0, std::ssize(arguments) + std::ssize(plan_.workspaces) - 1);
    node["slot"].require(slot >= std::ssize(arguments) || arguments[slot].access != Access::Scalar,
                         "a tensor's position");
    return {slot, node["written"].flag(), node["alignment"].power_of_two(256)};
  }

  TensorMap map(const Node& node, const Launch& launch) const {
    TensorMap map;
    map.binding = node["binding"].position_in(launch.bindings);
    map.element_bytes = node["element_bytes"].power_of_two(8);
    map.shape = formulas(node["shape"]);
    map.box = node["box"].each([](const Node& extent) { return extent.small(1); });
    map.swizzle_bytes = node["swizzle_bytes"].small(0, 128);
    node.require(
        !map.box.empty() && map.box.size() <= kLargestMapRank && map.shape.size() == map.box.size(),
        "a map whose shape and box have one rank, from 1 to 5");
    return map;
  }

  Launch launch(const Node& node) const {
    Launch launch;
    launch.entry = node["entry"].text();
    launch.threads = node["threads"].small(1);
    launch.shared_bytes = node["shared_bytes"].small(0);
    const std::vector<Formula> grid = formulas(node["grid"]);
    node["grid"].require(grid.size() == launch.grid.size(), "three formulas");
    std::ranges::copy(grid, launch.grid.begin());
    launch.bindings = node["bindings"].each([&](const Node& item) { return binding(item); });
    launch.words = node["words"].each(
        [&](const Node& item) { return Word{formula(item["value"]), item["word"].small(0, 1)}; });
    node["words"].require(std::ssize(launch.words) <= kMostWords, "shorter");
    launch.maps = node["maps"].each_if_any([&](const Node& item) { return map(item, launch); });
    launch.starts_early = node["starts_early"].flag();
    return launch;
  }

  Variant variant(const Node& node) const {
    Variant variant;
    variant.requirements = node["requirements"].each(
        [&](const Node& item) { return Requirement{formula(item["holds"]), item["text"].text()}; });
    variant.launches = node["launches"].each([&](const Node& item) { return launch(item); });
    return variant;
  }

  Plan plan_;
};

/// The build's `unknown` names what has no meaning here.
Capabilities read_needs(const Node& node, Build& build) {
  Capabilities needs;
  const std::string api = node["api"].text();
  for (const Api known : {Api::Cuda, Api::Vulkan, Api::WebGpu}) {
    if (name_of(known) == api) needs.api = known;
  }
  if (needs.api == Api::Reference) build.unknown = fmt::format("the API \"{}\"", api);
  if (!build.unknown.empty()) return needs;
  const Node required = node["requires"];
  for (const std::string& name : required["features"].each(&Node::text)) {
    if (const std::optional<Feature> feature = feature_named(name)) {
      needs.set(*feature);
    } else {
      build.unknown = fmt::format("the feature \"{}\"", name);
    }
  }
  needs.limits.buffer_bytes = node["buffer_bytes"].integer(1);
  needs.padding_bytes = node["padding_bytes"].power_of_two(256);
  if (needs.has(Feature::Subgroups)) {
    needs.limits.subgroup_size = required["subgroup_size"].power_of_two(128);
  }
  needs.matrices = required["matrices"].each_if_any([](const Node& matrix) {
    return MatrixSupport{matrix["rows"].small(1),  matrix["columns"].small(1),
                         matrix["depth"].small(1), matrix["a"].text(),
                         matrix["b"].text(),       matrix["total"].text()};
  });
  if (needs.api == Api::Cuda) {
    needs.architecture = required["architecture"].small(1);
    needs.architecture_specific = required["architecture_specific"].flag();
  }
  return needs;
}

FloatFormat read_float(const Node& node) {
  return {.name = node["name"].text(),
          .exponent_bits = node["exponent_bits"].small(0, 16),
          .mantissa_bits = node["mantissa_bits"].small(0, 16),
          .bias = node["bias"].small(-kLargestBias, kLargestBias),
          .specials = node["specials"].one_of<Specials>(kSpecialsNames),
          .is_signed = node["signed"].flag()};
}

class BuildReader {
 public:
  BuildReader(const Node& root, const std::vector<ListedFile>& files)
      : producer_(root["producer"].text()) {
    for (const ListedFile& file : files) {
      root["files"].require(files_.insert(file.name).second, "free of repeats");
    }
  }

  Build read(const Node& node, bool repacks = false) const {
    Build build;
    build.target = node["target"].text();
    Capabilities needs = read_needs(node, build);
    if (!build.unknown.empty()) return build;
    build.code = file(node["code"]);
    if (needs.api == Api::Cuda) build.source = file(node["source"]);
    PlanReader reader;
    build.plan = reader.read(node, std::move(needs));
    build.floats = node["floats"].each_if_any(read_float);
    std::size_t end = 0;
    build.weights = node["weights"].each_if_any([&](const Node& item) {
      ListedWeights weights = read_weights(item, reader, end);
      end = weights.slot + weights.slots();
      item.require(are_all(build, weights.slot, end, Access::Read), "among the inputs");
      if (item["repack"].json().is_null()) return weights;
      item.require(!repacks, "in a checkpoint's own order");
      read_repack(item, build, weights);
      return weights;
    });
    return build;
  }

 private:
  static bool are_all(const Build& build, std::size_t first, std::size_t end, Access access) {
    const std::span slots(build.plan.signature.arguments);
    return end <= slots.size() &&
           std::ranges::all_of(slots.subspan(first, end - first),
                               [&](const Slot& slot) { return slot.access == access; });
  }

  static ListedWeights read_weights(const Node& node, const PlanReader& reader, std::size_t first) {
    ListedWeights weights;
    weights.name = node["name"].text();
    weights.format = node["format"].text();
    weights.shape = reader.formulas(node["shape"]);
    weights.slot = node["slot"].small(static_cast<int>(first));
    weights.parts = node["parts"].each(&Node::text);
    node["parts"].require(!weights.parts.empty(), "a list of at least one");
    weights.passes_shape = node["passes_shape"].flag();
    return weights;
  }

  void read_repack(const Node& node, const Build& user, ListedWeights& weights) const {
    // Another release may mean another order by the same word.
    weights.packing = node["packing"].text();
    node["packing"].require(!weights.packing.empty(), "a name");
    if (producer_ != kProducer) weights.packing += " of " + producer_;
    const Build repack = read(node["repack"], /*repacks=*/true);
    const std::size_t inputs = repack.weights.size() == 1 ? repack.weights[0].slots() : 0;
    const std::size_t all = repack.plan.signature.arguments.size();
    node["repack"].require(inputs > 0 && all == inputs + weights.parts.size() &&
                               are_all(repack, inputs, all, Access::Write) &&
                               repack.plan.capabilities.api == user.plan.capabilities.api,
                           "a build that takes weights and writes the parts");
    weights.repack = std::make_shared<const Build>(repack);
  }

  std::string file(const Node& name) const {
    name.require(files_.contains(name.text()), "the name of a listed file");
    return name.text();
  }

  std::string producer_;
  std::set<std::string> files_;
};

std::vector<ListedFile> read_files(const Node& root) {
  return root["files"].each([](const Node& node) {
    const auto plain = [](const Node& name) {
      constexpr std::string_view kAllowed =
          "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
      const std::string& text = name.text();
      name.require(!text.empty() && text[0] != '.' && text != kManifestName &&
                       text.find_first_not_of(kAllowed) == std::string::npos,
                   "letters, digits, '_', '-' and '.'");
      return text;
    };
    return ListedFile{plain(node["name"]), static_cast<std::size_t>(node["bytes"].integer(0)),
                      plain(node["checksum"])};
  });
}

Json parse_json(std::string_view text) {
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded()) throw BundleError("its manifest is cut short, or is not JSON");
  if (!json.is_object() || json["format"] != std::string(kManifestFormat)) {
    throw BundleError(fmt::format("its {} is some other program's", kManifestName));
  }
  return json;
}

void check_seal(const Node& root, std::string_view text) {
  const std::string claimed = root["checksum"].text();
  std::string rest(text);
  if (const std::size_t at = rest.find(claimed); at != std::string::npos) {
    rest.erase(at, claimed.size());
  }
  if (checksum(rest) != claimed) throw BundleError("its manifest was edited or damaged");
}

}  // namespace

std::string staged_name(const ListedFile& file) {
  return fmt::format(".{}.{}{}", file.name, file.checksum, kUnfinishedEnding);
}

std::vector<const Build*> Build::with_repacks() const {
  std::vector<const Build*> builds = {this};
  for (const ListedWeights& parameter : weights) {
    if (parameter.repack) builds.push_back(parameter.repack.get());
  }
  return builds;
}

Manifest parse_manifest(std::string_view text) {
  const Json json = parse_json(text);
  const Node root(json);
  const std::int64_t version = root["version"].integer(1);
  if (version > kManifestVersion) throw NewerBundle(version);
  check_seal(root, text);
  Manifest manifest;
  manifest.files = read_files(root);
  const BuildReader reader(root, manifest.files);
  std::set<std::string> names;
  manifest.kernels = root["kernels"].each([&](const Node& node) {
    ListedKernel kernel;
    kernel.name = node["name"].text();
    node["name"].require(names.insert(kernel.name).second, "unlike the other kernels' names");
    kernel.builds = node["builds"].each([&](const Node& item) { return reader.read(item); });
    node["builds"].require(!kernel.builds.empty(), "a list of at least one");
    return kernel;
  });
  root["kernels"].require(!names.empty(), "a list of at least one");
  return manifest;
}

std::vector<ListedFile> parse_files(std::string_view text) {
  const Json json = parse_json(text);
  const Node root(json);
  check_seal(root, text);
  return read_files(root);
}

}  // namespace lanewise::runtime
