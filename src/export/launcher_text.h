// The parts of an exported .cu and its header that are the same for every kernel.
#pragma once

#include <string_view>

namespace lanewise::exporting {

inline constexpr std::string_view kSource =
    R"(// Compile with nvcc -arch={architecture}. The .h beside this file declares the function at the end.

// These names let several kernels link into one program.
{renames}
{kernels}
#include <initializer_list>
#include <string.h>
{includes}
namespace {name}_host {{

const int kWorkspaces = {workspaces};
const long long kBufferBytes = {buffer_bytes};
{host}
}}  // namespace {name}_host

extern "C" int {prototype} {{
  {name}_host::Call call(stream);
{body}}}
)";

inline constexpr std::string_view kSpecificCode =
    R"(// -arch=sm_{0}a also compiles for plain sm_{0}, which lacks some of these instructions.
#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM{0}_ALL)
#define volatile(...) ("trap;")
#endif

{1}
#undef volatile
)";

inline constexpr std::string_view kCallCode = R"(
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
)";

inline constexpr std::string_view kMapCode = R"(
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
  // A swizzled box has short rows, whose next bytes the next step wants.
  const auto promotion = swizzle != CU_TENSOR_MAP_SWIZZLE_NONE ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B
                                                               : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  call.require(((decltype(&cuTensorMapEncodeTiled))encode)(
                   &map, type, shape.size(), (void*)tensor, extents, strides, box.begin(), steps,
                   CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion,
                   CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS);
  return map;
}
)";

inline constexpr std::string_view kHeader = R"(#pragma once

#ifdef __cplusplus
extern "C" {{
#endif

struct CUstream_st;

/* Queues the kernel on a cudaStream_t of the current device, and returns a cudaError_t. Tensors are
 * dense and row-major, in device memory, and 16 bytes of alignment always suffice.
 *
{} */
int {};

#ifdef __cplusplus
}}
#endif
)";

}  // namespace lanewise::exporting
