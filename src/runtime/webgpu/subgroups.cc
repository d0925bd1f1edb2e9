#include "runtime/webgpu/subgroups.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace lanewise::runtime::webgpu {
namespace {

/// The largest subgroup that WebGPU allows.
constexpr int kThreads = 128;

constexpr std::string_view kProbe = R"(
@group(0) @binding(0) var<storage, read_write> sizes: array<u32>;

@compute @workgroup_size({})
fn probe(@builtin(local_invocation_index) thread: u32, @builtin(subgroup_size) size: u32,
         @builtin(subgroup_invocation_id) lane: u32) {{
  let opposite = subgroupShuffleXor(thread, size - 1u);
  sizes[thread] = select(0u, size, (lane == thread % size) && (opposite == (thread ^ (size - 1u))));
}}
)";

}  // namespace

std::int64_t probe_subgroup_size(Backend& backend) {
  Plan plan;
  plan.code = fmt::format(kProbe, kThreads);
  Launch& launch = plan.variants.emplace_back().launches.emplace_back();
  launch.entry = "probe";
  launch.bindings = {{.written = true}};

  std::array<std::uint32_t, kThreads> sizes{};
  const std::shared_ptr<Buffer> buffer = backend.allocate(sizeof sizes, {});
  const std::unique_ptr<Program> program = backend.load(plan);
  program->prepare(0);
  program->dispatch({.grid = {1, 1, 1}, .buffers = {buffer.get()}, .words = {}}, {});
  backend.download(*buffer, std::as_writable_bytes(std::span(sizes)));
  return std::ranges::count(sizes, sizes[0]) == kThreads ? sizes[0] : 0;
}

}  // namespace lanewise::runtime::webgpu
