#include "ops/cache.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace lanewise::ops {
namespace {

constexpr std::size_t kKeptKernels = 256;

}  // namespace

Kernel cached(const std::string& key, const std::function<Kernel()>& make) {
  struct Entry {
    Kernel kernel;
    std::uint64_t last_use = 0;
  };
  struct Cache {
    std::mutex mutex;
    std::map<std::string, Entry> entries;
    std::uint64_t uses = 0;
  };
  // Never destroyed: at exit, the drivers may have gone first.
  static Cache& cache = *new Cache;
  std::unique_lock lock(cache.mutex);
  auto found = cache.entries.find(key);
  if (found == cache.entries.end()) {
    lock.unlock();
    const Kernel kernel = make();
    lock.lock();
    if (cache.entries.size() >= kKeptKernels) {
      cache.entries.erase(std::ranges::min_element(
          cache.entries, {}, [](const auto& entry) { return entry.second.last_use; }));
    }
    found = cache.entries.emplace(key, Entry{kernel}).first;
  }
  found->second.last_use = ++cache.uses;
  return found->second.kernel;
}

}  // namespace lanewise::ops
