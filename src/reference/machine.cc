// Runs each instruction in all the threads that reach it before the next one starts.
#include <numeric>
#include <utility>

#include "reference/code.h"
#include "reference/row.h"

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
      : code_(code), on_undefined_(on_undefined), rows_(code.registers, Row(threads)) {}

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
          if (!instruction.attempt(threads, values_of(instruction, threads))) return false;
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

  Row::Plain decided(Register slot, Threads threads) {
    Row& row = rows_[slot];
    if (!row.is_defined()) {
      const Value* values = row.values(threads);
      for (const int thread : threads) {
        if (values[thread].undefined != 0) on_undefined_(values[thread], thread);
      }
    }
    return row.plain();
  }

  static void copy(Row& from, Row& to, Threads threads) {
    if (from.is_uniform()) return to.set(from.plain()[0]);
    if (from.is_defined()) {
      return to.fill(threads, [bits = from.plain()](int thread) { return bits[thread]; });
    }
    merge(from, to, threads, threads);
  }

  /// Copies the values of `some` threads, and keeps those of the others among `all`.
  static void merge(Row& from, Row& to, Threads some, Threads all) {
    const Value* source = from.values(some);
    Value* target = to.values(all);
    for (const int thread : some) target[thread] = source[thread];
    to.settle(all);
  }

  /// Sets the result from defined operands. Returns false if `allows` refuses any of them.
  template <typename Allows, typename Function>
  bool compute(const Instruction& instruction, Threads threads, Allows allows, Function function) {
    const Bits mask = instruction.op->result.mask;
    const Row::Plain a = rows_[instruction.operands[0]].plain();
    const Row::Plain b = rows_[instruction.operands[1]].plain();
    const Row::Plain c = rows_[instruction.operands[2]].plain();
    Row& result = rows_[instruction.results[0]];
    if ((a.spread | b.spread | c.spread) == 0) threads = threads.first(1);
    for (const int thread : threads) {
      if (!allows(a[thread], b[thread])) return false;
    }
    if (threads.size() == 1) {
      result.set(function(a[threads[0]], b[threads[0]], c[threads[0]]) & mask);
    } else {
      result.fill(threads, [=](int at) { return function(a[at], b[at], c[at]) & mask; });
    }
    return true;
  }

  /// Most instructions are index arithmetic, in which choosing the op for each thread would cost
  /// more than the op does.
  bool compute_defined(const Instruction& instruction, Threads threads) {
    using enum ir::Op;
    const ir::LaneOp& op = *instruction.op;
    const auto where = [&](auto allows, auto function) {
      return compute(instruction, threads, allows, function);
    };
    const auto with = [&](auto function) {
      return where([](Bits, Bits) { return true; }, function);
    };
    const Bits sign = op.operand.sign;
    const auto is_short = [&](Bits, Bits b) { return b < static_cast<Bits>(op.operand.bits); };
    const auto are_positive = [=](Bits a, Bits b) { return b != 0 && ((a | b) & sign) == 0; };
    const auto extend = [=](Bits a) { return (a ^ sign) - sign; };
    const bool is_integer = op.operand.format == nullptr && op.result.format == nullptr;
    // clang-format off
    switch (is_integer || op.op == Where ? op.op : Call) {
      case Add: return with([](Bits a, Bits b, Bits) { return a + b; });
      case Sub: return with([](Bits a, Bits b, Bits) { return a - b; });
      case Mul: return with([](Bits a, Bits b, Bits) { return a * b; });
      case And: return with([](Bits a, Bits b, Bits) { return a & b; });
      case Or: return with([](Bits a, Bits b, Bits) { return a | b; });
      case Eq: return with([](Bits a, Bits b, Bits) { return a == b ? 1 : 0; });
      case Lt: return with([=](Bits a, Bits b, Bits) { return (a ^ sign) < (b ^ sign) ? 1 : 0; });
      case Where: return with([](Bits a, Bits b, Bits c) { return a != 0 ? b : c; });
      case FloorDiv: return where(are_positive, [](Bits a, Bits b, Bits) { return a / b; });
      case FloorMod: return where(are_positive, [](Bits a, Bits b, Bits) { return a % b; });
      case Shl: return where(is_short, [](Bits a, Bits b, Bits) { return a << b; });
      case Shr: return where(is_short, [=](Bits a, Bits b, Bits) {
        return ((a ^ sign) >> b) - (sign >> b);
      });
      case Cast:
        if (!op.result.is_bool) return with([=](Bits a, Bits, Bits) { return extend(a); });
        break;
      default: break;
    }
    // clang-format on
    if (instruction.rules == Rules::Legal && has_contract(op)) return false;
    return with([&](Bits a, Bits b, Bits c) { return op(a, b, c); });
  }

  void compute(const Instruction& instruction, Threads threads) {
    Row& a = rows_[instruction.operands[0]];
    Row& b = rows_[instruction.operands[1]];
    Row& c = rows_[instruction.operands[2]];
    Row& result = rows_[instruction.results[0]];
    const ir::LaneOp& op = *instruction.op;
    if (op.op == ir::Op::Where && a.is_uniform()) return copy(a.is(0) ? c : b, result, threads);
    if (a.is_defined() && b.is_defined() && c.is_defined()) {
      if (op.op == ir::Op::And && (a.is(0) || b.is(0))) return result.set(0);
      if (compute_defined(instruction, threads)) return;
    }
    const Value* first = a.values(threads);
    const Value* second = b.values(threads);
    const Value* third = c.values(threads);
    Value* values = result.room();
    for (const int at : threads) {
      values[at] = apply(op, instruction.rules, first[at], second[at], third[at]);
    }
    result.settle(threads);
  }

  Rows values_of(const Instruction& instruction, Threads threads) {
    values_.clear();
    for (const Register each : instruction.operands) values_.push_back(rows_[each].values(threads));
    for (const Register each : instruction.results) values_.push_back(rows_[each].room());
    return values_;
  }

  void act(const Instruction& instruction, Threads threads) {
    const std::optional<Idle>& idle = instruction.idle;
    if (idle && rows_[instruction.operands[idle->operand]].is(idle->bits)) {
      for (const Register result : instruction.results) rows_[result].set(0);
      return;
    }
    const Rows values = values_of(instruction, threads);
    instruction.action(threads, values.first(instruction.operands.size()),
                       values.last(instruction.results.size()));
    for (const Register result : instruction.results) rows_[result].settle(threads);
  }

  /// Sets the counter, and leaves in `body` the threads that make its pass.
  void start_pass(const Instruction& instruction, Frame& body) {
    const Row::Plain extents = decided(instruction.operands[0], body.threads);
    const auto is_done = [&](int at) {
      return body.pass >= static_cast<std::int64_t>(extents[at]);
    };
    if (extents.spread != 0 || is_done(0)) std::erase_if(body.threads, is_done);
    rows_[instruction.results[0]].set(static_cast<Bits>(body.pass));
    body.next = 0;
  }

  bool loop(const Instruction& instruction, Frame& frame) {
    if (frame.inner.empty()) {
      for (std::size_t i = 1; i < instruction.results.size(); ++i) {
        copy(rows_[instruction.operands[i]], rows_[instruction.results[i]], frame.threads);
      }
      start_pass(instruction,
                 frame.inner.emplace_back(Frame{instruction.bodies[0], frame.threads}));
    }
    for (Frame& body = frame.inner[0]; !body.threads.empty(); start_pass(instruction, body)) {
      if (!resume(body)) return false;
      for (std::size_t i = 0; i < instruction.next.size(); ++i) {
        Row& next = rows_[instruction.next[i]];
        Row& carried = rows_[instruction.results[i + 1]];
        if (body.threads.size() == frame.threads.size()) {
          copy(next, carried, body.threads);
        } else {
          merge(next, carried, body.threads, frame.threads);
        }
      }
      ++body.pass;
    }
    frame.inner.clear();
    return true;
  }

  bool branch(const Instruction& instruction, Frame& frame) {
    std::vector<Frame>& arms = frame.inner;
    if (arms.empty()) {
      const Row::Plain condition = decided(instruction.operands[0], frame.threads);
      for (const Scope body : instruction.bodies) {
        const bool is_taken = arms.empty();
        std::vector<int>& threads = arms.emplace_back(Frame{body, {}}).threads;
        const auto enters = [&](int thread) { return (condition[thread] != 0) == is_taken; };
        if (code_.scopes[body].empty() || (condition.spread == 0 && !enters(0))) continue;
        threads = frame.threads;
        if (condition.spread != 0) std::erase_if(threads, std::not_fn(enters));
      }
    }
    const bool first_is_done = resume(arms[0]);
    if (!resume(arms[1]) || !first_is_done) return false;
    arms.clear();
    return true;
  }

  const Code& code_;
  const OnUndefined& on_undefined_;
  std::vector<Row> rows_;
  std::vector<Value*> values_;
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
