#include "runtime/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

namespace lanewise::runtime {
namespace {

constexpr auto kChecksumSteps = [] {
  std::array<std::uint32_t, 256> steps{};
  for (std::uint32_t byte = 0; byte < steps.size(); ++byte) {
    std::uint32_t rest = byte;
    for (int bit = 0; bit < 8; ++bit) rest = (rest >> 1) ^ ((rest & 1) * 0xEDB88320);
    steps[byte] = rest;
  }
  return steps;
}();

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

void fail_if(bool failed, int code) {
  if (failed) throw std::system_error(code, std::generic_category());
}

void fail_if(bool failed) { fail_if(failed, errno); }

}  // namespace

std::string checksum(std::string_view bytes) {
  std::uint32_t rest = ~0U;
  for (const unsigned char byte : bytes) rest = (rest >> 8) ^ kChecksumSteps[(rest ^ byte) & 0xFF];
  return fmt::format("{:08x}", ~rest);
}

std::string read_file(const std::filesystem::path& path, std::size_t limit) {
  // Opening a pipe would wait for its writer.
  struct stat status{};
  fail_if(stat(path.c_str(), &status) != 0);
  fail_if(!S_ISREG(status.st_mode), S_ISDIR(status.st_mode) ? EISDIR : EINVAL);
  const File file(std::fopen(path.c_str(), "rbe"));
  fail_if(!file || fstat(fileno(file.get()), &status) != 0);
  fail_if(static_cast<std::size_t>(status.st_size) > limit, EFBIG);
  std::string bytes(status.st_size, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
  fail_if(std::ferror(file.get()) != 0);
  return bytes;
}

void write_atomically(const std::filesystem::path& path, std::string_view bytes, bool durable) {
  std::random_device random;
  const std::filesystem::path unfinished =
      path.parent_path() / fmt::format(".{:08x}{:08x}{}", random(), random(), kUnfinishedEnding);
  const File file(std::fopen(unfinished.c_str(), "wbxe"));
  fail_if(!file);
  if (std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
      std::fflush(file.get()) == 0 && (!durable || fsync(fileno(file.get())) == 0) &&
      std::rename(unfinished.c_str(), path.c_str()) == 0) {
    return;
  }
  const int code = errno;
  unlink(unfinished.c_str());
  fail_if(true, code);
}

FolderLock::FolderLock(const std::filesystem::path& folder, bool writes)
    : descriptor_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  while (descriptor_ >= 0 && flock(descriptor_, writes ? LOCK_EX : LOCK_SH) != 0) {
    if (errno != EINTR) break;
  }
}

FolderLock::~FolderLock() {
  if (descriptor_ < 0) return;
  flock(descriptor_, LOCK_UN);  // A child that was forked meanwhile holds the descriptor too.
  close(descriptor_);
}

}  // namespace lanewise::runtime
