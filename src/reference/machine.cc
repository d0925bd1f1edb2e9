// Runs each instruction in all the threads that reach it before the next one starts.
#include <numeric>
#include <utility>

#include "reference/code.h"

namespace lanewise::reference {
namespace {

using Kind = Instruction::Kind;
using OnUndefined = std::function<void(const Value&, int)>;

/// How far some threads have come in a scope.
struct Frame {
  Scope scope;
  std::vector<int> threads;
  std::size_t next = 0;
  /// The body or the arms of instruction `next`, once it has begun.
  std::vector<Frame> inner = {};
  /// In a loop's body.
  std::int64_t pass = 0;
};

class Machine {
 public:
  Machine(const Code& code, int threads, const OnUndefined& on_undefined)
      : code_(code),
        threads_(threads),
        on_undefined_(on_undefined),
        values_(static_cast<std::size_t>(code.registers) * threads) {}

  bool run(Frame frame) {
    while (!resume(frame)) {
      if (!std::exchange(has_moved_, false)) return false;
    }
    return true;
  }

 private:
  /// Whether the threads have reached the end of the scope.
  bool resume(Frame& frame) {
    const Threads threads = frame.threads;
    if (threads.empty()) return true;
    const std::vector<Instruction>& instructions = code_.scopes[frame.scope];
    for (; frame.next < instructions.size(); ++frame.next) {
      const Instruction& instruction = instructions[frame.next];
      switch (instruction.kind) {
        case Kind::Compute:
          compute(instruction, threads);
          break;
        case Kind::Query:
        case Kind::Effect:
          act(instruction, threads);
          break;
        case Kind::Attempt:
          if (!instruction.attempt(threads, rows_of(instruction))) return false;
          has_moved_ = true;
          break;
        case Kind::Loop:
          if (!loop(instruction, frame)) return false;
          break;
        case Kind::Branch:
          if (!branch(instruction, frame)) return false;
          break;
      }
    }
    return true;
  }

  Value* row(Register slot) { return values_.data() + static_cast<std::size_t>(slot) * threads_; }

  const Value* decided(Register slot, Threads threads) {
    const Value* values = row(slot);
    for (const int thread : threads) {
      if (values[thread].undefined != 0) on_undefined_(values[thread], thread);
    }
    return values;
  }

  void copy(Register from, Register to, Threads threads) {
    const Value* source = row(from);
    Value* target = row(to);
    for (const int thread : threads) target[thread] = source[thread];
  }

  /// `quick` gives the result from defined operands, or nothing if `apply` has to decide.
  template <typename Quick>
  void compute(const Instruction& instruction, Threads threads, Quick quick) {
    const ir::LaneOp& op = *instruction.op;
    const Bits mask = op.result.mask;
    const Value* a = row(instruction.operands[0]);
    const Value* b = row(instruction.operands[1]);
    const Value* c = row(instruction.operands[2]);
    Value* result = row(instruction.results[0]);
    for (const int thread : threads) {
      const std::optional<Bits> bits = quick(a[thread].bits, b[thread].bits, c[thread].bits);
      if (bits && (a[thread].undefined | b[thread].undefined | c[thread].undefined) == 0) {
        result[thread].bits = *bits & mask;
        result[thread].undefined = 0;
      } else {
        result[thread] = apply(op, instruction.rules, a[thread], b[thread], c[thread]);
      }
    }
  }

