// Faults planted in kernels that multiply, copy in the background, and meet through signals.
#include <gmock/gmock.h>

#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "ir/instruction.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"
#include "lanewise/tensor.h"
#include "reference/reference.h"

namespace lanewise::reference {
namespace {

using ir::Effect;
using ir::Space;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int kWarp = 32;
constexpr int kRows = 8;
constexpr int kColumns = 32;

Expr word(std::uint32_t bits) { return ir::make_bits(ir::uint32(), bits); }
Expr number(int value) { return ir::make_int(ir::int32(), value); }

ir::Address at(const ir::Buffer& buffer, const Operand& index) {
  return {buffer, number(0) + index, {}, {}};
}
ir::Stmt store(const ir::Address& to, const Expr& value) { return ir::Store{to, value, 1, {}}; }
ir::Stmt when(const Expr& condition, ir::Block then) {
  return ir::If{condition, std::move(then), {}};
}

ir::Stmt issue(ir::Instruction row, std::vector<ir::Place> places = {},
               std::vector<Expr> operands = {}) {
  row.name = "planted_instruction";
  return ir::Issue{std::make_shared<const ir::Instruction>(std::move(row)), std::move(places),
                   std::move(operands)};
}
ir::Instruction row(Effect effect, int count = 0) { return {"", effect, count}; }
ir::Stmt nothing() { return issue(row(Effect::None)); }
ir::Stmt fence() { return issue(row(Effect::Publish)); }

/// A legal kernel of one block of two warps. `source` is 8 x 32 words, numbered from 1.
class Issues : public testing::Test {
 protected:
  Issues() {
    kernel.name = "planted";
    kernel.threads = 2 * kWarp;
    kernel.thread = t;
    kernel.grid = {number(1), number(1), number(1)};
    std::iota(input.begin(), input.end(), 1);
  }

  ir::Buffer declare(const std::string& name, Space space, int size, const Tensor& tensor = {},
                     int swizzle = 0) {
    return kernel.buffers.emplace_back(std::make_shared<const ir::BufferNode>(
        ir::BufferNode{name, space, ir::uint32(), size, tensor, true, {}, swizzle}));
  }

  /// The message of the fault, or nothing.
  std::string run(ir::Block body) {
    kernel.body = std::move(body);
    try {
      simulate(kernel,
               {std::as_writable_bytes(std::span(input)), std::as_writable_bytes(std::span(words))},
               {});
    } catch (const SimulationError& error) {
      return error.what();
    }
    return {};
  }

  std::vector<std::uint32_t> first_words(int count) const {
    return {words.begin(), words.begin() + count};
  }

  /// Moves a word to `out`, at `position` or else the thread's number.
  ir::Stmt show(const ir::Address& from, const Expr& position = {}) const {
    const Expr value = ir::make_value(ir::uint32(), "value");
    return when(ir::make_bool(true),
                {ir::Load{value, from}, store(at(out, position.defined() ? position : t), value)});
  }

  ir::Place signal(int index) const { return {signals, number(index), 8}; }
  ir::Stmt set_up(int index, int count) const {
    return when(t == 0, {issue(row(Effect::InitSignal, count), {signal(index)})});
  }
  ir::Stmt arrive(int index, int bytes = 0) const {
    return issue(row(Effect::Arrive, bytes), {signal(index)});
  }
  ir::Stmt wait(int index, const Operand& parity) const {
    return issue(row(Effect::Wait), {signal(index)}, {(number(0) + parity).astype(ir::uint32())});
  }

  ir::Kernel kernel;
  Expr t = ir::make_value(ir::int32(), "t");
  std::vector<std::uint32_t> input = std::vector<std::uint32_t>(std::size_t{kRows} * kColumns);
  std::vector<std::uint32_t> words = input;
  ir::Buffer source =
      declare("source", Space::Global, 0, placeholder({kRows, kColumns}, ir::uint32()));
  ir::Buffer out = declare("out", Space::Global, 0);
  ir::Buffer tile = declare("tile", Space::Shared, kRows* kColumns);
  ir::Buffer signals = declare("signals", Space::Shared, 4);
};

/// Two such blocks, each with a signal of its own.
class Cluster : public Issues {
 protected:
  Cluster() {
    kernel.cluster = 2;
    kernel.block[ir::kCluster] = rank;
  }

