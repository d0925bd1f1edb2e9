// The value of a definition's expression at every point of its axes.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "reference/reference.h"
#include "reference/storage.h"

namespace lanewise::reference {

/// A dense array of known shape.
struct Table {
  std::string name;
  DType type;
  std::vector<std::int64_t> shape;
  Storage storage;

  std::int64_t size() const;
  /// Such as "Y[2, 0]", for the element at this row-major position.
  std::string name_element(std::int64_t position) const;
};

struct Sources {
  const Symbols& symbols;
  std::function<const Table&(const Tensor&)> table_of;
  /// Whether a read outside a tensor raises, if its value matters. Otherwise it gives zero bits.
  bool strict;
};

/// Fills `table`, which has the extents of `axes` and the type of `body`.
void tabulate(const std::vector<Expr>& axes, const Expr& body, const Sources& sources,
              Table& table);

}  // namespace lanewise::reference
