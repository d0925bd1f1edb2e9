#include "runtime/vulkan/entry_point.h"

#define SPV_ENABLE_UTILITY_CODE
#include <algorithm>
#include <ranges>
#include <spirv/unified1/spirv.hpp11>
#include <unordered_set>

#include "lanewise/error.h"

namespace lanewise::runtime::vulkan {
namespace {

using enum spv::Op;

constexpr std::size_t kHeaderWords = 5;

struct Instruction {
  std::span<const std::uint32_t> words;
  /// The function that it is part of, or 0.
  std::uint32_t function;

  spv::Op op() const { return static_cast<spv::Op>(words[0] & spv::OpCodeMask); }
  /// No id is 0.
  std::uint32_t word(std::size_t at) const { return at < words.size() ? words[at] : 0; }

  std::uint32_t result() const {
    bool has_result = false;
    bool has_type = false;
    spv::HasResultAndType(op(), &has_result, &has_type);
    return has_result ? word(has_type ? 2 : 1) : 0;
  }

  /// The variable or the function that it uses.
  std::uint32_t used() const {
    if (op() == OpStore) return word(1);
    return op() == OpAccessChain || op() == OpLoad || op() == OpFunctionCall ? word(3) : 0;
  }

  /// What it says something about.
  std::uint32_t subject() const {
    if (op() == OpEntryPoint) return word(2);
    return op() == OpExecutionMode || op() == OpName || op() == OpDecorate ? word(1) : 0;
  }

  bool declares(std::string_view entry) const {
    if (op() != OpEntryPoint || words.size() <= 3) return false;
    const std::string_view text(reinterpret_cast<const char*>(&words[3]), 4 * (words.size() - 3));
    return text.substr(0, text.find('\0')) == entry;
  }
};

std::vector<Instruction> parse(std::span<const std::uint32_t> module) {
  std::vector<Instruction> instructions;
  std::uint32_t function = 0;
  for (std::size_t at = kHeaderWords; at < module.size(); at += instructions.back().words.size()) {
    const std::size_t count = module[at] >> spv::WordCountShift;
    if (count == 0 || count > module.size() - at) return {};
    Instruction& next = instructions.emplace_back(module.subspan(at, count), function);
    if (next.op() == OpFunction) next.function = function = next.result();
  }
  return instructions;
}

}  // namespace

std::vector<std::uint32_t> with_one_entry(std::span<const std::uint32_t> module,
                                          std::string_view entry) {
  const std::vector<Instruction> instructions = parse(module);
  const auto found =
      std::ranges::find_if(instructions, [&](const Instruction& it) { return it.declares(entry); });
  if (found == instructions.end()) {
    throw DeviceError("The SPIR-V module is damaged, or lacks " + std::string(entry) + ".");
  }
  // A function stands after those that it calls.
  std::unordered_set<std::uint32_t> used = {found->subject()};
  std::unordered_set<std::uint32_t> dropped;
  const auto is_dead = [&](const Instruction& it) {
    if (it.function != 0) return !used.contains(it.function);
    return it.op() == OpVariable && !used.contains(it.result());
  };
  for (const Instruction& it : std::views::reverse(instructions)) {
    if (is_dead(it)) {
      dropped.insert(it.result());
    } else if (it.used() != 0) {
      used.insert(it.used());
    }
  }
  dropped.erase(0);
  std::vector<std::uint32_t> words(module.begin(), module.begin() + kHeaderWords);
  for (const Instruction& it : instructions) {
    if (is_dead(it) || dropped.contains(it.subject())) continue;
    words.insert(words.end(), it.words.begin(), it.words.end());
  }
  return words;
}

}  // namespace lanewise::runtime::vulkan
