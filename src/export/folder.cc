// Replacing a bundle in place, among other files, by renames alone.
//
// The files are written under their staged names, and then the manifest is replaced: that one
// rename turns the old bundle into the new, since the loader also looks under those names. Last,
// the files take their own names. Old files that have no successor take staged names beforehand,
// and go with all else that has one. A kill at any point leaves a whole bundle, and no stray file.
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

/// A manifest's first member starts no later than this, and ends within that.
constexpr std::size_t kLatestMark = 16;
constexpr std::size_t kManifestStart = 64;

bool is_taken(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

struct OldBundle {
  /// None if its manifest is damaged.
  std::vector<ListedFile> listed;
  /// The files that may be overwritten.
  std::set<std::string> names;
  bool is_damaged = false;
};

/// Of a damaged bundle, the files that are known are those that its manifest still names, and
/// those that would not change.
OldBundle read_old(const fs::path& folder, const Files& files) {
  OldBundle old;
  if (!is_taken(folder / kManifestName)) return old;
  const std::string text = runtime::read_file(folder / kManifestName, runtime::kLargestManifest);
  try {
    old.listed = runtime::parse_files(text);
    for (const ListedFile& file : old.listed) old.names.insert(file.name);
  } catch (const BundleError&) {
    std::string start = text.substr(0, kManifestStart);
    std::erase(start, ' ');
    const std::string mark = fmt::format(R"("format":"{}")", runtime::kManifestFormat);
    if (start.find(mark) > kLatestMark) return old;
    old.is_damaged = true;
    for (const auto& [name, bytes] : files) {
      std::error_code missing;
      const bool may_be_same = fs::file_size(folder / name, missing) == bytes.size();
      if (text.find('"' + name + '"') != std::string::npos ||
          (may_be_same && runtime::read_file(folder / name, bytes.size()) == bytes)) {
        old.names.insert(name);
      }
    }
  }
  old.names.emplace(kManifestName);
  return old;
}

void check_room(const fs::path& folder, const Files& files, const OldBundle& old) {
  const auto check = [&](const std::string& name) {
    const fs::path path = folder / name;
    if (!is_taken(path) || (old.names.contains(name) && !fs::is_directory(path))) return;
    throw BundleError(fmt::format(
        "Nothing was exported to \"{}\": it holds {}, which {}. Move that away, or name another "
        "folder.",
        folder.string(), name,
        old.is_damaged ? "its damaged manifest does not name" : "is no part of a bundle"));
  };
  check(std::string(kManifestName));
  for (const auto& [name, bytes] : files) check(name);
}

void remove_unfinished(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.') && name.ends_with(runtime::kUnfinishedEnding)) fs::remove(entry);
  }
}

void replace(const fs::path& folder, const std::string& manifest, const Files& files) {
  const OldBundle old = read_old(folder, files);
  check_room(folder, files, old);
  const std::vector<ListedFile> listed = runtime::parse_files(manifest);
  std::vector<fs::path> added;
  std::vector<ListedFile> retired;
  try {
    for (const ListedFile& file : listed) {
      const fs::path staged = folder / runtime::staged_name(file);
      if (!is_taken(staged)) added.push_back(staged);
      runtime::write_atomically(staged, files.at(file.name));
    }
    for (const ListedFile& file : old.listed) {
      if (files.contains(file.name) || !fs::is_regular_file(folder / file.name)) continue;
      fs::rename(folder / file.name, folder / runtime::staged_name(retired.emplace_back(file)));
    }
    runtime::write_atomically(folder / kManifestName, manifest);
  } catch (const std::system_error&) {
    std::error_code ignored;
    for (const fs::path& path : added) fs::remove(path, ignored);
    for (const ListedFile& file : retired) {
      fs::rename(folder / runtime::staged_name(file), folder / file.name, ignored);
    }
    throw;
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
