// The host as a device: plain memory, on which the interpreter works.
#include <cstdlib>
#include <cstring>

#include "lanewise/error.h"
#include "runtime/backend.h"
#include "runtime/pool.h"

namespace lanewise::runtime {
namespace {

std::byte* data_of(const Buffer& buffer) {
  return reinterpret_cast<std::byte*>(buffer.address());  // NOLINT(performance-no-int-to-ptr)
}

class HostBuffer : public Buffer {
 public:
  using Buffer::Buffer;
  ~HostBuffer() override { std::free(data_of(*this)); }
};

class HostBackend : public Backend {
 public:
  HostBackend() { capabilities_.padding_bytes = 1; }

  const Capabilities& capabilities() const override { return capabilities_; }

  std::shared_ptr<Buffer> allocate(std::size_t bytes, Stream /*stream*/) override {
    void* memory = std::malloc(bytes == 0 ? 1 : bytes);
    if (memory == nullptr) throw allocation_error("the host", bytes);
    return std::make_shared<HostBuffer>(bytes, reinterpret_cast<std::uintptr_t>(memory));
  }

  void zero(Buffer& buffer, std::size_t offset, Stream /*stream*/) override {
    if (offset < buffer.bytes()) std::memset(data_of(buffer) + offset, 0, buffer.bytes() - offset);
  }

  void copy(Buffer& from, Buffer& to, Stream /*stream*/) override {
    download(from, {data_of(to), to.bytes()});
  }

  void upload(Buffer& buffer, std::span<const std::byte> bytes, Stream /*stream*/) override {
    std::memmove(data_of(buffer), bytes.data(), bytes.size());
  }

  void download(Buffer& buffer, std::span<std::byte> bytes) override {
    std::memmove(bytes.data(), data_of(buffer), bytes.size());
  }

  std::unique_ptr<Program> load(const Plan& /*plan*/) override {
    throw InternalError("the host runs no compiled code");
  }

  Replay prepare(std::span<const Step> /*steps*/) override {
    throw InternalError("the host's commands are not recorded");
  }

  void synchronize() override {}

 private:
  Capabilities capabilities_;
};

}  // namespace

std::vector<Listing> list_host() {
  return {{"host", DeviceClass::Software, [] { return std::make_unique<HostBackend>(); }}};
}

}  // namespace lanewise::runtime
