#pragma once

#include <string>

#include "runtime/plan.h"
#include "runtime/webgpu/driver.h"

namespace lanewise::runtime::webgpu {

/// One entry point, compiled.
struct Pipeline {
  Owned<WGPUBindGroupLayout> group_layout;
  Owned<WGPUComputePipeline> pipeline;
};

/// `source` is standard WGSL.
Owned<WGPUShaderModule> create_module(Context& context, std::string source);

Pipeline create_pipeline(Context& context, WGPUShaderModule module, const Launch& launch);

}  // namespace lanewise::runtime::webgpu
