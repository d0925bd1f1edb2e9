// From a folder to kernels: check every file, then find a device and a build that suit each other.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <system_error>

#include "lanewise/bundle.h"
#include "runtime/bundle/loaded.h"
#include "runtime/bundle/manifest.h"
#include "runtime/files.h"
#include "runtime/fit.h"

namespace lanewise {
namespace runtime {
namespace {

namespace fs = std::filesystem;

/// The first bytes of code, in the order of `Api`.
constexpr auto kSignatures = std::to_array<std::string_view>({"\177ELF", "\x03\x02\x23\x07", ""});

std::string read_listed(const fs::path& folder, const ListedFile& file) {
  std::string problem = "was edited or damaged";
  // An export that was killed may have left the file under its staged name.
  for (const std::string& name : {staged_name(file), file.name}) {
    try {
      std::string bytes = read_file(folder / name, file.bytes);
      if (bytes.size() == file.bytes && checksum(bytes) == file.checksum) return bytes;
      if (bytes.size() < file.bytes) {
        problem = fmt::format("is cut short, to {} of {} bytes", bytes.size(), file.bytes);
      }
    } catch (const std::system_error& error) {
      if (name == file.name && error.code() != std::errc::file_too_large) {
        problem = fmt::format("cannot be read ({})", error.code().message());
      }
    }
  }
  throw BundleError(fmt::format("its file {} {}", file.name, problem));
}

/// Drivers trust their input, so at least it should be of their kind.
void check_code(const Build& build, const std::string& code) {
  const Api api = build.plan.capabilities.api;
  bool fits = code.starts_with(kSignatures.at(static_cast<std::size_t>(api)));
  for (const Variant& variant : build.plan.variants) {
    for (const Launch& launch : variant.launches) {
      fits = fits && code.find(launch.entry) != std::string::npos;
    }
  }
  if (!fits)
    throw BundleError(fmt::format("{} is not the code that its manifest says", build.code));
}

class Bundle {
 public:
  explicit Bundle(const fs::path& folder) : folder_(folder.string()) {
    const FolderLock lock(folder, /*writes=*/false);
    try {
      manifest_ = parse_manifest(read_file(folder / kManifestName, kLargestManifest));
      for (const ListedFile& file : manifest_.files) files_[file.name] = read_listed(folder, file);
      for (const ListedKernel& kernel : manifest_.kernels) {
        for (const Build& build : kernel.builds) {
          if (!build.unknown.empty()) continue;
          for (const Build* each : build.with_repacks()) check_code(*each, files_.at(each->code));
        }
      }
    } catch (const std::system_error& error) {
      throw BundleError(
          fmt::format("There is no bundle in \"{}\": its {} cannot be read ({}). Name a folder "
                      "that a kernel was exported to.",
                      folder_, kManifestName, error.code().message()));
    } catch (const NewerBundle& newer) {
      throw BundleError(
          fmt::format("The bundle in \"{}\" has the newer version {}, and Lanewise {} reads up to "
                      "version {}. Upgrade Lanewise, or export it again with this release.",
                      folder_, newer.version, LANEWISE_VERSION, kManifestVersion));
    } catch (const BundleError& error) {
      throw BundleError(fmt::format(
          "The bundle in \"{}\" cannot be loaded: {}. Export it again, or restore a sound copy.",
          folder_, error.what()));
    }
  }

  std::span<const ListedKernel> kernels() const { return manifest_.kernels; }

  const ListedKernel& find(const std::optional<std::string>& name) const {
    std::vector<std::string> names;
    for (const ListedKernel& kernel : kernels()) {
      if (name ? kernel.name == *name : kernels().size() == 1) return kernel;
      names.push_back(fmt::format("{:?}", kernel.name));
    }
    throw ArgumentError(fmt::format("The bundle in \"{}\" holds {}{}. Name one of those.", folder_,
                                    fmt::join(names, ", "),
                                    name ? fmt::format(", and no {:?}", *name) : ""));
  }

