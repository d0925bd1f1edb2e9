// The loader and its calls from C++, on the mock driver.
#include "lanewise/bundle.h"

#include <gtest/gtest.h>

#include <bit>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <random>

#include "fuzz.h"
#include "runtime/bundle/loaded.h"
#include "runtime/bundle/manifest.h"
#include "runtime/files.h"
#include "runtime/plans.h"

namespace lanewise::runtime {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

/// The mock's one kernel, with a scalar of this type, whose low word it adds.
LoadedKernel adding(const std::string& dtype, int bits) {
  Plan plan{.signature = add_signature(),
            .workspaces = {},
            .variants = {{{}, {add_launch(0, 2)}}},
            .capabilities = cuda_capabilities(90, true),
            .code = "cubin"};
  plan.signature.arguments[1].dtype = dtype;
  plan.signature.arguments[1].bits = bits;
  return LoadedKernel(std::make_shared<const Loaded>(
      Loaded{"cuda", Device("cuda"), "", std::make_shared<const Executable>(plan)}));
}

std::int32_t word_of(const std::string& dtype, int bits, const LoadedArgument& number) {
  return values_of(adding(dtype, bits)({array_of({0}), number}).at(0)).at(0);
}

TEST(LoadedKernel, PassesIntegersByValueAndFloatsByTheirBits) {
  EXPECT_EQ(word_of("int8", 8, -128), -128);
  EXPECT_EQ(word_of("uint32", 32, 0xFFFFFFFFU), -1);
  EXPECT_EQ(word_of("uint64", 64, ~std::uint64_t{1}), -2);
  EXPECT_EQ(word_of("bool", 8, true), 1);
  EXPECT_EQ(word_of("float32", 32, -0.1), std::bit_cast<std::int32_t>(-0.1F));
  EXPECT_EQ(word_of("float32", 32, 3), std::bit_cast<std::int32_t>(3.F));
  EXPECT_EQ(word_of("float64", 64, 1 + 0x1p-52), 1);
  EXPECT_EQ(word_of("float16", 16, Bits{0x3C00}), 0x3C00);
}

TEST(LoadedKernel, RefusesScalarsThatTheirTypesCannotHold) {
  EXPECT_THAT([] { word_of("int8", 8, 128); }, Refuses("holds -128 to 127, not 128"));
  EXPECT_THAT([] { word_of("uint64", 64, -1); }, Refuses("not -1"));
  EXPECT_THAT([] { word_of("bool", 8, 2); }, Refuses("holds 0 to 1"));
  EXPECT_THAT([] { word_of("int32", 32, 1.0); }, Refuses("not a float"));
  EXPECT_THAT([] { word_of("int32", 32, Bits{1}); }, Refuses("not Bits"));
  EXPECT_THAT([] { word_of("float16", 16, 1); }, Refuses("as Bits{code}"));
  EXPECT_THAT([] { word_of("float16", 16, Bits{1 << 16}); }, Refuses("has 16 bits"));
  EXPECT_THAT([] { word_of("int32", 32, array_of({1})); }, Refuses("not an array"));
  EXPECT_THAT([] { adding("int32", 32)({1, 1}); }, Refuses("not a number"));
}

/// Changes a copy of the version 1 bundle. Whatever it does, loading and calling may only throw.
class LoaderFuzz : public testing::Test {
 protected:
  LoaderFuzz() {
    std::string pattern = testing::TempDir() + "lanewise-XXXXXX";
    folder_ = mkdtemp(pattern.data());
    fs::copy(LANEWISE_BUNDLE, folder_);
  }
  ~LoaderFuzz() override { fs::remove_all(folder_); }

  std::size_t below(std::size_t end) { return random_() % end; }

  /// Some value inside `json`, at any depth.
  Json& pick(Json& json) {
    if (!json.is_structured() || json.empty() || below(12) == 0) return json;
    return pick(*std::next(json.begin(), static_cast<int>(below(json.size()))));
  }

