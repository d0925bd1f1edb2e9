#include "ir/instruction.h"

#include <algorithm>

#include "ir/rewrite.h"

namespace lanewise::ir {

bool has_issues(const Kernel& kernel) {
  return contains(kernel.body,
                  [](const Stmt& stmt) { return std::holds_alternative<Issue>(stmt); });
}

TensorMap tensor_map_of(const Issue& fetch) {
  return {fetch.places[1].buffer, fetch.instruction->box, fetch.places[0].buffer->swizzle_bytes};
}

std::vector<TensorMap> tensor_maps(const Kernel& kernel) {
  std::vector<TensorMap> maps;
  visit(kernel.body, [&](const Stmt& stmt) {
    const auto* issue = std::get_if<Issue>(&stmt);
    if (issue == nullptr || issue->instruction->effect != Effect::Fetch) return;
    if (const TensorMap map = tensor_map_of(*issue); std::ranges::count(maps, map) == 0) {
      maps.push_back(map);
    }
  });
  return maps;
}

}  // namespace lanewise::ir
