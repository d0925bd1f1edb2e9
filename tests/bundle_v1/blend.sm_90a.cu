// Compile with nvcc -arch=sm_90a. The .h beside this file declares the function at the end.

// These names let several kernels link into one program.
#define Y_kernel blend_Y_kernel
#define Y_kernel_1 blend_Y_kernel_1

// -arch=sm_90a also compiles for plain sm_90, which lacks some of these instructions.
#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define volatile(...) ("trap;")
#endif

static __device__ __forceinline__ float from_float16(unsigned a) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"((unsigned short)a));
  return result;
}

static __device__ __forceinline__ float nan_maximum_float32(float a, float b) {
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}

extern "C" __global__ void __launch_bounds__(256)
Y_kernel(const unsigned short* __restrict__ A_d, const unsigned short* __restrict__ A_qs,
    const unsigned char* __restrict__ B_data, uint4* Y, int n_by_32, float gain) {
  const unsigned short* B_data_uint16 = reinterpret_cast<const unsigned short*>(B_data);
  const int i_j_block = blockIdx.x;
  const int thread = threadIdx.x;
  const int t0 = i_j_block * 256u + thread;
  if (t0 < (int)(n_by_32 * 64u)) {
    const int t1 = n_by_32 * 8u;
    const int t2 = (unsigned)n_by_32 * (t1 == 0 ? 0 : (int)((unsigned)t0 / max((unsigned)t1, 1u)));
    const int t3 = n_by_32 == 0 ?
        0 : (int)((i_j_block * 32u + (thread >> 3)) % max((unsigned)n_by_32, 1u));
    const unsigned short A_d_value = A_d[(unsigned)t2 + t3];
    const unsigned short A_qs_value = A_qs[t0];
    const int t4 = t2 * 34u + t3 * 34u;
    const unsigned char B_data_value = B_data[t4];
    const unsigned char B_data_value_1 = B_data[t4 + 1];
    const int t5 = t2 + i_j_block * 512u + thread * 2u + t3;
    const unsigned short B_data_value_2 = B_data_uint16[t5 + 1];
    const float t6 = from_float16((unsigned)A_d_value);
    const unsigned t7 = (unsigned)A_qs_value;
    const unsigned t8 = (unsigned)B_data_value;
    const unsigned t9 = (unsigned)B_data_value_1;
    const unsigned t10 = t8 + (t9 << 8) + (t8 << 16) + (t9 << 24);
    const float t11 = from_float16(t10);
    const unsigned t12 = (unsigned)B_data_value_2 | ((unsigned)B_data_uint16[t5 + 2] << 16);
    const float t13 = __fmul_rn(t11, (float)((int)(t12 << 24) >> 24));
    const unsigned t14 = __float_as_uint(__fmul_rn(nan_maximum_float32(__fmul_rn(t6,
        __fsub_rn((float)(t7 & 0xfu), 8.0f)), t13), gain));
    const float t15 = __fmul_rn(t6, __fsub_rn((float)((t7 >> 4) & 0xfu), 8.0f));
    const float t16 = from_float16(t10 >> 16);
    const float t17 = __fmul_rn(nan_maximum_float32(t15,
        __fmul_rn(t16, (float)((int)(t12 << 16) >> 24))), gain);
    const float t18 = __fmul_rn(t6, __fsub_rn((float)((t7 >> 8) & 0xfu), 8.0f));
    const float t19 = __fmul_rn(nan_maximum_float32(t18,
        __fmul_rn(t11, (float)((int)(t12 << 8) >> 24))), gain);
    const float t20 = __fmul_rn(t6, __fsub_rn((float)(t7 >> 12), 8.0f));
    const unsigned t21 = __float_as_uint(__fmul_rn(nan_maximum_float32(t20,
        __fmul_rn(t16, (float)((int)t12 >> 24))), gain));
    Y[t0] = make_uint4(t14, __float_as_uint(t17), __float_as_uint(t19), t21);
  }
}

