#include "compile/fingerprint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "blocks/decoding.h"
#include "ir/op.h"
#include "schedule/state.h"

namespace lanewise::compile {
namespace {

/// FNV-1a.
std::string digest(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

/// Writes one tensor with a line for each node. Axes go by the line of their first use, as their
/// names differ between Python and C++.
class Describer {
 public:
  explicit Describer(const schedule::TensorMap<std::string>& digests) : digests_(digests) {}

  std::string describe(const Tensor& tensor) && {
    add(tensor->name, tensor->type, tensor->shape);
    const ir::Decoding* decoding = ir::decoding_of(tensor);
    if (decoding != nullptr && !decoding->storage.empty()) {
      // How a format is decoded may change between releases.
      text_ += decoding->format + (decoding->source.defined() ? " repacked" : "");
    } else if (const auto* compute = std::get_if<ir::Compute>(&tensor->definition)) {
      add("axes", tensor->type, compute->axes);
      line_of(compute->body);
    } else if (const auto* update = std::get_if<ir::Update>(&tensor->definition)) {
      add(digests_.at(update->base), tensor->type, update->axes);
      add("index", tensor->type, update->index);
      line_of(update->value);
    } else {
      for (const Tensor& input : ir::inputs_of(tensor)) text_ += digests_.at(input);
    }
    return std::move(text_);
  }

 private:
  int add(std::string_view label, DType type, const std::vector<Expr>& parts) {
    std::vector<int> lines;
    for (const Expr& part : parts) {
      if (part.defined()) lines.push_back(line_of(part));
    }
    text_ += fmt::format("{} {} {}\n", label, type.name(), fmt::join(lines, " "));
    return count_++;
  }

  int line_of(const Expr& node) {
    if (const auto found = lines_.find(node); found != lines_.end()) return found->second;
    const ir::Variable* variable = node->variable.get();
    const int line =
        add(label_of(node), node->type,
            variable != nullptr ? std::vector{variable->start, variable->extent} : node->operands);
    return lines_[node] = line;
  }

  std::string label_of(const Expr& node) const {
    if (node->tensor.defined()) {
      const auto found = digests_.find(node->tensor);
      return found != digests_.end() ? found->second : node->tensor->name;
    }
    if (node->op == ir::Op::Reduce) {
      return std::string(name_of(static_cast<ir::Reduction>(node->immediate)));
    }
    if (node->op == ir::Op::Var && !node->variable->extent.defined()) {
      return fmt::format("{} {}", node->variable->name, node->variable->multiple_of);
    }
    return fmt::format("{} {}", ir::info_of(node->op).name, node->immediate);
  }

  const schedule::TensorMap<std::string>& digests_;
  ir::ExprMap<int> lines_;
  int count_ = 0;
  std::string text_;
};

/// Only what the user adjusted goes in, since a later release may know further features.
std::string describe(const Target& target) {
  const std::optional<Device> device = target.device();
  std::string text = device ? device->name() : target.name();
  const Target plain(target.name());
  std::multiset<std::string> features;
  for (const Target* each : {&target, &plain}) {
    for (const std::string& feature : each->features()) features.insert(feature);
  }
  for (const std::string& feature : features) {
    if (features.count(feature) == 1) text += ' ' + feature;
  }
  const Target::Limits usual = plain.limits();
  for (const auto& [name, limit] : target.limits()) {
    if (limit != usual.at(name)) text += fmt::format(" {}={}", name, limit);
  }
  return text;
}

}  // namespace

std::string fingerprint(const Schedule& schedule, const Interface& interface,
                        const Target& target) {
  schedule::TensorMap<std::string> digests;
  for (const Tensor& tensor : ir::in_dependency_order(interface.outputs)) {
    digests.emplace(tensor, digest(Describer(digests).describe(tensor)));
  }
  std::set<std::string> outputs;
  for (const Tensor& output : interface.outputs) outputs.insert(digests.at(output));
  const bool has_steps = !std::ranges::all_of(schedule.state().stages(), &schedule::Stage::is_free);
  return digest(fmt::format("{}\n{}\n{}", fmt::join(outputs, " "), describe(target),
                            has_steps ? schedule.str() : ""));
}

}  // namespace lanewise::compile
