#include "reference/value.h"

#include <gtest/gtest.h>

#include <random>

namespace lanewise::reference {
namespace {

using ir::Op;

Value apply(Op op, DType type, const Value& a, const Value& b, Rules rules = Rules::Logical) {
  return reference::apply({op, type, type}, rules, a, b, a);
}

TEST(UndefinedBits, NeverHideABitThatCouldChange) {
  std::mt19937_64 random(1);
  for (const DType type : {DType("int8"), DType("uint32"), DType("int64")}) {
    const Bits mask = ir::Encoding(type).mask;
    const auto sparse = [&] {
      std::uint64_t bits = mask;
      for (int draw = 0; draw < 3; ++draw) bits &= random();
      return bits;
    };
    for (const Op op : {Op::Add, Op::Sub, Op::Mul, Op::Neg, Op::And, Op::Or, Op::Xor, Op::Not,
                        Op::Shl, Op::Shr, Op::Eq, Op::Ne, Op::Min, Op::FloorDiv}) {
      for (int trial = 0; trial < 500; ++trial) {
        const Value a = {random() & mask, sparse(), {}};
        const Value b = {random() & (trial % 2 == 0 ? mask : 7), trial % 3 == 0 ? sparse() : 0, {}};
        const Value result = apply(op, type, a, b);
        const Bits other = ir::LaneOp(op, type, type)(a.bits ^ (random() & a.undefined),
                                                      b.bits ^ (random() & b.undefined));
        ASSERT_EQ((other ^ result.bits) & ~result.undefined, 0U) << ir::name_of(op);
      }
    }
  }
}

TEST(UndefinedBits, StayInTheirOwnLaneOfAWord) {
  const DType word = ir::uint32();
  const Value low_lane_unknown = {0x11223300, 0x7F, {}};
  EXPECT_EQ(apply(Op::And, word, low_lane_unknown, {0xFF00, 0, {}}).undefined, 0U);
  EXPECT_EQ(apply(Op::Or, word, low_lane_unknown, {0xFF, 0, {}}).undefined, 0U);
  EXPECT_EQ(apply(Op::Shr, word, low_lane_unknown, {8, 0, {}}).undefined, 0U);
  EXPECT_EQ(apply(Op::Add, word, low_lane_unknown, {0x7F7F7F7F, 0, {}}).undefined, 0xFFU);
  EXPECT_EQ(apply(Op::Mul, word, {0x01000100, 1, {}}, {0xFF, 0, {}}).undefined & ~0xFFU, 0U);
}

TEST(UndefinedBits, ComeFromOpsOutsideTheirContractInLegalKernelsOnly) {
  const auto undefined = [](Op op, DType type, Bits a, Bits b, Rules rules = Rules::Legal) {
    return apply(op, type, {a, 0, {}}, {b, 0, {}}, rules).undefined != 0;
  };
  EXPECT_TRUE(undefined(Op::Shl, ir::uint32(), 1, 32));
  EXPECT_FALSE(undefined(Op::Shl, ir::uint32(), 1, 31));
  EXPECT_FALSE(undefined(Op::Shl, ir::uint32(), 1, 32, Rules::Logical));
  EXPECT_TRUE(undefined(Op::FloorMod, ir::int32(), 0xFFFFFFFF, 768));
  EXPECT_FALSE(undefined(Op::FloorMod, ir::uint32(), 0xFFFFFFFF, 768));
  EXPECT_TRUE(undefined(Op::FloorDiv, ir::uint32(), 5, 0));

  const auto fits = [](DType to, double number) {
    const Value x = {ir::Encoding(ir::float32()).encode(number), 0, {}};
    return reference::apply({Op::Cast, to, ir::float32()}, Rules::Legal, x, x, x).undefined == 0;
  };
  EXPECT_TRUE(fits(ir::int32(), -2147483648.0));
  EXPECT_FALSE(fits(ir::int32(), 2147483648.0));
  EXPECT_TRUE(fits(ir::uint32(), 2147483648.0));
  EXPECT_FALSE(fits(ir::uint32(), -1));
  EXPECT_FALSE(fits(ir::int32(), std::numeric_limits<double>::quiet_NaN()));
}

}  // namespace
}  // namespace lanewise::reference
