// Compile with nvcc -arch=sm_90a. The .h beside this file declares the function at the end.

// These names let several kernels link into one program.
#define Y_kernel product_Y_kernel
#define Y_kernel_1 product_Y_kernel_1

// -arch=sm_90a also compiles for plain sm_90, which lacks some of these instructions.
#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define volatile(...) ("trap;")
#endif

struct __align__(64) TensorMap {
  unsigned long long opaque[16];
};

extern __shared__ __align__(1024) uint4 shared_memory[];

static __device__ __forceinline__ void ptx_init_signal_1(const void* a, int a_at) {
  asm volatile(
      "mbarrier.init.shared::cta.b64 [%0], 1;"
      :
      : "r"((unsigned)__cvta_generic_to_shared(a) + a_at * 8)
      : "memory");
}

static __device__ __forceinline__ void ptx_init_signal_8(const void* a, int a_at) {
  asm volatile(
      "mbarrier.init.shared::cta.b64 [%0], 8;"
      :
      : "r"((unsigned)__cvta_generic_to_shared(a) + a_at * 8)
      : "memory");
}

static __device__ __forceinline__ void ptx_publish_stores() {
  asm volatile(
      "fence.proxy.async.shared::cta;"
      :
      :
      : "memory");
}

static __device__ __forceinline__ void ptx_prefetch_128x128(const void* a, int a_at, const TensorMap* b, const void* c, int c_at, int d, int e) {
  asm volatile(
      "cp.async.bulk.prefetch.tensor.2d.L2.global [%1, {%4, %3}];"
      :
      : "r"((unsigned)__cvta_generic_to_shared(a) + a_at * 16), "l"(b), "r"((unsigned)__cvta_generic_to_shared(c) + c_at * 8), "r"(d), "r"(e)
      : "memory");
}

static __device__ __forceinline__ void ptx_prefetch_64x128(const void* a, int a_at, const TensorMap* b, const void* c, int c_at, int d, int e) {
  asm volatile(
      "cp.async.bulk.prefetch.tensor.2d.L2.global [%1, {%4, %3}];"
      :
      : "r"((unsigned)__cvta_generic_to_shared(a) + a_at * 16), "l"(b), "r"((unsigned)__cvta_generic_to_shared(c) + c_at * 8), "r"(d), "r"(e)
      : "memory");
}

static __device__ __forceinline__ void ptx_await_launch() {
  asm volatile(
      "griddepcontrol.launch_dependents; "
      "griddepcontrol.wait;"
      :
      :
      : "memory");
}

static __device__ __forceinline__ void ptx_wait_for_signal(const void* a, int a_at, unsigned b) {
  asm volatile(
      "{ .reg .pred done; .reg .u32 polls; mov.u32 polls, 0; "
      "POLL: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @done bra DONE; "
      "add.u32 polls, polls, 1; setp.lt.u32 done, polls, 0x4000000; @done bra POLL; "
      "trap; DONE: }"
      :
      : "r"((unsigned)__cvta_generic_to_shared(a) + a_at * 8), "r"(b)
      : "memory");
}

static __device__ __forceinline__ void ptx_arrive_expecting_24576(const void* a, int a_at) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 24576;"
      :
      : "r"((unsigned)__cvta_generic_to_shared(a) + a_at * 8)
      : "memory");
}

static __device__ __forceinline__ void ptx_fetch_128x128(const void* a, int a_at, const TensorMap* b, const void* c, int c_at, int d, int e) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%4, %3}], [%2];"
      :
      : "r"((unsigned)__cvta_generic_to_shared(a) + a_at * 16), "l"(b), "r"((unsigned)__cvta_generic_to_shared(c) + c_at * 8), "r"(d), "r"(e)
      : "memory");
}

static __device__ __forceinline__ void ptx_fetch_64x128(const void* a, int a_at, const TensorMap* b, const void* c, int c_at, int d, int e) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%4, %3}], [%2];"
      :
      : "r"((unsigned)__cvta_generic_to_shared(a) + a_at * 16), "l"(b), "r"((unsigned)__cvta_generic_to_shared(c) + c_at * 8), "r"(d), "r"(e)
      : "memory");
}

static __device__ __forceinline__ void ptx_converge() {
  asm volatile(
      "bar.warp.sync 0xffffffff;"
      :
      :
      : "memory");
}

