#include <gmock/gmock.h>

#include <limits>

#include "emit/kernels.h"
#include "emit/text.h"
#include "lanewise/error.h"

namespace lanewise::emit {
namespace {

using ir::Op;
using runtime::Feature;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Sketch multiply_and_add(DType type, int output_length = 64) {
  Sketch kernel;
  const Expr x = kernel.load(kernel.global("X", type), kernel.thread, "x");
  kernel.body.emplace_back(
      store(kernel.global("Y", type, output_length), kernel.thread, sum_of(product_of(x, x), x)));
  return kernel;
}

Sketch store_of(const Expr& value) {
  Sketch kernel;
  kernel.body = {store(kernel.global("Y", value->type), kernel.thread, value)};
  return kernel;
}

TEST(Spelling, FloatArithmeticIsNeverContracted) {
  const Sketch kernel = multiply_and_add(ir::float32());
  EXPECT_THAT(kernel.as_cuda(), HasSubstr("__fadd_rn(__fmul_rn(x, x), x)"));
  EXPECT_EQ(occurrences(kernel.as_spirv(), "NoContraction"), 2);

  runtime::Capabilities strict;
  strict.set(Feature::FloatControls);
  EXPECT_THAT(kernel.as_spirv(strict), HasSubstr("SignedZeroInfNanPreserve 32"));
  EXPECT_THAT(kernel.as_spirv(), Not(HasSubstr("SignedZeroInfNanPreserve")));
}

TEST(Spelling, SignedArithmeticWrapsInCuda) {
  EXPECT_THAT(multiply_and_add(ir::int32()).as_cuda(), HasSubstr("= (unsigned)x * x + x;"));
}

TEST(Spelling, AnInputUnderAPossibleOutputIsNotConstant) {
  const Sketch kernel = multiply_and_add(ir::int32());
  EXPECT_THAT(kernel.as_cuda(), Not(HasSubstr("__restrict__")));
  EXPECT_THAT(kernel.as_spirv(), AllOf(HasSubstr("%X Aliased"), HasSubstr("%Y Aliased"),
                                       Not(HasSubstr("NonWritable"))));
}

TEST(Spelling, AnyOtherInputIsConstant) {
  const Sketch kernel = multiply_and_add(ir::int32(), 128);
  EXPECT_THAT(kernel.as_cuda(), HasSubstr("(const int* __restrict__ X, int* Y)"));
  EXPECT_THAT(kernel.as_spirv(), AllOf(HasSubstr("%X NonWritable"), Not(HasSubstr("Aliased"))));
}

TEST(Spelling, ViewsOfAWrittenBufferShareABindingAndAlias) {
  Sketch kernel;
  const ir::Buffer out = kernel.global("Y", ir::uint32());
  const Expr word = ir::make(Op::Cast, ir::uint32(), kernel.thread);
  kernel.body = {store(out, kernel.thread, word),
                 store(out, kernel.thread, ir::make(Op::Cast, "uint8", word))};
  EXPECT_THAT(kernel.as_spirv(),
              AllOf(HasSubstr("%Y_uint8 Binding 0"), HasSubstr("%Y_uint32 Binding 0"),
                    HasSubstr("%Y_uint8 Aliased"), HasSubstr("StorageBuffer8BitAccess")));
}

TEST(Spelling, ALocalArrayWithConstantIndicesBecomesVariables) {
  const auto reading = [](bool constant) {
    Sketch kernel;
    const ir::Buffer sums = kernel.array("sums", ir::Space::Local, ir::int32(), 200);
    kernel.body = {store(sums, int_of(150), kernel.thread)};
    const Expr value = kernel.load(sums, constant ? int_of(150) : kernel.thread, "value");
    kernel.body.emplace_back(store(kernel.global("Y", ir::int32()), kernel.thread, value));
    return kernel;
  };
  EXPECT_THAT(reading(true).as_wgsl(), HasSubstr("var sums_150 = i32();"));
  EXPECT_THAT(reading(true).as_spirv(), Not(HasSubstr("OpTypeArray")));
  EXPECT_THAT(reading(false).as_wgsl(), HasSubstr("var sums = array<i32, 200>();"));
  EXPECT_THAT(reading(false).as_spirv(), HasSubstr("OpTypeArray"));
}

TEST(Spelling, SharedBuffersLieOnSixteenByteBoundaries) {
  Sketch kernel;
  kernel.array("first", ir::Space::Shared, ir::uint32(), 5);
  kernel.array("second", ir::Space::Shared, ir::float32(), 4);
  const Module module = cuda({kernel}, {});
  EXPECT_EQ(module.entries.at(0).shared_bytes, 48);
  EXPECT_THAT(module.source, HasSubstr("second = reinterpret_cast<float*>(shared_memory + 2);"));
}

TEST(Spelling, WgslGetsNoConstantThatTintRejects) {
  const auto spelled = [](std::uint32_t bits) {
    return store_of(ir::make_bits(ir::float32(), bits)).as_wgsl();
  };
  EXPECT_THAT(spelled(0x7f800000), HasSubstr("= f32_from_bits(0x7f800000u);"));
  EXPECT_THAT(spelled(0x80000000), HasSubstr("= f32_from_bits(0x80000000u);"));
  EXPECT_THAT(spelled(0x7f7fffff), HasSubstr("= 0x1.fffffep+127f;"));
  EXPECT_THAT(spelled(0x3dcccccd), AllOf(HasSubstr("= 0.1f;"), Not(HasSubstr("f32_from_bits"))));
  EXPECT_THAT(store_of(int_of(std::numeric_limits<std::int32_t>::min())).as_wgsl(),
              HasSubstr("= i32(-2147483648);"));
}

TEST(Spelling, MixedOperatorsAreParenthesised) {
  Sketch kernel;
  const Expr& t = kernel.thread;
  const Expr value = binary(Op::Or, binary(Op::And, t, sum_of(t, int_of(3))),
                            binary(Op::Sub, t, ir::make(Op::Neg, {t})));
  kernel.body = {store(kernel.global("Y", ir::int32()), t, value)};
  EXPECT_THAT(kernel.as_wgsl(), HasSubstr("(thread & (thread + 3)) | (thread - -thread)"));
}

TEST(Spelling, KernelsOfOneNameGetDistinctEntries) {
  const std::vector<ir::Kernel> kernels(2, multiply_and_add(ir::int32()));
  for (const auto emitter : {cuda, spirv, wgsl}) {
    const Module module = emitter(kernels, {});
    EXPECT_EQ(module.entries.at(0).name, "sketch_kernel");
    EXPECT_EQ(module.entries.at(1).name, "sketch_kernel_1");
  }
}

TEST(Spelling, NestingBeyondWgslsLimitIsRefused) {
  Sketch kernel = store_of(int_of(1));
  for (int level = 0; level < 61; ++level) {
    EXPECT_NO_THROW(kernel.as_wgsl());
    kernel.body = {ir::If{binary(Op::Lt, int_of(level), kernel.thread), kernel.body, {}}};
  }
  EXPECT_THROW(kernel.as_wgsl(), TargetError);
}

TEST(Spelling, ALongLineBreaksAtItsOutermostOperator) {
  const std::string term = "f(" + std::string(25, 'a') + ", " + std::string(25, 'b') + ')';
  EXPECT_EQ(folded("x = " + term + " | " + term + ';', 2),
            "  x = " + term + " |\n      " + term + ";\n");
  const std::string text = "asm(\"" + term + ", " + term + "\");";
  EXPECT_EQ(folded(text, 0), text + '\n');
}

TEST(Nvrtc, GivesACubinOrSaysWhyNot) {
  const std::string source = multiply_and_add(ir::float32()).as_cuda();
  EXPECT_TRUE(compile_cubin(source, runtime::cuda_capabilities(90, true)).starts_with("\177ELF"));
  EXPECT_THAT([&] { compile_cubin(source, runtime::cuda_capabilities(77, false)); },
              testing::ThrowsMessage<TargetError>(HasSubstr("sm_77")));
  EXPECT_THAT([&] { compile_cubin("mistake;", runtime::cuda_capabilities(80, false)); },
              testing::ThrowsMessage<InternalError>(HasSubstr("mistake")));
}

}  // namespace
}  // namespace lanewise::emit
