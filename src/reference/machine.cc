// Runs each instruction in all the threads that reach it before the next one starts.
#include <numeric>

#include "reference/code.h"

namespace lanewise::reference {
namespace {

using Kind = Instruction::Kind;
using OnUndefined = std::function<void(const Value&, int)>;

class Machine {
 public:
  Machine(const Code& code, int threads, const OnUndefined& on_undefined)
      : code_(code),
        threads_(threads),
        on_undefined_(on_undefined),
        values_(static_cast<std::size_t>(code.registers) * threads) {}

  void run(Scope scope, Threads threads) {
    if (threads.empty()) return;
    for (const Instruction& instruction : code_.scopes[scope]) {
      switch (instruction.kind) {
        case Kind::Compute:
          compute(instruction, threads);
          break;
        case Kind::Query:
        case Kind::Effect:
          act(instruction, threads);
          break;
        case Kind::Loop:
          loop(instruction, threads);
          break;
        case Kind::Branch:
          branch(instruction, threads);
          break;
      }
    }
  }

 private:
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

  void compute(const Instruction& instruction, Threads threads) {
    const ir::LaneOp& op = *instruction.op;
    const bool is_total = instruction.rules != Rules::Legal || !has_contract(op);
    const Value* a = row(instruction.operands[0]);
    const Value* b = row(instruction.operands[1]);
    const Value* c = row(instruction.operands[2]);
    Value* result = row(instruction.results[0]);
    // Plain pointers keep this loop quick in unoptimised builds too.
    for (const int *at = threads.data(), *end = at + threads.size(); at != end; ++at) {
      const int thread = *at;
      if (is_total && (a[thread].undefined | b[thread].undefined | c[thread].undefined) == 0) {
        result[thread].bits = op(a[thread].bits, b[thread].bits, c[thread].bits);
        result[thread].undefined = 0;
      } else {
        result[thread] = apply(op, instruction.rules, a[thread], b[thread], c[thread]);
      }
    }
  }

  void act(const Instruction& instruction, Threads threads) {
    rows_.clear();
    for (const Register operand : instruction.operands) rows_.push_back(row(operand));
    for (const Register result : instruction.results) rows_.push_back(row(result));
    const Rows rows = rows_;
    instruction.action(threads, rows.first(instruction.operands.size()),
                       rows.last(instruction.results.size()));
  }

  void loop(const Instruction& instruction, Threads threads) {
    const Value* extents = decided(instruction.operands[0], threads);
    Value* counter = row(instruction.results[0]);
    for (std::size_t i = 1; i < instruction.results.size(); ++i) {
      copy(instruction.operands[i], instruction.results[i], threads);
    }
    std::vector<int> running(threads.begin(), threads.end());
    for (std::int64_t pass = 0; !running.empty(); ++pass) {
      std::size_t left = 0;
      for (const int thread : running) {
        counter[thread].bits = static_cast<Bits>(pass);
        counter[thread].undefined = 0;
        if (pass < static_cast<std::int64_t>(extents[thread].bits)) running[left++] = thread;
      }
      running.resize(left);
      run(instruction.bodies[0], running);
      for (std::size_t i = 0; i < instruction.next.size(); ++i) {
        copy(instruction.next[i], instruction.results[i + 1], running);
      }
    }
  }

  void branch(const Instruction& instruction, Threads threads) {
    const Value* condition = decided(instruction.operands[0], threads);
    std::vector<int> sorted(threads.size());
    std::size_t taken = 0;
    for (const int thread : threads) taken += condition[thread].bits;
    int* then = sorted.data();
    int* otherwise = then + taken;
    for (const int thread : threads) *(condition[thread].bits != 0 ? then : otherwise)++ = thread;
    run(instruction.bodies[0], Threads(sorted).first(taken));
    run(instruction.bodies[1], Threads(sorted).subspan(taken));
  }

  const Code& code_;
  int threads_;
  const OnUndefined& on_undefined_;
  std::vector<Value> values_;
  std::vector<Value*> rows_;
};

}  // namespace

void run(const Code& code, int threads, const OnUndefined& on_undefined) {
  std::vector<int> all(threads);
  std::iota(all.begin(), all.end(), 0);
  Machine(code, threads, on_undefined).run(0, all);
}

}  // namespace lanewise::reference
