// The order in memory of a plane of repacked weights, as a matrix unit's threads want it.
//
// A plane is cut into units of 16 rows. Within a unit, what one thread needs lies together, up to
// an access of 16 bytes; neighbouring threads' accesses are neighbours; and two halves that share a
// register lie 16 bits apart, so that one mask takes both. The units of one step come together, so
// that all blocks read one stretch of memory at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "layout/fragment.h"

namespace lanewise::schedule {

struct Plane {
  Tensor tensor;
  /// The terms that share an element.
  std::int64_t run;
};

/// Set if the read is `plane[row, k // run]`, with a run that is a power of two.
std::optional<Plane> as_plane(const Expr& read, const Expr& row, const Expr& k);

struct Arrangement {
  /// Of shape (rows, columns), both constant.
  Tensor plane;
  /// What a call passes in its place, of shape (units across, lines down, elements of a line).
  /// A unit is one or more lines.
  /// Elements past the plane's edges repeat the last row or column.
  Tensor stored;
  /// Where in its unit each of these elements belongs.
  layout::Digits order;

  /// The index in `stored` of the plane's element.
  std::vector<Expr> index_of(const Expr& row, const Expr& column) const;
  /// What `stored` must hold, if the plane is to hold the stage `contents`.
  Tensor arranged(const Tensor& contents) const;
  /// The same for equal orders, and for no others.
  std::string describe() const;
};

/// Adds an arrangement of the plane, unless it has one. `fragment` says which terms each thread
/// loads at a time, and `pairs` whether it decodes them two to a register.
void arrange(std::vector<Arrangement>& arrangements, const Plane& plane,
             const ir::Fragment& fragment, bool pairs);

/// `expr`, reading what is stored for each of those planes.
Expr read_arranged(const Expr& expr, const std::vector<Arrangement>& arrangements);

}  // namespace lanewise::schedule
