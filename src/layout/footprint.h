// The part of a tensor's axis that some loops touch, and where each element of it is kept.
//
// Thread t of 32 reads X[128 * u + 4 * t + lane] for u in [0, 2) and lane in [0, 4). With t fixed,
// the footprint starts at 4 * t and has the factors (stride 128, extent 2) and (stride 1, extent
// 4): eight elements in eight slots. With t free as well, the factors merge into (stride 1, extent
// 256).
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "arith/analyzer.h"
#include "ir/node.h"

namespace lanewise::layout {

struct Factor {
  std::int64_t stride;
  std::int64_t extent;

  bool operator==(const Factor&) const = default;
};

struct Footprint {
  /// The lowest index. It uses fixed variables only.
  Expr base;
  /// From the smallest stride up. None reaches the stride of the next.
  std::vector<Factor> factors;

  /// The number of slots.
  std::int64_t size() const;
  /// One more than the highest index, counted from `base`.
  std::int64_t span() const;
  /// The length of the runs of neighbouring elements.
  std::int64_t run() const;

  Expr slot_of(const Expr& index) const;
  Expr index_of(const Expr& slot) const;
};

Footprint dense(Expr base, std::int64_t size);

/// A footprint that holds `index` for all values of the variables that are not `fixed`, if one of
/// constant size is found.
std::optional<Footprint> footprint_of(const Expr& index, const ir::ExprSet& fixed,
                                      arith::Analyzer& analyzer);
/// One that holds both.
std::optional<Footprint> unite(const Footprint& a, const Footprint& b, arith::Analyzer& analyzer);

/// The largest power of two, up to `limit`, such that `index` takes every value of each aligned run
/// of that length which it enters.
std::int64_t covered_run(const Expr& index, const ir::ExprSet& fixed, std::int64_t limit,
                         arith::Analyzer& analyzer);

}  // namespace lanewise::layout