static __device__ __forceinline__ void ptx_wgmma_fence_int32x32(int* a, int a_at) {
  asm volatile(
      "wgmma.fence.sync.aligned;"
      : "+r"(a[a_at + 0]), "+r"(a[a_at + 1]), "+r"(a[a_at + 2]), "+r"(a[a_at + 3]), "+r"(a[a_at + 4]), "+r"(a[a_at + 5]), "+r"(a[a_at + 6]), "+r"(a[a_at + 7]),
        "+r"(a[a_at + 8]), "+r"(a[a_at + 9]), "+r"(a[a_at + 10]), "+r"(a[a_at + 11]), "+r"(a[a_at + 12]), "+r"(a[a_at + 13]), "+r"(a[a_at + 14]), "+r"(a[a_at + 15]),
        "+r"(a[a_at + 16]), "+r"(a[a_at + 17]), "+r"(a[a_at + 18]), "+r"(a[a_at + 19]), "+r"(a[a_at + 20]), "+r"(a[a_at + 21]), "+r"(a[a_at + 22]), "+r"(a[a_at + 23]),
        "+r"(a[a_at + 24]), "+r"(a[a_at + 25]), "+r"(a[a_at + 26]), "+r"(a[a_at + 27]), "+r"(a[a_at + 28]), "+r"(a[a_at + 29]), "+r"(a[a_at + 30]), "+r"(a[a_at + 31])
      :
      : "memory");
}

static __device__ __forceinline__ void ptx_wgmma_64x64x32_int8_int8_int32_n128_n128(int* a, int a_at, const void* b, int b_at, const void* c, int c_at) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k32.s32.s8.s8 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
      "%32, %33, 1;"
      : "+r"(a[a_at + 0]), "+r"(a[a_at + 1]), "+r"(a[a_at + 2]), "+r"(a[a_at + 3]), "+r"(a[a_at + 4]), "+r"(a[a_at + 5]), "+r"(a[a_at + 6]), "+r"(a[a_at + 7]),
        "+r"(a[a_at + 8]), "+r"(a[a_at + 9]), "+r"(a[a_at + 10]), "+r"(a[a_at + 11]), "+r"(a[a_at + 12]), "+r"(a[a_at + 13]), "+r"(a[a_at + 14]), "+r"(a[a_at + 15]),
        "+r"(a[a_at + 16]), "+r"(a[a_at + 17]), "+r"(a[a_at + 18]), "+r"(a[a_at + 19]), "+r"(a[a_at + 20]), "+r"(a[a_at + 21]), "+r"(a[a_at + 22]), "+r"(a[a_at + 23]),
        "+r"(a[a_at + 24]), "+r"(a[a_at + 25]), "+r"(a[a_at + 26]), "+r"(a[a_at + 27]), "+r"(a[a_at + 28]), "+r"(a[a_at + 29]), "+r"(a[a_at + 30]), "+r"(a[a_at + 31])
      : "l"(0x40000040ull << 32 | (0x10000u + ((unsigned)__cvta_generic_to_shared(b) >> 4 & 0x3fffu) + b_at)), "l"(0x40000040ull << 32 | (0x10000u + ((unsigned)__cvta_generic_to_shared(c) >> 4 & 0x3fffu) + c_at))
      : "memory");
}

static __device__ __forceinline__ void ptx_wgmma_finish_int32x32(int* a, int a_at) {
  asm volatile(
      "wgmma.commit_group.sync.aligned; "
      "wgmma.wait_group.sync.aligned 0;"
      : "+r"(a[a_at + 0]), "+r"(a[a_at + 1]), "+r"(a[a_at + 2]), "+r"(a[a_at + 3]), "+r"(a[a_at + 4]), "+r"(a[a_at + 5]), "+r"(a[a_at + 6]), "+r"(a[a_at + 7]),
        "+r"(a[a_at + 8]), "+r"(a[a_at + 9]), "+r"(a[a_at + 10]), "+r"(a[a_at + 11]), "+r"(a[a_at + 12]), "+r"(a[a_at + 13]), "+r"(a[a_at + 14]), "+r"(a[a_at + 15]),
        "+r"(a[a_at + 16]), "+r"(a[a_at + 17]), "+r"(a[a_at + 18]), "+r"(a[a_at + 19]), "+r"(a[a_at + 20]), "+r"(a[a_at + 21]), "+r"(a[a_at + 22]), "+r"(a[a_at + 23]),
        "+r"(a[a_at + 24]), "+r"(a[a_at + 25]), "+r"(a[a_at + 26]), "+r"(a[a_at + 27]), "+r"(a[a_at + 28]), "+r"(a[a_at + 29]), "+r"(a[a_at + 30]), "+r"(a[a_at + 31])
      :
      : "memory");
}

static __device__ __forceinline__ void ptx_arrive(const void* a, int a_at) {
  asm volatile(
      "mbarrier.arrive.shared::cta.b64 _, [%0];"
      :
      : "r"((unsigned)__cvta_generic_to_shared(a) + a_at * 8)
      : "memory");
}

