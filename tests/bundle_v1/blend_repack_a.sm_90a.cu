// Compile with nvcc -arch=sm_90a. The .h beside this file declares the function at the end.

// These names let several kernels link into one program.
#define A_d_plane_kernel blend_repack_a_A_d_plane_kernel
#define A_qs_plane_kernel blend_repack_a_A_qs_plane_kernel
#define A_d_plane_kernel_1 blend_repack_a_A_d_plane_kernel_1
#define A_qs_plane_kernel_1 blend_repack_a_A_qs_plane_kernel_1

// -arch=sm_90a also compiles for plain sm_90, which lacks some of these instructions.
#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define volatile(...) ("trap;")
#endif

extern "C" __global__ void __launch_bounds__(256)
A_d_plane_kernel(const unsigned char* __restrict__ A_data, uint4* A_d_plane, int n_by_32) {
  const int i0_i1_block = blockIdx.x;
  const int thread = threadIdx.x;
  const int t0 = i0_i1_block * 256u + thread;
  if (t0 < n_by_32) {
    const int t1 = i0_i1_block * 0x9000u + thread * 144u;
    const unsigned char A_data_value = A_data[t1];
    const unsigned char A_data_value_1 = A_data[t1 + 18];
    const unsigned char A_data_value_2 = A_data[t1 + 36];
    const unsigned char A_data_value_3 = A_data[t1 + 54];
    const unsigned char A_data_value_4 = A_data[t1 + 72];
    const unsigned char A_data_value_5 = A_data[t1 + 90];
    const unsigned char A_data_value_6 = A_data[t1 + 108];
    const unsigned char A_data_value_7 = A_data[t1 + 126];
    const unsigned char A_data_value_8 = A_data[t1 + 1];
    const unsigned char A_data_value_9 = A_data[t1 + 19];
    const unsigned char A_data_value_10 = A_data[t1 + 37];
    const unsigned char A_data_value_11 = A_data[t1 + 55];
    const unsigned char A_data_value_12 = A_data[t1 + 73];
    const unsigned char A_data_value_13 = A_data[t1 + 91];
    const unsigned char A_data_value_14 = A_data[t1 + 109];
    const unsigned t2 = (unsigned)A_data_value + ((unsigned)A_data_value_8 << 8) +
        ((unsigned)A_data_value_1 << 16);
    const unsigned t3 = t2 + ((unsigned)A_data_value_9 << 24);
    const unsigned t4 = (unsigned)A_data_value_2 + ((unsigned)A_data_value_10 << 8) +
        ((unsigned)A_data_value_3 << 16);
    const unsigned t5 = t4 + ((unsigned)A_data_value_11 << 24);
    const unsigned t6 = (unsigned)A_data_value_4 + ((unsigned)A_data_value_12 << 8) +
        ((unsigned)A_data_value_5 << 16);
    const unsigned t7 = (unsigned)A_data_value_6 + ((unsigned)A_data_value_14 << 8) +
        ((unsigned)A_data_value_7 << 16);
    A_d_plane[t0] = make_uint4(t3, t5, t6 + ((unsigned)A_data_value_13 << 24),
        t7 + ((unsigned)A_data[t1 + 127] << 24));
  }
}

