// Needs and keeps a logical kernel. Where the target converts to float16 by an instruction, casts
// whose results only a matrix unit reads get that. No others may: NVIDIA's Vulkan driver drops a
// conversion whose result the same thread widens again.
//
//   tile[i] = cast<float16x2>(v)     becomes     tile[i] = reinterpret(OpFConvert(v[0], v[1]))
#include <unordered_set>

#include "ir/instruction.h"
#include "ir/rewrite.h"
#include "legalize/legalize.h"
#include "target/instructions.h"

namespace lanewise::legalize {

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
    if (store != nullptr && operands.contains(store->to.buffer) && value->op == ir::Op::Cast &&
        value->type.element() == DType("float16") && value->type.lanes() % 2 == 0 &&
        value->operands[0]->type.element() == ir::float32()) {
      std::vector<Expr> words;
      for (int at = 0; at < value->type.lanes(); at += 2) {
        words.push_back(ir::make_call(
            convert->function,
            {ir::make_lane(value->operands[0], at), ir::make_lane(value->operands[0], at + 1)}));
      }
      store->value = ir::make(ir::Op::Vector, std::move(words)).reinterpret(value->type);
      is_used = true;
    }
    out.push_back(std::move(stmt));
  });
  if (is_used) kernel.notes.push_back("instruction: " + convert->mnemonic);
}

}  // namespace lanewise::legalize
