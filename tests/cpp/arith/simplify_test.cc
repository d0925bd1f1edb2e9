#include <gtest/gtest.h>

#include <string>

#include "arith/analyzer.h"
#include "arith/simplify_block.h"
#include "ir/print.h"
#include "ir/rewrite.h"

namespace lanewise::arith {
namespace {

using ir::make_index;

Expr index(const Expr& value) { return ir::make(ir::Op::Cast, ir::index_type(), value); }
Expr narrow(const Expr& value) { return ir::make(ir::Op::Cast, ir::int32(), value); }
Expr counter(const char* name, std::int64_t extent) {
  return ir::make_counter(name, make_index(extent));
}
Expr unknown(const char* name) { return ir::make_value(ir::index_type(), name); }

class Simplify : public testing::Test {
 protected:
  std::string text(const Expr& expr) { return ir::print(analyzer.simplify(expr)); }
  void assume(const Expr& fact) { analyzer = analyzer.assuming(fact); }

  Analyzer analyzer;
  Expr x = unknown("x");
  Expr y = unknown("y");
  Expr lane = counter("lane", 16);
  Expr thread = counter("thread", 256);
  Expr n = ir::make_var(ir::index_type(), {"n", ir::Role::Extent, {}, {}});
  Expr m = ir::make_var(ir::index_type(), {"m", ir::Role::Extent, {}, {}});
  Expr q = ir::make_var(ir::index_type(), {"q", ir::Role::Extent, {}, {}});
};

TEST_F(Simplify, SumsHaveOneFormWithTheConstantLast) {
  EXPECT_EQ(text(3 + lane + (thread + 1) * 16 - x + x), "thread * 16 + lane + 19");
  EXPECT_EQ(text((x + y) * (x - y) - x * x + y * y), "0");
  EXPECT_EQ(text(-x), "0 - x");
}

TEST_F(Simplify, DivisionsLoseMultiplesAndLowDigits) {
  EXPECT_EQ(text(floordiv(x * 8 + y + 17, 8)), text(x + floordiv(y + 1, 8) + 2));
  EXPECT_EQ(text(floordiv(x * 16 + lane, 16)), "x");
  EXPECT_EQ(text(floordiv(x * 16 + lane, 64)), "x // 4");
  EXPECT_EQ(text((x * 16 + lane) % 64), "x % 4 * 16 + lane");
  EXPECT_EQ(text(floordiv(floordiv(x, 3), 5)), "x // 15");
  EXPECT_EQ(text(x % 12 % 4), "x % 4");
  EXPECT_EQ(text(floordiv(x % 12, 4)), "x // 4 % 3");
}

TEST_F(Simplify, DigitsRecombine) {
  EXPECT_EQ(text(floordiv(x, 6) * 18 + x % 6 * 3), "x * 3");
  EXPECT_EQ(text(floordiv(x, 35) * 35 + floordiv(x, 5) % 7 * 5 + x % 5), "x");
  EXPECT_EQ(text(floordiv(x, 4) % 8 * 4 + x % 4), "x % 32");
  EXPECT_EQ(text(x - floordiv(x, 4) * 4), "x % 4");
}

TEST_F(Simplify, ADivisorThatMayBeZeroCancelsNothing) {
  EXPECT_NE(text(floordiv(x, m) * m + x % m), "x");
  EXPECT_FALSE(analyzer.proves(x % m < m));
  assume(0 < m);
  EXPECT_EQ(text(floordiv(x, m) * m + x % m), "x");
  EXPECT_TRUE(analyzer.proves(x % m < m));
}

TEST_F(Simplify, FusedAxesGiveBackTheFusedVariable) {
  const Expr rounded = index(var("k", 16));
  for (const Expr& last : {q, q * 16, rounded}) {
    const Expr block = ir::make_counter("block", floordiv(n * m * last + 4095, 4096));
    const auto check = [&](const Expr& within) {
      const Expr fused = (block * 256 + thread) * 16 + within;
      const Expr rows = floordiv(fused, last);
      const Expr inner = rows % m * last + fused % last;
      EXPECT_EQ(text(floordiv(rows, m) * m * last + inner), text(fused));
      EXPECT_EQ(text(floordiv(fused, m * last) * m * last + inner), text(fused));
      EXPECT_EQ(text((floordiv(rows, m) * m + rows % m) * last + fused % last), text(fused));
    };
    check(lane);
    check(make_index(0));
    check(make_index(5));
  }
}

TEST_F(Simplify, LanesOfARowAreConsecutive) {
  const Expr piece = ir::make_counter("piece", n * q);
  const auto offset = [&](const Operand& within) {
    const Expr fused = piece * 16 + within;
    return floordiv(fused, q * 16) * m + fused % (q * 16);
  };
  EXPECT_EQ(text(offset(lane) - offset(0)), "lane");
}

TEST_F(Simplify, ComparisonsLoseWhatCannotDecideThem) {
  EXPECT_EQ(text(x * 16 + lane < q * 16), "x < q");
  EXPECT_EQ(text(~(x * 16 + lane < q * 16)), "q <= x");
  EXPECT_EQ(text(3 < maximum(minimum(n - x, 8), 0)), "x + 3 < n");
  EXPECT_EQ(text(x * 4 + 1 == y * 2), "false");
  EXPECT_EQ(text(x * 16 + lane < index(var("k", 16))), "x < index(k) // 16");
}

TEST_F(Simplify, BoundsOfVariablesDecideComparisons) {
  const Expr i = ir::make_counter("i", n * m);
  EXPECT_TRUE(analyzer.proves(floordiv(i, m) < n));
  EXPECT_TRUE(analyzer.proves(i % m < m));
  EXPECT_FALSE(analyzer.proves(i < n));
  EXPECT_TRUE(analyzer.proves(minimum(x, y) <= x));
  EXPECT_TRUE(analyzer.proves(ir::make_counter("row", n) * m + ir::make_counter("j", m) < n * m));
  EXPECT_TRUE(analyzer.proves(ir::make_counter("b", floordiv(n, 256)) * 256 + thread < n));
  const Expr block = ir::make_counter("b", floordiv(n + 255, 256));
  EXPECT_TRUE(analyzer.proves(block * 256 < n));
  EXPECT_FALSE(analyzer.proves(block * 256 + thread < n));
}

TEST_F(Simplify, FactsDecideComparisons) {
  const Expr fused = counter("block", 1 << 30) * 256 + thread;
  Analyzer outer = analyzer.assuming(ir::make_bool(true));
  assume((fused < n * m * q) & ~(x < 5));
  EXPECT_TRUE(analyzer.proves(floordiv(floordiv(fused, q), m) < n));
  EXPECT_TRUE(analyzer.proves(fused % m < m));
  EXPECT_EQ(text(maximum(x, 3)), "x");
  EXPECT_EQ(text(index(narrow(floordiv(fused, m * q)))), text(floordiv(fused, m * q)));
  EXPECT_FALSE(outer.proves(5 <= x));
}

TEST_F(Simplify, ArmsKnowTheirCondition) {
  EXPECT_EQ(text(where(x < n, minimum(x, n), maximum(x, n))), "x");
  EXPECT_EQ(text((x < 4) & (x < 9)), "x < 4");
}

TEST_F(Simplify, WrappingArithmeticIsLiftedOnlyWhereItFits) {
  const Expr extent = var("n");
  EXPECT_EQ(text(index(narrow(thread) * 4 + 1)), "thread * 4 + 1");
  EXPECT_EQ(text(index(narrow(ir::make_counter("i", index(extent))))), "i");
  EXPECT_EQ(text(narrow(index(extent))), "n");
  EXPECT_EQ(text(narrow(ir::make_counter("i", index(extent))) < extent), "true");
  EXPECT_EQ(text(index(extent + 1)), "index(n + 1)");
  EXPECT_EQ(text(extent < extent + 1), "index(n) < index(n + 1)");
  EXPECT_EQ(analyzer.alignment(index(extent * 8), 16), 8);
  EXPECT_EQ(analyzer.congruence(index(extent * 3)).modulus, 1);
}

TEST_F(Simplify, RangesFollowEachType) {
  const Expr word = ir::make_value(ir::uint32(), "word");
  EXPECT_EQ(analyzer.range(index(ir::make_value("uint8", "byte"))).max, 255);
  EXPECT_EQ(analyzer.range(word & 15).max, 15);
  EXPECT_EQ(analyzer.range(word >> 28).max, 15);
  EXPECT_EQ(analyzer.range((word >> 1) - 1).max, 0xffffffff);
}

TEST_F(Simplify, FloatsGetNoAlgebra) {
  const Expr value = ir::make_value(ir::float32(), "v");
  for (const Expr& expr : {value + 0.0, value * 1.0, value - value, ~(value < 1.0)}) {
    EXPECT_TRUE(ir::same(analyzer.simplify(expr), expr)) << ir::print(expr);
  }
}

TEST_F(Simplify, SharedOperandsAreVisitedOnce) {
  const auto nodes_after_60 = [&](const auto& step) {
    Expr expr = x;
    for (int level = 0; level < 60; ++level) expr = step(expr);
    int nodes = 0;
    ir::visit(analyzer.assuming(x < n).simplify(expr), [&](const Expr&) { ++nodes; });
    return nodes;
  };
  EXPECT_LT(nodes_after_60([](const Expr& e) { return e * 3 + e * e; }), 5000);
  EXPECT_LT(nodes_after_60([](const Expr& e) { return floordiv(e, 3) + e % 5; }), 5000);
  EXPECT_LT(nodes_after_60([&](const Expr& e) { return where(e < y, e + 1, e * 2); }), 5000);
  EXPECT_LT(nodes_after_60([&](const Expr& e) { return minimum(e + y, maximum(e, m)); }), 5000);
  EXPECT_LT(nodes_after_60([&](const Expr& e) { return floordiv(e, m) + e % q; }), 5000);
}

TEST_F(Simplify, AFailedProofDoesNotHideAWeakerClaimThatHolds) {
  const Expr i = ir::make_counter("i", n);
  for (const int offset : {9, 8, 1, 5}) EXPECT_FALSE(analyzer.proves(i + offset < n));
  EXPECT_TRUE(analyzer.proves(i < n));
}

TEST_F(Simplify, BlocksLoseWhatIsDecidedOrUnused) {
  const auto buffer = std::make_shared<const ir::BufferNode>(
      ir::BufferNode{"X", ir::Space::Global, ir::int32(), 0, {}});
  const Expr value = ir::make_value(ir::int32(), "value");
  const Expr once = counter("once", 1);
  const ir::Block inner = {
      ir::Let{y, x * 4},
      ir::Load{value, {buffer, y, y < n * 4, n * 4 - y}},
      ir::Load{ir::make_value(ir::int32(), "unused"), {buffer, y, {}, {}}},
      ir::Check{x < n + 1, "never"},
      ir::For{once, make_index(1), {ir::Store{{buffer, x + once, {}, {}}, value, 1, {}}}},
      ir::If{n <= x, {ir::Barrier{}}, {}},
  };
  EXPECT_EQ(ir::print(simplify({ir::If{x < n, inner, {}}})),
            "if x < n:\n"
            "  value: int32 = X[x * 4]\n"
            "  X[x] = value\n");
}

}  // namespace
}  // namespace lanewise::arith
