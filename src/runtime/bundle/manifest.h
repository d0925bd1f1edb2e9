// A bundle's manifest.json, which docs/manifest.md defines.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lanewise/bundle.h"
#include "lanewise/dtype.h"
#include "runtime/plan.h"

namespace lanewise::runtime {

inline constexpr std::string_view kManifestName = "manifest.json";
inline constexpr std::string_view kManifestFormat = "lanewise-bundle";
inline constexpr std::string_view kProducer = "lanewise " LANEWISE_VERSION;
inline constexpr int kManifestVersion = 1;
inline constexpr std::size_t kLargestManifest = std::size_t{64} << 20;
/// JavaScript's numbers are exact up to here.
inline constexpr std::int64_t kLargestJsonInteger = (std::int64_t{1} << 53) - 1;

struct Operator {
  Formula::Kind kind;
  std::string_view name;
  std::size_t operands;
};

inline constexpr auto kOperators = std::to_array<Operator>({
    {Formula::Kind::Add, "+", 2},
    {Formula::Kind::Sub, "-", 2},
    {Formula::Kind::Mul, "*", 2},
    {Formula::Kind::FloorDiv, "//", 2},
    {Formula::Kind::FloorMod, "%", 2},
    {Formula::Kind::Min, "min", 2},
    {Formula::Kind::Max, "max", 2},
    {Formula::Kind::Eq, "==", 2},
    {Formula::Kind::Lt, "<", 2},
    {Formula::Kind::Le, "<=", 2},
    {Formula::Kind::Where, "where", 3},
});

/// In the order of `Access`.
inline constexpr auto kAccessNames =
    std::to_array<std::string_view>({"scalar", "read", "write", "partial_write", "update"});

/// In the order of `Specials`.
inline constexpr auto kSpecialsNames =
    std::to_array<std::string_view>({"ieee", "nan_all_ones", "nan_negative_zero", "none"});

struct ListedFile {
  std::string name;
  std::size_t bytes = 0;
  std::string checksum;
};

/// The name that a file has between the moment that its manifest is in place and its own.
std::string staged_name(const ListedFile& file);

struct Build;

/// A parameter in a block format, which takes several of the signature's slots.
struct ListedWeights {
  std::string name;
  std::string format;
  std::vector<Formula> shape;
  /// The first of its slots. There is one for each part, and then one if it `passes_shape`.
  std::size_t slot = 0;
  std::vector<std::string> parts;
  bool passes_shape = false;
  /// Both are empty unless it is repacked.
  std::string packing;
  std::shared_ptr<const Build> repack;

  std::size_t slots() const { return parts.size() + (passes_shape ? 1 : 0); }
};

struct Build {
  std::string target;
  /// Names of files. Only CUDA has a source beside its code.
  std::string code;
  std::string source;
  /// Without its code.
  Plan plan;
  std::vector<ListedWeights> weights = {};
  /// The arguments' float types of up to 16 bits, which their user may have declared.
  std::vector<FloatFormat> floats = {};
  /// An API or a feature that this release does not know. If there is one, there is no plan.
  std::string unknown = {};

  /// Itself, and the builds that repack its weights.
  std::vector<const Build*> with_repacks() const;
};

struct ListedKernel {
  std::string name;
  /// The best first.
  std::vector<Build> builds;
};

struct Manifest {
  std::vector<ListedFile> files;
  std::vector<ListedKernel> kernels;
};

struct NewerBundle : BundleError {
  explicit NewerBundle(std::int64_t version) : BundleError("it is newer"), version(version) {}

  std::int64_t version;
};

// Both throw a BundleError whose message is a clause that says what is wrong.

/// Every position in the result is in range, so that its plans are safe to evaluate.
Manifest parse_manifest(std::string_view text);
/// The files of an intact manifest of any version.
std::vector<ListedFile> parse_files(std::string_view text);

}  // namespace lanewise::runtime
