// The legal statements for one logical load or store.
#pragma once

#include <vector>

#include "arith/analyzer.h"
#include "ir/program.h"
#include "legalize/storage_plan.h"

namespace lanewise::legalize {

/// Loads that do not depend on each other. They are all issued before any result is touched, so
/// that they are in flight together.
struct LoadGroup {
  ir::Block prepare;
  ir::Block issue;
  ir::Block finish;
  /// The local buffers that carry values out of branches.
  std::vector<ir::Buffer> temporaries;
};

void lower_load(const ir::Load& load, BufferPlan& plan, arith::Analyzer& analyzer,
                LoadGroup& group);
void lower_store(const ir::Store& store, BufferPlan& plan, arith::Analyzer& analyzer,
                 ir::Block& out);

/// A legal address.
inline ir::Address unit_at(const ir::Buffer& buffer, const Expr& index) {
  return {buffer, index, {}, {}};
}

}  // namespace lanewise::legalize
