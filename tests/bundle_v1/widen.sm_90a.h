#pragma once

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st;

/* Queues the kernel on a cudaStream_t of the current device, and returns a cudaError_t. Tensors are
 * dense and row-major, in device memory, and 16 bytes of alignment always suffice.
 *
 *   X: int8[n], read
 *   step: float32, scalar
 *   Y: float32[n], write
 */
int widen_launch(const void* X, float step, void* Y, long long n, struct CUstream_st* stream);

#ifdef __cplusplus
}
#endif
