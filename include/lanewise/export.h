#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "lanewise/bundle.h"
#include "lanewise/kernel.h"

namespace lanewise {

/// Writes a bundle of named kernels, each built for one or more targets. It replaces the bundle
/// that `folder` holds, all at once, and throws BundleError rather than touch any other file.
void export_to(const std::filesystem::path& folder,
               const std::map<std::string, std::vector<Kernel>>& kernels);
/// A bundle of one kernel, under the name of its first output.
void export_to(const std::filesystem::path& folder, const Kernel& kernel);

}  // namespace lanewise