  /// One for each of `wanted`, all on the first device that can run them.
  std::vector<LoadedKernel> load(std::span<const ListedKernel> wanted,
                                 std::optional<Device> device) {
    if (device && device->is_host()) {
      throw TargetError("The interpreter cannot run a bundle, which holds code. Name a GPU's API.");
    }
    const ListedKernel& first = wanted.front();
    for (const Device candidate : device ? std::vector{*device} : devices_for(first)) {
      std::vector<LoadedKernel> loaded;
      for (const ListedKernel& kernel : wanted) {
        const Build* build = choose(kernel, candidate);
        if (build == nullptr) break;
        loaded.emplace_back(load(*build, candidate));
      }
      if (loaded.size() == wanted.size()) return loaded;
    }
    const std::string message = fmt::format("The bundle in \"{}\" cannot run here.\n{}", folder_,
                                            fmt::join(refusals_, "\n"));
    if (!found_device_ && !device) throw DeviceError(message);
    throw TargetError(message);
  }

 private:
  /// The best first. Drivers are slow to load, so those of other APIs stay closed.
  std::vector<Device> devices_for(const ListedKernel& kernel) {
    std::vector<Device> found;
    for (const Api api : {Api::Cuda, Api::Vulkan, Api::WebGpu}) {
      const auto is_for_api = [&](const Build& build) {
        return build.plan.capabilities.api == api;
      };
      if (std::ranges::none_of(kernel.builds, is_for_api)) continue;
      const std::string_view kind = name_of(api);
      std::ranges::copy(devices(kind), std::back_inserter(found));
      if (devices(kind).empty()) {
        refusals_.push_back(fmt::format("There is no {} device: {}", kind, why_missing(kind)));
      }
    }
    found_device_ = !found.empty();
    if (!found_device_) note_unknown(kernel);
    std::ranges::stable_partition(found, [](Device device) { return !device.is_software(); });
    return found;
  }

  const Build* choose(const ListedKernel& kernel, Device device) {
    std::vector<std::string_view> targets;
    const std::size_t refused = refusals_.size();
    for (const Build& build : kernel.builds) {
      targets.push_back(build.target);
      if (!build.unknown.empty() || name_of(build.plan.capabilities.api) != device.kind()) continue;
      try {
        for (const Build* each : build.with_repacks()) check_fit(each->plan, device);
        return &build;
      } catch (const Error& error) {
        refusals_.push_back(fmt::format("{} for {}: {}", kernel.name, build.target, error.what()));
      }
    }
    note_unknown(kernel);
    if (refusals_.size() == refused) {
      refusals_.push_back(fmt::format("{} was built for {}. Export it for {} too.", kernel.name,
                                      fmt::join(targets, ", "), device.kind()));
    }
    return nullptr;
  }

  void note_unknown(const ListedKernel& kernel) {
    for (const Build& build : kernel.builds) {
      if (build.unknown.empty()) continue;
      refusals_.push_back(
          fmt::format("{} for {} needs {}, which Lanewise {} does not know. Upgrade Lanewise.",
                      kernel.name, build.target, build.unknown, LANEWISE_VERSION));
    }
  }

  std::shared_ptr<const Loaded> load(const Build& build, Device device) const {
    Plan plan = build.plan;
    plan.code = files_.at(build.code);
    Loaded loaded{build.target,
                  device,
                  build.source.empty() ? "" : files_.at(build.source),
                  std::make_shared<const Executable>(std::move(plan), device),
                  build.weights,
                  build.floats};
    for (const ListedWeights& weights : build.weights) {
      loaded.repacks.push_back(weights.repack ? load(*weights.repack, device) : nullptr);
    }
    return std::make_shared<const Loaded>(std::move(loaded));
  }

  std::string folder_;
  Manifest manifest_;
  std::map<std::string, std::string> files_;
  std::vector<std::string> refusals_;
  bool found_device_ = false;
};

}  // namespace
}  // namespace runtime

LoadedKernel load(const std::filesystem::path& folder, const std::optional<std::string>& name,
                  std::optional<Device> device) {
  runtime::Bundle bundle(folder);
  return bundle.load({&bundle.find(name), 1}, device).front();
}

std::map<std::string, LoadedKernel> load_all(const std::filesystem::path& folder,
                                             std::optional<Device> device) {
  runtime::Bundle bundle(folder);
  const std::vector<LoadedKernel> loaded = bundle.load(bundle.kernels(), device);
  std::map<std::string, LoadedKernel> kernels;
  for (std::size_t i = 0; i < loaded.size(); ++i) {
    kernels.emplace(bundle.kernels()[i].name, loaded[i]);
  }
  return kernels;
}

}  // namespace lanewise
