#include "emit/cuda/outlining.h"

#include <algorithm>
#include <array>
#include <map>

#include "emit/placement.h"
#include "ir/instruction.h"
#include "ir/rewrite.h"

namespace lanewise::emit {
namespace {

using ir::Op;

constexpr int kMostCopies = 8;
/// A call costs about a tenth of this many operations.
constexpr int kLongHelper = 80;
/// CUDA's library spells these out at length.
constexpr std::array kLongOps = {Op::Sin, Op::Cos, Op::Exp, Op::Log, Op::Tanh, Op::Erf};

int length_of(const ir::Function& function) {
  if (function.spelling) return 1;
  int length = 0;
  ir::visit(function.body, [&](const Expr& node) {
    if (node->op == Op::Call) {
      length += length_of(*node->function);
    } else if (!node->operands.empty()) {
      length += std::ranges::count(kLongOps, node->op) > 0 ? kLongHelper : 1;
    }
  });
  return length;
}

}  // namespace

std::set<std::string> outlined_helpers(const std::vector<ir::Kernel>& kernels) {
  std::set<std::string> names;
  for (const ir::Kernel& kernel : kernels) {
    // One call anywhere in a kernel makes ptxas wait for each of its background products in turn.
    if (ir::has_issues(kernel)) return {};

    std::map<std::string, int> uses;
    const Placement placement(kernel.body);
    for (const auto& function : placement.callees()) {
      if (++uses[function->name] == kMostCopies + 1 && length_of(*function) >= kLongHelper) {
        names.insert(function->name);
      }
    }
  }
  return names;
}

}  // namespace lanewise::emit
