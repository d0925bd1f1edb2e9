// The registry of devices. Each driver is loaded, and each device opened, when it is first needed.
#include "lanewise/device.h"

#include <fmt/format.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <span>
#include <thread>
#include <utility>

#include "lanewise/error.h"
#include "runtime/backend.h"
#include "runtime/recorder.h"

namespace lanewise {
namespace runtime {
namespace {

constexpr std::array kBestFirst = {DeviceClass::Discrete, DeviceClass::Integrated,
                                   DeviceClass::Other, DeviceClass::Software};

std::atomic<bool> any_opened = false;
std::atomic<bool> exited = false;
std::atomic<bool> forked = false;

void refuse_if_drivers_are_gone() {
  if (forked) {
    throw DeviceError(
        "GPU drivers do not survive a fork, and this process's parent had loaded one. Start "
        "processes by \"spawn\", or fork before the first use of a device.");
  }
  if (exited) throw DeviceError("The process is ending, and its devices are closed.");
}

/// A driver that is torn down while its threads still run commands crashes the process.
void close_devices() {
  if (!any_opened || drivers_are_gone()) return;
  // The drivers' thread-local objects in the exiting thread are already destroyed.
  std::thread([] {
    try {
      synchronize();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): nobody is left to tell.
    }
  }).join();
  exited = true;
}

/// An exit handler can be too late: LLVM and the validation layer create static objects as they
/// work, which die before handlers that were registered earlier. Thread-local ones die before all.
struct MainThreadWatch {
  ~MainThreadWatch() {
    if (gettid() == getpid()) close_devices();
  }
};

[[maybe_unused]] const bool is_watching = [] {
  thread_local const MainThreadWatch watch;
  return true;
}();

}  // namespace

bool drivers_are_gone() { return exited || forked; }

class Adapter {
 public:
  Adapter(Api api, int index, Listing listing)
      : api(api), index(index), listing(std::move(listing)) {}

  Backend& open() {
    if (api != Api::Reference) refuse_if_drivers_are_gone();
    if (Backend* backend = opened()) return *backend;
    const std::lock_guard lock(mutex_);
    if (opened() == nullptr) {
      backend_ = listing.open().release();
      if (api != Api::Reference) {
        any_opened = true;
        std::atexit(close_devices);  // In case MainThreadWatch is on another thread.
      }
    }
    return *opened();
  }

  Backend* opened() const { return backend_; }

  const Api api;
  const int index;
  const Listing listing;

 private:
  std::mutex mutex_;
  std::atomic<Backend*> backend_ = nullptr;
};

namespace {

/// One API and its devices, the best first.
class Kind {
 public:
  Kind(Api api, std::vector<Listing> (*list)()) : api_(api), list_(list) {}

  Api api() const { return api_; }
  bool is_loaded() const { return loaded_; }

  std::deque<Adapter>& adapters() {
    load();
    return adapters_;
  }

  const std::string& why_missing() {
    load();
    return why_missing_;
  }

 private:
  void load() {
    if (loaded_) return;
    if (api_ != Api::Reference) refuse_if_drivers_are_gone();
    const std::lock_guard lock(mutex_);
    if (loaded_) return;
    try {
      const std::vector<Listing> listings = list_();
      for (const DeviceClass wanted : kBestFirst) {
        for (const Listing& listing : listings) {
          if (listing.device_class != wanted) continue;
          adapters_.emplace_back(api_, static_cast<int>(adapters_.size()), listing);
        }
      }
      if (api_ != Api::Reference) pthread_atfork(nullptr, nullptr, [] { forked = true; });
    } catch (const DeviceError& error) {
      why_missing_ = error.what();
    }
    loaded_ = true;
  }

