#include "emit/names.h"

#include <gtest/gtest.h>

#include "emit/reserved.h"

namespace lanewise::emit {
namespace {

TEST(Names, AnyTextBecomesAnIdentifier) {
  Names names(is_reserved_in_wgsl);
  EXPECT_EQ(names.claim("W.packed"), "W_packed");
  EXPECT_EQ(names.claim("2nd"), "v2nd");
  EXPECT_EQ(names.claim(""), "v");
  EXPECT_EQ(names.claim("重み"), "v_1");
  EXPECT_EQ(names.claim("__a__b__"), "a_b");
  EXPECT_EQ(names.claim("x; } /* \n"), "x");
  EXPECT_LE(names.claim(std::string(100000, 'n')).size(), 64U);
}

TEST(Names, ReservedWordsAndMacrosAreAvoided) {
  Names cuda(is_reserved_in_cuda);
  EXPECT_EQ(cuda.claim("int"), "int_");
  EXPECT_EQ(cuda.claim("int"), "int_1");
  EXPECT_EQ(cuda.claim("INT_MAX"), "INT_MAX_");
  EXPECT_EQ(cuda.claim("loop"), "loop");
  EXPECT_EQ(Names(is_reserved_in_wgsl).claim("loop"), "loop_");
}

TEST(Names, ANumberedNameNeverMeetsAUsersOwn) {
  Names names(is_reserved_in_cuda);
  EXPECT_EQ(names.claim("i_1"), "i_1");
  EXPECT_EQ(names.claim("i"), "i");
  EXPECT_EQ(names.claim("i"), "i_2");
  EXPECT_EQ(names.claim("t0"), "t0");
  EXPECT_EQ(names.claim_numbered("t"), "t1");
}

TEST(Names, AnInnerScopeHidesNothing) {
  Names module(is_reserved_in_wgsl);
  module.claim("X");
  EXPECT_EQ(module.inner().claim("X"), "X_1");
}

}  // namespace
}  // namespace lanewise::emit
