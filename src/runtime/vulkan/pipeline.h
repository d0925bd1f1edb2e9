#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/plan.h"
#include "runtime/vulkan/driver.h"

namespace lanewise::runtime::vulkan {

/// One entry point, compiled.
struct Pipeline {
  std::vector<Binding> bindings;
  Owned<VkDescriptorSetLayout> set_layout;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> pipeline;
};

using Words = std::vector<std::uint32_t>;

Words words_of(const Plan& plan);

std::shared_ptr<Pipeline> create_pipeline(const Context& context, const Words& code,
                                          const Plan& plan, const Launch& launch);

}  // namespace lanewise::runtime::vulkan
