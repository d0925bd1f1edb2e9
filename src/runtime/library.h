// Shared libraries that are loaded at run time: drivers, wgpu-native and NVRTC.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace lanewise::runtime {

/// Adds a folder in which to look for libraries, for the whole process.
void add_library_folder(const std::string& folder);

class Library {
 public:
  /// Opens the first of `names` that loads. It looks in the folders of LANEWISE_LIBRARY_PATH, then
  /// in the added ones, then where the system does; a name with a slash is a path. Failing that,
  /// it throws a DeviceError that ends with `advice`.
  Library(const std::vector<std::string>& names, std::string_view advice);

  /// The loaded file, and the folder that holds it.
  std::string path() const;
  std::string folder() const;

  /// Sets a function pointer. Throws DeviceError if the library lacks the symbol.
  template <typename Function>
  void load(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(address_of(symbol));
  }

 private:
  struct Close {
    void operator()(void* handle) const;
  };

  void* address_of(const char* symbol) const;

  std::unique_ptr<void, Close> handle_;
};

}  // namespace lanewise::runtime
