// Faults that only the compiler could commit, planted in kernels written by hand.
#include <gmock/gmock.h>

#include <cstdint>
#include <string>
#include <vector>

#include "lanewise/error.h"
#include "reference/reference.h"

namespace lanewise::reference {
namespace {

using ir::Op;
using ir::Space;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int kThreads = 4;

Expr word(std::uint32_t bits) { return ir::make_bits(ir::uint32(), bits); }
Expr number(int value) { return ir::make_int(ir::int32(), value); }

ir::Address at(const ir::Buffer& buffer, const Expr& index) { return {buffer, index, {}, {}}; }
ir::Stmt store(const ir::Address& to, const Expr& value, int owned = 1) {
  return ir::Store{to, value, owned, {}};
}

/// One kernel of four threads in each block, whose only global buffer is `out`.
class Simulate : public testing::Test {
 protected:
  void start(bool legal, DType out_type = ir::uint32()) {
    legal_ = legal;
    const DType counter = legal ? ir::int32() : ir::index_type();
    kernel.name = "planted";
    kernel.threads = kThreads;
    kernel.thread = t = ir::make_value(counter, "t");
    kernel.block[0] = ir::make_value(counter, "b");
    kernel.grid = {number(1), number(1), number(1)};
    out = declare("out", Space::Global, out_type, 0);
  }

  ir::Buffer declare(const std::string& name, Space space, DType type, int size) {
    return kernel.buffers.emplace_back(std::make_shared<const ir::BufferNode>(
        ir::BufferNode{name, space, type, size, {}, legal_}));
  }

  /// The message of the fault, or nothing.
  std::string run(ir::Block body, std::size_t bytes = 4 * sizeof(std::uint32_t)) {
    kernel.body = std::move(body);
    try {
      simulate(kernel, {std::as_writable_bytes(std::span(words)).first(bytes)}, {});
    } catch (const SimulationError& error) {
      return error.what();
    }
    return {};
  }

  /// Writes one byte of a word in the way of a target with no narrow stores.
  static ir::Stmt set_byte(const ir::Buffer& buffer, const Expr& byte, const Expr& value) {
    const Expr shift = byte.astype(ir::uint32()) * 8;
    return ir::If{ir::make_bool(true),
                  {ir::Atomic{Op::And, at(buffer, number(0)), ~(word(0xFF) << shift)},
                   ir::Atomic{Op::Or, at(buffer, number(0)), value << shift}},
                  {}};
  }

  ir::Kernel kernel;
  ir::Buffer out;
  Expr t;
  Expr x = ir::make_value(ir::uint32(), "x");
  Expr y = ir::make_value(ir::uint32(), "y");
  std::vector<std::uint32_t> words = std::vector<std::uint32_t>(4);

