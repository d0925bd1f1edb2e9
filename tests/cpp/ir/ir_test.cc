#include <gmock/gmock.h>

#include <thread>

#include "ir/definition.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/stack.h"
#include "ir/verify.h"
#include "lanewise/error.h"

namespace lanewise::ir {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Expr doubled(Expr value, int times) {
  for (int level = 0; level < times; ++level) value = value + value;
  return value;
}

TEST(Types, NamesRoundTrip) {
  for (const char* name : {"bool", "int2", "uint4x8", "float8_e4m3fnx16", "float64x64"}) {
    EXPECT_EQ(DType(name).name(), name);
  }
  EXPECT_EQ(DType("uint4x8").total_bits(), 32);
  EXPECT_EQ(integer(16, false), DType("uint16"));
}

TEST(Types, BadNamesAreRefused) {
  for (const char* name : {"", "index", "int3", "int8x", "int8x1", "int8x04", "int8x65", "x4",
                           "int8x99999999999999999999"}) {
    EXPECT_THROW(DType{name}, DefinitionError) << name;
  }
}

TEST(Types, AFloatIsDeclaredOnceUnderEachName) {
  const FloatFormat format{"float6_of_this_test", 3, 2, 3, Specials::None};
  const DType type = declare_float(format);
  EXPECT_EQ(type.bits(), 8);
  EXPECT_EQ(declare_float(format), type);
  EXPECT_EQ(DType("float6_of_this_testx4"), type.with_lanes(4));
  EXPECT_THROW(declare_float({format.name, 2, 3, 1, Specials::None}), DefinitionError);
  EXPECT_THROW(declare_float({"too_large", 8, 7, 0, Specials::Ieee}), DefinitionError);
}

TEST(Nodes, EqualExpressionsAreOneNodeButVariablesOfOneNameAreNot) {
  const Expr x = make_value(int32(), "x");
  const Expr twin = make_value(int32(), "x");
  EXPECT_TRUE(same(x * 2 + 1, x * 2 + 1));
  EXPECT_FALSE(same(x + 1, twin + 1));
  EXPECT_EQ((x + 1)->hash, (twin + 1)->hash);
  EXPECT_EQ(print(x + twin), "x + x.1");
}

TEST(Nodes, ThreadsAgreeOnNodesWhileOthersDropThem) {
  const Expr x = make_value(int32(), "x");
  std::vector<Expr> kept(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(kept.size());
    for (Expr& result : kept) {
      threads.emplace_back([&] {
        for (int round = 0; round < 2000; ++round) result = doubled(x + round % 7, 3);
      });
    }
  }
  for (const Expr& result : kept) EXPECT_TRUE(same(result, doubled(x + 1999 % 7, 3)));
}

TEST(Nodes, MovesThatDoNothingAreDropped) {
  const Expr word = make_value(uint32(), "word");
  EXPECT_TRUE(same(word.reinterpret("uint4x8").reinterpret("uint32"), word));
  EXPECT_TRUE(same(broadcast(word, 4)[3], word));
  EXPECT_TRUE(same(word.astype("uint32"), word));
}

TEST(Nodes, PassesMayUseIndicesAndLongVectors) {
  const Expr i = make_counter("i", make_index(8));
  EXPECT_EQ((floordiv(i, 2) + (std::int64_t{1} << 40))->type, index_type());
  EXPECT_EQ((make_value(int32().with_lanes(128), "v") + 1)->type.lanes(), 128);
}

TEST(Printing, KeepsTheParenthesesThatMatter) {
  const Expr x = make_value(int32(), "x");
  EXPECT_EQ(print((x + 1) * 2 - (x - 3)), "(x + 1) * 2 - (x - 3)");
  EXPECT_EQ(print((x < 1) & (x >> 2 == 0)), "(x < 1) & (x >> 2 == 0)");
  EXPECT_EQ(print(x.astype("float16") * 0.5), "float16(x) * float16(0.5)");
}

TEST(Walking, MeetsEachSharedNodeOnce) {
  const Expr x = make_value(int32(), "x");
  const Expr y = make_value(int32(), "y");
  const Expr tower = doubled(x, 60);
  int visits = 0;
  visit(tower, [&](const Expr&) { ++visits; });
  EXPECT_EQ(visits, 61);
  EXPECT_TRUE(same(substitute(tower, {{x, y}}), doubled(y, 60)));
  EXPECT_TRUE(same(rewrite(tower, [&](const Expr& node) { return same(node, x) ? y : node; }),
                   doubled(y, 60)));
  EXPECT_LT(print(tower).size(), 4000);
}

TEST(Walking, ReplacementsAreNotSearchedAgain) {
  const Expr x = make_value(int32(), "x");
  const Expr y = make_value(int32(), "y");
  EXPECT_EQ(print(substitute(x - y, {{x, y + 1}, {y, x}})), "y + 1 - x");
}

TEST(Walking, ACopyOfABlockNamesFreshVariablesWithReplacedBounds) {
  const Expr n = make_counter("n", make_index(9));
  const Expr j = make_counter("j", n);
  const Block copy = substitute({For{j, n, {Check{j < 3, "low"}}}}, {{n, make_index(4)}});
  const Expr& counter = std::get<For>(copy[0]).var;
  EXPECT_FALSE(same(counter, j));
  EXPECT_TRUE(is_int(counter->variable->extent, 4));
  EXPECT_EQ(print(copy), "for j < 4:\n  check(j < 3, \"low\")\n");
}

TEST(Stack, WhatTheWorkThrowsReachesTheCaller) {
  EXPECT_THAT([] { on_large_stack([] { throw TargetError("too wide"); }); },
              ThrowsMessage<TargetError>(HasSubstr("too wide")));
}

TEST(Verifier, FindsEachPlantedFault) {
  const Buffer buffer =
      std::make_shared<BufferNode>(BufferNode{"A", Space::Shared, int32(), 8, {}});
  const Buffer unlisted = std::make_shared<BufferNode>(*buffer);
  Kernel kernel;
  kernel.threads = 8;
  kernel.thread = make_counter("t", make_index(8));
  kernel.grid.fill(make_index(1));
  kernel.buffers = {buffer};
  const Address at{buffer, kernel.thread, {}, {}};
  const Expr v = make_value(int32(), "v");
  const Stmt load = Load{v, at};
  const Stmt store = Store{at, v + 1, 1, ""};
  kernel.body = {load, store};
  verify(kernel, "nothing");

  const std::vector<std::pair<Block, const char*>> faults = {
      {{If{kernel.thread < 4, {load, store}, {}}, store}, "v is not in scope"},
      {{load, load}, "v is named twice"},
      {{Load{v, {unlisted, kernel.thread, {}, {}}}}, "not listed"},
      {{Load{make_value(float32(), "f"), at}}, "another type"},
      {{Let{v, placeholder({1}, "int32")(0)}}, "definitions only"},
      {{Shuffle{v, make_int(int32(), 0), 1, 16}}, "divides the block"},
  };
  for (const auto& [body, problem] : faults) {
    kernel.body = body;
    EXPECT_THAT([&] { verify(kernel, "a pass"); },
                ThrowsMessage<InternalError>(HasSubstr(problem)));
  }
}

}  // namespace
}  // namespace lanewise::ir
