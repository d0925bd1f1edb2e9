// Reading a manifest. Nothing in it is trusted: each value is checked as it is taken.
#include "runtime/bundle/manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <functional>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <utility>

#include "lanewise/bundle.h"
#include "runtime/files.h"

namespace lanewise::runtime {
namespace {

using Json = nlohmann::json;

constexpr std::int64_t kLargestInt = std::numeric_limits<int>::max();
constexpr int kDeepestFormula = 500;
constexpr std::size_t kLargestMapRank = 5;
constexpr std::int64_t kMostWords = 4096;

/// A value, and the way to it for messages. It must not outlive the node that it came from.
class Node {
 public:
  explicit Node(const Json& value, const Node* parent = nullptr, std::string step = {})
      : value_(value), parent_(parent), step_(std::move(step)) {}

  const Json& json() const { return value_; }

  void require(bool holds, std::string_view expected) const {
    if (holds) return;
    std::string path;
    for (const Node* node = this; node != nullptr; node = node->parent_)
      path.insert(0, node->step_);
    throw BundleError(fmt::format("in its manifest, {:.200} must be {}", path, expected));
  }

  Node operator[](const std::string& key) const {
    static const Json absent;
    require(value_.is_object(), "an object");
    const auto found = value_.find(key);
    return Node(found != value_.end() ? *found : absent, this, parent_ ? '.' + key : key);
  }
  Node item(std::size_t position) const {
    return Node(value_[position], this, fmt::format("[{}]", position));
  }

  template <typename Read>
  auto each(Read read) const {
    require(value_.is_array(), "a list");
    std::vector<std::decay_t<std::invoke_result_t<Read, const Node&>>> results;
    results.reserve(value_.size());
    for (std::size_t i = 0; i < value_.size(); ++i) results.push_back(std::invoke(read, item(i)));
    return results;
  }
  /// For a list that may be left out.
  template <typename Read>
  auto each_if_any(Read read) const {
    return value_.is_null() ? decltype(each(read))() : each(read);
  }

  const std::string& text() const {
    require(value_.is_string(), "a string");
    return value_.get_ref<const std::string&>();
  }
  /// False if it is left out.
  bool flag() const {
    require(value_.is_boolean() || value_.is_null(), "true or false");
    return value_ == true;
  }
  std::int64_t integer(std::int64_t least, std::int64_t most = kLargestJsonInteger) const {
    const double number = value_.is_number_integer() ? value_.get<double>() : 0.5;
    if (number == 0.5 || number < static_cast<double>(least) ||
        number > static_cast<double>(most)) {
      require(false, fmt::format("an integer from {} to {}", least, most));
    }
    return value_.get<std::int64_t>();
  }
  int small(int least, std::int64_t most = kLargestInt) const {
    return static_cast<int>(integer(least, most));
  }
  int power_of_two(int most) const {
    require(std::has_single_bit(static_cast<unsigned>(small(1, most))), "a power of two");
    return small(1, most);
  }
  template <typename List>
  int position_in(const List& list) const {
    return small(0, std::ssize(list) - 1);
  }

 private:
  const Json& value_;
  const Node* parent_;
  std::string step_;
};

class PlanReader {
 public:
  Plan read(const Node& build, Capabilities capabilities) && {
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
    return std::move(plan_);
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

  std::vector<Formula> formulas(const Node& list) const {
    return list.each([&](const Node& node) { return formula(node); });
  }

  Slot slot(const Node& node, std::size_t arguments) const {
    const auto* access = std::ranges::find(kAccessNames, node["access"].text());
    node["access"].require(access != kAccessNames.end(), "a kind of access");
    Slot slot;
    slot.name = node["name"].text();
    slot.dtype = node["dtype"].text();
    slot.bits = node["bits"].power_of_two(64);
    slot.shape = formulas(node["shape"]);
    slot.access = static_cast<Access>(access - kAccessNames.begin());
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

Build read_build(const Node& node, const std::set<std::string>& files) {
  const auto file = [&](const Node& name) {
    name.require(files.contains(name.text()), "the name of a listed file");
    return name.text();
  };
  Build build;
  build.target = node["target"].text();
  Capabilities needs = read_needs(node, build);
  if (!build.unknown.empty()) return build;
  build.code = file(node["code"]);
  if (needs.api == Api::Cuda) build.source = file(node["source"]);
  build.plan = PlanReader().read(node, std::move(needs));
  return build;
}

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

Manifest parse_manifest(std::string_view text) {
  const Json json = parse_json(text);
  const Node root(json);
  if (const std::int64_t version = root["version"].integer(1); version > kManifestVersion) {
    throw BundleError(
        fmt::format("it has the newer version {}, and Lanewise {} reads up to version {}. Upgrade "
                    "Lanewise if you can",
                    version, LANEWISE_VERSION, kManifestVersion));
  }
  check_seal(root, text);
  Manifest manifest;
  manifest.files = read_files(root);
  std::set<std::string> files;
  for (const ListedFile& file : manifest.files) {
    root["files"].require(files.insert(file.name).second, "free of repeats");
  }
  std::set<std::string> names;
  manifest.kernels = root["kernels"].each([&](const Node& node) {
    ListedKernel kernel;
    kernel.name = node["name"].text();
    node["name"].require(names.insert(kernel.name).second, "unlike the other kernels' names");
    kernel.builds = node["builds"].each([&](const Node& item) { return read_build(item, files); });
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
