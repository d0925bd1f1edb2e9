#include "runtime/vulkan/matrices.h"

#include <map>

namespace lanewise::runtime::vulkan {

std::vector<MatrixSupport> list_matrices(const Driver& vk, VkPhysicalDevice physical,
                                         const NarrowTypes& types) {
  // The loader exports no function of an extension.
  const auto list = reinterpret_cast<PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR>(
      vk.vkGetInstanceProcAddr(vk.instance.get(),
                               "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (list == nullptr) return {};
  std::uint32_t count = 0;
  check(list(physical, &count, nullptr), "list matrix products");
  std::vector<VkCooperativeMatrixPropertiesKHR> offers(
      count, {VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR});
  check(list(physical, &count, offers.data()), "list matrix products");

  using Names = std::map<VkComponentTypeKHR, const char*>;
  const Names totals = {{VK_COMPONENT_TYPE_FLOAT32_KHR, "float32"},
                        {VK_COMPONENT_TYPE_SINT32_KHR, "int32"},
                        {VK_COMPONENT_TYPE_UINT32_KHR, "uint32"}};
  Names operands;
  if (types.int8) operands[VK_COMPONENT_TYPE_SINT8_KHR] = "int8";
  if (types.int8) operands[VK_COMPONENT_TYPE_UINT8_KHR] = "uint8";
  if (types.float16) operands[VK_COMPONENT_TYPE_FLOAT16_KHR] = "float16";
  if (types.bfloat16) operands[VK_COMPONENT_TYPE_BFLOAT16_KHR] = "bfloat16";

  std::vector<MatrixSupport> matrices;
  for (const VkCooperativeMatrixPropertiesKHR& offer : offers) {
    if (offer.scope != VK_SCOPE_SUBGROUP_KHR || offer.saturatingAccumulation ||
        offer.CType != offer.ResultType || !totals.contains(offer.CType) ||
        !operands.contains(offer.AType) || !operands.contains(offer.BType)) {
      continue;
    }
    matrices.push_back({static_cast<int>(offer.MSize), static_cast<int>(offer.NSize),
                        static_cast<int>(offer.KSize), operands.at(offer.AType),
                        operands.at(offer.BType), totals.at(offer.CType)});
  }
  return matrices;
}

}  // namespace lanewise::runtime::vulkan
