#pragma once

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st;

/* Queues the kernel on a cudaStream_t of the current device, and returns a cudaError_t. Tensors are
 * dense and row-major, in device memory, and 16 bytes of alignment always suffice.
 *
 *   A_d: float16[8, divide(n, 32)], read
 *   A_qs: uint4[8, n], read
 *   B_data: uint8[8, (divide(n, 32) * 34)], read
 *   B_shape: uint8[0, 8, n], read
 *   gain: float32, scalar
 *   Y: float32[8, n], write
 */
int blend_launch(const void* A_d, const void* A_qs, const void* B_data, const void* B_shape, float gain, void* Y, long long n, struct CUstream_st* stream);

#ifdef __cplusplus
}
#endif
