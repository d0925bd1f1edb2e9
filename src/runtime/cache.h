// What Lanewise keeps on disk between processes.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace lanewise::runtime {

/// LANEWISE_CACHE_DIR, or else `lanewise` in the user's cache folder. It may not exist yet, and
/// there is none for a user with no home. `cached` touches only `code` in it.
std::optional<std::filesystem::path> cache_folder();

/// What `make` gave for this key in any process, or else what it gives now. The key holds all that
/// the result depends on. An entry that is damaged or cannot be written only costs time.
std::string cached(std::string_view key, const std::function<std::string()>& make);

}  // namespace lanewise::runtime
