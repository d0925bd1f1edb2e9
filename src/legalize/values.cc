// Needs a kernel whose storage is legal. Guarantees the legal form that legalize.h describes: every
// value is a machine scalar, the index type has a width, and each parameter is one word.
//
//   w: uint32 = X[i]                                    w: uint32 = X[i]
//   x = reinterpret<int8x4>(w)             becomes      Y[i] = vector(int32(w << 24) >> 24, ...,
//   Y[i] = cast<int32x4>(x)                                           int32(w) >> 24)
//
// This file walks the statements and moves lanes; value_ops.h has the operations.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "arith/interval.h"
#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"
#include "legalize/legalize.h"
#include "legalize/value_ops.h"
#include "legalize/value_signs.h"

namespace lanewise::legalize {
namespace {

using ir::Op;
using runtime::Feature;

bool uses_ranges(Op op) {
  return op == Op::FloorDiv || op == Op::FloorMod || op == Op::Shl || op == Op::Shr ||
         op == Op::Cast || op == Op::CastSaturate || op == Op::Lookup;
}

Value select(const Value& condition, Operands arms) {
  const DType type = arms[0].type;
  const Expr& first = condition.lanes[0].word;
  const auto is_first = [&](const Lane& lane) { return ir::same(lane.word, first); };
  if (are_packed(arms) && std::ranges::all_of(condition.lanes, is_first)) {
    Words words = words_of(arms[0]);
    const Words others = words_of(arms[1]);
    for (std::size_t at = 0; at < words.size(); ++at)
      words[at] = where(first, words[at], others[at]);
    return from_words(words, type.with_lanes(static_cast<int>(condition.lanes.size())));
  }
  Value result = {type, {}};
  for (std::size_t at = 0; at < condition.lanes.size(); ++at) {
    const Expr& chosen = condition.lanes[at].word;
    const Lane& a = arms[0].lanes[at];
    const Lane& b = arms[1].lanes[at];
    result.lanes.push_back(a.offset == b.offset ? Lane{where(chosen, a.word, b.word), a.offset,
                                                       a.extended && b.extended}
                                                : Lane{where(chosen, a.lowered(), b.lowered())});
  }
  return result;
}

Value reinterpret(const Value& value, DType to) {
  if (value.type.bits() != to.bits()) return from_words(words_of(value), to);
  Value result = {to.element(), {}};
  for (const Lane& lane : value.lanes) {
    result.lanes.push_back(is_field(to) ? Lane{lane.word, lane.offset}
                                        : lane_of(result.type, lane.word, false));
  }
  return result;
}

/// A float that is made of a field of some word and a constant exponent takes one instruction.
Value with_fields_set(Machine& machine, Value value) {
  const auto has_constant = [](const Expr& x, Op op) {
    return x->op == op && x->operands[1]->op == Op::Const;
  };
  for (Lane& lane : value.lanes) {
    const Expr word = lane.word;
    if (word->type == ir::uint32() && has_constant(word, Op::Or) &&
        has_constant(word->operands[0], Op::And) && machine.has_instruction("and_or")) {
      const std::vector<Expr>& masked = word->operands[0]->operands;
      lane.word = machine.issue("and_or", {masked[0], masked[1], word->operands[1]});
    }
  }
  return value;
}

class ValueLegalizer {
 public:
  ValueLegalizer(ir::Kernel& kernel, const runtime::Capabilities& target)
      : kernel_(kernel),
        machine_(target, kernel.notes),
        signs_(kernel.body),
        index_(kernel.wide_indices ? ir::int64() : ir::int32()) {}

  void run() {
    if (kernel_.wide_indices && !machine_.has(Feature::Int64)) {
      throw TargetError(fmt::format(
          "{} needs 64-bit offsets, and the target has no int64. Split its tensors into parts of "
          "under 2^31 elements.",
          kernel_.name));
    }
    for (const ir::Parameter& parameter : std::exchange(kernel_.parameters, {})) {
      host_values_.emplace(parameter.var, parameter.value);
    }
    kernel_.thread = rename(kernel_.thread, ir::int32());
    for (Expr& block : kernel_.block) {
      if (block.defined()) block = rename(block, ir::int32());
    }
    kernel_.body = lower(std::move(kernel_.body));
  }

