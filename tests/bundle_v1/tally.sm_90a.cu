// Compile with nvcc -arch=sm_90a. The .h beside this file declares the function at the end.

// These names let several kernels link into one program.
#define Counts_kernel tally_Counts_kernel
#define Totals_updated_kernel tally_Totals_updated_kernel
#define Counts_kernel_1 tally_Counts_kernel_1
#define Totals_updated_kernel_1 tally_Totals_updated_kernel_1

// -arch=sm_90a also compiles for plain sm_90, which lacks some of these instructions.
#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define volatile(...) ("trap;")
#endif

extern "C" __global__ void __launch_bounds__(64)
Counts_kernel(const unsigned char* __restrict__ Keys, unsigned* Counts, int n_by_4) {
  const int blockIdx_x = blockIdx.x;
  const int thread = threadIdx.x;
  const int t0 = blockIdx_x * 64u + thread;
  if (t0 < (int)(n_by_4 * 4u)) {
    const unsigned char Keys_1 = Keys[t0];
    atomicAdd(&Counts[(unsigned)Keys_1 & 7], 1u);
  }
}

extern "C" __global__ void __launch_bounds__(2)
Totals_updated_kernel(const uint4* __restrict__ Counts, uint4* Totals) {
  const int thread = threadIdx.x;
  const uint4 Counts_value = Counts[thread];
  const uint4 Totals_value = Totals[thread];
  const unsigned t0 = Totals_value.x + Counts_value.x;
  const unsigned t1 = Totals_value.y + Counts_value.y;
  const unsigned t2 = Totals_value.z + Counts_value.z;
  Totals[thread] = make_uint4(t0, t1, t2, Totals_value.w + Counts_value.w);
}

extern "C" __global__ void __launch_bounds__(64)
Counts_kernel_1(const unsigned char* __restrict__ Keys, unsigned* Counts, int n_by_2) {
  const int blockIdx_x = blockIdx.x;
  const int thread = threadIdx.x;
  const long long t0 = (long long)blockIdx_x * 64ull + (long long)thread;
  if (t0 < (long long)((long long)n_by_2 * 2ull)) {
    const unsigned char Keys_1 = Keys[t0];
    atomicAdd(&Counts[(long long)(unsigned)Keys_1 & 7ll], 1u);
  }
}

extern "C" __global__ void __launch_bounds__(2)
Totals_updated_kernel_1(const uint4* __restrict__ Counts, uint4* Totals) {
  const int thread = threadIdx.x;
  const long long t0 = (long long)thread;
  const uint4 Counts_value = Counts[t0];
  const uint4 Totals_value = Totals[t0];
  const unsigned t1 = Totals_value.x + Counts_value.x;
  const unsigned t2 = Totals_value.y + Counts_value.y;
  const unsigned t3 = Totals_value.z + Counts_value.z;
  Totals[t0] = make_uint4(t1, t2, t3, Totals_value.w + Counts_value.w);
}

#undef volatile

#include <initializer_list>
#include <string.h>

namespace tally_host {

const int kWorkspaces = 1;
const long long kBufferBytes = 281474976710656;

typedef std::initializer_list<long long> Extents;

inline long long smaller(long long a, long long b) { return a < b ? a : b; }
inline long long larger(long long a, long long b) { return a < b ? b : a; }
inline long long divide(long long a, long long b) {
  return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}
inline long long modulo(long long a, long long b) { return b == 0 ? 0 : a - divide(a, b) * b; }

template <typename Float>
long long bits_of(Float value) {
  long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

struct Block {
  unsigned threads;
  int shared_bytes;
  bool starts_early;
};

// One call's work on a stream. After a failure, it queues nothing more.
struct Call {
  cudaStream_t stream;
  cudaError_t status;
  void* workspaces[kWorkspaces + 1];
  int allocated;

  explicit Call(cudaStream_t stream) : stream(stream), status(cudaSuccess), allocated(0) {}
  ~Call() {
    while (allocated > 0) cudaFreeAsync(workspaces[--allocated], stream);
  }

  bool require(bool holds) {
    if (!holds && status == cudaSuccess) status = cudaErrorInvalidValue;
    return status == cudaSuccess;
  }

  size_t measure(long long bits, Extents shape) {
    bool fits = true;
    for (long long extent : shape) {
      if (!require(extent >= 0 && extent <= 2147483647)) return 0;
      fits = extent == 0 || (fits && bits <= kBufferBytes * 8 / extent);
      if (fits) bits *= extent;
    }
    return require(fits) ? (bits + 7) / 8 : 0;
  }

  void check(const void* tensor, size_t alignment, size_t bytes) {
    require(bytes == 0 || (tensor != nullptr && (size_t)tensor % alignment == 0));
  }

  void* allocate(size_t bytes, bool zeroed) {
    void* memory = nullptr;
    if (status != cudaSuccess || bytes == 0) return memory;
    status = cudaMallocAsync(&memory, bytes, stream);
    if (status == cudaSuccess) workspaces[allocated++] = memory;
    if (status == cudaSuccess && zeroed) status = cudaMemsetAsync(memory, 0, bytes, stream);
    return memory;
  }

  template <typename Kernel, typename... Parameters>
  void launch(Kernel* kernel, Extents grid, Block block, const Parameters&... parameters) {
    const long long x = grid.begin()[0], y = grid.begin()[1], z = grid.begin()[2];
    if (x <= 0 || y <= 0 || z <= 0 || !require(x <= 2147483647 && larger(y, z) <= 65535)) return;
    if (block.shared_bytes > 48 * 1024) {
      status = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    block.shared_bytes);
    }
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config = {dim3(x, y, z), dim3(block.threads),
                                       (size_t)block.shared_bytes, stream, &early,
                                       block.starts_early ? 1u : 0u};
    void* addresses[] = {(void*)&parameters..., nullptr};
    if (status == cudaSuccess) status = cudaLaunchKernelExC(&config, (void*)kernel, addresses);
  }
};

}  // namespace tally_host

extern "C" int tally_launch(const void* Keys, void* Totals, long long n, struct CUstream_st* stream) {
  tally_host::Call call(stream);
  if (!(n >= 0 && n <= 2147483647)) return cudaErrorInvalidValue;
  if (!(n % 2 == 0)) return cudaErrorInvalidValue;
  if (tally_host::smaller((tally_host::modulo(n, 4) == 0), (0 < n)) && (tally_host::divide(n, 2) < 1065353217)) {
    call.check(Keys, 1, call.measure(8, {n}));
    call.check(Totals, 16, call.measure(32, {8}));
    void* const Counts = call.allocate(call.measure(32, {8}), true);
    call.launch(::Counts_kernel, {tally_host::larger(tally_host::divide((n + 63), 64), 0), 1, 1}, {64, 0, false},
        Keys,
        Counts,
        (unsigned)(tally_host::divide(n, 4)));
    call.launch(::Totals_updated_kernel, {1, 1, 1}, {2, 0, false},
        Counts,
        Totals);
    return call.status;
  }
  call.check(Keys, 1, call.measure(8, {n}));
  call.check(Totals, 16, call.measure(32, {8}));
  void* const Counts = call.allocate(call.measure(32, {8}), true);
  call.launch(::Counts_kernel_1, {tally_host::larger(tally_host::divide((n + 63), 64), 0), 1, 1}, {64, 0, false},
      Keys,
      Counts,
      (unsigned)(tally_host::divide(n, 2)));
  call.launch(::Totals_updated_kernel_1, {1, 1, 1}, {2, 0, false},
      Counts,
      Totals);
  return call.status;
}