extern "C" __global__ void __launch_bounds__(256)
Y_kernel_1(const unsigned short* __restrict__ A_d, const unsigned short* __restrict__ A_qs,
    const unsigned char* __restrict__ B_data, uint4* Y, int n_by_32, float gain) {
  const unsigned short* B_data_uint16 = reinterpret_cast<const unsigned short*>(B_data);
  const int i_j_block = blockIdx.x;
  const int thread = threadIdx.x;
  const long long t0 = (long long)i_j_block;
  const long long t1 = (long long)thread;
  const long long t2 = t0 * 256ull + t1;
  const long long t3 = (long long)n_by_32;
  if (t2 < (long long)(t3 * 64ull)) {
    const long long t4 = t3 * 8ull;
    const long long t5 = (unsigned long long)t3 * (t4 == 0ll ?
        0ll : (long long)((unsigned)t2 / max((unsigned)t4, 1u)));
    const long long t6 = (long long)((unsigned)(t0 * 32ull + (t1 >> 3)) % max((unsigned)t3, 1u));
    const long long t7 = t3 == 0ll ? 0ll : t6;
    const unsigned short A_d_value = A_d[(unsigned long long)t5 + t7];
    const unsigned short A_qs_value = A_qs[t2];
    const long long t8 = t5 * 34ull + t7 * 34ull;
    const unsigned char B_data_value = B_data[t8];
    const unsigned char B_data_value_1 = B_data[t8 + 1ll];
    const long long t9 = t5 + t0 * 512ull + t1 * 2ull + t7;
    const unsigned short B_data_value_2 = B_data_uint16[t9 + 1ll];
    const float t10 = from_float16((unsigned)A_d_value);
    const unsigned t11 = (unsigned)A_qs_value;
    const unsigned t12 = (unsigned)B_data_value;
    const unsigned t13 = (unsigned)B_data_value_1;
    const unsigned t14 = t12 + (t13 << 8) + (t12 << 16) + (t13 << 24);
    const float t15 = from_float16(t14);
    const unsigned t16 = (unsigned)B_data_value_2 | ((unsigned)B_data_uint16[t9 + 2ll] << 16);
    const float t17 = __fmul_rn(t15, (float)((int)(t16 << 24) >> 24));
    const unsigned t18 = __float_as_uint(__fmul_rn(nan_maximum_float32(__fmul_rn(t10,
        __fsub_rn((float)(t11 & 0xfu), 8.0f)), t17), gain));
    const float t19 = __fmul_rn(t10, __fsub_rn((float)((t11 >> 4) & 0xfu), 8.0f));
    const float t20 = from_float16(t14 >> 16);
    const float t21 = __fmul_rn(nan_maximum_float32(t19,
        __fmul_rn(t20, (float)((int)(t16 << 16) >> 24))), gain);
    const float t22 = __fmul_rn(t10, __fsub_rn((float)((t11 >> 8) & 0xfu), 8.0f));
    const float t23 = __fmul_rn(nan_maximum_float32(t22,
        __fmul_rn(t15, (float)((int)(t16 << 8) >> 24))), gain);
    const float t24 = __fmul_rn(t10, __fsub_rn((float)(t11 >> 12), 8.0f));
    const unsigned t25 = __float_as_uint(__fmul_rn(nan_maximum_float32(t24,
        __fmul_rn(t20, (float)((int)t16 >> 24))), gain));
    Y[t2] = make_uint4(t18, __float_as_uint(t21), __float_as_uint(t23), t25);
  }
}

#undef volatile

#include <initializer_list>
#include <string.h>

namespace blend_host {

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

}  // namespace blend_host

extern "C" int blend_launch(const void* A_d, const void* A_qs, const void* B_data, const void* B_shape, float gain, void* Y, long long n, struct CUstream_st* stream) {
  blend_host::Call call(stream);
  if (!(n >= 0 && n <= 2147483647)) return cudaErrorInvalidValue;
  if (!(n % 32 == 0)) return cudaErrorInvalidValue;
  if ((blend_host::divide(n, 32) < 8323073) && (blend_host::divide(n, 32) < 7833480)) {
    call.check(A_d, 2, call.measure(16, {8, blend_host::divide(n, 32)}));
    call.check(A_qs, 2, call.measure(4, {8, n}));
    call.check(B_data, 2, call.measure(8, {8, (blend_host::divide(n, 32) * 34)}));
    call.check(Y, 16, call.measure(32, {8, n}));
    call.launch(::Y_kernel, {blend_host::divide((blend_host::divide(n, 32) + 3), 4), 1, 1}, {256, 0, false},
        A_d,
        A_qs,
        B_data,
        Y,
        (unsigned)(blend_host::divide(n, 32)),
        (unsigned)(blend_host::bits_of(gain)));
    return call.status;
  }
  call.check(A_d, 2, call.measure(16, {8, blend_host::divide(n, 32)}));
  call.check(A_qs, 2, call.measure(4, {8, n}));
  call.check(B_data, 2, call.measure(8, {8, (blend_host::divide(n, 32) * 34)}));
  call.check(Y, 16, call.measure(32, {8, n}));
  call.launch(::Y_kernel_1, {blend_host::divide((blend_host::divide(n, 32) + 3), 4), 1, 1}, {256, 0, false},
      A_d,
      A_qs,
      B_data,
      Y,
      (unsigned)(blend_host::divide(n, 32)),
      (unsigned)(blend_host::bits_of(gain)));
  return call.status;
}
