// Spelling legal kernels. Entry points take their inputs as runtime/plan.h says.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/program.h"
#include "runtime/capabilities.h"

namespace lanewise::emit {

struct EntryPoint {
  std::string name;
  std::int64_t shared_bytes = 0;
};

struct Module {
  /// One for each kernel, in order.
  std::vector<EntryPoint> entries;
  /// CUDA C++ or standard WGSL. Empty for SPIR-V.
  std::string source;
  /// The SPIR-V module's bytes.
  std::string binary;
};

Module cuda(const std::vector<ir::Kernel>& kernels, const runtime::Capabilities& target);
Module spirv(const std::vector<ir::Kernel>& kernels, const runtime::Capabilities& target);
Module wgsl(const std::vector<ir::Kernel>& kernels, const runtime::Capabilities& target);

/// A readable listing of a module that `spirv` made.
std::string spirv_listing(const std::string& binary);

/// Compiles CUDA C++ to a cubin with NVRTC. Throws DeviceError if NVRTC is not installed.
std::string compile_cubin(const std::string& source, const runtime::Capabilities& target);

}  // namespace lanewise::emit