extern "C" __global__ void __launch_bounds__(288, 1)
Y_kernel(const unsigned* X, const unsigned* W, uint4* Y, int m,
    const __grid_constant__ TensorMap X_map, const __grid_constant__ TensorMap W_map) {
  unsigned* signals = reinterpret_cast<unsigned*>(shared_memory + 13824);
  unsigned* X_shared = reinterpret_cast<unsigned*>(shared_memory);
  unsigned* W_shared = reinterpret_cast<unsigned*>(shared_memory + 9216);
  unsigned next_slot = 0;
  unsigned next_parity = 0;
  int Y_total[32] = {};
  const int i_j_block = blockIdx.x;
  const int thread = threadIdx.x;
  const int warp = __shfl_sync(0xffffffffu, threadIdx.x / 32, 0);
  if (thread == 0) {
    ptx_init_signal_1(signals, 0);
    ptx_init_signal_8(signals, 9);
    ptx_init_signal_1(signals, 1);
    ptx_init_signal_8(signals, 10);
    ptx_init_signal_1(signals, 2);
    ptx_init_signal_8(signals, 11);
    ptx_init_signal_1(signals, 3);
    ptx_init_signal_8(signals, 12);
    ptx_init_signal_1(signals, 4);
    ptx_init_signal_8(signals, 13);
    ptx_init_signal_1(signals, 5);
    ptx_init_signal_8(signals, 14);
    ptx_init_signal_1(signals, 6);
    ptx_init_signal_8(signals, 15);
    ptx_init_signal_1(signals, 7);
    ptx_init_signal_8(signals, 16);
    ptx_init_signal_1(signals, 8);
    ptx_init_signal_8(signals, 17);
    ptx_publish_stores();
  }
  const int t0 = i_j_block * 128u;
  const int t1 = (int)(m + 127u) >> 7;
  const int t2 = (m + 16895u) / 16896u;
  const bool t3 = thread == 256;
  if (t3) {
    const int t4 = min(t2, 1);
    for (int i_j_step = 0; i_j_step < t4; i_j_step++) {
      if (i_j_block < t1) {
        for (int k_outer = 0; k_outer < 2; k_outer++) {
          const int t5 = k_outer * 128u;
          ptx_prefetch_128x128(X_shared, 0, &X_map, signals, 0, t0, t5);
          ptx_prefetch_64x128(W_shared, 0, &W_map, signals, 0, 0, t5);
        }
      }
    }
  }
  __syncthreads();
  ptx_await_launch();
  next_slot = 0u;
  next_parity = 0u;
  if (7 < warp) {
    if (t3) {
      for (int i_j_step_1 = 0; i_j_step_1 < t2; i_j_step_1++) {
        if ((int)(i_j_step_1 * 132u + i_j_block) < t1) {
          for (int k_outer_1 = 0; k_outer_1 < 2; k_outer_1++) {
            const unsigned slot = next_slot;
            const bool t6 = slot == 8u;
            next_slot = t6 ? 0u : slot + 1u;
            const unsigned t7 = next_parity ^ 1u;
            next_parity = t6 ? t7 : next_parity;
            const int t8 = slot;
            ptx_wait_for_signal(signals, (int)(t8 + 9u), t7);
            ptx_arrive_expecting_24576(signals, t8);
            const int t9 = k_outer_1 * 128u;
            ptx_fetch_128x128(X_shared, (int)(t8 * 1024u), &X_map, signals, t8,
                (int)(i_j_step_1 * 16896u + t0), t9);
            ptx_fetch_64x128(W_shared, (int)(t8 * 512u), &W_map, signals, t8, 0, t9);
          }
        }
      }
    }
  } else {
    for (int i_j_step_2 = 0; i_j_step_2 < t2; i_j_step_2++) {
      if ((int)(i_j_step_2 * 132u + i_j_block) < t1) {
        Y_total[0] = 0;
        Y_total[1] = 0;
        Y_total[2] = 0;
        Y_total[3] = 0;
        Y_total[4] = 0;
        Y_total[5] = 0;
        Y_total[6] = 0;
        Y_total[7] = 0;
        Y_total[8] = 0;
        Y_total[9] = 0;
        Y_total[10] = 0;
        Y_total[11] = 0;
        Y_total[12] = 0;
        Y_total[13] = 0;
        Y_total[14] = 0;
        Y_total[15] = 0;
        Y_total[16] = 0;
        Y_total[17] = 0;
        Y_total[18] = 0;
        Y_total[19] = 0;
        Y_total[20] = 0;
        Y_total[21] = 0;
        Y_total[22] = 0;
        Y_total[23] = 0;
        Y_total[24] = 0;
        Y_total[25] = 0;
        Y_total[26] = 0;
        Y_total[27] = 0;
        Y_total[28] = 0;
        Y_total[29] = 0;
        Y_total[30] = 0;
        Y_total[31] = 0;
        for (int k_outer_2 = 0; k_outer_2 < 2; k_outer_2++) {
          const unsigned slot_1 = next_slot;
          const unsigned parity = next_parity;
          const bool t10 = slot_1 == 8u;
          next_slot = t10 ? 0u : slot_1 + 1u;
          next_parity = t10 ? parity ^ 1u : parity;
          const int t11 = slot_1;
          ptx_wait_for_signal(signals, t11, parity);
          ptx_converge();
          ptx_wgmma_fence_int32x32(Y_total, 0);
          const int t12 = t11 * 1024u + (warp >> 2) * 512u;
          const int t13 = t11 * 512u;
          ptx_wgmma_64x64x32_int8_int8_int32_n128_n128(Y_total, 0, X_shared, t12, W_shared, t13);
          ptx_wgmma_64x64x32_int8_int8_int32_n128_n128(Y_total, 0, X_shared, (int)(t12 + 2u),
              W_shared, (int)(t13 + 2u));
          ptx_wgmma_64x64x32_int8_int8_int32_n128_n128(Y_total, 0, X_shared, (int)(t12 + 4u),
              W_shared, (int)(t13 + 4u));
          ptx_wgmma_64x64x32_int8_int8_int32_n128_n128(Y_total, 0, X_shared, (int)(t12 + 6u),
              W_shared, (int)(t13 + 6u));
          ptx_wgmma_finish_int32x32(Y_total, 0);
          ptx_converge();
          if ((thread & 0x1f) == 0) {
            ptx_arrive(signals, (int)(t11 + 9u));
          }
        }
        const int own = Y_total[4];
        const int t14 = thread & 1;
        const bool t15 = t14 == 1;
        const unsigned other = __shfl_xor_sync(0xffffffffu, (unsigned)(t15 ? Y_total[0] : own), 1);
        const int t16 = other;
        Y_total[0] = t15 ? t16 : Y_total[0];
        Y_total[4] = t15 ? own : t16;
        const int own_1 = Y_total[5];
        const unsigned other_1 = __shfl_xor_sync(0xffffffffu, (unsigned)(t15 ? Y_total[1] : own_1),
            1);
        const int t17 = other_1;
        Y_total[1] = t15 ? t17 : Y_total[1];
        Y_total[5] = t15 ? own_1 : t17;
        const int own_2 = Y_total[6];
        const unsigned other_2 = __shfl_xor_sync(0xffffffffu, (unsigned)(t15 ? Y_total[2] : own_2),
            1);
        const int t18 = other_2;
        Y_total[2] = t15 ? t18 : Y_total[2];
        Y_total[6] = t15 ? own_2 : t18;
        const int own_3 = Y_total[7];
        const unsigned other_3 = __shfl_xor_sync(0xffffffffu, (unsigned)(t15 ? Y_total[3] : own_3),
            1);
        const int t19 = other_3;
        Y_total[3] = t15 ? t19 : Y_total[3];
        Y_total[7] = t15 ? own_3 : t19;
        const int own_4 = Y_total[12];
        const unsigned other_4 = __shfl_xor_sync(0xffffffffu, (unsigned)(t15 ? Y_total[8] : own_4),
            1);
        const int t20 = other_4;
        Y_total[8] = t15 ? t20 : Y_total[8];
        Y_total[12] = t15 ? own_4 : t20;
        const int own_5 = Y_total[13];
        const unsigned other_5 = __shfl_xor_sync(0xffffffffu, (unsigned)(t15 ? Y_total[9] : own_5),
            1);
        const int t21 = other_5;
        Y_total[9] = t15 ? t21 : Y_total[9];
        Y_total[13] = t15 ? own_5 : t21;
        const int own_6 = Y_total[14];
        const unsigned other_6 = __shfl_xor_sync(0xffffffffu, (unsigned)(t15 ? Y_total[10] : own_6),
            1);
        const int t22 = other_6;
        Y_total[10] = t15 ? t22 : Y_total[10];
        Y_total[14] = t15 ? own_6 : t22;
        const int own_7 = Y_total[15];
        const unsigned other_7 = __shfl_xor_sync(0xffffffffu, (unsigned)(t15 ? Y_total[11] : own_7),
            1);
        const int t23 = other_7;
        Y_total[11] = t15 ? t23 : Y_total[11];
        Y_total[15] = t15 ? own_7 : t23;
        const int own_8 = Y_total[20];
        const unsigned other_8 = __shfl_xor_sync(0xffffffffu, (unsigned)(t15 ? Y_total[16] : own_8),
            1);
        const int t24 = other_8;
        Y_total[16] = t15 ? t24 : Y_total[16];
        Y_total[20] = t15 ? own_8 : t24;
        const int own_9 = Y_total[21];
        const unsigned other_9 = __shfl_xor_sync(0xffffffffu, (unsigned)(t15 ? Y_total[17] : own_9),
            1);
        const int t25 = other_9;
        Y_total[17] = t15 ? t25 : Y_total[17];
        Y_total[21] = t15 ? own_9 : t25;
        const int own_10 = Y_total[22];
        const unsigned other_10 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t15 ? Y_total[18] : own_10), 1);
        const int t26 = other_10;
        Y_total[18] = t15 ? t26 : Y_total[18];
        Y_total[22] = t15 ? own_10 : t26;
        const int own_11 = Y_total[23];
        const unsigned other_11 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t15 ? Y_total[19] : own_11), 1);
        const int t27 = other_11;
        Y_total[19] = t15 ? t27 : Y_total[19];
        Y_total[23] = t15 ? own_11 : t27;
        const int own_12 = Y_total[28];
        const unsigned other_12 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t15 ? Y_total[24] : own_12), 1);
        const int t28 = other_12;
        Y_total[24] = t15 ? t28 : Y_total[24];
        Y_total[28] = t15 ? own_12 : t28;
        const int own_13 = Y_total[29];
        const unsigned other_13 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t15 ? Y_total[25] : own_13), 1);
        const int t29 = other_13;
        Y_total[25] = t15 ? t29 : Y_total[25];
        Y_total[29] = t15 ? own_13 : t29;
        const int own_14 = Y_total[30];
        const unsigned other_14 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t15 ? Y_total[26] : own_14), 1);
        const int t30 = other_14;
        Y_total[26] = t15 ? t30 : Y_total[26];
        Y_total[30] = t15 ? own_14 : t30;
        const int own_15 = Y_total[31];
        const unsigned other_15 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t15 ? Y_total[27] : own_15), 1);
        const int t31 = other_15;
        Y_total[27] = t15 ? t31 : Y_total[27];
        Y_total[31] = t15 ? own_15 : t31;
        const int t32 = warp;
        const int t33 = (thread >> 2) & 7;
        const int t34 = i_j_step_2 * 0x42000u + i_j_block * 2048u + t32 * 256u + t33 * 16u;
        const int t35 = t34 + t14 * 2u + ((thread >> 1) & 1);
        const int t36 = i_j_step_2 * 16896u + t0 + t32 * 16u + t33;
        const bool t37 = t36 < m;
        if (t37) {
          Y[t35] = make_uint4((unsigned)Y_total[0], (unsigned)Y_total[1], (unsigned)Y_total[4],
              (unsigned)Y_total[5]);
        }
        const bool t38 = (int)(t36 + 8u) < m;
        if (t38) {
          Y[t35 + 128] = make_uint4((unsigned)Y_total[2], (unsigned)Y_total[3],
              (unsigned)Y_total[6], (unsigned)Y_total[7]);
        }
        if (t37) {
          Y[t35 + 4] = make_uint4((unsigned)Y_total[8], (unsigned)Y_total[9], (unsigned)Y_total[12],
              (unsigned)Y_total[13]);
        }
        if (t38) {
          Y[t35 + 132] = make_uint4((unsigned)Y_total[10], (unsigned)Y_total[11],
              (unsigned)Y_total[14], (unsigned)Y_total[15]);
        }
        if (t37) {
          Y[t35 + 8] = make_uint4((unsigned)Y_total[16], (unsigned)Y_total[17],
              (unsigned)Y_total[20], (unsigned)Y_total[21]);
        }
        if (t38) {
          Y[t35 + 136] = make_uint4((unsigned)Y_total[18], (unsigned)Y_total[19],
              (unsigned)Y_total[22], (unsigned)Y_total[23]);
        }
        if (t37) {
          Y[t35 + 12] = make_uint4((unsigned)Y_total[24], (unsigned)Y_total[25],
              (unsigned)Y_total[28], (unsigned)Y_total[29]);
        }
        if (t38) {
          Y[t35 + 140] = make_uint4((unsigned)Y_total[26], (unsigned)Y_total[27],
              (unsigned)Y_total[30], (unsigned)Y_total[31]);
        }
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(288, 1)
Y_kernel_1(const unsigned* X, const unsigned* W, uint4* Y, int m,
    const __grid_constant__ TensorMap X_map, const __grid_constant__ TensorMap W_map) {
  unsigned* signals = reinterpret_cast<unsigned*>(shared_memory + 13824);
  unsigned* X_shared = reinterpret_cast<unsigned*>(shared_memory);
  unsigned* W_shared = reinterpret_cast<unsigned*>(shared_memory + 9216);
  unsigned next_slot = 0;
  unsigned next_parity = 0;
  int Y_total[32] = {};
  const int i_j_block = blockIdx.x;
  const int thread = threadIdx.x;
  const int warp = __shfl_sync(0xffffffffu, threadIdx.x / 32, 0);
  const long long t0 = (long long)thread;
  if (t0 == 0ll) {
    ptx_init_signal_1(signals, 0ll);
    ptx_init_signal_8(signals, 9ll);
    ptx_init_signal_1(signals, 1ll);
    ptx_init_signal_8(signals, 10ll);
    ptx_init_signal_1(signals, 2ll);
    ptx_init_signal_8(signals, 11ll);
    ptx_init_signal_1(signals, 3ll);
    ptx_init_signal_8(signals, 12ll);
    ptx_init_signal_1(signals, 4ll);
    ptx_init_signal_8(signals, 13ll);
    ptx_init_signal_1(signals, 5ll);
    ptx_init_signal_8(signals, 14ll);
    ptx_init_signal_1(signals, 6ll);
    ptx_init_signal_8(signals, 15ll);
    ptx_init_signal_1(signals, 7ll);
    ptx_init_signal_8(signals, 16ll);
    ptx_init_signal_1(signals, 8ll);
    ptx_init_signal_8(signals, 17ll);
    ptx_publish_stores();
  }
  const long long t1 = (long long)i_j_block;
  const long long t2 = t1 * 128ull;
  const long long t3 = (long long)m;
  const long long t4 = (long long)(t3 + 127ull) >> 7;
  const long long t5 = (long long)((unsigned)(t3 + 16895ull) / 16896u);
  const bool t6 = t0 == 256ll;
  if (t6) {
    const int t7 = (int)min(t5, 1ll);
    for (int i_j_step = 0; i_j_step < t7; i_j_step++) {
      if (t1 < t4) {
        for (int k_outer = 0; k_outer < 2; k_outer++) {
          const int t8 = (int)((long long)k_outer * 128ull);
          ptx_prefetch_128x128(X_shared, 0ll, &X_map, signals, 0ll, (int)t2, t8);
          ptx_prefetch_64x128(W_shared, 0ll, &W_map, signals, 0ll, 0, t8);
        }
      }
    }
  }
  __syncthreads();
  ptx_await_launch();
  next_slot = 0u;
  next_parity = 0u;
  const int t9 = (int)t5;
  if (255ll < t0) {
    if (t6) {
      for (int i_j_step_1 = 0; i_j_step_1 < t9; i_j_step_1++) {
        const long long t10 = (long long)i_j_step_1;
        if ((long long)(t10 * 132ull + t1) < t4) {
          for (int k_outer_1 = 0; k_outer_1 < 2; k_outer_1++) {
            const unsigned slot = next_slot;
            const bool t11 = slot == 8u;
            next_slot = t11 ? 0u : slot + 1u;
            const unsigned t12 = next_parity ^ 1u;
            next_parity = t11 ? t12 : next_parity;
            const long long t13 = (long long)slot;
            ptx_wait_for_signal(signals, (long long)(t13 + 9ull), t12);
            ptx_arrive_expecting_24576(signals, t13);
            const int t14 = (int)((long long)k_outer_1 * 128ull);
            ptx_fetch_128x128(X_shared, (long long)(t13 * 1024ull), &X_map, signals, t13,
                (int)(t10 * 16896ull + t2), t14);
            ptx_fetch_64x128(W_shared, (long long)(t13 * 512ull), &W_map, signals, t13, 0, t14);
          }
        }
      }
    }
  } else {
    for (int i_j_step_2 = 0; i_j_step_2 < t9; i_j_step_2++) {
      const long long t15 = (long long)i_j_step_2;
      if ((long long)(t15 * 132ull + t1) < t4) {
        Y_total[0ll] = 0;
        Y_total[1ll] = 0;
        Y_total[2ll] = 0;
        Y_total[3ll] = 0;
        Y_total[4ll] = 0;
        Y_total[5ll] = 0;
        Y_total[6ll] = 0;
        Y_total[7ll] = 0;
        Y_total[8ll] = 0;
        Y_total[9ll] = 0;
        Y_total[10ll] = 0;
        Y_total[11ll] = 0;
        Y_total[12ll] = 0;
        Y_total[13ll] = 0;
        Y_total[14ll] = 0;
        Y_total[15ll] = 0;
        Y_total[16ll] = 0;
        Y_total[17ll] = 0;
        Y_total[18ll] = 0;
        Y_total[19ll] = 0;
        Y_total[20ll] = 0;
        Y_total[21ll] = 0;
        Y_total[22ll] = 0;
        Y_total[23ll] = 0;
        Y_total[24ll] = 0;
        Y_total[25ll] = 0;
        Y_total[26ll] = 0;
        Y_total[27ll] = 0;
        Y_total[28ll] = 0;
        Y_total[29ll] = 0;
        Y_total[30ll] = 0;
        Y_total[31ll] = 0;
        for (int k_outer_2 = 0; k_outer_2 < 2; k_outer_2++) {
          const unsigned slot_1 = next_slot;
          const unsigned parity = next_parity;
          const bool t16 = slot_1 == 8u;
          next_slot = t16 ? 0u : slot_1 + 1u;
          next_parity = t16 ? parity ^ 1u : parity;
          const long long t17 = (long long)slot_1;
          ptx_wait_for_signal(signals, t17, parity);
          ptx_converge();
          ptx_wgmma_fence_int32x32(Y_total, 0ll);
          const long long t18 = t17 * 1024ull + (t0 >> 7) * 512ull;
          const long long t19 = t17 * 512ull;
          ptx_wgmma_64x64x32_int8_int8_int32_n128_n128(Y_total, 0ll, X_shared, t18, W_shared, t19);
          ptx_wgmma_64x64x32_int8_int8_int32_n128_n128(Y_total, 0ll, X_shared,
              (long long)(t18 + 2ull), W_shared, (long long)(t19 + 2ull));
          ptx_wgmma_64x64x32_int8_int8_int32_n128_n128(Y_total, 0ll, X_shared,
              (long long)(t18 + 4ull), W_shared, (long long)(t19 + 4ull));
          ptx_wgmma_64x64x32_int8_int8_int32_n128_n128(Y_total, 0ll, X_shared,
              (long long)(t18 + 6ull), W_shared, (long long)(t19 + 6ull));
          ptx_wgmma_finish_int32x32(Y_total, 0ll);
          ptx_converge();
          if ((t0 & 0x1fll) == 0ll) {
            ptx_arrive(signals, (long long)(t17 + 9ull));
          }
        }
        const int own = Y_total[4ll];
        const long long t20 = t0 & 1ll;
        const bool t21 = t20 == 1ll;
        const unsigned other = __shfl_xor_sync(0xffffffffu, (unsigned)(t21 ? Y_total[0ll] : own),
            1);
        const int t22 = other;
        Y_total[0ll] = t21 ? t22 : Y_total[0ll];
        Y_total[4ll] = t21 ? own : t22;
        const int own_1 = Y_total[5ll];
        const unsigned other_1 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[1ll] : own_1), 1);
        const int t23 = other_1;
        Y_total[1ll] = t21 ? t23 : Y_total[1ll];
        Y_total[5ll] = t21 ? own_1 : t23;
        const int own_2 = Y_total[6ll];
        const unsigned other_2 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[2ll] : own_2), 1);
        const int t24 = other_2;
        Y_total[2ll] = t21 ? t24 : Y_total[2ll];
        Y_total[6ll] = t21 ? own_2 : t24;
        const int own_3 = Y_total[7ll];
        const unsigned other_3 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[3ll] : own_3), 1);
        const int t25 = other_3;
        Y_total[3ll] = t21 ? t25 : Y_total[3ll];
        Y_total[7ll] = t21 ? own_3 : t25;
        const int own_4 = Y_total[12ll];
        const unsigned other_4 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[8ll] : own_4), 1);
        const int t26 = other_4;
        Y_total[8ll] = t21 ? t26 : Y_total[8ll];
        Y_total[12ll] = t21 ? own_4 : t26;
        const int own_5 = Y_total[13ll];
        const unsigned other_5 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[9ll] : own_5), 1);
        const int t27 = other_5;
        Y_total[9ll] = t21 ? t27 : Y_total[9ll];
        Y_total[13ll] = t21 ? own_5 : t27;
        const int own_6 = Y_total[14ll];
        const unsigned other_6 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[10ll] : own_6), 1);
        const int t28 = other_6;
        Y_total[10ll] = t21 ? t28 : Y_total[10ll];
        Y_total[14ll] = t21 ? own_6 : t28;
        const int own_7 = Y_total[15ll];
        const unsigned other_7 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[11ll] : own_7), 1);
        const int t29 = other_7;
        Y_total[11ll] = t21 ? t29 : Y_total[11ll];
        Y_total[15ll] = t21 ? own_7 : t29;
        const int own_8 = Y_total[20ll];
        const unsigned other_8 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[16ll] : own_8), 1);
        const int t30 = other_8;
        Y_total[16ll] = t21 ? t30 : Y_total[16ll];
        Y_total[20ll] = t21 ? own_8 : t30;
        const int own_9 = Y_total[21ll];
        const unsigned other_9 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[17ll] : own_9), 1);
        const int t31 = other_9;
        Y_total[17ll] = t21 ? t31 : Y_total[17ll];
        Y_total[21ll] = t21 ? own_9 : t31;
        const int own_10 = Y_total[22ll];
        const unsigned other_10 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[18ll] : own_10), 1);
        const int t32 = other_10;
        Y_total[18ll] = t21 ? t32 : Y_total[18ll];
        Y_total[22ll] = t21 ? own_10 : t32;
        const int own_11 = Y_total[23ll];
        const unsigned other_11 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[19ll] : own_11), 1);
        const int t33 = other_11;
        Y_total[19ll] = t21 ? t33 : Y_total[19ll];
        Y_total[23ll] = t21 ? own_11 : t33;
        const int own_12 = Y_total[28ll];
        const unsigned other_12 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[24ll] : own_12), 1);
        const int t34 = other_12;
        Y_total[24ll] = t21 ? t34 : Y_total[24ll];
        Y_total[28ll] = t21 ? own_12 : t34;
        const int own_13 = Y_total[29ll];
        const unsigned other_13 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[25ll] : own_13), 1);
        const int t35 = other_13;
        Y_total[25ll] = t21 ? t35 : Y_total[25ll];
        Y_total[29ll] = t21 ? own_13 : t35;
        const int own_14 = Y_total[30ll];
        const unsigned other_14 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[26ll] : own_14), 1);
        const int t36 = other_14;
        Y_total[26ll] = t21 ? t36 : Y_total[26ll];
        Y_total[30ll] = t21 ? own_14 : t36;
        const int own_15 = Y_total[31ll];
        const unsigned other_15 = __shfl_xor_sync(0xffffffffu,
            (unsigned)(t21 ? Y_total[27ll] : own_15), 1);
        const int t37 = other_15;
        Y_total[27ll] = t21 ? t37 : Y_total[27ll];
        Y_total[31ll] = t21 ? own_15 : t37;
        const long long t38 = t0 >> 5;
        const long long t39 = (t0 >> 2) & 7ll;
        const long long t40 = t15 * 0x42000ull + t1 * 2048ull + t38 * 256ull + t39 * 16ull;
        const long long t41 = t40 + t20 * 2ull + ((t0 >> 1) & 1ll);
        const long long t42 = t15 * 16896ull + t2 + t38 * 16ull + t39;
        const bool t43 = t42 < t3;
        if (t43) {
          Y[t41] = make_uint4((unsigned)Y_total[0ll], (unsigned)Y_total[1ll],
              (unsigned)Y_total[4ll], (unsigned)Y_total[5ll]);
        }
        const bool t44 = (long long)(t42 + 8ull) < t3;
        if (t44) {
          Y[t41 + 128ll] = make_uint4((unsigned)Y_total[2ll], (unsigned)Y_total[3ll],
              (unsigned)Y_total[6ll], (unsigned)Y_total[7ll]);
        }
        if (t43) {
          Y[t41 + 4ll] = make_uint4((unsigned)Y_total[8ll], (unsigned)Y_total[9ll],
              (unsigned)Y_total[12ll], (unsigned)Y_total[13ll]);
        }
        if (t44) {
          Y[t41 + 132ll] = make_uint4((unsigned)Y_total[10ll], (unsigned)Y_total[11ll],
              (unsigned)Y_total[14ll], (unsigned)Y_total[15ll]);
        }
        if (t43) {
          Y[t41 + 8ll] = make_uint4((unsigned)Y_total[16ll], (unsigned)Y_total[17ll],
              (unsigned)Y_total[20ll], (unsigned)Y_total[21ll]);
        }
        if (t44) {
          Y[t41 + 136ll] = make_uint4((unsigned)Y_total[18ll], (unsigned)Y_total[19ll],
              (unsigned)Y_total[22ll], (unsigned)Y_total[23ll]);
        }
        if (t43) {
          Y[t41 + 12ll] = make_uint4((unsigned)Y_total[24ll], (unsigned)Y_total[25ll],
              (unsigned)Y_total[28ll], (unsigned)Y_total[29ll]);
        }
        if (t44) {
          Y[t41 + 140ll] = make_uint4((unsigned)Y_total[26ll], (unsigned)Y_total[27ll],
              (unsigned)Y_total[30ll], (unsigned)Y_total[31ll]);
        }
      }
    }
  }
}

