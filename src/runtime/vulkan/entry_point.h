#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace lanewise::runtime::vulkan {

/// A SPIR-V module of ours, without the other entry points and what only they use. Vulkan holds all
/// of a module's shared memory against the limit of one block.
std::vector<std::uint32_t> with_one_entry(std::span<const std::uint32_t> module,
                                          std::string_view entry);

}  // namespace lanewise::runtime::vulkan
