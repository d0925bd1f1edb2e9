// Operands of a matrix unit, on a target that rounds to float16 itself. No software driver does.
#include <gtest/gtest.h>

#include "ir/instruction.h"
#include "ir/rewrite.h"
#include "legalize/legal_run.h"

namespace lanewise::legalize {
namespace {

constexpr int kThreads = 32;
constexpr int kLanes = 32;

/// Each thread stores `0.3 * (codes - zero)` as float16, and then a matrix unit reads that.
ir::Kernel decoding(DType type, double zero) {
  ir::Kernel kernel = make_kernel(kThreads);
  const ir::Buffer from = add_buffer(kernel, "codes", ir::Space::Global, type);
  const ir::Buffer to = add_buffer(kernel, "tile", ir::Space::Global, "float16");
  const Expr codes = ir::make_value(type.with_lanes(kLanes), "codes");
  const Expr first = kernel.thread * kLanes;
  const Expr halves = ((codes.astype("float32") - zero) * 0.3).astype("float16");
  const auto multiply = std::make_shared<const ir::Instruction>(
      ir::Instruction{.name = "multiply", .effect = ir::Effect::Multiply});
  kernel.body = {ir::Load{codes, {from, first, {}, {}}},
                 ir::Store{{to, first, {}, {}}, halves, kLanes, {}},
                 ir::Issue{multiply, {{to, ir::make_index(0), 16}}}};
  return kernel;
}

bool converts_integers(const ir::Kernel& kernel) {
  return ir::contains(std::get<ir::Store>(kernel.body.back()).value, [](const Expr& node) {
    return node->op == ir::Op::Cast && node->operands[0]->type.is_integer() &&
           node->type.is_float();
  });
}

TEST(Operands, CodesDecodeToTheSameBitsWithoutConversions) {
  runtime::Capabilities target;
  target.api = runtime::Api::Vulkan;
  target.set(runtime::Feature::F16Controls);
  Dice dice(0);
  for (const DType type : {"uint1", "int2", "uint2", "int4", "uint4", "int8", "uint8"}) {
    for (const double zero : {0.0, 8.0, 256.0, -3.0, 0.1, 1e9}) {
      ir::Kernel plain = decoding(type, zero);
      ir::Kernel rounded = plain;
      round_operands(rounded, target);
      plain.body.pop_back();
      rounded.body.pop_back();
      EXPECT_TRUE(converts_integers(plain));
      EXPECT_FALSE(converts_integers(rounded));
      const std::vector<Bytes> memory = {dice.bytes(kThreads * kLanes * type.bits() / 8),
                                         Bytes(kThreads * kLanes * 2)};
      EXPECT_EQ(run(legalized(rounded, target), memory), run(plain, memory))
          << type.name() << " less " << zero;
    }
  }
}

}  // namespace
}  // namespace lanewise::legalize
