// The native instructions that stand in for plain arithmetic: what each means, what it needs of the
// target, and how each language spells it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ir/node.h"
#include "runtime/capabilities.h"

namespace lanewise::target {

struct Instruction {
  /// Its body is the meaning, which the interpreter runs.
  std::shared_ptr<const ir::Function> function;
  /// What the target's own manual calls it.
  std::string mnemonic;
};

/// The instruction of that name, if the target has it. The table lists the names.
std::optional<Instruction> find_instruction(std::string_view name,
                                            const runtime::Capabilities& target);

}  // namespace lanewise::target