  /// Most instructions are index arithmetic, in which choosing the op for each thread would cost
  /// more than the op does.
  void compute(const Instruction& instruction, Threads threads) {
    using enum ir::Op;
    const ir::LaneOp& op = *instruction.op;
    const auto with = [&](auto quick) { compute(instruction, threads, quick); };
    const auto only_if = [](bool holds, Bits x) { return holds ? std::optional(x) : std::nullopt; };
    const Bits sign = op.operand.sign;
    const auto width = static_cast<Bits>(op.operand.bits);
    // clang-format off
    switch (op.operand.format == nullptr || op.op == Where ? op.op : Call) {
      case Add: return with([](Bits a, Bits b, Bits) { return a + b; });
      case Sub: return with([](Bits a, Bits b, Bits) { return a - b; });
      case Mul: return with([](Bits a, Bits b, Bits) { return a * b; });
      case And: return with([](Bits a, Bits b, Bits) { return a & b; });
      case Or: return with([](Bits a, Bits b, Bits) { return a | b; });
      case Lt: return with([=](Bits a, Bits b, Bits) { return (a ^ sign) < (b ^ sign) ? 1 : 0; });
      case Where: return with([](Bits a, Bits b, Bits c) { return a != 0 ? b : c; });
      case Shl: return with([=](Bits a, Bits b, Bits) { return only_if(b < width, a << b % 64); });
      case Shr: return with([=](Bits a, Bits b, Bits) {
        return only_if(b < width && (a & sign) == 0, a >> b % 64);
      });
      default: break;
    }
    // clang-format on
    if (instruction.rules == Rules::Legal && has_contract(op)) {
      with([](Bits, Bits, Bits) { return std::nullopt; });
    } else {
      with([&](Bits a, Bits b, Bits c) { return op(a, b, c); });
    }
  }

  Rows rows_of(const Instruction& instruction) {
    rows_.clear();
    for (const Register operand : instruction.operands) rows_.push_back(row(operand));
    for (const Register result : instruction.results) rows_.push_back(row(result));
    return rows_;
  }

  void act(const Instruction& instruction, Threads threads) {
    const Rows rows = rows_of(instruction);
    instruction.action(threads, rows.first(instruction.operands.size()),
                       rows.last(instruction.results.size()));
  }

  /// Sets the counter, and leaves in `body` the threads that make its pass.
  void start_pass(const Instruction& instruction, Frame& body) {
    const Value* extents = row(instruction.operands[0]);
    Value* counter = row(instruction.results[0]);
    std::size_t left = 0;
    for (const int thread : body.threads) {
      counter[thread].bits = static_cast<Bits>(body.pass);
      counter[thread].undefined = 0;
      if (body.pass < static_cast<std::int64_t>(extents[thread].bits))
        body.threads[left++] = thread;
    }
    body.threads.resize(left);
    body.next = 0;
  }

  bool loop(const Instruction& instruction, Frame& frame) {
    if (frame.inner.empty()) {
      decided(instruction.operands[0], frame.threads);
      for (std::size_t i = 1; i < instruction.results.size(); ++i) {
        copy(instruction.operands[i], instruction.results[i], frame.threads);
      }
      start_pass(instruction,
                 frame.inner.emplace_back(Frame{instruction.bodies[0], frame.threads}));
    }
    for (Frame& body = frame.inner[0]; !body.threads.empty(); start_pass(instruction, body)) {
      if (!resume(body)) return false;
      for (std::size_t i = 0; i < instruction.next.size(); ++i) {
        copy(instruction.next[i], instruction.results[i + 1], body.threads);
      }
      ++body.pass;
    }
    frame.inner.clear();
    return true;
  }

  bool branch(const Instruction& instruction, Frame& frame) {
    std::vector<Frame>& arms = frame.inner;
    if (arms.empty()) {
      const Value* condition = decided(instruction.operands[0], frame.threads);
      for (const Scope body : instruction.bodies) {
        arms.emplace_back(Frame{body, {}}).threads.reserve(frame.threads.size());
      }
      for (const int thread : frame.threads) {
        arms[condition[thread].bits != 0 ? 0 : 1].threads.push_back(thread);
      }
    }
    const bool first_is_done = resume(arms[0]);
    if (!resume(arms[1]) || !first_is_done) return false;
    arms.clear();
    return true;
  }

  const Code& code_;
  int threads_;
  const OnUndefined& on_undefined_;
  std::vector<Value> values_;
  std::vector<Value*> rows_;
  /// Only an attempt that succeeds can let another do so.
  bool has_moved_ = false;
};

}  // namespace

bool run(const Code& code, int threads, const OnUndefined& on_undefined) {
  std::vector<int> all(threads);
  std::iota(all.begin(), all.end(), 0);
  return Machine(code, threads, on_undefined).run({0, std::move(all)});
}

}  // namespace lanewise::reference
