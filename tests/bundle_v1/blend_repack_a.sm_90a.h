#pragma once

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st;

/* Queues the kernel on a cudaStream_t of the current device, and returns a cudaError_t. Tensors are
 * dense and row-major, in device memory, and 16 bytes of alignment always suffice.
 *
 *   A_data: uint8[8, (divide(n, 32) * 18)], read
 *   A_shape: uint8[0, 8, n], read
 *   A_d_plane: float16[8, divide(n, 32)], write
 *   A_qs_plane: uint4[8, n], write
 */
int blend_repack_a_launch(const void* A_data, const void* A_shape, void* A_d_plane, void* A_qs_plane, long long n, struct CUstream_st* stream);

#ifdef __cplusplus
}
#endif