extern "C" __global__ void __launch_bounds__(256)
A_qs_plane_kernel(const unsigned* __restrict__ A_data, uint2* A_qs_plane, int n_by_32) {
  const int i0_i1_block = blockIdx.x;
  const int thread = threadIdx.x;
  const int t0 = i0_i1_block * 256u + thread;
  if (t0 < (int)(n_by_32 * 16u)) {
    const int t1 = n_by_32 * 2u;
    const int t2 = (n_by_32 == 0 ?
        0 : (int)((i0_i1_block * 128u + (thread >> 1)) % max((unsigned)n_by_32, 1u))) * 9u;
    const int t3 = (unsigned)(t1 == 0 ?
        0 : (int)((unsigned)t0 / max((unsigned)t1, 1u))) * n_by_32 * 9u + t2;
    const int t4 = t3 + 1u;
    const int t5 = t4 >> 1;
    const unsigned A_data_value = A_data[t5];
    const unsigned A_data_value_1 = A_data[t5 + 1];
    const unsigned A_data_value_2 = A_data[t5 + 2];
    const unsigned A_data_value_3 = A_data[t5 + 3];
    const unsigned t6 = (t4 & 1) * 2u * 8u;
    const unsigned t7 = 31u - t6;
    const unsigned t8 = (A_data_value >> t6) | ((A_data_value_1 << 1) << t7);
    const int t9 = thread & 1;
    const unsigned t10 = ((t8 & 0xffu) >> (t9 * 4u)) & 0xfu;
    const unsigned t11 = ((t8 >> 8) & 0xffu) >> (((t9 + 2u) & 1) * 4u);
    const unsigned t12 = ((t8 >> 16) & 0xffu) >> (((t9 + 4u) & 1) * 4u);
    const unsigned t13 = t10 | ((t11 << 4) & 0xf0u) | ((t12 << 8) & 0xf00u);
    const unsigned t14 = ((t8 >> 24) >> (((t9 + 6u) & 1) * 4u)) << 12;
    const unsigned t15 = (A_data_value_1 >> t6) | ((A_data_value_2 << 1) << t7);
    const unsigned t16 = ((t15 & 0xffu) >> (((t9 + 8u) & 1) * 4u)) << 16;
    const unsigned t17 = ((t15 >> 8) & 0xffu) >> (((t9 + 10u) & 1) * 4u);
    const unsigned t18 = t13 | (t14 & 0xf000u) | (t16 & 0xf0000u) | ((t17 << 20) & 0xf00000u);
    const unsigned t19 = ((t15 >> 16) & 0xffu) >> (((t9 + 12u) & 1) * 4u);
    const unsigned t20 = ((t15 >> 24) >> (((t9 + 14u) & 1) * 4u)) << 28;
    const unsigned t21 = t18 | ((t19 << 24) & 0xf000000u) | t20;
    const unsigned t22 = (A_data_value_2 >> t6) | ((A_data_value_3 << 1) << t7);
    const unsigned t23 = ((t22 & 0xffu) >> (((t9 + 16u) & 1) * 4u)) & 0xfu;
    const unsigned t24 = ((t22 >> 8) & 0xffu) >> (((t9 + 18u) & 1) * 4u);
    const unsigned t25 = ((t22 >> 16) & 0xffu) >> (((t9 + 20u) & 1) * 4u);
    const unsigned t26 = t23 | ((t24 << 4) & 0xf0u) | ((t25 << 8) & 0xf00u);
    const unsigned t27 = ((t22 >> 24) >> (((t9 + 22u) & 1) * 4u)) << 12;
    const unsigned t28 = (A_data_value_3 >> t6) | ((A_data[(t3 >> 1) + 4] << 1) << t7);
    const unsigned t29 = ((t28 & 0xffu) >> (((t9 + 24u) & 1) * 4u)) << 16;
    const unsigned t30 = ((t28 >> 8) & 0xffu) >> (((t9 + 26u) & 1) * 4u);
    const unsigned t31 = t26 | (t27 & 0xf000u) | (t29 & 0xf0000u) | ((t30 << 20) & 0xf00000u);
    const unsigned t32 = ((t28 >> 16) & 0xffu) >> (((t9 + 28u) & 1) * 4u);
    const unsigned t33 = ((t28 >> 24) >> (((t9 + 30u) & 1) * 4u)) << 28;
    A_qs_plane[t0] = make_uint2(t21, t31 | ((t32 << 24) & 0xf000000u) | t33);
  }
}

