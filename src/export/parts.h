// The steps of an export.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "runtime/bundle/manifest.h"

namespace lanewise::exporting {

/// Bytes by name.
using Files = std::map<std::string, std::string>;

/// The JavaScript runtime and its types, which the build takes from web/.
Files web_files();

/// `target` without the features that `code`, which was compiled for it, can do without.
runtime::Capabilities needs_of(const runtime::Capabilities& target, std::string_view code);

struct Launcher {
  /// The kernel's source, and then the C function that launches it.
  std::string source;
  /// Declares that function.
  std::string header;
};

/// `source` is the CUDA C++ of `plan`. The function is `<identifier>_launch`.
Launcher write_launcher(const runtime::Plan& plan, std::string_view source,
                        const std::string& identifier);

std::string write_manifest(const runtime::Manifest& manifest);

/// Makes `folder` hold this bundle in place of its own. Throws BundleError, and changes nothing, if
/// another file is in the way.
void write_folder(const std::filesystem::path& folder, const std::string& manifest,
                  const Files& files);

}  // namespace lanewise::exporting