  Expr rank = ir::make_value(ir::int32(), "rank");
  ir::Stmt meet = issue(row(Effect::Meet));
  ir::Stmt send = issue(row(Effect::Send, 1), {{tile, t, 4}, signal(0)},
                        {1 - rank, (rank + 7).astype(ir::uint32())});
  ir::Stmt expect = when(t == 0, {arrive(0, 4 * 2 * kWarp)});
  ir::Stmt received = show(at(tile, t), t * 2 + rank);
};

TEST_F(Cluster, SendsAreSeenOnlyThroughTheReceiversSignal) {
  EXPECT_EQ(run({set_up(0, 1), meet, send, expect, wait(0, 0), received}), "");
  EXPECT_THAT(first_words(2), ElementsAre(8, 7));
  EXPECT_THAT(run({set_up(0, 1), meet, send, expect, meet, received}), HasSubstr("Race"));
  EXPECT_THAT(run({set_up(0, 1), meet, send, expect}), HasSubstr("Unfinished fetch"));
}

TEST_F(Cluster, ABarrierOrdersOnlyItsOwnBlock) {
  EXPECT_THAT(run({set_up(0, 1), ir::Barrier{}, send, expect, wait(0, 0)}),
              AllOf(HasSubstr("Race"), HasSubstr("thread 0 of block 1 of cluster 0 writes")));
  EXPECT_THAT(run({when(rank == 0, {meet})}), HasSubstr("not all the threads of a cluster"));
}

TEST_F(Cluster, ABlockOutlivesTheArrivalsOfOthers) {
  const auto arrive_at = [&](const Expr& block) {
    return when(t == 0, {issue(row(Effect::Arrive), {signal(0)}, {block})});
  };
  EXPECT_EQ(run({set_up(0, 1), meet, arrive_at(1 - rank), wait(0, 0)}), "");
  EXPECT_THAT(run({set_up(0, 1), meet, arrive_at(1 - rank)}), HasSubstr("Unseen arrival"));
  EXPECT_THAT(run({set_up(0, 1), meet, arrive_at(rank + 1)}), HasSubstr("outside the cluster"));
}

class Copy : public Issues {
 protected:
  ir::Stmt copy(const Expr& chunk, const Operand& bytes = 16) const {
    return issue(row(Effect::Copy), {{tile, t}, {source, chunk}}, {number(0) + bytes});
  }
  ir::Stmt commit = issue(row(Effect::CommitCopies));
  ir::Stmt await = issue(row(Effect::AwaitCopies));
};

TEST_F(Copy, EndsAtTheWaitThatCoversItsGroup) {
  const ir::Stmt await_but_one = issue(row(Effect::AwaitCopies, 1));
  const ir::Stmt own = show(at(tile, t * 4));
  EXPECT_EQ(run({copy(t), commit, commit, await_but_one, own}), "");
  EXPECT_THAT(first_words(3), ElementsAre(1, 5, 9));
  const auto is_early =
      HasSubstr("a copy by thread 0 of block 0 writes word 0 of the shared buffer tile");
  EXPECT_THAT(run({copy(t), commit, await_but_one, own}), is_early);
  EXPECT_THAT(run({copy(t), await, own}), is_early);
  EXPECT_THAT(run({copy(t), commit, ir::Barrier{}, own}), is_early);
  EXPECT_THAT(run({copy(t), commit, store(at(tile, t * 4), word(0))}), is_early);
}

TEST_F(Copy, ReachesOtherThreadsThroughABarrierAfterTheWait) {
  const ir::Stmt other = show(at(tile, (t ^ 1) * 4));
  EXPECT_EQ(run({copy(t), commit, await, ir::Barrier{}, other}), "");
  EXPECT_THAT(first_words(2), ElementsAre(5, 1));
  EXPECT_THAT(run({copy(t), commit, ir::Barrier{}, await, other}), HasSubstr("a copy by thread 1"));
  EXPECT_THAT(run({copy(t), commit, await, ir::Barrier{}, other, copy(t)}),
              HasSubstr("and a copy by thread 0 of block 0 writes it"));
}

TEST_F(Copy, OfNoBytesWritesZerosAndReadsNothing) {
  EXPECT_EQ(run({copy(t * 1000, where(t == 0, 16, 0)), commit, await, show(at(tile, t * 4))}), "");
  EXPECT_THAT(first_words(2), ElementsAre(1, 0));
  EXPECT_THAT(run({copy(t * 1000)}), HasSubstr("out of bounds"));
  EXPECT_THAT(run({copy(t, 8)}), HasSubstr("neither 0 nor 16"));
}

class Fetch : public Issues {
 protected:
  static constexpr int kBytes = 2 * kColumns * 4;