extern "C" __global__ void __launch_bounds__(256)
A_d_plane_kernel_1(const unsigned char* __restrict__ A_data, uint4* A_d_plane, int n_by_32) {
  const int i0_i1_block = blockIdx.x;
  const int thread = threadIdx.x;
  const long long t0 = (long long)i0_i1_block;
  const long long t1 = (long long)thread;
  const long long t2 = t0 * 256ull + t1;
  if (t2 < (long long)n_by_32) {
    const long long t3 = t0 * 0x9000ull + t1 * 144ull;
    const unsigned char A_data_value = A_data[t3];
    const unsigned char A_data_value_1 = A_data[t3 + 18ll];
    const unsigned char A_data_value_2 = A_data[t3 + 36ll];
    const unsigned char A_data_value_3 = A_data[t3 + 54ll];
    const unsigned char A_data_value_4 = A_data[t3 + 72ll];
    const unsigned char A_data_value_5 = A_data[t3 + 90ll];
    const unsigned char A_data_value_6 = A_data[t3 + 108ll];
    const unsigned char A_data_value_7 = A_data[t3 + 126ll];
    const unsigned char A_data_value_8 = A_data[t3 + 1ll];
    const unsigned char A_data_value_9 = A_data[t3 + 19ll];
    const unsigned char A_data_value_10 = A_data[t3 + 37ll];
    const unsigned char A_data_value_11 = A_data[t3 + 55ll];
    const unsigned char A_data_value_12 = A_data[t3 + 73ll];
    const unsigned char A_data_value_13 = A_data[t3 + 91ll];
    const unsigned char A_data_value_14 = A_data[t3 + 109ll];
    const unsigned t4 = (unsigned)A_data_value + ((unsigned)A_data_value_8 << 8) +
        ((unsigned)A_data_value_1 << 16);
    const unsigned t5 = t4 + ((unsigned)A_data_value_9 << 24);
    const unsigned t6 = (unsigned)A_data_value_2 + ((unsigned)A_data_value_10 << 8) +
        ((unsigned)A_data_value_3 << 16);
    const unsigned t7 = t6 + ((unsigned)A_data_value_11 << 24);
    const unsigned t8 = (unsigned)A_data_value_4 + ((unsigned)A_data_value_12 << 8) +
        ((unsigned)A_data_value_5 << 16);
    const unsigned t9 = (unsigned)A_data_value_6 + ((unsigned)A_data_value_14 << 8) +
        ((unsigned)A_data_value_7 << 16);
    A_d_plane[t2] = make_uint4(t5, t7, t8 + ((unsigned)A_data_value_13 << 24),
        t9 + ((unsigned)A_data[t3 + 127ll] << 24));
  }
}

extern "C" __global__ void __launch_bounds__(256)
A_qs_plane_kernel_1(const unsigned* __restrict__ A_data, uint2* A_qs_plane, int n_by_32) {
  const int i0_i1_block = blockIdx.x;
  const int thread = threadIdx.x;
  const long long t0 = (long long)i0_i1_block;
  const long long t1 = (long long)thread;
  const long long t2 = t0 * 256ull + t1;
  const long long t3 = (long long)n_by_32;
  if (t2 < (long long)(t3 * 16ull)) {
    const long long t4 = t3 * 2ull;
    const long long t5 = (unsigned long long)(t4 == 0ll ?
        0ll : (long long)((unsigned)t2 / max((unsigned)t4, 1u))) * t3;
    const long long t6 = (long long)((unsigned)(t0 * 128ull + (t1 >> 1)) % max((unsigned)t3, 1u));
    const long long t7 = t5 * 9ull + (t3 == 0ll ? 0ll : t6) * 9ull;
    const long long t8 = t7 + 1ull;
    const long long t9 = t8 >> 1;
    const unsigned A_data_value = A_data[t9];
    const unsigned A_data_value_1 = A_data[t9 + 1ll];
    const unsigned A_data_value_2 = A_data[t9 + 2ll];
    const unsigned A_data_value_3 = A_data[t9 + 3ll];
    const unsigned t10 = (unsigned)((t8 & 1ll) * 2ull * 8ull);
    const unsigned t11 = 31u - t10;
    const unsigned t12 = (A_data_value >> t10) | ((A_data_value_1 << 1) << t11);
    const long long t13 = t1 & 1ll;
    const unsigned t14 = ((t12 & 0xffu) >> ((int)t13 * 4u)) & 0xfu;
    const unsigned t15 = ((int)(t13 + 2ull) & 1) * 4u;
    const unsigned t16 = t14 | (((((t12 >> 8) & 0xffu) >> t15) << 4) & 0xf0u);
    const unsigned t17 = ((int)(t13 + 4ull) & 1) * 4u;
    const unsigned t18 = t16 | (((((t12 >> 16) & 0xffu) >> t17) << 8) & 0xf00u);
    const unsigned t19 = (t12 >> 24) >> (((int)(t13 + 6ull) & 1) * 4u);
    const unsigned t20 = (A_data_value_1 >> t10) | ((A_data_value_2 << 1) << t11);
    const unsigned t21 = (t20 & 0xffu) >> (((int)(t13 + 8ull) & 1) * 4u);
    const unsigned t22 = t18 | ((t19 << 12) & 0xf000u) | ((t21 << 16) & 0xf0000u);
    const unsigned t23 = ((int)(t13 + 10ull) & 1) * 4u;
    const unsigned t24 = t22 | (((((t20 >> 8) & 0xffu) >> t23) << 20) & 0xf00000u);
    const unsigned t25 = ((int)(t13 + 12ull) & 1) * 4u;
    const unsigned t26 = t24 | (((((t20 >> 16) & 0xffu) >> t25) << 24) & 0xf000000u);
    const unsigned t27 = (t20 >> 24) >> (((int)(t13 + 14ull) & 1) * 4u);
    const unsigned t28 = (A_data_value_2 >> t10) | ((A_data_value_3 << 1) << t11);
    const unsigned t29 = (t28 & 0xffu) >> (((int)(t13 + 16ull) & 1) * 4u);
    const unsigned t30 = ((int)(t13 + 18ull) & 1) * 4u;
    const unsigned t31 = (t29 & 0xfu) | (((((t28 >> 8) & 0xffu) >> t30) << 4) & 0xf0u);
    const unsigned t32 = ((int)(t13 + 20ull) & 1) * 4u;
    const unsigned t33 = t31 | (((((t28 >> 16) & 0xffu) >> t32) << 8) & 0xf00u);
    const unsigned t34 = (t28 >> 24) >> (((int)(t13 + 22ull) & 1) * 4u);
    const unsigned t35 = (A_data_value_3 >> t10) | ((A_data[(t7 >> 1) + 4ll] << 1) << t11);
    const unsigned t36 = (t35 & 0xffu) >> (((int)(t13 + 24ull) & 1) * 4u);
    const unsigned t37 = t33 | ((t34 << 12) & 0xf000u) | ((t36 << 16) & 0xf0000u);
    const unsigned t38 = ((int)(t13 + 26ull) & 1) * 4u;
    const unsigned t39 = t37 | (((((t35 >> 8) & 0xffu) >> t38) << 20) & 0xf00000u);
    const unsigned t40 = ((int)(t13 + 28ull) & 1) * 4u;
    const unsigned t41 = t39 | (((((t35 >> 16) & 0xffu) >> t40) << 24) & 0xf000000u);
    const unsigned t42 = (t35 >> 24) >> (((int)(t13 + 30ull) & 1) * 4u);
    A_qs_plane[t2] = make_uint2(t26 | (t27 << 28), t41 | (t42 << 28));
  }
}

