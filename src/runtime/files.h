// Files that other processes may read at any moment, and that a kill never leaves half written.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace lanewise::runtime {

/// Ends the name of a file that is not yet in its place. A process that is killed may leave one.
inline constexpr std::string_view kUnfinishedEnding = ".lanewise-part";

/// zlib's CRC-32, as eight lower-case hexadecimal digits.
std::string checksum(std::string_view bytes);

// Both throw std::system_error, whose `code().message()` says why.

/// The bytes of a regular file of at most `limit` bytes.
std::string read_file(const std::filesystem::path& path, std::size_t limit);
/// Creates or replaces a file in a folder that exists. Readers see all the old bytes or all the
/// new ones. Unless it is `durable`, which is slower, a power cut may damage the file.
void write_atomically(const std::filesystem::path& path, std::string_view bytes,
                      bool durable = true);

/// Makes processes take turns on a folder: many readers, or one writer. It does nothing if the
/// folder is missing or its file system has no locks.
class FolderLock {
 public:
  FolderLock(const std::filesystem::path& folder, bool writes);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_;
};

}  // namespace lanewise::runtime
