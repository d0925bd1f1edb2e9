// An entry is a checksum of its rest, the key's length, the whole key, and the value. So a file's
// name need only spread the keys: two that share one replace each other.
#include "runtime/cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <system_error>
#include <tuple>
#include <vector>

#include "lanewise/error.h"
#include "runtime/files.h"

namespace lanewise::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t kDefaultMegabytes = 256;
/// Entries lie in a folder for their first digit, so that a new one has few others to weigh.
constexpr std::size_t kShelves = 16;
constexpr std::string_view kEntryEnding = ".lanewise-code";

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// It may not exist yet, and there is none for a user with no home.
std::optional<fs::path> cache_folder() {
  if (fs::path named = variable("LANEWISE_CACHE_DIR"); !named.empty()) return named;
  if (const fs::path all = variable("XDG_CACHE_HOME"); all.is_absolute()) return all / "lanewise";
  if (const fs::path home = variable("HOME"); home.is_absolute()) return home / ".cache/lanewise";
  return std::nullopt;
}

std::size_t capacity() {
  const std::string_view text = variable("LANEWISE_CACHE_MB");
  std::uint32_t megabytes = kDefaultMegabytes;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  if (!text.empty() && (error != std::errc() || end != text.end())) {
    throw ArgumentError(fmt::format(
        "LANEWISE_CACHE_MB is \"{}\". Set it to a whole number of megabytes, or to 0 for no cache.",
        text));
  }
  return std::size_t{megabytes} << 20;
}

std::optional<std::string> find(const fs::path& path, std::string_view heading, std::size_t limit) {
  std::string entry;
  try {
    entry = read_file(path, limit);
  } catch (const std::system_error&) {
    return std::nullopt;
  }
  const std::string_view rest = std::string_view(entry).substr(entry.find('\n') + 1);
  if (!rest.starts_with(heading) || !entry.starts_with(checksum(rest))) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return std::string(rest.substr(heading.size()));
}

/// Drops the entries that were used longest ago, and what killed processes left, until the rest
/// fit. Other processes may be doing the same.
void trim(const fs::path& folder, std::size_t limit) {
  std::vector<std::tuple<fs::file_time_type, std::size_t, fs::path>> files;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    const std::string name = file.path().filename();
    if (!name.ends_with(kEntryEnding) && !name.ends_with(kUnfinishedEnding)) continue;
    std::error_code gone;
    const std::size_t bytes = file.file_size(gone);
    if (!gone) files.emplace_back(file.last_write_time(gone), bytes, file.path());
  }
  std::ranges::sort(files, std::greater());
  std::size_t total = 0;
  for (const auto& [time, bytes, path] : files) {
    total += bytes;
    if (total > limit) fs::remove(path);
  }
}

}  // namespace

std::string cached(std::string_view key, const std::function<std::string()>& make) {
  const std::size_t limit = capacity() / kShelves;
  const std::optional<fs::path> root = cache_folder();
  if (limit == 0 || !root) return make();
  const std::string name = fmt::format("{}-{:x}{}", checksum(key), key.size(), kEntryEnding);
  const fs::path folder = *root / "code" / name.substr(0, 1);
  const fs::path path = folder / name;
  const std::string heading = fmt::format("{}\n{}", key.size(), key);
  if (std::optional<std::string> value = find(path, heading, limit)) return std::move(*value);

  std::string value = make();
  const std::string rest = heading + value;
  if (rest.size() >= limit) return value;
  try {
    // Entries hold the user's source code, and become code that runs.
    if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
    write_atomically(path, checksum(rest) + '\n' + rest, /*durable=*/false);
    trim(folder, limit);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the value is made.
  }
  return value;
}

}  // namespace lanewise::runtime