  Api api_;
  std::vector<Listing> (*list_)();
  std::mutex mutex_;
  std::atomic<bool> loaded_ = false;
  std::deque<Adapter> adapters_;
  std::string why_missing_;
};

/// In order of preference, the host last. Never destroyed, as arrays may outlive any static object.
std::array<Kind, 4>& kinds() {
  static auto* const kinds = new std::array<Kind, 4>{{{Api::Cuda, list_cuda},
                                                      {Api::Vulkan, list_vulkan},
                                                      {Api::WebGpu, list_webgpu},
                                                      {Api::Reference, list_host}}};
  return *kinds;
}

std::span<Kind> gpu_kinds() { return std::span(kinds()).first(kinds().size() - 1); }

ArgumentError unknown_device(std::string_view name) {
  return ArgumentError(
      fmt::format("There is no device \"{}\". Name \"cuda\", \"vulkan\", \"webgpu\" or "
                  "\"reference\", alone or with a number, as in \"cuda:1\".",
                  name));
}

Kind& kind_named(std::string_view name) {
  for (Kind& kind : kinds()) {
    if (name_of(kind.api()) == name) return kind;
  }
  throw unknown_device(name);
}

Adapter& adapter_named(std::string_view name) {
  const std::size_t colon = name.find(':');
  std::size_t index = 0;
  if (colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const std::from_chars_result parsed = std::from_chars(name.data() + colon + 1, end, index);
    if (parsed.ec != std::errc() || parsed.ptr != end) throw unknown_device(name);
  }
  Kind& kind = kind_named(name.substr(0, colon));
  std::deque<Adapter>& adapters = kind.adapters();
  if (adapters.empty()) {
    throw DeviceError(
        fmt::format("There is no {} device: {}", name_of(kind.api()), kind.why_missing()));
  }
  if (index >= adapters.size()) {
    throw DeviceError(fmt::format("There is no device {}. The last of its kind here is {}.", name,
                                  Device(adapters.back()).label()));
  }
  return adapters[index];
}

}  // namespace
}  // namespace runtime

using runtime::Adapter;
using runtime::DeviceClass;
using runtime::Kind;

Device::Device(std::string_view name) : Device(runtime::adapter_named(name)) {}

Device Device::host() { return Device(runtime::kinds().back().adapters().front()); }

Device Device::best() {
  Adapter* best = nullptr;
  for (Kind& kind : runtime::gpu_kinds()) {
    for (Adapter& adapter : kind.adapters()) {
      if (adapter.listing.device_class == DeviceClass::Discrete) return Device(adapter);
      if (best == nullptr || adapter.listing.device_class < best->listing.device_class) {
        best = &adapter;
      }
    }
  }
  return best != nullptr ? Device(*best) : host();
}

std::string_view Device::kind() const { return runtime::name_of(adapter_->api); }

const std::string& Device::name() const { return adapter_->listing.name; }

int Device::index() const { return adapter_->index; }

std::string Device::label() const { return fmt::format("{}:{}", kind(), index()); }

bool Device::is_host() const { return adapter_->api == runtime::Api::Reference; }

bool Device::is_software() const { return adapter_->listing.device_class == DeviceClass::Software; }

void Device::synchronize() const { backend().synchronize(); }

runtime::Backend& Device::backend() const {
  return runtime::Recorder::intercept(*this, adapter_->open());
}

std::vector<Device> devices() {
  std::vector<Device> found;
  for (const DeviceClass wanted : runtime::kBestFirst) {
    for (Kind& kind : runtime::gpu_kinds()) {
      for (Adapter& adapter : kind.adapters()) {
        if (adapter.listing.device_class == wanted) found.emplace_back(adapter);
      }
    }
  }
  return found;
}

std::vector<Device> devices(std::string_view kind) {
  std::deque<Adapter>& adapters = runtime::kind_named(kind).adapters();
  return {adapters.begin(), adapters.end()};
}

std::string why_missing(std::string_view kind) { return runtime::kind_named(kind).why_missing(); }

void synchronize() {
  runtime::Recorder::forbid("wait for a device");
  if (runtime::drivers_are_gone()) return;
  for (Kind& kind : runtime::gpu_kinds()) {
    if (!kind.is_loaded()) continue;
    for (const Adapter& adapter : kind.adapters()) {
      if (runtime::Backend* backend = adapter.opened()) backend->synchronize();
    }
  }
}

}  // namespace lanewise
