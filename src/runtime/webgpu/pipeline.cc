#include "runtime/webgpu/pipeline.h"

#include <cstdint>
#include <string_view>
#include <vector>

namespace lanewise::runtime::webgpu {
namespace {

/// An automatic layout would leave out a binding that the code does not use.
Owned<WGPUBindGroupLayout> create_group_layout(Context& context, const Launch& launch) {
  std::vector<WGPUBindGroupLayoutEntry> entries;
  const auto add = [&](WGPUBufferBindingType type) {
    entries.push_back({.binding = static_cast<std::uint32_t>(entries.size()),
                       .visibility = WGPUShaderStage_Compute,
                       .buffer = {.type = type}});
  };
  for (const Binding& binding : launch.bindings) {
    add(binding.written ? WGPUBufferBindingType_Storage : WGPUBufferBindingType_ReadOnlyStorage);
  }
  if (!launch.words.empty()) add(WGPUBufferBindingType_Uniform);
  const WGPUBindGroupLayoutDescriptor descriptor{.entryCount = entries.size(),
                                                 .entries = entries.data()};
  return context.adopt(context.wgpu.wgpuDeviceCreateBindGroupLayout(context.device(), &descriptor),
                       context.wgpu.wgpuBindGroupLayoutRelease, "lay out a kernel's buffers");
}

}  // namespace

Owned<WGPUShaderModule> create_module(Context& context, std::string source) {
  // The standard requires this directive, and naga rejects it.
  constexpr std::string_view kDirective = "enable subgroups;";
  if (const std::size_t at = source.find(kDirective); at != std::string::npos) {
    source.erase(at, kDirective.size());
  }
  WGPUShaderSourceWGSL wgsl{.chain = {.sType = WGPUSType_ShaderSourceWGSL},
                            .code = view_of(source)};
  const WGPUShaderModuleDescriptor descriptor{.nextInChain = &wgsl.chain};
  // Kernels check their own indices and their loops end, so naga's guards would only cost time.
  return context.adopt(context.wgpu.wgpuDeviceCreateShaderModuleTrusted(
                           context.device(), &descriptor, WGPUShaderRuntimeChecks_None),
                       context.wgpu.wgpuShaderModuleRelease, "compile a kernel");
}

Pipeline create_pipeline(Context& context, WGPUShaderModule module, const Launch& launch) {
  const Driver& wgpu = context.wgpu;
  Pipeline result;
  result.group_layout = create_group_layout(context, launch);
  WGPUBindGroupLayout group_layout = result.group_layout.get();
  const WGPUPipelineLayoutDescriptor groups{.bindGroupLayoutCount = 1,
                                            .bindGroupLayouts = &group_layout};
  const Owned<WGPUPipelineLayout> layout =
      context.adopt(wgpu.wgpuDeviceCreatePipelineLayout(context.device(), &groups),
                    wgpu.wgpuPipelineLayoutRelease, "lay out a kernel's arguments");
  const WGPUComputePipelineDescriptor descriptor{
      .layout = layout.get(), .compute = {.module = module, .entryPoint = view_of(launch.entry)}};
  result.pipeline =
      context.adopt(wgpu.wgpuDeviceCreateComputePipeline(context.device(), &descriptor),
                    wgpu.wgpuComputePipelineRelease, "compile " + launch.entry);
  return result;
}

}  // namespace lanewise::runtime::webgpu
