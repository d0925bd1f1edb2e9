#pragma once

#ifdef __cplusplus
extern "C" {
#endif

struct CUstream_st;

/* Queues the kernel on a cudaStream_t of the current device, and returns a cudaError_t. Tensors are
 * dense and row-major, in device memory, and 16 bytes of alignment always suffice.
 *
 *   Keys: uint8[n], read
 *   Totals: int32[8], update
 */
int tally_launch(const void* Keys, void* Totals, long long n, struct CUstream_st* stream);

#ifdef __cplusplus
}
#endif