 private:
  bool legal_ = false;
};

TEST_F(Simulate, AComponentOfADeclaredVectorIsWrittenWithItsNeighbours) {
  start(true, "uint32x4");
  EXPECT_THAT(run({store(at(out, t), word(1))}),
              AllOf(HasSubstr("Race in planted: thread 0 of block 0 writes"),
                    HasSubstr("and thread 1 of block 0 writes it")));
}

TEST_F(Simulate, NarrowStoresToOneWordDoNotRace) {
  start(true);
  EXPECT_EQ(run({store(at(out, t), (t + 1).astype("uint8"))}), "");
  EXPECT_EQ(words[0], 0x04030201U);
}

TEST_F(Simulate, RewritingAWordThatOthersWriteIsARace) {
  start(true);
  const Expr mine = word(1) << t.astype(ir::uint32()) * 8;
  EXPECT_THAT(run({ir::Load{x, at(out, number(0))}, store(at(out, number(0)), x | mine)}),
              HasSubstr("reads word 0 of the global buffer out"));
}

TEST_F(Simulate, AtomicsRaceOnlyOnTheSameBits) {
  start(true);
  EXPECT_EQ(run({set_byte(out, t, word(7))}), "");
  EXPECT_EQ(words[0], 0x07070707U);
  EXPECT_THAT(run({set_byte(out, t % 3, word(7))}),
              AllOf(HasSubstr("Race"), HasSubstr("thread 3 of block 0 writes")));
}

TEST_F(Simulate, AReadRacesOnlyWithAtomicsOnTheBitsThatItUses) {
  start(true);
  const auto increment_of = [&](const Expr& byte) -> ir::Block {
    return {ir::Load{x, at(out, number(0))},
            set_byte(out, t, ((x >> byte.astype(ir::uint32()) * 8) + 1) & 0xFF)};
  };
  words[0] = 0x04030201;
  EXPECT_EQ(run(increment_of(t)), "");
  EXPECT_EQ(words[0], 0x05040302U);
  EXPECT_THAT(run(increment_of(t ^ 1)), AllOf(HasSubstr("Race"), HasSubstr("reads it")));
}

TEST_F(Simulate, AnAtomicMayPassTheEndWithBytesThatItLeavesAlone) {
  start(true);
  const auto first_threads = [&](int count) {
    return run({ir::If{t < count, {set_byte(out, t, word(9))}, {}}}, 3);
  };
  EXPECT_EQ(first_threads(3), "");
  EXPECT_EQ(words[0], 0x090909U);
  EXPECT_THAT(first_threads(4), HasSubstr("Access out of bounds in planted: thread 3"));
}

TEST_F(Simulate, APartlyWrittenWordMayBeRewrittenAndReadInPart) {
  start(true);
  const ir::Buffer tile = declare("tile", Space::Shared, ir::uint32(), kThreads);
  const auto reading = [&](std::uint32_t mask) {
    return run({ir::Load{x, at(tile, t)}, store(at(tile, t), (x & ~word(0xFF)) | 5), ir::Barrier{},
                ir::Load{y, at(tile, t ^ 1)}, store(at(out, t), y & mask)});
  };
  EXPECT_EQ(reading(0xFF), "");
  EXPECT_THAT(words, ElementsAre(5, 5, 5, 5));
  EXPECT_THAT(reading(0x1FF), HasSubstr("thread 0 of block 0 reads word 1 of the shared buffer "
                                        "tile, which nothing has written"));
}

TEST_F(Simulate, UnwrittenMemoryMayNotSteerAnAddressOrABranch) {
  start(true);
  const ir::Load load = {x, at(declare("held", Space::Local, ir::uint32(), 1), number(0))};
  EXPECT_THAT(run({load, store(at(out, x & 3), word(0))}), HasSubstr("reaches an address in out"));
  EXPECT_THAT(run({load, ir::If{x < 3, {}, {}}}), HasSubstr("reaches a branch"));
  EXPECT_EQ(run({load, store(at(out, t), where(t < 9, word(1), x))}), "");
}

TEST_F(Simulate, SharedMemoryDoesNotOutliveItsBlock) {
  start(true);
  kernel.grid[0] = number(2);
  const ir::Buffer tile = declare("tile", Space::Shared, ir::uint32(), kThreads);
  EXPECT_THAT(run({ir::If{kernel.block[0] == 0,
                          {store(at(tile, t), word(1))},
                          {ir::Load{x, at(tile, t)}, store(at(out, t), x)}}}),
              HasSubstr("Read of unwritten memory in planted: thread 0 of block 1"));
}

TEST_F(Simulate, OnlyAGlobalBarrierOrdersGlobalMemory) {
  start(true);
  const auto with = [&](ir::Barrier barrier) {
    return run({store(at(out, t), word(1)), barrier, ir::Load{x, at(out, t ^ 1)}});
  };
  EXPECT_EQ(with({true}), "");
  EXPECT_THAT(with({false}), HasSubstr("Race"));
}

TEST_F(Simulate, AShiftByTheWidthMattersOnlyIfItsResultDoes) {
  start(true);
  const Expr count = t.astype(ir::uint32()) * 16;
  EXPECT_THAT(run({store(at(out, t), word(1) << count)}),
              AllOf(HasSubstr("Undefined operation in planted: `shl`"), HasSubstr("in thread 2")));
  EXPECT_EQ(run({store(at(out, t), where(count < 32, word(1) << count, word(0)))}), "");
  EXPECT_THAT(words, ElementsAre(1, 0x10000, 0, 0));
}

TEST_F(Simulate, EveryThreadMustReachABarrierOrAShuffle) {
  start(true);
  EXPECT_THAT(run({ir::If{t < 3, {ir::Barrier{}}, {}}}),
              HasSubstr("thread 0 of block 0 reaches a barrier that thread 3 does not"));
  const Expr pass = ir::make_value(ir::int32(), "pass");
  EXPECT_THAT(run({ir::For{pass, t, {ir::Shuffle{x, word(0), 1, 2}}}}),
              HasSubstr("Divergent shuffle in planted: thread 1"));
}

TEST_F(Simulate, AStoreMayNotClaimItsNeighboursElements) {
  start(false, "uint4");
  const Expr pair = broadcast(t.astype("uint4"), 2);
  EXPECT_EQ(run({store(at(out, t * 2), pair, 2)}), "");
  EXPECT_EQ(words[0], 0x33221100U);
  EXPECT_THAT(run({store(at(out, t * 2), pair, 4)}), HasSubstr("Race"));
}

TEST_F(Simulate, LanesBeyondTheCountTouchNothingAndReadAsZero) {
  start(false, "uint8");
  words = {0x04030201, 0, 0, 0};
  const Expr lanes = ir::make_value("uint8x4", "lanes");
  const ir::Address from = {out, ir::make_index(0), t != 3, t + 1};
  EXPECT_EQ(run({ir::Load{lanes, from}, ir::Barrier{true}, store(at(out, t * 4), lanes)}), "");
  EXPECT_THAT(words, ElementsAre(0x01, 0x0201, 0x030201, 0));
}

TEST_F(Simulate, AReductionCombinesThreadsAtItsStride) {
  start(false);
  const Expr bit = word(1) << t.astype(ir::uint32());
  EXPECT_EQ(run({ir::AllReduce{x, Op::Add, bit, 2, 2}, store(at(out, t), x)}), "");
  EXPECT_THAT(words, ElementsAre(5, 10, 5, 10));
}

}  // namespace
}  // namespace lanewise::reference
