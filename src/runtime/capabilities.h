// What a device can do. Passes ask this, and never which API they compile for.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lanewise::runtime {

enum class Api : std::uint8_t { Cuda, Vulkan, WebGpu, Reference };

enum class Feature : std::uint8_t {
  F16,            ///< "f16": float16 instructions.
  Bf16,           ///< "bf16": bfloat16 conversions.
  Fp8,            ///< "fp8": conversions to and from e4m3fn and e5m2.
  Int64,          ///< "int64"
  Float64,        ///< "float64"
  Storage8,       ///< "storage8": one-byte loads and stores in global memory.
  Storage16,      ///< "storage16": two-byte ones.
  Dot4,           ///< "dot4": the four-way dot product.
  Subgroups,      ///< "subgroups": shuffles among `subgroup_size` consecutive threads.
  CoopMat,        ///< "coopmat"
  FloatControls,  ///< "float_controls": float32 keeps its order, signed zeros, infinities and NaN.
  Ieee,           ///< "ieee": besides, subnormals are kept and `/` and `sqrt` round correctly.
  NanMinMax,      ///< "nan_minmax": a minimum and maximum that propagate NaN.
  GlobalViews,    ///< "global_views": one global buffer may be accessed at several widths.
  SharedViews,  ///< "shared_views": so may a shared one, with Storage8 and Storage16 applying too.
  WideOffsets,  ///< "wide_offsets": a buffer may be indexed by 64 bits.
  Mma,          ///< "mma": mma.sync.
  Wgmma,        ///< "wgmma"
  AsyncCopy,    ///< "async_copy": cp.async.
  Tma,          ///< "tma": fetches of whole tiles, and signals between groups of warps.
  F16Controls,  ///< "f16_controls": conversions to float16 round to even, and keep subnormals.
  Count,
};

std::string_view name_of(Api api);
std::string_view name_of(Feature feature);
std::optional<Feature> feature_named(std::string_view name);

struct Limits {
  std::int64_t threads = 256;             ///< In one block.
  std::int64_t shared_bytes = 16384;      ///< In one block.
  std::int64_t buffers = 8;               ///< Bound to one launch.
  std::int64_t buffer_bytes = 128 << 20;  ///< In one binding.
  std::int64_t grid_x = 65535;
  std::int64_t grid_yz = 65535;
  std::int64_t subgroup_size = 0;  ///< Exact, whenever Subgroups is present.
  std::int64_t processors = 132;   ///< What a persistent grid should fill. Any value is correct.
};

/// A cooperative matrix product that a device offers for subgroups. The types are Lanewise's names.
struct MatrixSupport {
  int rows = 0;
  int columns = 0;
  int depth = 0;
  std::string a;
  std::string b;
  std::string total;

  bool operator==(const MatrixSupport&) const = default;
};

struct Capabilities {
  Api api = Api::Reference;
  std::bitset<static_cast<std::size_t>(Feature::Count)> features;
  Limits limits;
  /// With CoopMat.
  std::vector<MatrixSupport> matrices;
  /// CUDA: 75, 80, 89, 90 and so on, and whether code may use what only that one has ("sm_90a").
  int architecture = 0;
  bool architecture_specific = false;
  /// Every global buffer starts at a multiple of 16 bytes. Its length is rounded up to a multiple
  /// of this; if that is more than 1, even an empty one holds that many bytes.
  int padding_bytes = 16;

  bool has(Feature feature) const { return features[static_cast<std::size_t>(feature)]; }
  void set(Feature feature, bool on = true) { features[static_cast<std::size_t>(feature)] = on; }
};

/// All that a CUDA architecture has.
Capabilities cuda_capabilities(int architecture, bool architecture_specific);

}  // namespace lanewise::runtime
