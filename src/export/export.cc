// From kernels to a bundle's files.
#include "lanewise/export.h"

#include <fmt/format.h>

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

bool is_same(const std::vector<runtime::Formula>& a, const std::vector<runtime::Formula>& b) {
  return std::ranges::equal(a, b, [](const runtime::Formula& x, const runtime::Formula& y) {
    return x.kind == y.kind && x.value == y.value && is_same(x.operands, y.operands);
  });
}

bool take_same_arguments(const Kernel& a, const Kernel& b) {
  return std::ranges::equal(a.compiled().interface.signature.arguments,
                            b.compiled().interface.signature.arguments,
                            [](const Slot& x, const Slot& y) {
                              return x.dtype == y.dtype && is_same(x.shape, y.shape) &&
                                     compile::is_output(x) == compile::is_output(y);
                            });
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
    if (!take_same_arguments(kernel, builds.front())) {
      throw ArgumentError(fmt::format(
          "export: the builds of \"{}\" for {} and {} take different arguments. Give each kernel "
          "a name of its own.",
          name, builds.front().target().name(), kernel.target().name()));
    }
  }
}

class Packer {
 public:
  void add(const std::string& name, std::vector<Kernel> builds) {
    check(name, builds);
    std::ranges::stable_sort(builds, std::greater(), rank);
    // Some file systems ignore case.
    std::string lowered = name;
    for (char& c : lowered) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    const std::string identifier = identifiers_.claim(lowered);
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
    if (target.api == Api::WebGpu) files_.merge(web_files());
    if (target.api == Api::Cuda) {
      Launcher launcher = write_launcher(compiled.plan, compiled.module.source, identifier);
      build.source = stem + ".cu";
      files_[build.source] = std::move(launcher.source);
      files_.emplace(identifier + "_launch.h", std::move(launcher.header));
    }
    return build;
  }

  emit::Names identifiers_{[](std::string_view) { return false; }};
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
  const auto output = std::ranges::find_if(slots, compile::is_output);
  export_to(folder, {{output != slots.end() ? output->name : "kernel", {kernel}}});
}

}  // namespace lanewise
