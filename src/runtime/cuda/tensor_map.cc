#include "runtime/cuda/tensor_map.h"

#include <algorithm>
#include <array>

namespace lanewise::runtime::cuda {
namespace {

constexpr std::size_t kMaxRank = 5;

/// Fetches only move bits, so any type of the right size will do.
CUtensorMapDataType type_of(int bytes) {
  if (bytes > 2)
    return bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32 : CU_TENSOR_MAP_DATA_TYPE_UINT64;
  return bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
}

CUtensorMapSwizzle swizzle_of(int bytes) {
  if (bytes > 32) return bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B;
  return bytes == 0 ? CU_TENSOR_MAP_SWIZZLE_NONE : CU_TENSOR_MAP_SWIZZLE_32B;
}

}  // namespace

CUtensorMap encode(const Driver& cu, const TensorMap& map, const std::vector<std::int64_t>& shape,
                   CUdeviceptr address) {
  CUtensorMap encoded{};
  // The driver refuses an empty tensor, and no kernel fetches from one.
  if (std::ranges::min(shape) == 0) return encoded;
  std::array<cuuint64_t, kMaxRank> extents{};
  std::array<cuuint64_t, kMaxRank> strides{};
  std::array<cuuint32_t, kMaxRank> box{};
  std::array<cuuint32_t, kMaxRank> steps{};
  cuuint64_t stride = map.element_bytes;
  for (std::size_t at = 0; at < shape.size(); ++at) {
    const std::size_t axis = shape.size() - 1 - at;
    extents.at(at) = shape[axis];
    strides.at(at) = stride *= shape[axis];
    box.at(at) = map.box[axis];
    steps.at(at) = 1;
  }
  // A swizzled box has short rows, whose next bytes the next step wants.
  const CUtensorMapL2promotion promotion = map.swizzle_bytes != 0
                                               ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B
                                               : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes a device address as a pointer.
  void* const base = reinterpret_cast<void*>(address);
  cu.check(cu.cuTensorMapEncodeTiled(&encoded, type_of(map.element_bytes), shape.size(), base,
                                     extents.data(), strides.data(), box.data(), steps.data(),
                                     CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(map.swizzle_bytes),
                                     promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
           "describe a tensor for fetching");
  return encoded;
}

}  // namespace lanewise::runtime::cuda
