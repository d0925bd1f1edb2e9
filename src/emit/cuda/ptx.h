// CUDA's types, and the functions that wrap instructions in inline PTX.
#pragma once

#include <string>
#include <string_view>

#include "ir/instruction.h"

namespace lanewise::emit {

inline constexpr std::string_view kDeviceFunction = "static __device__ __forceinline__";
/// As large and as aligned as the driver's CUtensorMap.
inline constexpr std::string_view kTensorMapDefinition =
    "struct __align__(64) TensorMap {\n  unsigned long long opaque[16];\n};";

std::string type_name(DType type);
/// A string literal.
std::string quoted(std::string_view ptx);

/// The name of the function that issues it, which no user's name can take.
std::string function_of(const ir::Instruction& instruction);
/// That function. It takes a pointer to a tensor map or a buffer and an index for each place, and
/// then the operands.
std::string define_instruction(const ir::Issue& issue);

}  // namespace lanewise::emit