 private:
  /// The type of one lane, with the index type given its width.
  DType lane_type(DType type) const {
    if (ir::is_index(type)) return index_;
    if (type.element() == ir::float64() &&
        !(machine_.has(Feature::Float64) && machine_.has(Feature::Int64))) {
      throw TargetError(fmt::format(
          "{} uses float64, which needs the target's features float64 and int64. Use float32, or "
          "a device that has both.",
          kernel_.name));
    }
    return type.element();
  }

  /// A variable of a machine type that stands for the counter `var` from now on.
  Expr rename(const Expr& var, DType type) {
    Expr renamed = ir::make_value(type, var->variable->name);
    values_.insert_or_assign(var,
                             Value{lane_type(var->type), {{renamed.astype(lane_type(var->type))}}});
    return renamed;
  }

  /// `var` stays as it is: a machine value, or what a narrow load gives.
  void keep(const Expr& var) {
    const Words lanes = lanes_of(is_field(var->type) ? var.astype(ir::uint32()) : var);
    values_.insert_or_assign(var, value_of(var->type.element(), lanes, true));
  }

  ir::Block lower(ir::Block block) {
    ir::Block out;
    for (ir::Stmt& stmt : block) {
      if (auto* let = std::get_if<ir::Let>(&stmt)) {
        lower_let(*let, out);
      } else if (auto* loop = std::get_if<ir::For>(&stmt)) {
        const bool is_short = arith::within(range(loop->extent), arith::kNarrowIndex);
        const DType counter = is_short ? ir::int32() : lane_type(loop->var->type);
        loop->extent = machine_.finish(value(loop->extent).lanes[0].word.astype(counter));
        loop->var = rename(loop->var, counter);
        lower_nested(loop->body);
        out.push_back(std::move(stmt));
      } else {
        ir::for_each_operand(stmt, [&](Expr& operand) { operand = legal(operand); });
        track_signs(stmt);
        if (const Expr* var = ir::named_by(stmt)) keep(*var);
        ir::for_each_block(stmt, [&](ir::Block& inner) { lower_nested(inner); });
        out.push_back(std::move(stmt));
      }
    }
    return out;
  }

  void lower_nested(ir::Block& block) {
    signs_.cross(block);
    block = lower(std::move(block));
    signs_.cross(block);
  }

  void track_signs(const ir::Stmt& stmt) {
    const auto is_word = [](const Expr& x) {
      return !x->type.is_vector() && x->type.bits() == kWordBits;
    };
    if (const auto* store = std::get_if<ir::Store>(&stmt)) {
      signs_.store(store->to, is_word(store->value) && machine_.is_sign_clear(store->value));
    } else if (const auto* atomic = std::get_if<ir::Atomic>(&stmt)) {
      signs_.store(atomic->at, false);
    } else if (const auto* load = std::get_if<ir::Load>(&stmt)) {
      if (load->var->type.bits() == kWordBits && signs_.is_clear(load->from))
        machine_.assume_sign_clear(load->var);
    } else if (const auto* shuffle = std::get_if<ir::Shuffle>(&stmt)) {
      if (machine_.is_sign_clear(shuffle->value)) machine_.assume_sign_clear(shuffle->var);
    }
  }

  /// Emitters name shared values themselves, so only an axis keeps its statement, for the reader.
  void lower_let(const ir::Let& let, ir::Block& out) {
    if (ir::is_index(let.var->type) && let.var->variable->role == ir::Role::Axis) {
      const Expr position = legal(let.value);
      out.emplace_back(ir::Let{rename(let.var, index_), position});
    } else {
      Value known = value(let.value);
      values_.insert_or_assign(let.var, std::move(known));
    }
  }

  /// An operand of a statement.
  Expr legal(const Expr& expr) {
    const Value& known = value(expr);
    if (is_field(known.type)) return machine_.finish(known.lanes[0].lowered()).astype(known.type);
    return machine_.finish(vector_of(scalars_of(known)));
  }