  /// Two rows, of which thread 0 announces `bytes`.
  ir::Stmt fetch(const ir::Place& to, int top, int left, int bytes = kBytes) const {
    const ir::Instruction two_rows = {"", Effect::Fetch, 0, {}, {2, kColumns}};
    return when(t == 0, {arrive(0, bytes), issue(two_rows, {to, {source, number(0)}, signal(0)},
                                                 {number(top), number(left)})});
  }
  ir::Stmt ready = when(ir::make_bool(true), {set_up(0, 1), ir::Barrier{}});
  ir::Place start = {tile, number(0)};
};

TEST_F(Fetch, GivesZerosOutsideTheTensor) {
  EXPECT_EQ(run({ready, fetch(start, 7, -4), wait(0, 0), show(at(tile, t))}), "");
  EXPECT_THAT(first_words(6), ElementsAre(0, 0, 0, 0, 225, 226));
  EXPECT_EQ(words[kColumns + 4], 0U);
}

TEST_F(Fetch, SwizzlesItsRows) {
  const ir::Buffer swizzled = declare("swizzled", Space::Shared, 2 * kColumns, {}, 128);
  EXPECT_EQ(run({ready, fetch({swizzled, number(0)}, 0, 0), wait(0, 0), show(at(swizzled, t))}),
            "");
  EXPECT_THAT((std::vector{words[0], words[4], words[32], words[36]}), ElementsAre(1, 5, 37, 33));
}

TEST_F(Fetch, IsSeenOnlyThroughItsSignal) {
  const auto is_early = AllOf(HasSubstr("a fetch by thread 0"), HasSubstr("reads it"));
  EXPECT_THAT(run({ready, fetch(start, 0, 0), ir::Barrier{}, show(at(tile, t))}), is_early);
  EXPECT_THAT(run({ready, fetch(start, 0, 0, 0), wait(0, 0), show(at(tile, t))}), is_early);
  EXPECT_EQ(run({ready, fetch(start, 0, 0), when(t == 9, {wait(0, 0)}), ir::Barrier{},
                 show(at(tile, t))}),
            "");
  EXPECT_THAT(run({ready, fetch(start, 0, 0)}), HasSubstr("Unfinished fetch"));
}

TEST_F(Fetch, OverwritesOnlyWhatItsReadersHavePublished) {
  const auto refill_after = [&](const ir::Block& between) {
    return run({ready, fetch(start, 0, 0), wait(0, 0), show(at(tile, t)),
                when(ir::make_bool(true), between), fetch(start, 2, 0), wait(0, 1)});
  };
  EXPECT_EQ(refill_after({fence(), ir::Barrier{}}), "");
  EXPECT_THAT(refill_after({ir::Barrier{}}),
              AllOf(HasSubstr("Missing fence"), HasSubstr("thread 0 of block 0 reads word 0")));
  EXPECT_THAT(refill_after({ir::Barrier{}, fence()}),
              AllOf(HasSubstr("Missing fence"), HasSubstr("thread 1 of block 0 reads word 1")));
  EXPECT_THAT(refill_after({fence()}), HasSubstr("Race"));
}

TEST_F(Fetch, MustBringTheBytesThatWereAnnounced) {
  EXPECT_THAT(run({ready, fetch(start, 0, 0, kBytes + 16), wait(0, 0)}),
              AllOf(HasSubstr("Deadlock"), HasSubstr("1 of 1 arrivals and lacks 16 bytes")));
}

TEST_F(Fetch, MustBeAligned) {
  EXPECT_THAT(run({ready, fetch({tile, number(1)}, 0, 0)}), HasSubstr("multiple of 128"));
  EXPECT_THAT(run({ready, fetch(start, 0, 1)}), HasSubstr("multiples of 16 bytes"));
}

/// Thread 32 fills one slot three times, and the first warp reads it each time.
class Roles : public Issues {
 protected:
  static constexpr int kFull = 0;
  static constexpr int kEmpty = 1;

  std::string run_ring() {
    const Expr value = step.astype(ir::uint32()) + 5;
    const ir::Stmt producer =
        ir::For{step, number(3), {claim, store(at(tile, 0), value), arrive(kFull)}};
    const ir::Stmt consumer =
        ir::For{step, number(3), {acquire, show(at(tile, 0), t * 3 + step), converge, release}};
    return run(
        {set_up(kFull, 1), set_up(kEmpty, 1), publish,
         ir::If{t >= kWarp, ir::substitute({when(t == kWarp, {producer})}, {}), {consumer}}});
  }