#undef volatile

#include <initializer_list>
#include <string.h>

namespace blend_repack_a_host {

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

}  // namespace blend_repack_a_host

extern "C" int blend_repack_a_launch(const void* A_data, const void* A_shape, void* A_d_plane, void* A_qs_plane, long long n, struct CUstream_st* stream) {
  blend_repack_a_host::Call call(stream);
  if (!(n >= 0 && n <= 2147483647)) return cudaErrorInvalidValue;
  if (!(n % 32 == 0)) return cudaErrorInvalidValue;
  if ((blend_repack_a_host::divide(n, 32) < 14796573) && (blend_repack_a_host::divide(n, 32) < 8323073)) {
    call.check(A_data, 4, call.measure(8, {8, (blend_repack_a_host::divide(n, 32) * 18)}));
    call.check(A_d_plane, 16, call.measure(16, {8, blend_repack_a_host::divide(n, 32)}));
    call.check(A_qs_plane, 8, call.measure(4, {8, n}));
    call.launch(::A_d_plane_kernel, {blend_repack_a_host::divide((blend_repack_a_host::divide(n, 32) + 255), 256), 1, 1}, {256, 0, false},
        A_data,
        A_d_plane,
        (unsigned)(blend_repack_a_host::divide(n, 32)));
    call.launch(::A_qs_plane_kernel, {blend_repack_a_host::divide((blend_repack_a_host::divide(n, 32) + 15), 16), 1, 1}, {256, 0, false},
        A_data,
        A_qs_plane,
        (unsigned)(blend_repack_a_host::divide(n, 32)));
    return call.status;
  }
  call.check(A_data, 4, call.measure(8, {8, (blend_repack_a_host::divide(n, 32) * 18)}));
  call.check(A_d_plane, 16, call.measure(16, {8, blend_repack_a_host::divide(n, 32)}));
  call.check(A_qs_plane, 8, call.measure(4, {8, n}));
  call.launch(::A_d_plane_kernel_1, {blend_repack_a_host::divide((blend_repack_a_host::divide(n, 32) + 255), 256), 1, 1}, {256, 0, false},
      A_data,
      A_d_plane,
      (unsigned)(blend_repack_a_host::divide(n, 32)));
  call.launch(::A_qs_plane_kernel_1, {blend_repack_a_host::divide((blend_repack_a_host::divide(n, 32) + 15), 16), 1, 1}, {256, 0, false},
      A_data,
      A_qs_plane,
      (unsigned)(blend_repack_a_host::divide(n, 32)));
  return call.status;
}
