#include <gmock/gmock.h>

#include "emit/kernels.h"

namespace lanewise::emit {
namespace {

using ir::Op;
using testing::HasSubstr;
using testing::Not;

TEST(Placement, ASharedValueIsNamedOnceOutsideTheLoop) {
  Sketch kernel;
  const ir::Buffer out = kernel.global("Out", ir::int32());
  const Expr k = ir::make_value(ir::int32(), "k");
  const Expr row = product_of(kernel.thread, int_of(100));
  kernel.body = {ir::For{k, int_of(9), {store(out, sum_of(row, k), row)}}};
  EXPECT_THAT(kernel.as_wgsl(), HasSubstr("  let t0 = thread * 100;\n"
                                          "  for (var k = 0; k < 9; k++) {\n"
                                          "    Out[t0 + k] = t0;\n"));
}

TEST(Placement, CodeGrowsWithTheGraphAndNotWithTheTree) {
  Sketch kernel;
  Expr value = kernel.thread;
  for (int level = 0; level < 60; ++level) value = product_of(value, value);
  kernel.body = {store(kernel.global("Out", ir::int32()), kernel.thread, value)};
  EXPECT_EQ(occurrences(kernel.as_cuda(), " * "), 60);
  EXPECT_EQ(occurrences(kernel.as_wgsl(), " * "), 60);
  EXPECT_EQ(occurrences(kernel.as_spirv(), "OpIMul"), 60);
}

TEST(Placement, ALongChainIsCutIntoShallowLines) {
  Sketch kernel;
  Expr value = kernel.thread;
  for (int step = 0; step < 2000; ++step) value = binary(Op::Max, int_of(step), value);
  kernel.body = {store(kernel.global("Out", ir::int32()), kernel.thread, value)};
  const std::string source = kernel.as_wgsl();
  EXPECT_EQ(occurrences(source, "max("), 2000);
  EXPECT_THAT(source, Not(HasSubstr(std::string(10, ')'))));
}

TEST(Placement, AnIndexNeverUsesANameFromAClosedBlock) {
  Sketch kernel;
  const ir::Buffer out = kernel.global("Out", ir::int32());
  const Expr next = sum_of(kernel.thread, int_of(1));
  kernel.body = {ir::If{binary(Op::Lt, kernel.thread, int_of(3)),
                        {store(out, kernel.thread, product_of(next, next))},
                        {}},
                 store(out, next, int_of(7))};
  EXPECT_THAT(kernel.as_cuda(), HasSubstr("Out[thread + 1] = 7;"));
  EXPECT_THAT(kernel.as_wgsl(), HasSubstr("Out[thread + 1] = 7;"));
}

TEST(Placement, ALoadKeepsItsValueAfterTheElementChanges) {
  Sketch kernel;
  const ir::Buffer out = kernel.global("Out", ir::int32());
  const ir::Buffer cell = kernel.array("cell", ir::Space::Local, ir::int32(), 1);
  kernel.body = {store(cell, int_of(0), kernel.thread)};
  const Expr old = kernel.load(cell, int_of(0), "old");
  kernel.body.emplace_back(store(cell, int_of(0), int_of(5)));
  const Expr fresh = kernel.load(cell, int_of(0), "fresh");
  kernel.body.emplace_back(store(out, kernel.thread, sum_of(old, fresh)));
  EXPECT_THAT(kernel.as_wgsl(), HasSubstr("  let old = cell;\n"
                                          "  cell = 5;\n"
                                          "  Out[thread] = old + cell;\n"));
}

TEST(Placement, AValueUsedInALoopOutlivesALaterStoreInThatLoop) {
  Sketch kernel;
  const ir::Buffer out = kernel.global("Out", ir::int32());
  const ir::Buffer cell = kernel.array("cell", ir::Space::Local, ir::int32(), 1);
  const Expr k = ir::make_value(ir::int32(), "k");
  const Expr used = kernel.load(cell, int_of(0), "used");
  const Expr extent = kernel.load(cell, int_of(0), "extent");
  kernel.body.emplace_back(ir::For{k, extent, {store(out, k, used), store(cell, int_of(0), k)}});
  EXPECT_THAT(kernel.as_wgsl(), HasSubstr("  let used = cell;\n  let extent = cell;\n"));
}

TEST(Placement, OnlyTheHelpersInUseAreWrittenAndEachOnce) {
  const auto helper = [](const std::string& name) {
    const Expr x = ir::make_value(ir::int32(), "x");
    return std::make_shared<const ir::Function>(ir::Function{name, {x}, product_of(x, x), {}});
  };
  Sketch kernel;
  const Expr twice =
      ir::make_call(helper("square"), {ir::make_call(helper("square"), {kernel.thread})});
  kernel.body = {
      ir::Let{ir::make_value(ir::int32(), "idle"), ir::make_call(helper("unused"), {twice})},
      store(kernel.global("Out", ir::int32()), kernel.thread, twice)};
  for (const std::string& code : {kernel.as_cuda(), kernel.as_wgsl(), kernel.as_spirv()}) {
    EXPECT_EQ(occurrences(code, "square"), 3) << code;
    EXPECT_THAT(code, Not(HasSubstr("unused")));
  }
}

}  // namespace
}  // namespace lanewise::emit
