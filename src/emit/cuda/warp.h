// Only a shuffle shows ptxas that the threads of a warp agree on a number. Knowing that, it keeps
// a role's slots and descriptors in the uniform registers from which instructions take them, and
// does not move each there between two products. That is worth 3% on wide tiles and 25% on narrow.
#pragma once

#include <optional>
#include <string>

#include "emit/names.h"
#include "emit/text.h"
#include "ir/program.h"

namespace lanewise::emit {

/// The variable that numbers a kernel's warps.
class Warp {
 public:
  Warp(const ir::Kernel& kernel, Names& names);

  bool is_wanted() const { return !name_.empty(); }
  std::string definition() const;
  /// A shift or a comparison of the thread's number that the warp's decides, in terms of that.
  std::optional<Text> spell(const Expr& expr) const;

 private:
  Expr thread_;
  std::string name_;
};

}  // namespace lanewise::emit
