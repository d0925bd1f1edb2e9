// Needs and keeps a logical kernel. Where the target converts to float16 by an instruction, casts
// whose results only a matrix unit reads get that. No others may: NVIDIA's Vulkan driver drops a
// conversion whose result the same thread widens again.
//
//   tile[i] = cast<float16x2>(v)     becomes     tile[i] = reinterpret(OpFConvert(v[0], v[1]))
//
// Conversions from integers are slow too, so codes on their way there become floats by masks:
//
//   cast<float32>(code) - 8     becomes     reinterpret(word & 15 | 0x4b000000) - (8 + 2^23)
#include <cmath>
#include <optional>
#include <unordered_set>

#include "format/bits.h"
#include "ir/instruction.h"
#include "ir/number.h"
#include "ir/rewrite.h"
#include "legalize/legalize.h"
#include "legalize/value_lanes.h"
#include "target/instructions.h"

namespace lanewise::legalize {
namespace {

using ir::Op;

/// Whether `node` turns whole words of narrow integers into floats. A scale that the lanes share
/// does not count, as it is converted only once.
bool widens_codes(const Expr& node) {
  if (node->op != Op::Cast || node->type.element() != ir::float32()) return false;
  const DType type = node->operands[0]->type;
  const auto is_loaded = [&](const Expr& e) {
    return e->op == Op::Var && e->type.lanes() == type.lanes();
  };
  return type.is_integer() && type.bits() <= 8 && type.total_bits() % kWordBits == 0 &&
         ir::contains(node, is_loaded);
}

/// The number in each lane, if that is a whole one that could be the zero of some codes.
std::optional<double> as_zero(const Expr& node) {
  const Expr& lane = node->op == Op::Broadcast ? node->operands[0] : node;
  if (lane->op != Op::Const) return std::nullopt;
  const double zero = ir::decode_float(lane->type.format(), lane->immediate);
  return zero == std::floor(zero) && zero >= 0 && zero <= 256 ? std::optional(zero) : std::nullopt;
}

Expr widened(const Expr& codes, double zero) {
  const int bits = codes->type.bits();
  const int all = codes->type.total_bits();
  const Expr words = codes.reinterpret(ir::uint32().with_lanes(all / kWordBits));
  // With its top bit inverted, a signed code is larger by that bit's value.
  const std::uint32_t top = codes->type.is_signed_integer() ? 1U << (bits - 1) : 0;
  const Expr less = constant(zero + top, ir::float32());
  std::vector<Expr> lanes;
  for (int at = 0; at < all; at += bits) {
    const Expr word = ir::make_lane(words, at / kWordBits) ^ replicate(top, bits);
    lanes.push_back(format::field_as_float(word, at % kWordBits, bits, less));
  }
  return ir::make(Op::Vector, std::move(lanes));
}

Expr without_conversions(const Expr& value) {
  ir::ExprMap<Expr> found;
  ir::visit(value, [&](const Expr& node) {
    if (widens_codes(node)) found[node] = widened(node->operands[0], 0);
    if (node->op != Op::Sub || !widens_codes(node->operands[0])) return;
    if (const std::optional<double> zero = as_zero(node->operands[1])) {
      found[node] = widened(node->operands[0]->operands[0], *zero);
    }
  });
  return ir::substitute(value, found);
}

}  // namespace

void round_operands(ir::Kernel& kernel, const runtime::Capabilities& target) {
  const auto convert = target::find_instruction("operands_to_float16x2", target);
  if (!convert) return;
  std::unordered_set<ir::Buffer> operands;
  ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
    const auto* issue = std::get_if<ir::Issue>(&stmt);
    if (issue == nullptr || issue->instruction->effect != ir::Effect::Multiply) return;
    for (const ir::Place& place : issue->places) operands.insert(place.buffer);
  });
  ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
    if (const auto* load = std::get_if<ir::Load>(&stmt)) operands.erase(load->from.buffer);
  });
  if (operands.empty()) return;
  bool is_used = false;
  kernel.body = ir::rewrite(std::move(kernel.body), [&](ir::Stmt stmt, ir::Block& out) {
    auto* store = std::get_if<ir::Store>(&stmt);
    const Expr value = store != nullptr ? store->value : Expr();
    if (store != nullptr && operands.contains(store->to.buffer) && value->op == Op::Cast &&
        value->type.element() == DType("float16") && value->type.lanes() % 2 == 0 &&
        value->operands[0]->type.element() == ir::float32()) {
      std::vector<Expr> words;
      const Expr wide = without_conversions(value->operands[0]);
      for (int at = 0; at < value->type.lanes(); at += 2) {
        words.push_back(ir::make_call(convert->function,
                                      {ir::make_lane(wide, at), ir::make_lane(wide, at + 1)}));
      }
      store->value = ir::make(Op::Vector, std::move(words)).reinterpret(value->type);
      is_used = true;
    }
    out.push_back(std::move(stmt));
  });
  if (is_used) kernel.notes.push_back("instruction: " + convert->mnemonic);
}

}  // namespace lanewise::legalize
