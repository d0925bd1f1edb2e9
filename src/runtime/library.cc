#include "runtime/library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <sstream>

#include "lanewise/error.h"

namespace lanewise::runtime {
namespace {

struct AddedFolders {
  std::mutex mutex;
  std::vector<std::string> folders;
};

AddedFolders& added_folders() {
  static AddedFolders added;
  return added;
}

std::vector<std::string> search_folders() {
  std::vector<std::string> folders;
  if (const char* variable = std::getenv("LANEWISE_LIBRARY_PATH")) {
    std::istringstream list(variable);
    for (std::string folder; std::getline(list, folder, ':');) {
      if (!folder.empty()) folders.push_back(folder);
    }
  }
  AddedFolders& added = added_folders();
  const std::lock_guard lock(added.mutex);
  folders.insert(folders.end(), added.folders.begin(), added.folders.end());
  return folders;
}

std::vector<std::string> candidates(const std::vector<std::string>& names) {
  std::vector<std::string> paths;
  for (const std::string& folder : search_folders()) {
    for (const std::string& name : names) {
      if (name.find('/') == std::string::npos) paths.push_back(fmt::format("{}/{}", folder, name));
    }
  }
  paths.insert(paths.end(), names.begin(), names.end());
  return paths;
}

}  // namespace

void add_library_folder(const std::string& folder) {
  AddedFolders& added = added_folders();
  const std::lock_guard lock(added.mutex);
  if (std::ranges::count(added.folders, folder) == 0) added.folders.push_back(folder);
}

Library::Library(const std::vector<std::string>& names, std::string_view advice) {
  std::string reason;
  for (const std::string& path : candidates(names)) {
    // Drivers start threads and register exit handlers, so their code must stay mapped.
    handle_.reset(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE));
    if (handle_) return;
    const std::string error = dlerror();
    // A file that is there and does not load says more than one that is absent.
    if (reason.empty() && !error.starts_with(path + ": cannot open")) reason = error;
  }
  if (reason.empty()) throw DeviceError(fmt::format("{} was not found. {}", names.at(0), advice));
  throw DeviceError(fmt::format("{} does not load ({}). {}", names.at(0), reason, advice));
}

void Library::Close::operator()(void* handle) const { dlclose(handle); }

std::string Library::path() const {
  link_map* map = nullptr;
  dlinfo(handle_.get(), RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return map->l_name;
}

std::string Library::folder() const {
  const std::string file = path();
  return file.substr(0, file.rfind('/'));
}

void* Library::address_of(const char* symbol) const {
  if (void* address = dlsym(handle_.get(), symbol)) return address;
  throw DeviceError(fmt::format("{} has no {}. Install a newer version.", path(), symbol));
}

}  // namespace lanewise::runtime
