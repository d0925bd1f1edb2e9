#pragma once

#include <functional>
#include <set>

#include "ir/program.h"

namespace lanewise::compile {

/// In bytes, the widest first.
using Widths = std::set<int, std::greater<>>;

struct Accesses {
  Widths loads;
  Widths stores;
  Widths atomics;
};

/// How a legal block touches a buffer.
Accesses accesses_of(const ir::Block& block, const ir::Buffer& buffer);

}  // namespace lanewise::compile
