#include "reference/code.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "lanewise/error.h"

namespace lanewise::reference {
namespace {

using ir::Op;
using Kind = Instruction::Kind;

/// Walks backwards, so a register gets its slot at its last use and frees it where it is set.
class Allocator {
 public:
  Allocator(Code& code, std::vector<int> depths)
      : code_(code), depths_(std::move(depths)), slots_(depths_.size(), kNone) {}

  void allocate(Scope scope, int depth) {
    std::vector<Instruction>& instructions = code_.scopes[scope];
    std::vector<Instruction> kept;
    for (auto at = instructions.rbegin(); at != instructions.rend(); ++at) {
      const bool is_pure = at->kind == Kind::Compute || at->kind == Kind::Query;
      const auto is_unused = [&](Register result) { return slots_[result] == kNone; };
      if (is_pure && std::ranges::all_of(at->results, is_unused)) continue;
      for (Registers* registers : {&at->results, &at->operands, &at->next}) {
        for (Register& each : *registers) each = slot_of(each);
      }
      for (const Scope body : at->bodies) hold_outer_registers(body, depth);
      // The arms of a branch may run by turns, so they share no slot.
      std::vector<int> withheld;
      for (const Scope body : at->bodies) {
        if (body != at->bodies[0] && !code_.scopes[body].empty()) withheld.swap(free_);
        allocate(body, depth + 1);
      }
      free_.insert(free_.end(), withheld.begin(), withheld.end());
      free_.insert(free_.end(), at->results.begin(), at->results.end());
      kept.push_back(std::move(*at));
    }
    std::ranges::reverse(kept);
    instructions = std::move(kept);
  }

 private:
  static constexpr int kNone = -1;

  int slot_of(Register wanted) {
    if (slots_[wanted] != kNone) return slots_[wanted];
    if (free_.empty()) free_.push_back(code_.registers++);
    slots_[wanted] = free_.back();
    free_.pop_back();
    return slots_[wanted];
  }

  /// What a loop reads from outside must outlast every pass.
  void hold_outer_registers(Scope scope, int depth) {
    for (const Instruction& instruction : code_.scopes[scope]) {
      for (const Register operand : instruction.operands) {
        if (depths_[operand] <= depth) slot_of(operand);
      }
      for (const Scope body : instruction.bodies) hold_outer_registers(body, depth);
    }
  }

