// What definitions become. Their values and their errors are tested from Python.
#include <gmock/gmock.h>

#include "ir/definition.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/verify.h"
#include "lanewise/builder.h"
#include "lanewise/error.h"

namespace lanewise {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Buffers = std::vector<Buffer>;

std::string body_of(const Tensor& stage) {
  return std::get<ir::Compute>(stage->definition).body.str();
}

/// The listing of a kernel from eight int32 inputs `X` to as many outputs `Y`.
std::string listing(const KernelBody& body) {
  const Tensor output = extern_kernel({8}, "int32", {placeholder({8}, "int32", "X")}, body, "Y");
  const ir::Kernel& kernel = std::get<ir::Extern>(output->definition).source->kernel;
  ir::verify(kernel, "the builder");
  return ir::print(kernel);
}

TEST(Literals, AnIntegerRoundsToAFloatOnce) {
  // Through a double this would become a tie, and go down.
  const std::int64_t just_above_a_tie = (std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1;
  EXPECT_EQ(constant(just_above_a_tie, "float32")->immediate, 0x5d800001U);
}

TEST(ReduceAxis, HoldsItsStartAndAnExtentThatIsNeverNegative) {
  const Expr n = var("n");
  const Expr first = scalar("first", "int32");
  EXPECT_EQ(reduce_axis(n)->variable->extent.str(), "n");
  EXPECT_EQ(reduce_axis(2, 9)->variable->extent.str(), "7");
  EXPECT_EQ(reduce_axis(9, 2)->variable->extent.str(), "0");
  EXPECT_EQ(reduce_axis(first, n)->variable->start.str(), "first");
  EXPECT_EQ(reduce_axis(first, n)->variable->extent.str(), "maximum(n - first, 0)");
}

TEST(Reductions, OneAxisInNestedReductionsBecomesTwo) {
  const Tensor x = placeholder({8}, "float32", "X");
  const Expr k = reduce_axis(8);
  const Expr top = max(x(k), {k});
  const Expr total = sum(x(k) - top, {k});
  EXPECT_EQ(total.str(), "sum(X[k] - max(X[k.1], axis=[k.1]), axis=[k])");
  EXPECT_TRUE(ir::uses(total, top));
}

TEST(Reshape, DividesOnlyWithinAGroupOfAxes) {
  const Expr n = var("n");
  const Tensor x = placeholder({n, 128}, "int8", "X");
  EXPECT_EQ(body_of(reshape(x, {n, 4, 32})), "X[i0, index(i1) * 32 + index(i2)]");
  EXPECT_EQ(body_of(reshape(x, {n * 128})), "X[index(i0) // 128, index(i0) % 128]");
}

TEST(Reshape, WorksOutOneExtent) {
  const Expr n = var("n", 32);
  const Tensor x = placeholder({n, 6}, "int8", "X");
  EXPECT_EQ(reshape(x, {-1, 3}).shape()[0].str(), "n * 2");
  EXPECT_EQ(reshape(x, {-1, 64}).shape()[0].str(), "n // 32 * 3");
}

TEST(Stages, ComeAfterTheirInputsOnceEach) {
  const Tensor x = placeholder({}, "int32", "X");
  const Tensor y = compute({}, [&](const Indices&) { return x() + 1; });
  const Tensor z = compute({}, [&](const Indices&) { return y() * x(); });
  EXPECT_TRUE(ir::in_dependency_order({z, y}) == (std::vector{x, y, z}));
}

TEST(Builder, ThreadIndicesFollowFromTheLinearOneInAnyOrder) {
  const std::string text = listing([](const Builder& b, const Buffers& buffers) {
    const Expr y = b.index("threadIdx.y", 2);
    buffers[1].store({0}, y - b.index("threadIdx.x", 4));
  });
  EXPECT_THAT(text, HasSubstr("thread thread < 8"));
  EXPECT_THAT(text, HasSubstr("= int32(thread // 4) - int32(thread % 4)"));
}

TEST(Builder, AWideIndexIsCheckedInItsOwnType) {
  const std::string text = listing([](const Builder&, const Buffers& buffers) {
    buffers[1].store({scalar("at", "uint64")}, 1);
  });
  EXPECT_THAT(text, HasSubstr("Y[index(at) if at < uint64(8)] = 1"));
}

TEST(Builder, ALoadIsCheckedOnlyWhereItsValueMatters) {
  const std::string text = listing([](const Builder&, const Buffers& buffers) {
    const Expr at = scalar("at", "uint32");
    buffers[1].store({0}, where(scalar("wanted", "bool"), buffers[0](at), 0));
  });
  EXPECT_THAT(text, HasSubstr("check(~wanted | (at < uint32(8)), \"X[at] is read out of bounds"));
}

TEST(Builder, ABarrierOrdersGlobalMemoryOnlyAfterAnOutputWasTouched) {
  const std::string text = listing([](const Builder& b, const Buffers& buffers) {
    b.barrier();
    b.loop(2, [&](const Expr& j) {
      b.barrier();
      buffers[1].store({j}, j);
    });
  });
  EXPECT_THAT(text, HasSubstr("barrier()\n  for j < 2:\n    barrier(global)\n"));
}

TEST(Builder, IsClosedByABodyThatThrows) {
  std::optional<Builder> kept;
  const auto body = [&](const Builder& b, const Buffers&) {
    kept = b;
    throw std::logic_error("the user's own");
  };
  EXPECT_THROW(listing(body), std::logic_error);
  EXPECT_THAT([&] { kept->barrier(); },
              ThrowsMessage<DefinitionError>(HasSubstr("after its body returned")));
}

TEST(Builder, BlocksMustBalance) {
  EXPECT_THAT([] { listing([](const Builder& b, const Buffers&) { b.begin_when(true); }); },
              ThrowsMessage<DefinitionError>(HasSubstr("still open")));
  EXPECT_THAT([] { listing([](const Builder& b, const Buffers&) { b.end(); }); },
              ThrowsMessage<DefinitionError>(HasSubstr("no block to close")));
}

TEST(EmptyHandles, AreRefusedWithoutACrash) {
  const Tensor x = placeholder({4}, "int32");
  EXPECT_THROW(Expr() + 1, DefinitionError);
  EXPECT_THROW(Expr().astype("int8"), DefinitionError);
  EXPECT_THROW(x(Expr()), DefinitionError);
  EXPECT_THROW(sum(1, {Expr()}), DefinitionError);
  EXPECT_THROW(Tensor()(0), DefinitionError);
  EXPECT_THROW(reshape(Tensor(), {1}), DefinitionError);
  EXPECT_THROW(compute({1}, nullptr), DefinitionError);
  EXPECT_THROW(update(x, {1}, nullptr), DefinitionError);
  EXPECT_THROW(extern_kernel({1}, "int32", {x}, nullptr), DefinitionError);
  EXPECT_THROW(extern_kernel({1}, "int32", {Tensor()}, [](const Builder&, const Buffers&) {}),
               DefinitionError);
}

}  // namespace
}  // namespace lanewise
