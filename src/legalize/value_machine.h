// The target as one kernel's values see it: its instructions, the helpers made for it so far, and
// the last step that every scalar expression takes on its way to being legal.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/node.h"
#include "legalize/value_tidy.h"
#include "runtime/capabilities.h"
#include "target/instructions.h"

namespace lanewise::legalize {

using Arguments = const std::vector<Expr>&;

class Machine {
 public:
  Machine(const runtime::Capabilities& target, std::vector<std::string>& notes)
      : target_(target), notes_(notes) {}

  bool has(runtime::Feature feature) const { return target_.has(feature); }
  bool has_instruction(const std::string& name) { return instruction(name).has_value(); }

  /// A use of an instruction that the target has.
  Expr issue(const std::string& name, std::vector<Expr> arguments);
  /// A call of the helper of that name. The first call runs `body` on its parameters to define it.
  Expr call(const std::string& name, std::vector<Expr> arguments,
            const std::function<Expr(Arguments)>& body);

  /// Adds a line to the kernel's report, unless it is there already.
  void note(std::string line);

  /// Whether the top bit of a scalar is known to be zero.
  bool is_sign_clear(const Expr& scalar);
  void assume_sign_clear(const Expr& var);

  /// `expr`, folded and tidied, with 64-bit integers as uint32x2 if the target lacks them.
  Expr finish(const Expr& expr);

 private:
  using Function = std::shared_ptr<const ir::Function>;

  const std::optional<target::Instruction>& instruction(const std::string& name);
  Expr finish_node(const Expr& expr, std::vector<Expr> operands);
  Function finish(const Function& helper);
  bool is_paired(DType type) const;

  const runtime::Capabilities& target_;
  std::vector<std::string>& notes_;
  Tidier tidier_;
  std::map<std::string, std::optional<target::Instruction>> instructions_;
  std::map<std::string, Function> helpers_;
  std::map<std::string, Function> finished_helpers_;
  ir::ExprMap<Expr> finished_;
};

}  // namespace lanewise::legalize
