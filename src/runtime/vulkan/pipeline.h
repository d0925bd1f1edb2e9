#pragma once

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

Owned<VkShaderModule> create_module(const Context& context, const Plan& plan);

std::shared_ptr<Pipeline> create_pipeline(const Context& context, VkShaderModule module,
                                          const Plan& plan, const Launch& launch);

}  // namespace lanewise::runtime::vulkan
