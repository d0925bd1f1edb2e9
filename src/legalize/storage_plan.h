// How each buffer is declared and what its accesses may touch, decided from all of them together.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "arith/analyzer.h"
#include "ir/program.h"
#include "legalize/storage_access.h"
#include "runtime/capabilities.h"

namespace lanewise::legalize {

/// Sizes are in bits.
struct BufferPlan {
  ir::Buffer logical;
  ir::Buffer legal;
  /// What one element takes: a whole word in a narrow local buffer that is used lane by lane.
  int element_bits = 0;
  /// Ascending.
  std::vector<int> load_units;
  std::vector<int> store_units;
  /// A unit up to this size that holds an element lies inside the allocation.
  int padded = 0;
  /// Reading all of a unit up to this size races with no store to a neighbouring element.
  int quiet = 0;
  /// Whether unit 0 can always be read, so that a guarded load needs no branch.
  bool always_readable = false;

  /// For the report.
  std::set<int> loads;
  std::set<int> stores;
  std::set<std::string> methods;

  /// The type of a word, and of a unit.
  DType word() const { return legal->type.element(); }
  DType type_of(int unit) const;
  /// The bits around each of its elements that only the storing thread touches.
  int owned_by(const ir::Store& store) const;
  /// Whether a store may read, change and write back a whole unit.
  bool may_rewrite(const ir::Store& store, int unit) const;
  /// The report's line, or nothing if there is nothing to say.
  std::string note() const;
};

/// One for each of the kernel's buffers, in order.
std::vector<BufferPlan> plan_buffers(const ir::Kernel& kernel, const runtime::Capabilities& target,
                                     arith::Analyzer& analyzer);

}  // namespace lanewise::legalize
