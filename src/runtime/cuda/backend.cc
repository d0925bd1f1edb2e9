// CUDA's devices behind the Backend interface.
//
// Freeing memory and unloading code both wait for the device, which a stream capture forbids. So
// no destructor does either: blocks and modules are set aside, and go when the device is idle.
#include "runtime/backend.h"

#include <array>
#include <mutex>
#include <utility>

#include "lanewise/error.h"
#include "runtime/cuda/command.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/graph.h"
#include "runtime/cuda/tensor_map.h"
#include "runtime/pool.h"
#include "runtime/recorder.h"

namespace lanewise::runtime {
namespace cuda {
namespace {

/// A kernel must opt in to more than this.
constexpr std::int64_t kDefaultSharedBytes = 48 << 10;
/// From here on, an architecture has features of its own ("sm_90a").
constexpr int kFirstSpecificArchitecture = 90;

Capabilities capabilities_of(const Driver& cu, CUdevice device) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    cu.check(cu.cuDeviceGetAttribute(&value, which, device), "describe the device");
    return value;
  };
  const int architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                           attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  Capabilities result = cuda_capabilities(architecture, architecture >= kFirstSpecificArchitecture);
  result.limits.shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  result.limits.processors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  return result;
}

class CudaBackend : public Backend {
 public:
  CudaBackend(const Driver& driver, CUdevice device, std::string name)
      : cu_(driver),
        context_(driver, device),
        name_(std::move(name)),
        capabilities_(capabilities_of(driver, device)) {}

  const Capabilities& capabilities() const override { return capabilities_; }

  std::shared_ptr<Buffer> allocate(std::size_t bytes, Stream stream) override {
    const CurrentContext current(context_);
    CUstream handle = handle_of(stream);
    const bool captured = capturing_graph(cu_, handle) != nullptr;
    const std::size_t capacity = Pool::capacity_for(bytes);
    // A block from another stream would make this one wait, and a graph cannot wait at all.
    std::unique_ptr<Block> block = pool_.take(capacity, [&](const Block& idle) {
      const auto& candidate = static_cast<const DeviceBlock&>(idle);
      return !candidate.stream || (!captured && *candidate.stream == handle);
    });
    if (!block && (captured || !pool_.is_overfull())) block = new_block(capacity);
    if (!block && !captured) {
      wait_and_free(pool_.drain());
      block = new_block(capacity);
    }
    if (!block) throw allocation_error(name_, bytes);
    return std::make_shared<PooledBuffer>(bytes, std::move(block), pool_);
  }

  void zero(Buffer& buffer, std::size_t offset, Stream stream) override {
    if (offset >= buffer.bytes()) return;
    const std::array buffers = {&buffer};
    const Command command = begin(stream, buffers);
    cu_.check(cu_.cuMemsetD8Async(buffer.address() + offset, 0, buffer.bytes() - offset,
                                  command.stream()),
              "zero an array");
    command.end();
  }

  void copy(Buffer& from, Buffer& to, Stream stream) override {
    const std::array buffers = {&from, &to};
    const Command command = begin(stream, buffers);
    cu_.check(cu_.cuMemcpyDtoDAsync(to.address(), from.address(), from.bytes(), command.stream()),
              "copy an array");
    command.end();
  }

  void upload(Buffer& buffer, std::span<const std::byte> bytes, Stream stream) override {
    const CurrentContext current(context_);
    {
      const std::array buffers = {&buffer};
      const Command command = begin(stream, buffers);
      if (command.is_captured()) {
        throw DeviceError(
            "A call with a host array cannot be captured in a graph. Pass arrays on the device.");
      }
      cu_.check(
          cu_.cuMemcpyHtoDAsync(buffer.address(), bytes.data(), bytes.size(), command.stream()),
          "copy an array to the device");
      command.end();
    }
    // If `bytes` are pinned, the copy has yet to read them.
    cu_.check(cu_.cuStreamSynchronize(handle_of(stream)), "copy an array to the device");
  }

  void download(Buffer& buffer, std::span<std::byte> bytes) override {
    const CurrentContext current(context_);
    // A graph or foreign code may be writing it, on any stream.
    wait_and_free({});
    cu_.check(cu_.cuMemcpyDtoH(bytes.data(), buffer.address(), bytes.size()),
              "copy an array from the device");
  }

  void share(Buffer& buffer, Stream stream) override {
    const std::array buffers = {&buffer};
    begin(stream, buffers).end();
  }

  std::unique_ptr<Program> load(const Plan& plan) override {
    return std::make_unique<CudaProgram>(*this, plan);
  }

  Replay prepare(std::span<const Step> steps) override {
    const Owned<CUgraphExec> graph =
        capture(context_, [&](Stream stream) { issue(*this, steps, stream); });
    return [this, steps, graph, buffers = buffers_of(steps)](Stream stream) {
      const CurrentContext current(context_);
      // One graph cannot be launched into another.
      if (capturing_graph(cu_, handle_of(stream)) != nullptr) return issue(*this, steps, stream);
      const Command command = begin(stream, buffers);
      cu_.check(cu_.cuGraphLaunch(graph.get(), command.stream()), "replay a recording");
      command.end();
    };
  }

  void synchronize() override {
    const CurrentContext current(context_);
    wait_and_free(pool_.is_overfull() ? pool_.drain() : Pool::Blocks());
  }