  arith::Range range(const Expr& expr) {
    const arith::Range most = arith::range_of(lane_type(expr->type));
    if (!expr->type.is_integer()) return most;
    const arith::Range known = analyzer_.range(expr);
    return {std::clamp(known.min, most.min, most.max), std::clamp(known.max, most.min, most.max)};
  }

  const Value& value(const Expr& expr) {
    if (const auto found = values_.find(expr); found != values_.end()) return found->second;
    Value computed = compute(expr);
    return values_.emplace(expr, std::move(computed)).first->second;
  }

  Value compute(const Expr& expr) {
    const DType type = lane_type(expr->type);
    const std::vector<Expr>& parts = expr->operands;
    switch (expr->op) {
      case Op::Const: {
        const auto bits =
            static_cast<std::uint64_t>(ir::Encoding(expr->type).extend(expr->immediate));
        return value_of(type, {ir::make_bits(is_field(type) ? ir::uint32() : type, bits)}, true);
      }
      case Op::Var:
        return pass_parameter(expr, type);
      case Op::Lane:
        return {type, {value(parts[0]).lanes[expr->immediate]}};
      case Op::Broadcast:
        return {type, std::vector(expr->type.lanes(), value(parts[0]).lanes[0])};
      case Op::Vector: {
        Value joined = {type, {}};
        for (const Expr& part : parts) joined.lanes.push_back(value(part).lanes[0]);
        return joined;
      }
      case Op::Call: {
        std::vector<Expr> arguments;
        arguments.reserve(parts.size());
        for (const Expr& part : parts) arguments.push_back(value(part).lanes[0].word);
        return value_of(type, {ir::make_call(expr->function, std::move(arguments))});
      }
      case Op::Reinterpret:
        if (type != ir::float32()) return reinterpret(value(parts[0]), expr->type);
        return reinterpret(with_fields_set(machine_, value(parts[0])), expr->type);
      default:
        return operate(expr, type);
    }
  }

  Value operate(const Expr& expr, DType type) {
    const Op op = expr->op;
    std::vector<Value> operands;
    for (const Expr& operand : expr->operands) {
      Value& added = operands.emplace_back(value(operand));
      if (added.type.is_float()) continue;
      added.range = uses_ranges(op) ? range(operand) : arith::range_of(added.type);
    }
    if (op == Op::Where) return select(operands[0], Operands(operands).subspan(1));
    if (op == Op::Lookup) return look_up(operands[0], operands[1]);
    if (op == Op::Dot4) return dot_product(machine_, operands[0], operands[1], operands[2]);
    if (op == Op::Cast || op == Op::CastSaturate) {
      return cast(machine_, operands[0], type, op == Op::CastSaturate);
    }
    return operands[0].type.is_float() ? float_op(machine_, op, operands)
                                       : integer_op(machine_, op, operands);
  }

  /// A variable that no statement names comes from the launch, in as many words as it needs.
  Value pass_parameter(const Expr& var, DType type) {
    const auto found = host_values_.find(var);
    const Expr& host = found != host_values_.end() ? found->second : var;
    const auto pass = [&](DType word, int number, std::string_view suffix) {
      const Expr passed = ir::make_value(word, var->variable->name + std::string(suffix));
      kernel_.parameters.push_back({passed, host, number});
      return passed;
    };
    if (type.is_bool()) return value_of(type, {pass(ir::uint32(), 0, "") != 0});
    if (type.bits() <= kWordBits) {
      return value_of(type, {pass(is_field(type) ? ir::uint32() : type, 0, "")});
    }
    if (type.is_integer() && range(var).within(0, INT32_MAX)) {
      return value_of(type, {pass(ir::int32(), 0, "").astype(type)});
    }
    return from_words({pass(ir::uint32(), 0, "_low"), pass(ir::uint32(), 1, "_high")}, type);
  }

  ir::Kernel& kernel_;
  Machine machine_;
  SignTracker signs_;
  DType index_;
  arith::Analyzer analyzer_;
  ir::ExprMap<Expr> host_values_;
  ir::ExprMap<Value> values_;
};

}  // namespace

void legalize_values(ir::Kernel& kernel, const runtime::Capabilities& target) {
  ValueLegalizer(kernel, target).run();
}

}  // namespace lanewise::legalize
