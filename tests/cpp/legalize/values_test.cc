// What no small tensor reaches from Python: index arithmetic in 64 bits.
#include <gtest/gtest.h>

#include "lanewise/error.h"
#include "legal_run.h"

namespace lanewise::legalize {
namespace {

constexpr int kThreads = 8;

/// Writes indices far past 32 bits, made from the thread's number, `n` and a loop's counter.
ir::Kernel wide_kernel(const Expr& n) {
  ir::Kernel kernel = make_kernel(kThreads);
  kernel.wide_indices = true;
  const ir::Buffer out = add_buffer(kernel, "out", ir::Space::Global, ir::int64());
  const Expr extent = n.astype(ir::index_type());
  const Expr total = ir::make_value(ir::index_type(), "total");
  kernel.parameters.push_back({total, extent * 1000});

  ir::For loop = {ir::make_counter("step", ir::make_index(2)), ir::make_index(2), {}};
  const Expr far = (kernel.thread - 3) * total + loop.var;
  const std::vector<Expr> values = {far,
                                    floordiv(far, 1000003),
                                    far % 4096,
                                    far % extent,
                                    floordiv(kernel.thread * 77, extent),
                                    maximum(far, extent)};
  Expr position = (kernel.thread * 2 + loop.var) * values.size();
  for (const Expr& value : values) {
    loop.body.emplace_back(ir::Store{{out, position, {}, {}}, value.astype(ir::int64()), 1, {}});
    position = position + 1;
  }
  kernel.body = {std::move(loop)};
  return kernel;
}

TEST(Values, WideIndicesKeepAllTheirBits) {
  const Expr n = var("n");
  const ir::Kernel logical = wide_kernel(n);
  const ir::Kernel legal = legalized(logical, runtime::cuda_capabilities(90, false));
  const std::vector<Bytes> zeros = {Bytes(1024)};
  for (const std::int64_t extent : {0, 13, 2000000011}) {
    const std::vector<Bytes> expected = run(logical, zeros, {{n, extent}});
    EXPECT_NE(expected, zeros);
    EXPECT_EQ(run(legal, zeros, {{n, extent}}), expected) << "n = " << extent;
  }
}

TEST(Values, WideIndicesNeedInt64) {
  EXPECT_THROW(legalized(wide_kernel(var("n")), {}), TargetError);
}

}  // namespace
}  // namespace lanewise::legalize