  Code& code_;
  std::vector<int> depths_;
  std::vector<int> slots_;
  std::vector<int> free_;
};

}  // namespace

Assembler::Assembler() : depths_{0} { code_.scopes.emplace_back(); }

Scope Assembler::open(Scope outer) {
  code_.scopes.emplace_back();
  depths_.push_back(depths_[outer] + 1);
  return static_cast<Scope>(depths_.size()) - 1;
}

Scope Assembler::scope_of(const Registers& registers) const {
  Scope innermost = 0;
  for (const Register each : registers) {
    if (depths_[homes_[each]] > depths_[innermost]) innermost = homes_[each];
  }
  return innermost;
}

Registers Assembler::fresh(Scope scope, std::size_t count) {
  Registers registers(count);
  std::iota(registers.begin(), registers.end(), static_cast<Register>(homes_.size()));
  homes_.resize(homes_.size() + count, scope);
  return registers;
}

Registers Assembler::add(Scope scope, Instruction instruction, int results) {
  instruction.results = fresh(scope, results);
  return code_.scopes[scope].emplace_back(std::move(instruction)).results;
}

Register Assembler::constant(Bits bits) {
  if (const auto found = constants_.find(bits); found != constants_.end()) return found->second;
  return constants_[bits] = query({}, 1, [bits](Threads threads, Rows, Rows results) {
           std::fill_n(results[0], threads.size(), Value{bits, 0, {}});
         })[0];
}

Registers Assembler::constants(DType type, Bits bits) {
  Registers lanes;
  for (int place = 0; place < type.total_bits(); place += type.bits()) {
    lanes.push_back(constant(place < 64 ? bits >> place & ir::Encoding(type).mask : 0));
  }
  return lanes;
}

Register Assembler::thread_number() {
  return query({}, 1, [](Threads threads, Rows, Rows results) {
    for (const int thread : threads) results[0][thread] = {static_cast<Bits>(thread), 0, {}};
  })[0];
}

Register Assembler::compute(const ir::LaneOp& op, Registers operands, Rules rules) {
  const Scope scope = scope_of(operands);
  operands.resize(3, Register{operands[0]});
  return add(scope, {.operands = std::move(operands), .op = op, .rules = rules}, 1)[0];
}

Register Assembler::count(Op op, Register a, Register b) {
  return compute({op, ir::int64(), ir::int64()}, {a, b});
}

Registers Assembler::query(Registers operands, int results, Action action) {
  const Scope scope = scope_of(operands);
  return add(scope,
             {.kind = Kind::Query, .operands = std::move(operands), .action = std::move(action)},
             results);
}

Registers Assembler::effect(Scope scope, Registers operands, int results, Action action,
                            std::optional<Idle> idle) {
  return add(scope,
             {.kind = Kind::Effect,
              .operands = std::move(operands),
              .action = std::move(action),
              .idle = idle},
             results);
}

void Assembler::attempt(Scope scope, Registers operands, Attempt attempt) {
  add(scope,
      {.kind = Kind::Attempt, .operands = std::move(operands), .attempt = std::move(attempt)}, 0);
}

void Assembler::branch(Scope scope, Register condition, Scope then, Scope otherwise) {
  add(scope, {.kind = Kind::Branch, .operands = {condition}, .bodies = {then, otherwise}}, 0);
}

Registers Assembler::loop(Scope scope, Register extent, Registers first, const LoopBody& body) {
  const Scope inside = open(scope);
  const Registers results = fresh(inside, first.size() + 1);
  Registers values(results.begin() + 1, results.end());
  Registers next = body(inside, results[0], values);
  for (const Register result : results) homes_[result] = scope;
  first.insert(first.begin(), extent);
  code_.scopes[scope].push_back({.kind = Kind::Loop,
                                 .operands = std::move(first),
                                 .results = results,
                                 .bodies = {inside},
                                 .next = std::move(next)});
  return values;
}

Registers Assembler::translate(const ir::Node& node, const std::vector<Registers>& operands,
                               Rules rules) {
  Registers lanes;
  switch (node.op) {
    case Op::Const:
      return {constant(node.immediate)};
    case Op::Vector:
      for (const Registers& operand : operands) lanes.push_back(operand[0]);
      return lanes;
    case Op::Broadcast:
      lanes.assign(node.type.lanes(), operands[0][0]);
      return lanes;
    case Op::Lane:
      return {operands[0][node.immediate]};
    case Op::Reinterpret:
      return reinterpret(operands[0], node.operands[0]->type, node.type, rules);
    case Op::Dot4:
      return {dot4(node, operands, rules)};
    case Op::Lookup:
      for (const Register code : operands[1]) {
        const Register position =
            compute({Op::Cast, ir::int64(), node.operands[1]->type}, {code}, rules);
        Register entry = constant(0);
        for (std::size_t at = 0; at < operands[0].size(); ++at) {
          const Register is_it =
              compute({Op::Eq, ir::boolean(), ir::int64()}, {position, constant(at)}, rules);
          entry =
              compute({Op::Where, node.type, node.type}, {is_it, operands[0][at], entry}, rules);
        }
        lanes.push_back(entry);
      }
      return lanes;
    case Op::Call: {
      const ir::Function& function = *node.function;
      ir::ExprMap<Registers> known;
      for (std::size_t i = 0; i < operands.size(); ++i) known[function.parameters[i]] = operands[i];
      return inline_body(function.body, known, function.spelling ? Rules::Logical : rules);
    }
    default:
      break;
  }
  if (!ir::is_lanewise(node.op)) {
    throw InternalError(fmt::format("The interpreter met a stray `{}`.", ir::name_of(node.op)));
  }
  const ir::LaneOp op(node.op, node.type, node.operands.back()->type);
  for (int lane = 0; lane < node.type.lanes(); ++lane) {
    Registers inputs;
    for (const Registers& operand : operands) inputs.push_back(operand[lane]);
    lanes.push_back(compute(op, std::move(inputs), rules));
  }
  return lanes;
}

Registers Assembler::inline_body(const Expr& expr, ir::ExprMap<Registers>& known, Rules rules) {
  if (const auto found = known.find(expr); found != known.end()) return found->second;
  std::vector<Registers> operands;
  operands.reserve(expr->operands.size());
  for (const Expr& operand : expr->operands) operands.push_back(inline_body(operand, known, rules));
  return known[expr] = translate(*expr.get(), operands, rules);
}

Registers Assembler::reinterpret(const Registers& lanes, DType from, DType to, Rules rules) {
  if (from.bits() == to.bits()) return lanes;
  const auto bitwise = [&](Op op, Register a, Register b) {
    return compute({op, ir::uint64(), ir::uint64()}, {a, b}, rules);
  };
  Registers result;
  const int step = std::min(from.bits(), to.bits());
  for (int place = 0; place < to.total_bits(); place += step) {
    Register part = lanes[place / from.bits()];
    if (place % from.bits() != 0) part = bitwise(Op::Shr, part, constant(place % from.bits()));
    if (step < from.bits()) part = bitwise(Op::And, part, constant((Bits{1} << step) - 1));
    if (place % to.bits() == 0) {
      result.push_back(part);
    } else {
      part = bitwise(Op::Shl, part, constant(place % to.bits()));
      result.back() = bitwise(Op::Or, result.back(), part);
    }
  }
  return result;
}

Register Assembler::dot4(const ir::Node& node, const std::vector<Registers>& operands,
                         Rules rules) {
  const auto widened = [&](int side, int lane) {
    return compute({Op::Cast, node.type, node.operands[side]->type}, {operands[side][lane]}, rules);
  };
  Register sum = operands[2][0];
  for (int lane = 0; lane < 4; ++lane) {
    const Register product =
        compute({Op::Mul, node.type, node.type}, {widened(0, lane), widened(1, lane)}, rules);
    sum = compute({Op::Add, node.type, node.type}, {sum, product}, rules);
  }
  return sum;
}

Code Assembler::finish() && {
  std::vector<int> depths;
  depths.reserve(homes_.size());
  for (const Scope home : homes_) depths.push_back(depths_[home]);
  Allocator(code_, std::move(depths)).allocate(0, 0);
  return std::move(code_);
}

}  // namespace lanewise::reference