 private:
  class CudaProgram : public Program {
   public:
    CudaProgram(CudaBackend& backend, const Plan& plan) : backend_(backend), plan_(plan) {
      const CurrentContext current(backend.context_);
      const RelaxedCapture relaxed(backend.cu_);
      CUmodule module = nullptr;
      backend.cu_.check(backend.cu_.cuModuleLoadData(&module, plan.code.data()), "load a kernel");
      module_ = own(module, [&backend](CUmodule last) { backend.retire(last); });
      for (const Variant& variant : plan.variants) {
        std::vector<CUfunction>& functions = functions_.emplace_back();
        for (const Launch& launch : variant.launches) functions.push_back(find_function(launch));
      }
    }

    void dispatch(const Dispatch& dispatch, Stream stream) override {
      const std::vector<Buffer*>& buffers = dispatch.buffers;
      std::vector<CUdeviceptr> pointers(buffers.size());
      std::vector<void*> parameters;
      parameters.reserve(buffers.size() + dispatch.words.size());
      for (std::size_t i = 0; i < buffers.size(); ++i) {
        pointers[i] = buffers[i]->address();
        parameters.push_back(&pointers[i]);
      }
      for (const std::uint32_t& word : dispatch.words) {
        parameters.push_back(const_cast<std::uint32_t*>(&word));
      }

      const Launch& launch = plan_.variants[dispatch.variant].launches[dispatch.launch];
      const Command command = backend_.begin(stream, buffers);
      if (command.is_captured()) command.retain(module_);
      const Driver& cu = backend_.cu_;
      std::vector<CUtensorMap> maps(launch.maps.size());
      for (std::size_t i = 0; i < maps.size(); ++i) {
        const TensorMap& map = launch.maps[i];
        maps[i] = encode(cu, map, dispatch.map_shapes[i], pointers[map.binding]);
        parameters.push_back(&maps[i]);
      }
      CUlaunchAttribute early{};
      early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      early.value.programmaticStreamSerializationAllowed = 1;
      const CUlaunchConfig config = {.gridDimX = dispatch.grid[0],
                                     .gridDimY = dispatch.grid[1],
                                     .gridDimZ = dispatch.grid[2],
                                     .blockDimX = static_cast<unsigned>(launch.threads),
                                     .blockDimY = 1,
                                     .blockDimZ = 1,
                                     .sharedMemBytes = static_cast<unsigned>(launch.shared_bytes),
                                     .hStream = command.stream(),
                                     .attrs = &early,
                                     .numAttrs = launch.starts_early ? 1U : 0U};
      cu.check(cu.cuLaunchKernelEx(&config, functions_[dispatch.variant][dispatch.launch],
                                   parameters.data(), nullptr),
               "launch a kernel");
      command.end();
    }

   private:
    CUfunction find_function(const Launch& launch) const {
      const Driver& cu = backend_.cu_;
      CUfunction function = nullptr;
      cu.check(cu.cuModuleGetFunction(&function, module_.get(), launch.entry.c_str()),
               "load " + launch.entry);
      if (launch.shared_bytes > kDefaultSharedBytes) {
        cu.check(cu.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       static_cast<int>(launch.shared_bytes)),
                 "reserve shared memory for " + launch.entry);
      }
      return function;
    }

    CudaBackend& backend_;
    const Plan& plan_;
    Owned<CUmodule> module_;
    std::vector<std::vector<CUfunction>> functions_;
  };

  Command begin(Stream stream, std::span<Buffer* const> buffers) {
    return {context_, order_, stream, buffers};
  }

  /// Null if the device is out of memory.
  std::unique_ptr<Block> new_block(std::size_t capacity) const {
    const RelaxedCapture relaxed(cu_);
    CUdeviceptr address = 0;
    const CUresult result = cu_.cuMemAlloc(&address, capacity);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    cu_.check(result, "allocate memory");
    auto block = std::make_unique<DeviceBlock>();
    block->capacity = capacity;
    block->address = address;
    block->free = cu_.cuMemFree;
    return block;
  }

  void retire(CUmodule module) {
    const std::lock_guard lock(retired_mutex_);
    retired_.push_back(own(module, cu_.cuModuleUnload));
  }

  /// Waits for the device, and then drops `blocks` and the modules that were retired beforehand.
  void wait_and_free(Pool::Blocks /*blocks*/) {
    std::vector<Owned<CUmodule>> modules;
    {
      const std::lock_guard lock(retired_mutex_);
      modules.swap(retired_);
    }
    cu_.check(cu_.cuCtxSynchronize(), "finish its work");
  }

  const Driver& cu_;
  Context context_;
  std::string name_;
  Capabilities capabilities_;
  Pool pool_;
  std::mutex order_;
  std::mutex retired_mutex_;
  std::vector<Owned<CUmodule>> retired_;
};

}  // namespace
}  // namespace cuda

std::vector<Listing> list_cuda() {
  const auto cu = std::make_shared<const cuda::Driver>();
  int count = 0;
  cu->check(cu->cuDeviceGetCount(&count), "list devices");
  if (count == 0) throw DeviceError("the driver finds no GPU. Check CUDA_VISIBLE_DEVICES.");
  std::vector<Listing> listings;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    cu->check(cu->cuDeviceGet(&device, ordinal), "list devices");
    std::array<char, 256> text{};
    cu->check(cu->cuDeviceGetName(text.data(), text.size() - 1, device), "list devices");
    const std::string name = text.data();
    // One class for all keeps them in CUDA's own order.
    listings.push_back({name, DeviceClass::Discrete,
                        [=] { return std::make_unique<cuda::CudaBackend>(*cu, device, name); }});
  }
  return listings;
}

}  // namespace lanewise::runtime
