// Compile with nvcc -arch=sm_90a. The .h beside this file declares the function at the end.

// These names let several kernels link into one program.
#define Y_kernel scale_Y_kernel
#define Y_kernel_1 scale_Y_kernel_1

// -arch=sm_90a also compiles for plain sm_90, which lacks some of these instructions.
#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define volatile(...) ("trap;")
#endif

extern "C" __global__ void __launch_bounds__(256)
Y_kernel(const unsigned* __restrict__ X, uint4* Y, int n_by_4, float step, unsigned shift_low,
    unsigned shift_high) {
  const int i_block = blockIdx.x;
  const int thread = threadIdx.x;
  const int t0 = i_block * 256u + thread;
  if (t0 < n_by_4) {
    const unsigned X_value = X[t0];
    const float t1 = (float)((long long)(((unsigned long long)shift_high << 32) |
        (unsigned long long)shift_low) >> 32);
    const unsigned t2 = __float_as_uint(__fadd_rn(__fmul_rn((float)((int)(X_value << 24) >> 24),
        step), t1));
    const unsigned t3 = __float_as_uint(__fadd_rn(__fmul_rn((float)((int)(X_value << 16) >> 24),
        step), t1));
    const unsigned t4 = __float_as_uint(__fadd_rn(__fmul_rn((float)((int)(X_value << 8) >> 24),
        step), t1));
    Y[t0] = make_uint4(t2, t3, t4,
        __float_as_uint(__fadd_rn(__fmul_rn((float)((int)X_value >> 24), step), t1)));
  }
}

extern "C" __global__ void __launch_bounds__(256)
Y_kernel_1(const unsigned* __restrict__ X, uint4* Y, int n, float step, unsigned shift_low,
    unsigned shift_high) {
  const unsigned char* X_uint8 = reinterpret_cast<const unsigned char*>(X);
  unsigned* Y_uint32 = reinterpret_cast<unsigned*>(Y);
  unsigned X_value_held = 0;
  const int i_block = blockIdx.x;
  const int thread = threadIdx.x;
  const long long t0 = (long long)i_block;
  const long long t1 = (long long)thread;
  const long long t2 = (long long)n;
  const long long t3 = t0 * 256ull + t1;
  if (t3 < ((long long)(t2 + 3ull) >> 2)) {
    X_value_held = 0u;
    const long long t4 = t0 * 1024ull;
    const long long t5 = t1 * 4ull;
    const long long t6 = (unsigned long long)t4 + t5;
    const bool t7 = (long long)(t6 + 3ull) < t2;
    if (t7) {
      X_value_held = X[t3];
    }
    const int t8 = (int)max(min((long long)((unsigned long long)t2 - t4 - t5), 4ll), 0ll);
    if (!t7) {
      for (int step_1 = 0; step_1 < t8; step_1++) {
        const long long t9 = (long long)step_1;
        const unsigned char X_value = X_uint8[(unsigned long long)t6 + t9];
        const unsigned t10 = X_value_held | ((unsigned)X_value << (unsigned)((t9 & 3ll) * 8ull));
        X_value_held = (t9 >> 2) == 0ll ? t10 : X_value_held;
      }
    }
    const float t11 = (float)((long long)(((unsigned long long)shift_high << 32) |
        (unsigned long long)shift_low) >> 32);
    const unsigned t12 = __float_as_uint(__fadd_rn(__fmul_rn((float)((int)(X_value_held << 24) >> 24),
        step), t11));
    const unsigned t13 = __float_as_uint(__fadd_rn(__fmul_rn((float)((int)(X_value_held << 16) >> 24),
        step), t11));
    const unsigned t14 = __float_as_uint(__fadd_rn(__fmul_rn((float)((int)(X_value_held << 8) >> 24),
        step), t11));
    const unsigned t15 = __float_as_uint(__fadd_rn(__fmul_rn((float)((int)X_value_held >> 24),
        step), t11));
    if (t7) {
      Y[t3] = make_uint4(t12, t13, t14, t15);
    } else {
      for (int step_2 = 0; step_2 < t8; step_2++) {
        const long long t16 = (long long)step_2;
        Y_uint32[(unsigned long long)t6 + t16] = t16 == 0ll ?
            t12 : (t16 == 1ll ? t13 : (t16 == 2ll ? t14 : t15));
      }
    }
  }
}

#undef volatile

#include <initializer_list>
#include <string.h>

namespace scale_host {

const int kWorkspaces = 0;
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

}  // namespace scale_host

extern "C" int scale_launch(const void* X, float step, long long shift, void* Y, long long n, struct CUstream_st* stream) {
  scale_host::Call call(stream);
  if (!(n >= 0 && n <= 2147483647)) return cudaErrorInvalidValue;
  if (scale_host::smaller((scale_host::modulo(n, 4) == 0), (0 < n)) && (n < 2130706433)) {
    call.check(X, 4, call.measure(8, {n}));
    call.check(Y, 16, call.measure(32, {n}));
    call.launch(::Y_kernel, {scale_host::divide((scale_host::divide(n, 4) + 255), 256), 1, 1}, {256, 0, false},
        X,
        Y,
        (unsigned)(scale_host::divide(n, 4)),
        (unsigned)(scale_host::bits_of(step)),
        (unsigned)((long long)shift),
        (unsigned)((long long)shift >> 32));
    return call.status;
  }
  call.check(X, 4, call.measure(8, {n}));
  call.check(Y, 16, call.measure(32, {n}));
  call.launch(::Y_kernel_1, {scale_host::divide((n + 1023), 1024), 1, 1}, {256, 0, false},
      X,
      Y,
      (unsigned)(n),
      (unsigned)(scale_host::bits_of(step)),
      (unsigned)((long long)shift),
      (unsigned)((long long)shift >> 32));
  return call.status;
}