#undef volatile

#include <initializer_list>
#include <string.h>
#include <cuda.h>

namespace product_host {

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

// Both lists have the innermost axis first.
inline CUtensorMap describe(Call& call, const void* tensor, int element_bytes, Extents shape,
                            std::initializer_list<cuuint32_t> box, CUtensorMapDataType type,
                            CUtensorMapSwizzle swizzle) {
  CUtensorMap map = {};
  cuuint64_t extents[5], strides[5], stride = element_bytes;
  const cuuint32_t steps[5] = {1, 1, 1, 1, 1};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    extents[axis] = shape.begin()[axis];
    strides[axis] = stride *= extents[axis];
  }
  if (stride == 0 || call.status != cudaSuccess) return map;
  // Asking the runtime for the driver's function spares the program a link to the driver.
  void* encode = nullptr;
  call.status = cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000,
                                                 cudaEnableDefault);
  if (!call.require(encode != nullptr)) return map;
  call.require(((decltype(&cuTensorMapEncodeTiled))encode)(
                   &map, type, shape.size(), (void*)tensor, extents, strides, box.begin(), steps,
                   CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                   CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS);
  return map;
}

}  // namespace product_host

extern "C" int product_launch(const void* X, const void* W, void* Y, long long m, struct CUstream_st* stream) {
  product_host::Call call(stream);
  if (!(m >= 0 && m <= 2147483647)) return cudaErrorInvalidValue;
  if ((m < 8323073) && (m < 33292289)) {
    call.check(X, 16, call.measure(8, {m, 256}));
    call.check(W, 16, call.measure(8, {64, 256}));
    call.check(Y, 16, call.measure(32, {m, 64}));
    call.launch(::Y_kernel, {132, 1, 1}, {288, 221328, true},
        X,
        W,
        Y,
        (unsigned)(m),
        product_host::describe(call, X, 1, {256, m}, {128, 128}, CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_SWIZZLE_128B),
        product_host::describe(call, W, 1, {256, 64}, {128, 64}, CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_SWIZZLE_128B));
    return call.status;
  }
  call.check(X, 16, call.measure(8, {m, 256}));
  call.check(W, 16, call.measure(8, {64, 256}));
  call.check(Y, 16, call.measure(32, {m, 64}));
  call.launch(::Y_kernel_1, {132, 1, 1}, {288, 221328, true},
      X,
      W,
      Y,
      (unsigned)(m),
      product_host::describe(call, X, 1, {256, m}, {128, 128}, CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_SWIZZLE_128B),
      product_host::describe(call, W, 1, {256, 64}, {128, 64}, CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_SWIZZLE_128B));
  return call.status;
}
