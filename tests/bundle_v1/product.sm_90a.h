#pragma once

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st;

/* Queues the kernel on a cudaStream_t of the current device, and returns a cudaError_t. Tensors are
 * dense and row-major, in device memory, and 16 bytes of alignment always suffice.
 *
 *   X: int8[m, 256], read
 *   W: int8[64, 256], read
 *   Y: int32[m, 64], write
 */
int product_launch(const void* X, const void* W, void* Y, long long m, struct CUstream_st* stream);

#ifdef __cplusplus
}
#endif
