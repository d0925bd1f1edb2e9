// Bundles from C++, on whatever driver the machine has.
#include "lanewise/export.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "lanewise/lanewise.h"

namespace lanewise {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Flat bytes for 8 rows of one block, whose scale is 1 and whose other bytes are `fill`.
StoredWeights blocks_of(const std::string& format, int block_bytes, int fill, Device device) {
  std::vector<std::uint8_t> bytes(8 * block_bytes, fill);
  for (int block = 0; block < 8; ++block) {
    bytes[block * block_bytes] = 0x00;
    bytes[block * block_bytes + 1] = 0x3C;
  }
  return {format, {8, 32}, {{"data", Array::from(bytes, "uint8", {std::ssize(bytes)}, device)}}};
}

TEST(Bundle, AnExportedKernelLoadsUnderItsOutputsName) {
  const Tensor x = placeholder({2}, "int32", "X");
  const Tensor y = compute({2}, [&](const Indices& i) { return x(i[0]) + 1; }, "Y");
  std::string pattern = testing::TempDir() + "lanewise-XXXXXX";
  const std::filesystem::path folder = mkdtemp(pattern.data());
  export_to(folder, build(y, {x, y}, "vulkan:baseline"));
  const LoadedKernel kernel = load_all(folder).at("Y");
  std::filesystem::remove_all(folder);
  EXPECT_EQ(kernel.target(), "vulkan:baseline");
  const Array input = Array::from(std::vector{1, 2}, "int32", {2}, kernel.device());
  EXPECT_EQ(kernel({input}).at(0).to_vector<int>(), std::vector({2, 3}));
  EXPECT_THROW(load(folder), BundleError);
}

TEST(Bundle, TheRuntimeAloneRepacksWeightsAndChecksThem) {
  // This gives the larger of two weights, times a number.
  const LoadedKernel blend = load(LANEWISE_BUNDLE, "blend");
  const StoredWeights sevens = blocks_of("q4_0", 18, 0xFF, blend.device());
  const StoredWeights fives = blocks_of("q8_0", 34, 5, blend.device());
  const StoredWeights planes = blend.repack("A", sevens);
  const std::vector<float> result = blend({planes, fives, 2}).at(0).to_vector<float>();
  EXPECT_THAT(result, testing::AllOf(testing::SizeIs(256), Each(14)));

  const auto refuses = [](const char* text) {
    return ThrowsMessage<ArgumentError>(HasSubstr(text));
  };
  StoredWeights wider = fives;
  wider.shape[1] = 64;
  EXPECT_THAT([&] { blend({sevens, fives, 2}); }, refuses("what this kernel's repack gives"));
  EXPECT_THAT([&] { blend({planes, sevens, 2}); }, refuses("cannot be q4_0"));
  EXPECT_THAT([&] { blend({planes, wider, 2}); }, refuses("B.data"));
  EXPECT_THAT([&] { blend({planes, StoredWeights{"q8_0", {8, 32}, {}}, 2}); },
              refuses("arrays data"));
  EXPECT_THAT([&] { blend({planes, fives, fives}); }, refuses("Pass a number"));
  EXPECT_THAT([&] { blend({planes, fives, 2, fives}); }, refuses("not weights"));
  EXPECT_THAT([&] { blend.repack("B", fives); }, refuses("declared as repacked"));
}

}  // namespace
}  // namespace lanewise