  Expr step = ir::make_value(ir::int32(), "step");
  ir::Stmt publish = ir::Barrier{};
  ir::Stmt claim = wait(kEmpty, (step & 1) ^ 1);
  ir::Stmt acquire = wait(kFull, step & 1);
  ir::Stmt converge = issue(row(Effect::Converge));
  ir::Stmt release = when(t == 0, {arrive(kEmpty)});
};

TEST_F(Roles, TakeTurns) {
  EXPECT_EQ(run_ring(), "");
  EXPECT_THAT(first_words(6), ElementsAre(5, 6, 7, 5, 6, 7));
}

TEST_F(Roles, OneLaneReleasesForItsWarpOnlyAfterAConverge) {
  converge = nothing();
  EXPECT_THAT(run_ring(), HasSubstr("thread 1 of block 0 reads word 0 of the shared buffer tile, "
                                    "and thread 32 of block 0 writes it"));
}

TEST_F(Roles, ASlotIsNotRefilledBeforeItsRelease) {
  claim = nothing();
  EXPECT_THAT(run_ring(), HasSubstr("Ambiguous wait"));
  claim = wait(kEmpty, (step & 1) ^ 1);
  acquire = when(ir::make_bool(true), {acquire, converge, release});
  release = nothing();
  EXPECT_THAT(run_ring(), AllOf(HasSubstr("Race"), HasSubstr("thread 32 of block 0 writes it")));
}

TEST_F(Roles, ASlotIsNotReadBeforeItIsFull) {
  acquire = nothing();
  EXPECT_THAT(run_ring(), HasSubstr("thread 32 of block 0 writes word 0 of the shared buffer tile, "
                                    "and thread 0 of block 0 reads it"));
}

TEST_F(Roles, ADeadlockNamesEachWait) {
  release = nothing();
  EXPECT_THAT(run_ring(),
              AllOf(HasSubstr("up to thread 31 are waiting for phase 1 of signal 0 of signals"),
                    HasSubstr("thread 32 of block 0 is waiting for phase 0 of signal 1")));
}

TEST_F(Roles, SignalsAreSetUpBeforeABarrier) {
  publish = nothing();
  EXPECT_THAT(run_ring(), AllOf(HasSubstr("Race"), HasSubstr("buffer signals")));
  EXPECT_THAT(run({arrive(kFull)}), HasSubstr("Unset signal"));
}

TEST_F(Roles, APhaseTakesNoMoreArrivalsThanItsCount) {
  EXPECT_THAT(run({set_up(kFull, 1), publish, arrive(kFull, 16)}), HasSubstr("Surplus arrival"));
}

TEST_F(Roles, ShufflesAndConvergesNeedWholeSubgroups) {
  const Expr other = ir::make_value(ir::uint32(), "other");
  const ir::Stmt shuffle = ir::Shuffle{other, t.astype(ir::uint32()), 1, 2};
  EXPECT_EQ(run({when(t < kWarp, {converge, shuffle, store(at(out, t), other)})}), "");
  EXPECT_THAT(first_words(3), ElementsAre(1, 0, 3));
  EXPECT_THAT(run({converge, when(t < 40, {shuffle})}),
              HasSubstr("shuffle that thread 40 does not"));
  EXPECT_THAT(run({when(t != 5, {converge})}), HasSubstr("barrier that thread 5 does not"));
}

/// Each pair of threads multiplies 2 x 4 bytes by as many. A thread holds one row of each matrix.
class Multiply : public Issues {
 protected:
  Multiply() { kernel.threads = 2; }

  ir::Stmt shaped(Effect effect, std::vector<ir::Place> places = {},
                  std::vector<Expr> operands = {}) const {
    places.insert(places.begin(), {total, number(0), 4});
    return issue({"", effect, 0, shape}, std::move(places), std::move(operands));
  }
  /// a is words 0 and 1 of the tile, and b is words 2 and 3.
  ir::Stmt from_shared() {
    shape.a.shared = shape.b.shared = ir::Rows{4};
    return shaped(Effect::Multiply, {{tile, number(0), 4}, {tile, number(2), 4}});
  }
  ir::Stmt fill(int first) const {
    return store(at(tile, t + first), (t + first + 1).astype(ir::uint32()));
  }

