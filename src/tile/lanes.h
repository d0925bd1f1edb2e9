// A vectorized loop: what its guards and its accesses become.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "tile/tile.h"

namespace lanewise::tile {

/// Lanes [first, first + count) of a vector.
Expr slice(const Expr& vector, int first, int count);
/// The lanes of all the parts, in order.
Expr join(const std::vector<Expr>& parts);

/// Which steps of a loop lie inside some bounds.
struct Mask {
  /// Common to all steps.
  Expr predicate = ir::make_bool(true);
  /// If defined, only steps below it do.
  Expr count;
  /// If not empty, a further condition for each step.
  std::vector<Expr> each;

  bool varies() const { return count.defined() || !each.empty(); }
  /// Leaves `predicate` out.
  Expr at(int step) const;
  /// The same for each lane of a value that has as many for each of `steps` steps.
  Expr lanes(int lanes, int steps) const;
};

/// An element of a buffer that a step wants, and what must hold for it to be touched.
struct Element {
  Expr slot;
  /// Outside these, the step's value does not matter.
  std::vector<Bound> guards;
  /// Outside these, a load must give zero.
  std::vector<Bound> checks;
};

/// One access, which serves `steps` steps from `first`.
struct Piece {
  ir::Address address;
  int first;
  int steps;
};

/// The steps of one loop, taken at once. With no loop there is a single step.
class Lanes {
 public:
  /// Stands for every step: the loop's variable is left in place.
  static constexpr int kAny = -1;

  Lanes(const Loop* loop, arith::Analyzer& analyzer);

  int count() const { return count_; }
  const Expr& var() const { return var_; }
  bool varies(const Expr& expr) const;
  Expr at(const Expr& expr, int step) const;
  std::vector<Bound> at(std::vector<Bound> bounds, int step) const;
  Mask mask(const std::vector<Bound>& bounds) const;

  /// The accesses to elements of `width` scalars each: one for all steps if they are neighbours,
  /// else one for each. A load whose steps all want one element gets a single piece of one step.
  /// `element` is asked for `kAny` only if `is_regular`.
  std::vector<Piece> accesses(const ir::Buffer& buffer, int width, bool is_load, bool is_regular,
                              const std::function<Element(int step)>& element) const;

 private:
  bool steps_by_one(const Expr& index) const;
  std::optional<Piece> single_access(const ir::Buffer& buffer, int width, bool is_load,
                                     const Element& element) const;

  Expr var_;
  int count_ = 1;
  arith::Analyzer& analyzer_;
};

}  // namespace lanewise::tile
