#include "runtime/call.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "runtime/plans.h"

namespace lanewise::runtime {
namespace {

auto binding(Signature signature, std::vector<Argument> arguments) {
  return [=] { return runtime::bind(signature, arguments); };
}

Array wrap(std::int32_t* data, std::int64_t count) {
  return Array::wrap(data, "int32", {count}, Device::host());
}

TEST(Bind, ReadsSymbolsFromShapesAndScalars) {
  EXPECT_THAT(binding(add_signature(), {array_of({1, 2, 3}), -7})().symbols,
              testing::ElementsAre(3, -7));
}

TEST(Bind, ChecksAComputedExtentAgainstALaterArgument) {
  Signature signature = add_signature();
  signature.arguments[0].shape = {binary(Formula::Kind::Mul, symbol(0), constant(2))};
  EXPECT_EQ(binding(signature, {array_of({1, 2}), 0, array_of({1})})().symbols[0], 1);
  EXPECT_THAT(binding(signature, {array_of({1, 2, 3}), 0, array_of({1})}),
              Refuses("X must have the shape (2,), not (3,). n = 1 comes from Y."));
  EXPECT_THAT(binding(signature, {array_of({1, 2}), 0}), Refuses("gives the extent n"));
}

TEST(Bind, NamesTheArgumentThatIsWrong) {
  const Signature signature = add_signature();
  const Array x = array_of({1, 2});
  EXPECT_THAT(binding(signature, {x}), Refuses("takes the arguments (X, k, Y), and got 1"));
  EXPECT_THAT(binding(signature, {x, 1, x, x}), Refuses("and got 4"));
  EXPECT_THAT(binding(signature, {1, 1}), Refuses("X is a tensor"));
  EXPECT_THAT(binding(signature, {x, x}), Refuses("k is a scalar of type int32"));
  EXPECT_THAT(binding(signature, {x.view("float32", {2}), 1}),
              Refuses("X must have the dtype int32, not float32"));
  EXPECT_THAT(binding(signature, {x.view("int32", {1, 2}), 1}),
              Refuses("X must have rank 1, but its shape is (1, 2)"));
}

TEST(Bind, HoldsExtentsToTheirDeclaredMultiple) {
  Signature signature = add_signature();
  signature.symbols[0].multiple_of = 2;
  EXPECT_EQ(binding(signature, {array_of({1, 2}), 0})().symbols[0], 2);
  EXPECT_THAT(binding(signature, {array_of({1, 2, 3}), 0}),
              Refuses("X gives n = 3, but n was declared a multiple of 2"));
}

TEST(Bind, RefusesAnExtentOfTwoToThe31) {
  std::int32_t first = 0;
  EXPECT_THAT(binding(add_signature(), {wrap(&first, std::int64_t{1} << 31), 0}),
              Refuses("below 2^31"));
}

TEST(Bind, AllowsOverlapOnlyForAnOutputExactlyOnItsInput) {
  std::array<std::int32_t, 4> memory{};
  const auto with_output_at = [&](const Signature& signature, int offset) {
    return binding(signature, {wrap(memory.data(), 2), 0, wrap(&memory.at(offset), 2)});
  };
  Signature signature = add_signature();
  EXPECT_NO_THROW(with_output_at(signature, 0)());
  EXPECT_THAT(with_output_at(signature, 1), Refuses("X and Y overlap, and Y is written"));
  EXPECT_NO_THROW(with_output_at(signature, 2)());
  signature.arguments[2].may_overwrite.clear();
  EXPECT_THAT(with_output_at(signature, 0), Refuses("overlap"));
  signature.arguments[2].access = Access::Read;
  EXPECT_NO_THROW(with_output_at(signature, 1)());
}

TEST(AllocateOutputs, ZeroesAPartlyWrittenOutputFromAnAllocator) {
  Signature signature = add_signature();
  signature.arguments[2].access = Access::PartialWrite;
  Call call = binding(signature, {array_of({1, 2}), 0})();
  allocate_outputs(signature, call, Device::host(), {},
                   [](const Slot&, const Array::Shape&) { return array_of({7, 7}); });
  EXPECT_EQ(values_of(call.array(2)), Values({0, 0}));
}

TEST(AllocateOutputs, RefusesANegativeExtent) {
  Signature signature = add_signature();
  signature.arguments[2].shape = {symbol(1)};
  Call call = binding(signature, {array_of({1}), -2})();
  EXPECT_THAT([&] { allocate_outputs(signature, call, Device::host()); },
              Refuses("give Y the shape (-2,)"));
}

TEST(ChooseVariant, TakesTheFirstThatHolds) {
  const auto below = [](int limit) {
    return Variant{{{binary(Formula::Kind::Lt, symbol(0), constant(limit)), "n is too large."}},
                   {}};
  };
  Plan plan;
  plan.signature = add_signature();
  plan.variants = {below(4), below(8)};
  const auto choose = [&](std::int64_t n) { return choose_variant(plan, std::array{n, n}); };
  EXPECT_EQ(choose(3), 0);
  EXPECT_EQ(choose(4), 1);
  EXPECT_THAT([&] { choose(8); }, Refuses("with n = 8: n is too large."));
}

}  // namespace
}  // namespace lanewise::runtime
