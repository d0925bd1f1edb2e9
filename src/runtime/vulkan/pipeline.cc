#include "runtime/vulkan/pipeline.h"

#include <fmt/format.h>

#include <cstring>
#include <vector>

#include "lanewise/error.h"

#include "runtime/vulkan/entry_point.h"

namespace lanewise::runtime::vulkan {
namespace {

Owned<VkDescriptorSetLayout> create_set_layout(const Context& context, const Launch& launch) {
  std::vector<VkDescriptorSetLayoutBinding> bindings(launch.bindings.size());
  for (std::uint32_t i = 0; i < bindings.size(); ++i) {
    bindings[i] = {.binding = i,
                   .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                   .descriptorCount = 1,
                   .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
  }
  return context.create(context.vk.vkCreateDescriptorSetLayout,
                        context.vk.vkDestroyDescriptorSetLayout,
                        {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                         .bindingCount = static_cast<std::uint32_t>(bindings.size()),
                         .pBindings = bindings.data()},
                        "lay out a kernel's buffers");
}

Owned<VkPipelineLayout> create_layout(const Context& context, const Launch& launch,
                                      VkDescriptorSetLayout set_layout) {
  const VkPushConstantRange words{.stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
                                  .size = static_cast<std::uint32_t>(launch.words.size() * 4)};
  if (words.size > context.push_constant_bytes) {
    throw TargetError(fmt::format(
        "This kernel takes {} words of scalars and extents; {} allows {}. Pass some in a tensor.",
        launch.words.size(), context.name, context.push_constant_bytes / 4));
  }
  return context.create(context.vk.vkCreatePipelineLayout, context.vk.vkDestroyPipelineLayout,
                        {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                         .setLayoutCount = 1,
                         .pSetLayouts = &set_layout,
                         .pushConstantRangeCount = words.size != 0 ? 1U : 0U,
                         .pPushConstantRanges = &words},
                        "lay out a kernel's arguments");
}

Owned<VkShaderModule> create_module(const Context& context, const Words& words) {
  return context.create(context.vk.vkCreateShaderModule, context.vk.vkDestroyShaderModule,
                        {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                         .codeSize = words.size() * 4,
                         .pCode = words.data()},
                        "load a kernel");
}

}  // namespace

Words words_of(const Plan& plan) {
  Words words(plan.code.size() / 4);
  std::memcpy(words.data(), plan.code.data(), words.size() * 4);
  return words;
}

std::shared_ptr<Pipeline> create_pipeline(const Context& context, const Words& code,
                                          const Plan& plan, const Launch& launch) {
  const Owned<VkShaderModule> module = create_module(context, with_one_entry(code, launch.entry));
  auto result = std::make_shared<Pipeline>();
  result->bindings = launch.bindings;
  result->set_layout = create_set_layout(context, launch);
  result->layout = create_layout(context, launch, result->set_layout.get());

  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module.get(),
                .pName = launch.entry.c_str()},
      .layout = result->layout.get()};
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<std::uint32_t>(plan.capabilities.limits.subgroup_size)};
  if (plan.capabilities.has(Feature::Subgroups)) {
    if (context.subgroup_size_varies) info.stage.pNext = &subgroups;
    if (launch.threads % subgroups.requiredSubgroupSize == 0) {
      info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
  }
  VkPipeline pipeline = nullptr;
  check(
      context.vk.vkCreateComputePipelines(context.device(), nullptr, 1, &info, nullptr, &pipeline),
      "compile " + launch.entry);
  result->pipeline = context.adopt(pipeline, context.vk.vkDestroyPipeline);
  return result;
}

}  // namespace lanewise::runtime::vulkan
