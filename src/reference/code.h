// The interpreter's own code: instructions on registers, each of which holds one lane.
//
// Vectors are lists of registers, so moving lanes costs nothing. An instruction that has no effect
// goes into the outermost scope that has its operands, and so leaves the loops that it does not
// need.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "reference/value.h"

namespace lanewise::reference {

using Register = int;
using Registers = std::vector<Register>;
/// The position of a list of instructions in `Code::scopes`. The outermost is 0.
using Scope = int;
/// The threads that take part, in ascending order.
using Threads = std::span<const int>;
/// For each of some registers, its value in thread 0; those of the other threads follow.
using Rows = std::span<Value* const>;
using Action = std::function<void(Threads threads, Rows operands, Rows results)>;
/// An action that may decline; it is then tried again once other threads have run.
using Attempt = std::function<bool(Threads threads, Rows operands)>;

/// Where this operand has these bits in all threads, an effect does nothing and gives zeros.
struct Idle {
  int operand = 0;
  Bits bits = 0;
};

struct Instruction {
  enum class Kind : std::uint8_t {
    Compute,  ///< `op` on three operands.
    Query,    ///< `action`, which only sets its results.
    Effect,   ///< `action`.
    Attempt,  ///< `attempt`.
    Loop,     ///< Operands: the extent, then first values. Results: the counter, then those values.
    Branch,   ///< On the operand.
  };

  Kind kind = Kind::Compute;
  Registers operands{};
  Registers results{};
  std::optional<ir::LaneOp> op{};
  Rules rules = Rules::Logical;
  Action action{};
  std::optional<Idle> idle{};
  Attempt attempt{};
  /// A loop's body, or a branch's two arms.
  std::vector<Scope> bodies{};
  /// What a loop's values become at the end of each pass.
  Registers next{};
};

struct Code {
  std::vector<std::vector<Instruction>> scopes;
  int registers = 0;
};

class Assembler {
 public:
  Assembler();

  /// A scope inside `outer`, for a loop or a branch that is still to be added there.
  Scope open(Scope outer);
  /// The innermost of the scopes in which these registers are set.
  Scope scope_of(const Registers& registers) const;

  Register constant(Bits bits);
  Registers constants(DType type, Bits bits);
  Register thread_number();
  Register compute(const ir::LaneOp& op, Registers operands, Rules rules = Rules::Logical);
  /// `op` on two int64.
  Register count(ir::Op op, Register a, Register b);
  /// A node that every program may have: no variable, and no op of definitions.
  Registers translate(const ir::Node& node, const std::vector<Registers>& operands, Rules rules);

  Registers query(Registers operands, int results, Action action);
  Registers effect(Scope scope, Registers operands, int results, Action action,
                   std::optional<Idle> idle = {});
  void attempt(Scope scope, Registers operands, Attempt attempt);
  void branch(Scope scope, Register condition, Scope then, Scope otherwise);

  /// Gets the loop's scope, its counter and its values, and returns their successors.
  using LoopBody = std::function<Registers(Scope, Register, const Registers&)>;
  /// A loop that carries values from `first` on; returns the last ones. `extent` is an int64.
  Registers loop(Scope scope, Register extent, Registers first, const LoopBody& body);

  /// Drops what nothing needs, and reuses the registers of values that have been used.
  Code finish() &&;

 private:
  Registers fresh(Scope scope, std::size_t count);
  Registers add(Scope scope, Instruction instruction, int results);
  Registers reinterpret(const Registers& lanes, DType from, DType to, Rules rules);
  Register dot4(const ir::Node& node, const std::vector<Registers>& operands, Rules rules);
  Registers inline_body(const Expr& expr, ir::ExprMap<Registers>& known, Rules rules);

  Code code_;
  std::vector<int> depths_;   ///< Of each scope.
  std::vector<Scope> homes_;  ///< Of each register.
  std::unordered_map<Bits, Register> constants_;
};

/// Runs `code` in `threads` threads, in lockstep. `on_undefined` is called, and must throw, if the
/// condition of a branch or the extent of a loop is undefined. While an attempt fails, the other
/// arms of the branches around it run on. Returns false if in the end no thread can.
bool run(const Code& code, int threads,
         const std::function<void(const Value&, int thread)>& on_undefined);

}  // namespace lanewise::reference
