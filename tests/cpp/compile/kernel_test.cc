// The public C++ API, from a definition to values, with no device.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "lanewise/lanewise.h"

namespace {

namespace lw = lanewise;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Integers = std::vector<std::int32_t>;

lw::Array integers(const Integers& values) {
  return lw::Array::from(values, "int32", {std::ssize(values)}, lw::Device::host());
}

class OnEachTarget : public testing::TestWithParam<const char*> {};

INSTANTIATE_TEST_SUITE_P(Kernel, OnEachTarget,
                         testing::Values("reference", "cuda:sm_90a", "vulkan:baseline",
                                         "webgpu:baseline"));

TEST_P(OnEachTarget, AMatmulGivesTheSameWithAnySchedule) {
  constexpr int kRows = 5, kColumns = 3, kDepth = 8;
  const lw::Expr n = lw::var("n"), k = lw::reduce_axis(kDepth);
  const lw::Tensor a = lw::placeholder({n, kDepth}, "uint8", "A");
  const lw::Tensor b = lw::placeholder({kColumns, kDepth}, "int8", "B");
  const lw::Tensor y = lw::compute({n, kColumns}, [&](const lw::Indices& i) {
    return lw::sum(a(i[0], k).astype("int32") * b(i[1], k).astype("int32"), {k});
  });
  lw::Schedule by_hand(y);
  const auto [block, thread] = by_hand[y].split(by_hand[y].axes()[0], 2);
  by_hand[y].bind(block, "blockIdx.x");
  by_hand[y].bind(thread, "threadIdx.x");
  by_hand[y].tensorize({by_hand[y].split(by_hand[y].reduce_axes()[0], 4).second}, "dp4a");

  std::vector<std::uint8_t> left(kRows * kDepth);
  std::vector<std::int8_t> right(kColumns * kDepth);
  std::iota(left.begin(), left.end(), 200);
  std::iota(right.begin(), right.end(), -20);
  Integers expected;
  for (auto row = left.begin(); row != left.end(); row += kDepth) {
    for (auto column = right.begin(); column != right.end(); column += kDepth) {
      expected.push_back(std::inner_product(row, row + kDepth, column, 0));
    }
  }
  const lw::Device host = lw::Device::host();
  for (const lw::Schedule& schedule : {lw::Schedule(y), by_hand}) {
    const std::vector<lw::Array> outputs =
        lw::build(schedule, {a, b, y}, GetParam())
            .simulate({lw::Array::from(left, "uint8", {kRows, kDepth}, host),
                       lw::Array::from(right, "int8", {kColumns, kDepth}, host)});
    ASSERT_EQ(outputs.size(), 1);
    EXPECT_THAT(outputs[0].shape(), ElementsAre(kRows, kColumns));
    EXPECT_EQ(outputs[0].to_vector<std::int32_t>(), expected);
  }
}

TEST_P(OnEachTarget, OutputsAreWrittenInPlaceOrReturned) {
  const lw::Expr n = lw::var("n"), step = lw::scalar("step", "int32");
  const lw::Tensor x = lw::placeholder({n}, "int32", "X");
  const lw::Tensor up = lw::compute({n}, [&](const lw::Indices& i) { return x(i[0]) + step; });
  const lw::Tensor down = lw::compute({n}, [&](const lw::Indices& i) { return x(i[0]) - step; });
  const lw::Kernel kernel = lw::build({up, down}, {x, step, up, down}, GetParam());

  const lw::Array given = integers({0, 0, 0});
  const std::vector<lw::Array> returned = kernel.simulate({integers({1, 2, 3}), 10, given});
  EXPECT_THAT(given.to_vector<std::int32_t>(), ElementsAre(11, 12, 13));
  ASSERT_EQ(returned.size(), 1);
  EXPECT_THAT(returned[0].to_vector<std::int32_t>(), ElementsAre(-9, -8, -7));
}

TEST_P(OnEachTarget, AKernelMayBeWrittenThreadByThread) {
  const lw::Tensor x = lw::placeholder({4}, "int32", "X");
  const lw::Tensor y = lw::extern_kernel(
      {4}, "int32", {x}, [](const lw::Builder& b, const std::vector<lw::Buffer>& buffers) {
        const lw::Expr thread = b.index("threadIdx.x", 4);
        const lw::Buffer shared = b.shared({4}, "int32");
        shared.store({thread}, buffers[0](thread));
        b.barrier();
        b.when(thread > 0, [&] { buffers[1].store({thread}, shared(3 - thread)); });
      });
  const lw::Array result = lw::build(y, {x, y}, GetParam()).simulate({integers({5, 6, 7, 8})})[0];
  EXPECT_THAT(result.to_vector<std::int32_t>(), ElementsAre(0, 7, 6, 5));
}

class Scaling : public testing::Test {
 protected:
  lw::Expr factor = lw::scalar("factor", "int32");
  lw::Tensor x = lw::placeholder({3}, "int32", "Source");
  lw::Tensor y = lw::compute({3}, [&](const lw::Indices& i) { return x(i[0]) * factor; }, "Scaled");
};

TEST_F(Scaling, ABadCallWritesNothing) {
  const lw::Kernel kernel = lw::build(y, {x, factor, y}, "reference");
  const lw::Array input = integers({1, 2, 3}), output = integers({9, 9, 9});
  const auto refuses = [&](const std::vector<lw::Argument>& arguments, const char* cause) {
    EXPECT_THAT([&] { kernel(arguments); }, ThrowsMessage<lw::ArgumentError>(HasSubstr(cause)));
  };
  refuses({input}, "factor");
  refuses({input, 1.5, output}, "factor");
  refuses({input, input, output}, "factor");
  refuses({input, factor, output}, "factor");
  refuses({2, 2, output}, "Source");
  refuses({integers({1, 2}), 2, output}, "Source");
  refuses({input.view("float32", {3}), 2, output}, "float32");
  EXPECT_THAT(output.to_vector<std::int32_t>(), Each(9));
  EXPECT_TRUE(kernel({input, 2, output}).empty());
  EXPECT_THAT(output.to_vector<std::int32_t>(), ElementsAre(2, 4, 6));
}

TEST_F(Scaling, BuildNamesWhatIsMissing) {
  EXPECT_THAT([&] { lw::build(y, {x, y}, "reference"); },
              ThrowsMessage<lw::ArgumentError>(HasSubstr("factor")));
  EXPECT_THROW(lw::build(y, {lw::Tensor(), factor, y}, "reference"), lw::ArgumentError);
  EXPECT_THROW(lw::build(y, {x, lw::Expr(), y}, "reference"), lw::ArgumentError);
  EXPECT_THROW(lw::build(y, {x, factor, y}, "opencl"), lw::TargetError);
}

TEST_F(Scaling, AKernelShowsItsCode) {
  const lw::Target narrow("webgpu:baseline", {}, {}, {{"threads", 1}});
  const lw::Kernel kernel = lw::build(y, {x, factor, y}, narrow);
  EXPECT_THAT(kernel.source(), HasSubstr("@workgroup_size(1"));
  EXPECT_THAT(kernel.report(), HasSubstr("1 thread in a block"));
  EXPECT_THAT(kernel.ir("legal"), HasSubstr("Scaled"));
  EXPECT_THROW(kernel.ir("machine"), lw::ArgumentError);
}

TEST(Matmul, MultipliesABatchOfRowsByAMatrix) {
  const lw::Array a = integers({1, 2, 3, 4}).view("int32", {2, 1, 2});
  const lw::Array b = integers({1, 0, -1, 0, 1, 10}).view("int32", {2, 3});
  const lw::Array y = lw::ops::matmul(a, b, "float32");
  EXPECT_THAT(y.shape(), ElementsAre(2, 1, 3));
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(1, 2, 19, 3, 4, 37));
  EXPECT_THROW(lw::ops::matmul(b, b), lw::ArgumentError);
}

}  // namespace