  ir::Fragment bytes = {{{2, 0, 1}}, {{4, 1, 1}}};
  ir::MatrixShape shape = {
      2,    2, 4, 2, {"int8", bytes}, {"uint8", bytes}, {ir::int32(), {{{2, 0, 1}}, {{2, 1, 1}}}},
      false};
  ir::Buffer total = declare("total", Space::Local, 2);
  ir::Stmt filled = when(ir::make_bool(true), {fill(0), fill(2), fence(), ir::Barrier{}});
  ir::Stmt show_totals =
      when(ir::make_bool(true), {show(at(total, 0), t * 2), show(at(total, 1), t * 2 + 1)});
};

TEST_F(Multiply, ExtendsEachOperandByItsSignAndWraps) {
  shape.adds = true;
  const Expr a = where(t == 0, word(0x0100), word(0xFF));
  const Expr b = where(t == 0, word(0x02FF), word(0x0301));
  EXPECT_EQ(run({store(at(total, 0), word(0)), store(at(total, 1), word(0x7FFFFFFF)),
                 shaped(Effect::Multiply, {}, {a, b}), show_totals}),
            "");
  EXPECT_THAT(first_words(4), ElementsAre(2, 0x80000002, 0xFFFFFF01, 0x7FFFFFFE));
}

TEST_F(Multiply, UndefinedBitsReachOnlyTheTotalsOfTheirRow) {
  const ir::Stmt product =
      when(ir::make_bool(true), {fill(0), when(t == 0, {fill(2)}), ir::Barrier{}, from_shared()});
  EXPECT_EQ(run({product, show(at(total, 0))}), "");
  EXPECT_THAT(first_words(2), ElementsAre(3, 6));
  EXPECT_THAT(run({product, show(at(total, 1))}),
              HasSubstr("reads word 3 of the shared buffer tile, which nothing has written"));
  shape.adds = true;
  EXPECT_THAT(run({filled, from_shared(), show_totals}),
              HasSubstr("local buffer total, which nothing"));
}

TEST_F(Multiply, NeedsItsWholeGroupToAgree) {
  EXPECT_THAT(run({filled, when(t == 0, {from_shared()})}),
              HasSubstr("Divergent matrix instruction"));
  EXPECT_THAT(run({filled, shaped(Effect::Multiply, {{tile, t, 4}, {tile, t, 4}})}),
              HasSubstr("different places in tile"));
  EXPECT_THAT(run({fill(0), fill(2), from_shared()}),
              HasSubstr("and a multiplication by thread 0 of block 0 reads it"));
}

TEST_F(Multiply, ALateOneKeepsItsOperandsAndTotalsUntilItIsAwaited) {
  shape.late = true;
  const ir::Stmt await = issue(row(Effect::AwaitMultiplies), {{total, number(0), 4}});
  EXPECT_EQ(run({filled, from_shared(), await, ir::Barrier{}, fill(0), show_totals}), "");
  EXPECT_THAT(first_words(4), ElementsAre(3, 4, 6, 8));
  EXPECT_THAT(run({filled, from_shared(), show_totals, await}), HasSubstr("before it has awaited"));
  EXPECT_THAT(run({filled, from_shared(), ir::Barrier{}, await, fill(0)}),
              HasSubstr("a multiplication by thread 0 of block 0 reads word 0"));
  EXPECT_THAT(run({filled, from_shared()}), HasSubstr("ends without awaiting"));
}

TEST_F(Multiply, ALateOneReadsOnlyStoresThatWerePublished) {
  const ir::Stmt await = issue(row(Effect::AwaitMultiplies), {{total, number(0), 4}});
  const auto multiply = [&] {
    return run({fill(0), fence(), fill(2), ir::Barrier{}, from_shared(), await});
  };
  EXPECT_EQ(multiply(), "");
  shape.late = true;
  EXPECT_THAT(multiply(), AllOf(HasSubstr("Missing fence"), HasSubstr("writes word 2")));
}

TEST_F(Multiply, AnOpaqueTotalLeavesOnlyByASpill) {
  shape.total.fragment = {};
  shape.adds = true;
  const ir::Stmt product =
      when(ir::make_bool(true), {filled, shaped(Effect::Clear), from_shared(), from_shared()});
  const ir::Stmt spill = shaped(Effect::Spill, {{tile, number(1)}});
  EXPECT_EQ(run({product, spill, ir::Barrier{}, show(at(tile, t + 5))}), "");
  EXPECT_THAT(first_words(2), ElementsAre(8, 12));
  EXPECT_THAT(run({product, spill, show(at(tile, t + 5))}), HasSubstr("Race"));
  EXPECT_THAT(run({product, show_totals}), HasSubstr("only instructions may touch"));
}

}  // namespace
}  // namespace lanewise::reference
