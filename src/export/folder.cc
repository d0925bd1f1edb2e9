// Replacing a bundle in place, among other files, by renames alone.
//
// The files are written under their staged names, and then the manifest is replaced: that one
// rename turns the old bundle into the new, since the loader also looks under those names. Last,
// the files take their own names and the old ones go. A kill at any point leaves a whole bundle.
#include <fmt/format.h>

#include <set>
#include <system_error>

#include "export/parts.h"
#include "lanewise/bundle.h"
#include "runtime/files.h"

namespace lanewise::exporting {
namespace {

namespace fs = std::filesystem;
using runtime::kManifestName;
using runtime::ListedFile;

/// A manifest's first member starts no later than this.
constexpr std::size_t kLatestMark = 16;

[[noreturn]] void refuse(const fs::path& folder, std::string_view file) {
  throw BundleError(
      fmt::format("Nothing was exported to \"{}\": it holds {}, which is no part of a bundle. Move "
                  "that away, or name another folder.",
                  folder.string(), file));
}

bool is_taken(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

/// The files of the bundle that is there. If its manifest is damaged, only those that would not
/// change are known to be its.
std::set<std::string> replaceable_in(const fs::path& folder, const Files& files) {
  if (!is_taken(folder / kManifestName)) return {};
  const std::string text = runtime::read_file(folder / kManifestName, runtime::kLargestManifest);
  std::set<std::string> names;
  try {
    for (const ListedFile& file : runtime::parse_files(text)) names.insert(file.name);
  } catch (const BundleError&) {
    const std::string mark = fmt::format(R"("format": "{}")", runtime::kManifestFormat);
    if (text.find(mark) > kLatestMark) refuse(folder, kManifestName);
    for (const auto& [name, bytes] : files) {
      std::error_code missing;
      const bool may_be_same = fs::file_size(folder / name, missing) == bytes.size();
      if (may_be_same && runtime::read_file(folder / name, bytes.size()) == bytes)
        names.insert(name);
    }
  }
  return names;
}

void check_room(const fs::path& folder, const Files& files, const std::set<std::string>& old) {
  for (const auto& [name, bytes] : files) {
    const fs::path path = folder / name;
    if (!is_taken(path) || (old.contains(name) && !fs::is_directory(path))) continue;
    refuse(folder, name);
  }
}

void remove_unfinished(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.') && name.ends_with(runtime::kUnfinishedEnding)) fs::remove(entry);
  }
}

void replace(const fs::path& folder, const std::string& manifest, const Files& files) {
  const std::set<std::string> old = replaceable_in(folder, files);
  check_room(folder, files, old);
  const std::vector<ListedFile> listed = runtime::parse_files(manifest);
  std::vector<fs::path> added;
  try {
    for (const ListedFile& file : listed) {
      const fs::path staged = folder / runtime::staged_name(file);
      if (!is_taken(staged)) added.push_back(staged);
      runtime::write_atomically(staged, files.at(file.name));
    }
    runtime::write_atomically(folder / kManifestName, manifest);
  } catch (const std::system_error&) {
    std::error_code ignored;
    for (const fs::path& path : added) fs::remove(path, ignored);
    throw;
  }
  for (const std::string& name : old) {
    if (!files.contains(name) && !fs::is_directory(folder / name)) fs::remove(folder / name);
  }
  for (const ListedFile& file : listed) {
    fs::rename(folder / runtime::staged_name(file), folder / file.name);
  }
  remove_unfinished(folder);
}

}  // namespace

void write_folder(const fs::path& folder, const std::string& manifest, const Files& files) {
  try {
    fs::create_directories(folder);
    const runtime::FolderLock lock(folder, /*writes=*/true);
    replace(folder, manifest, files);
  } catch (const std::system_error& error) {
    throw BundleError(
        fmt::format("The export to \"{}\" failed ({}). Name a folder that can be written.",
                    folder.string(), error.code().message()));
  }
}

}  // namespace lanewise::exporting
