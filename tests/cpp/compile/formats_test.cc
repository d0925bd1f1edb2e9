// Block formats through the public C++ API, with no device.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "lanewise/lanewise.h"

namespace {

namespace lw = lanewise;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Two rows of one block: a scale, then four signed nibbles.
lw::Quantized two_rows() {
  static const bool declared = [] {
    lw::declare_format(lw::BlockFormat{"tiny",
                                       4,
                                       3,
                                       {{"scale", 0, "int8"}, {"codes", 1, "int4", 4}},
                                       [](const lw::Block& block, const lw::Expr& e) {
                                         return block("scale").astype("float32") *
                                                block("codes", e).astype("float32");
                                       }});
    return true;
  }();
  EXPECT_TRUE(declared);
  const std::vector<std::uint8_t> bytes = {2, 0x21, 0xf3, 0xff, 0x80, 0x07};
  return lw::quantized(std::as_bytes(std::span(bytes)), "tiny", {2, 4}, "reference");
}

lw::Array floats(const std::vector<float>& values) {
  return lw::Array::from(values, "float32", {std::ssize(values)}, lw::Device::host());
}

TEST(BlockFormats, ADeclaredFormatGetsTheReadyKernels) {
  const lw::Quantized w = two_rows();
  EXPECT_THAT(lw::ops::dequantize(w).to_vector<float>(), ElementsAre(2, 4, 6, -2, 0, 8, -7, 0));
  EXPECT_THAT(lw::ops::linear(floats({1, 1, 1, 10}), w).to_vector<float>(), ElementsAre(-8, 1));
}

TEST(BlockFormats, WeightsStandAmongScalarsAndArrays) {
  const lw::Quantized w = two_rows();
  const lw::Tensor planes = lw::placeholder({2, 4}, "tiny", "W", /*repacked=*/true);
  const lw::Expr row = lw::scalar("row", "int32");
  const lw::Tensor y = lw::compute({4}, [&](const lw::Indices& i) { return planes(row, i[0]); });
  const lw::Kernel kernel = lw::build(y, {planes, row, y}, "webgpu:baseline");
  EXPECT_THAT(kernel.simulate({kernel.repack(planes, w), 1})[0].to_vector<float>(),
              ElementsAre(0, 8, -7, 0));
  EXPECT_THAT([&] { kernel.simulate({w, 1}); },
              ThrowsMessage<lw::ArgumentError>(HasSubstr("kernel.repack(W, weights)")));
  EXPECT_THAT([&] { kernel.simulate({kernel.repack(planes, w), w}); },
              ThrowsMessage<lw::ArgumentError>(HasSubstr("the kernel takes none there")));
}

TEST(BlockFormats, QuantizedValuesComeBack) {
  std::vector<float> values(32, -3);
  values[5] = 127;
  const lw::Quantized w = lw::ops::quantize(floats(values), "q8_0", "reference");
  EXPECT_EQ(w.nbytes(), 34);
  EXPECT_EQ(lw::ops::dequantize(w).to_vector<float>(), values);
}

}  // namespace
