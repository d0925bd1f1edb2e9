// From kernels to a bundle's files.
#include "lanewise/export.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "compile/compiled.h"
#include "emit/names.h"
#include "export/parts.h"
#include "ir/stack.h"
#include "runtime/files.h"
#include "runtime/fit.h"

namespace lanewise {
namespace exporting {
namespace {

using runtime::Api;
using runtime::Capabilities;
using runtime::Slot;

/// In the order of `Api`.
constexpr auto kCodeEndings = std::to_array<std::string_view>({".cubin", ".spv", ".wgsl"});

/// Within one API, a build that asks for more is taken to be faster.
auto rank(const Kernel& kernel) {
  const Capabilities& target = kernel.target().capabilities();
  return std::tuple(-static_cast<int>(target.api), target.architecture,
                    target.architecture_specific, target.features.count(),
                    target.limits.shared_bytes, target.limits.threads);
}

/// A kernel's parameters as its callers see them, with each run-time extent as "?".
std::string describe(const compile::Interface& interface) {
  const auto one = [](const std::string& type, const std::vector<runtime::Formula>& shape) {
    std::string text = type + '[';
    for (const runtime::Formula& extent : shape) {
      text += extent.kind == runtime::Formula::Kind::Constant ? fmt::to_string(extent.value) : "?";
      if (&extent != &shape.back()) text += ", ";
    }
    return text + ']';
  };
  std::vector<std::string> parameters;
  auto weights = interface.quantized.begin();
  for (std::size_t at = 0; at < interface.signature.arguments.size();) {
    if (weights != interface.quantized.end() && weights->slot == at) {
      parameters.push_back(weights->name + (weights->repacking ? ": repacked " : ": ") +
                           one(weights->format, weights->shape));
      at += (weights++)->slots();
    } else {
      const Slot& slot = interface.signature.arguments[at++];
      parameters.push_back(slot.name + (runtime::is_written(slot) ? ": out " : ": ") +
                           one(slot.dtype, slot.shape));
    }
  }
  return fmt::format("({})", fmt::join(parameters, ", "));
}

std::vector<FloatFormat> narrow_floats_in(const runtime::Signature& signature) {
  std::vector<FloatFormat> formats;
  for (const Slot& slot : signature.arguments) {
    const DType type(slot.dtype);
    if (!type.is_float() || type.bits() > 16) continue;
    if (std::ranges::count(formats, type.format()) == 0) formats.push_back(type.format());
  }
  return formats;
}

void check(const std::string& name, const std::vector<Kernel>& builds) {
  if (builds.empty()) {
    throw ArgumentError(fmt::format("export: \"{}\" has no kernel. Give it at least one.", name));
  }
  for (const Kernel& kernel : builds) {
    if (!kernel.compiled().is_lowered()) {
      throw TargetError(fmt::format(
          "export: \"{}\" was built for the interpreter, which has no code. Build it for another "
          "target, such as \"vulkan:baseline\".",
          name));
    }
    kernel.compiled().require_programs("be exported");
    const std::string first = describe(builds.front().compiled().interface);
    if (const std::string other = describe(kernel.compiled().interface); other != first) {
      throw ArgumentError(fmt::format(
          "export: the builds of \"{}\" take different arguments, {} and {}. Give each kernel a "
          "name of its own.",
          name, first, other));
    }
  }
}

class Packer {
 public:
  void add(const std::string& name, std::vector<Kernel> builds) {
    check(name, builds);
    std::ranges::stable_sort(builds, std::greater(), rank);
    const std::string identifier = claim(name);
    runtime::ListedKernel& listed = manifest_.kernels.emplace_back();
    listed.name = name;
    for (const Kernel& kernel : builds) listed.builds.push_back(add(identifier, kernel));
  }

  void write(const std::filesystem::path& folder) && {
    for (const auto& [name, bytes] : files_) {
      manifest_.files.push_back({name, bytes.size(), runtime::checksum(bytes)});
    }
    const std::string text = write_manifest(manifest_);
    try {
      if (text.size() > runtime::kLargestManifest) throw BundleError("its manifest is over 64 MiB");
      runtime::parse_manifest(text);
    } catch (const BundleError& error) {
      throw BundleError(
          fmt::format("This bundle could not be loaded, as {}. Export fewer or simpler kernels.",
                      error.what()));
    }
    write_folder(folder, text, files_);
  }

 private:
  runtime::Build add(const std::string& identifier, const Kernel& kernel) {
    const compile::Compiled& compiled = kernel.compiled();
    const Capabilities& target = compiled.plan.capabilities;
    const std::string ending(kCodeEndings.at(static_cast<std::size_t>(target.api)));
    const std::string first =
        identifier + '.' +
        (target.api == Api::Cuda ? architecture_name(target) : std::string(name_of(target.api)));
    std::string stem = first;
    for (int i = 2; files_.contains(stem + ending); ++i) stem = fmt::format("{}-{}", first, i);

    runtime::Build build{compiled.target.name(), stem + ending, "", compiled.plan};
    files_[build.code] = compiled.executable().plan().code;
    build.plan.capabilities = needs_of(target, files_[build.code]);
    if (target.api == Api::WebGpu) files_.merge(web_files());
    if (target.api == Api::Cuda) {
      Launcher launcher = write_launcher(compiled.plan, compiled.module.source, identifier);
      build.source = stem + ".cu";
      files_[build.source] = std::move(launcher.source);
      files_[stem + ".h"] = std::move(launcher.header);
    }
    build.floats = narrow_floats_in(compiled.plan.signature);
    for (const compile::QuantizedParameter& weights : compiled.interface.quantized) {
      runtime::ListedWeights& listed = build.weights.emplace_back(
          runtime::ListedWeights{weights.name, weights.format, weights.shape, weights.slot,
                                 weights.parts, weights.passes_shape, weights.packing, nullptr});
      if (!weights.repacking) continue;
      std::string& repacker = repackers_[{identifier, build.weights.size()}];
      if (repacker.empty()) repacker = claim(identifier + " repack " + weights.name);
      listed.repack = std::make_shared<const runtime::Build>(add(repacker, weights.repacking()));
      build.plan.capabilities.features |= listed.repack->plan.capabilities.features;
    }
    return build;
  }

  /// In lower case, which is all that some file systems have.
  std::string claim(std::string name) {
    for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    return identifiers_.claim(name);
  }

  emit::Names identifiers_{[](std::string_view) { return false; }};
  /// By a kernel's identifier and which of its weights it is, so that all its builds agree.
  std::map<std::pair<std::string, std::size_t>, std::string> repackers_;
  runtime::Manifest manifest_;
  Files files_;
};

}  // namespace
}  // namespace exporting

void export_to(const std::filesystem::path& folder,
               const std::map<std::string, std::vector<Kernel>>& kernels) {
  if (kernels.empty()) throw ArgumentError("export: there are no kernels. Give at least one.");
  ir::on_large_stack([&] {
    exporting::Packer packer;
    for (const auto& [name, builds] : kernels) packer.add(name, builds);
    std::move(packer).write(folder);
  });
}

void export_to(const std::filesystem::path& folder, const Kernel& kernel) {
  const std::vector<runtime::Slot>& slots = kernel.compiled().interface.signature.arguments;
  const auto output = std::ranges::find_if(slots, runtime::is_written);
  export_to(folder, {{output != slots.end() ? output->name : "kernel", {kernel}}});
}

}  // namespace lanewise
