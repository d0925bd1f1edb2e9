// The tuner and its records through the public C++ API.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "lanewise/lanewise.h"

namespace {

namespace lw = lanewise;

class Records : public testing::Test {
 protected:
  Records() {
    std::filesystem::create_directories(folder);
    setenv("LANEWISE_RECORDS_DIR", folder.c_str(), 1);
  }
  ~Records() override {
    unsetenv("LANEWISE_RECORDS_DIR");
    std::filesystem::remove_all(folder);
  }

  const std::filesystem::path folder = testing::TempDir() + "records-" + std::to_string(getpid());
  const lw::Expr rows = lw::var("rows");
  const lw::Expr k = lw::reduce_axis(rows);
  const lw::Tensor x = lw::placeholder({rows, 96}, "int8", "X");
  const lw::Tensor y = lw::compute(
      {96}, [&](const lw::Indices& i) { return lw::sum(x(k, i[0]).astype("int32"), {k}); }, "Y");
};

TEST_F(Records, ADefinitionFindsWhatPythonRecordedForIt) {
  // The name is that of the record in tests/data.
  std::ofstream(folder / "vulkan-08bc3982bdfeedde.json")
      << R"({"format": "lanewise-record", "version": 1, "choices": {"Y.threads": 8}})";
  EXPECT_EQ(lw::build(y, {x, y}, "vulkan:baseline").choices().at("Y.threads"), 8);
  EXPECT_NE(lw::build(y, {x, y}, "vulkan:baseline", lw::Choices()).choices().at("Y.threads"), 8);
}

TEST_F(Records, ALaterBuildTakesTheTunersWinner) {
  const lw::Tuning tuning = lw::tune(y, {x, y}, "vulkan:baseline", {{"rows", 300}}, 2);
  EXPECT_LE(tuning.seconds, tuning.default_seconds);
  EXPECT_THAT(tuning.rejected, testing::IsEmpty());
  EXPECT_EQ(lw::build(y, {x, y}, "vulkan:baseline").choices(), tuning.kernel.choices());
  const auto threes =
      lw::Array::from(std::vector<std::int8_t>(960, 3), "int8", {10, 96}, lw::Device::host());
  EXPECT_THAT(tuning.kernel({threes})[0].to_vector<std::int32_t>(), testing::Each(30));
}

}  // namespace
