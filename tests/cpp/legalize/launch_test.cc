// What involves several threads or blocks: collectives, and grids that must be folded.
#include <gtest/gtest.h>

#include "ir/print.h"
#include "lanewise/error.h"
#include "legalize/legal_run.h"
#include "reference/host.h"

namespace lanewise::legalize {
namespace {

using ir::Op;
using ir::Space;

/// A chain of collectives, some in loops and branches, with each result written out.
class RandomCollectives {
 public:
  explicit RandomCollectives(Dice& dice)
      : dice_(dice),
        kernel(make_kernel(dice.pick({4, 6, 32, 48, 64, 96, 256}))),
        type_(dice.pick({"int32", "uint8", "int8x3", "int64", "uint16x8", "int4x2", "int32x5"})),
        memory_(add_buffer(kernel, "memory", Space::Global, type_.element())) {
    kernel.body = steps(2);
  }

  std::size_t bytes() const { return (kernel.threads * type_.total_bits() / 128 + 1) * 16; }

 private:
  int divisor_of(int number) {
    int divisor = 1 + dice_.below(number);
    while (number % divisor != 0) ++divisor;
    return divisor;
  }

  ir::Block steps(int depth) {
    ir::Block block;
    for (int left = 1 + dice_.below(2); left > 0; --left) {
      if (depth == 0 || dice_.one_in(2)) {
        collective(block);
      } else if (dice_.one_in(2)) {
        const Expr extent = ir::make_index(2);
        counter_ = ir::make_counter("round", extent);
        const Expr counter = counter_;
        block.emplace_back(ir::For{counter, extent, steps(depth - 1)});
        counter_ = {};
      } else {
        const Expr condition = counter_.defined() ? counter_ == 0 : var("flag") == 0;
        if (!counter_.defined()) symbols[condition->operands[0]] = dice_.below(2);
        block.emplace_back(
            ir::If{condition, steps(depth - 1), dice_.one_in(2) ? steps(0) : ir::Block()});
      }
    }
    return block;
  }

  void collective(ir::Block& block) {
    const ir::Address own = {memory_, kernel.thread * type_.lanes(), {}, {}};
    const Expr value = ir::make_value(type_, "value");
    const Expr result = ir::make_value(type_, "result");
    block.emplace_back(ir::Load{value, own});
    const int width = divisor_of(kernel.threads);
    if (dice_.one_in(3)) {
      const int power = width & -width;
      block.emplace_back(ir::Shuffle{result, value, dice_.below(power), power});
    } else {
      block.emplace_back(ir::AllReduce{result, dice_.pick({Op::Add, Op::Add, Op::Min, Op::Max}),
                                       value, width, divisor_of(kernel.threads / width)});
    }
    block.emplace_back(ir::Store{own, result + value + value, 1, ""});
  }

  Dice& dice_;

 public:
  ir::Kernel kernel;
  reference::Symbols symbols;

 private:
  DType type_;
  ir::Buffer memory_;
  Expr counter_;
};

TEST(Collectives, GiveTheSameValuesWithAnySubgroupAndWithoutRaces) {
  for (int seed = 0; seed < scaled(100) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const RandomCollectives test(dice);
    const std::vector<Bytes> memory = {dice.bytes(test.bytes())};
    const ir::Kernel legal = legalized(test.kernel, random_target(dice));
    EXPECT_TRUE(run(legal, memory, test.symbols) == run(test.kernel, memory, test.symbols))
        << ir::print(test.kernel);
  }
}

TEST(Grid, EachBlockRunsOnceWithinTheLimits) {
  for (int seed = 0; seed < scaled(200) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    runtime::Capabilities target;
    target.limits.grid_x = dice.pick({16, 1 << 30});
    target.limits.grid_yz = 16;
    ir::Kernel kernel = make_kernel(1);
    reference::Symbols symbols;
    Expr number = ir::make_index(0);
    std::int64_t blocks = 1;
    for (int axis = 0; axis < 3; ++axis) {
      if (dice.one_in(3)) continue;
      const int size = dice.one_in(12) ? 0 : 1 + dice.below(blocks > 64 ? 2 : 40);
      Expr extent = ir::make_index(size);
      if (dice.one_in(2)) {
        const Expr symbol = var("n");
        symbols[symbol] = size;
        extent = symbol.astype(ir::index_type());
      }
      number = number + add_grid_axis(kernel, axis, extent) * blocks;
      blocks *= size;
    }
    const ir::Buffer visits = add_buffer(kernel, "visits", Space::Global, ir::int32());
    kernel.body = {ir::Atomic{Op::Add, {visits, number, {}, {}}, ir::make_int(ir::int32(), 1)}};

    const ir::Kernel legal = legalized(kernel, target);
    for (int axis = 0; axis < 3; ++axis) {
      EXPECT_LE(reference::host_value(legal.grid[axis], symbols),
                axis == 0 ? target.limits.grid_x : target.limits.grid_yz);
    }
    const std::vector<Bytes> zeros = {Bytes(blocks * 4 + 16)};
    EXPECT_TRUE(run(legal, zeros, symbols) == run(kernel, zeros, symbols)) << ir::print(legal);
  }
}

}  // namespace
}  // namespace lanewise::legalize