  void mutate(Json& root) {
    static const Json odd = Json::parse(R"([null, true, 0, 1, 2, 3, 7, -1, 0.5, 1e300, 2147483648,
        9007199254740991, 18446744073709551615, "", "9223372036854775807", "-9223372036854775808",
        "scalar", "write", "../x", "{}", [], {}, ["symbol", 1], ["//", 1, 0], [1, 1, 1, 1, 1, 1]])");
    Json other = below(3) == 0 ? pick(root) : odd[below(odd.size())];
    Json& victim = pick(below(8) == 0 ? root : root["kernels"]);
    if (victim.is_array() && below(2) == 0) {
      victim.push_back(victim.empty() ? other : victim.back());
    } else if (victim.is_structured() && !victim.empty()) {
      victim.erase(std::next(victim.begin(), static_cast<int>(below(victim.size()))));
    } else {
      victim = std::move(other);
    }
  }

  void write(Json manifest) const {
    manifest["checksum"] = "";
    manifest["checksum"] = checksum(manifest.dump());
    write_atomically(folder_ / kManifestName, manifest.dump(), /*durable=*/false);
  }

  /// The mock refuses real code, which it meets only after the whole launch has been worked out.
  void call(const LoadedKernel& kernel) {
    const Signature& signature = kernel.loaded()->executable->plan().signature;
    const std::vector<std::int64_t> symbols(signature.symbols.size(), 64 * below(3));
    std::vector<LoadedArgument> arguments;
    const auto array_for = [&](const Slot& slot) {
      return Array::empty({slot.dtype, slot.bits}, shape_of(slot, symbols), kernel.device());
    };
    auto listed = kernel.loaded()->weights.begin();
    for (std::size_t at = 0; at < signature.arguments.size();) {
      if (listed == kernel.loaded()->weights.end() || listed->slot != at) {
        const Slot& slot = signature.arguments[at++];
        arguments.push_back(slot.access == Access::Scalar ? LoadedArgument(1) : array_for(slot));
        continue;
      }
      StoredWeights weights{listed->format, {}, {}, listed->packing};
      for (const Formula& extent : listed->shape)
        weights.shape.push_back(evaluate(extent, symbols));
      for (std::size_t i = 0; i < listed->parts.size(); ++i) {
        weights.arrays.emplace(listed->parts[i], array_for(signature.arguments[at + i]));
      }
      arguments.emplace_back(weights);
      at += listed++->slots();
    }
    kernel(arguments);
  }

  fs::path folder_;
  std::mt19937 random_{7};
};

TEST_F(LoaderFuzz, AManifestWithARightChecksumIsRefusedOrSafeToCall) {
  const Json whole = Json::parse(read_file(folder_ / kManifestName, kLargestManifest));
  int refused = 0;
  int reached_driver = 0;
  for (int i = 0; i < scaled(600); ++i) {
    // One kernel's best build, which is the mock's, keeps each case quick.
    const Json& kernel = whole["kernels"][below(whole["kernels"].size())];
    Json manifest = {{"format", whole["format"]}, {"version", 1}, {"producer", ""}};
    manifest["kernels"] = {{{"name", "k"}, {"builds", Json::array({kernel["builds"][0]})}}};
    for (const Json& file : whole["files"]) {
      const std::string name = file["name"];
      const bool is_its = name.starts_with(kernel["name"].get<std::string>());
      if (is_its && name.find(".sm_90a.cu") != std::string::npos) manifest["files"].push_back(file);
    }
    for (std::size_t edits = 1 + below(2); edits > 0; --edits) mutate(manifest);
    write(manifest);
    try {
      call(load(folder_, std::nullopt, Device("cuda")));
    } catch (const BundleError&) {
      ++refused;
    } catch (const InternalError& error) {
      FAIL() << error.what() << '\n' << manifest.dump();
    } catch (const Error& error) {
      reached_driver += std::string_view(error.what()).find("load a kernel") != std::string::npos;
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_GT(reached_driver, 50);
}

TEST_F(LoaderFuzz, AnyChangeToAManifestsBytesIsRefused) {
  const std::string text = read_file(folder_ / kManifestName, kLargestManifest);
  EXPECT_NO_THROW(parse_manifest(text));
  for (int i = 0; i < scaled(60); ++i) {
    std::string changed = text;
    // The first bytes hold the version and the checksum.
    const std::size_t at = below(i % 2 == 0 ? 80 : text.size());
    changed.replace(at, below(3) == 0 ? std::string::npos : below(3), below(3),
                    static_cast<char>(below(256)));
    if (changed != text) {
      EXPECT_THROW(parse_manifest(changed), BundleError) << "at byte " << at;
    }
  }
}

}  // namespace
}  // namespace lanewise::runtime
