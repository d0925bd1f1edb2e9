#include "compile/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ir/print.h"

namespace lanewise::compile {
namespace {

std::string counted(std::int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string describe(const ir::Kernel& kernel, const runtime::Launch& launch) {
  std::vector<std::string> grid;
  grid.reserve(kernel.grid.size());
  for (const Expr& extent : kernel.grid) grid.push_back(ir::print(extent));
  std::string text =
      fmt::format("  launch {}: grid ({}), {} in a block\n", launch.entry, fmt::join(grid, ", "),
                  counted(kernel.threads, "thread", "threads"));
  const auto line = [&](const std::string& content) { text += fmt::format("    {}\n", content); };
  if (kernel.cluster > 1)
    line(fmt::format("a cluster of {} blocks at each point of the grid", kernel.cluster));
  line(fmt::format("shared memory: {} bytes", launch.shared_bytes));
  for (const std::string& note : kernel.notes) line(note);
  return text;
}

std::string heading(const ir::Variant& variant, bool is_first) {
  const std::string launches =
      counted(static_cast<std::int64_t>(variant.kernels.size()), "launch", "launches");
  std::vector<std::string> conditions;
  conditions.reserve(variant.conditions.size());
  for (const ir::Condition& condition : variant.conditions) conditions.push_back(condition.text);
  if (conditions.empty()) return fmt::format("{}{}\n", is_first ? "" : "otherwise: ", launches);
  return fmt::format("{}if {}: {}\n", is_first ? "" : "else ", fmt::join(conditions, " and "),
                     launches);
}

}  // namespace

std::string report(const ir::Program& legal, const runtime::Plan& plan) {
  std::string text;
  for (const runtime::Slot& workspace : plan.workspaces) {
    text += fmt::format("workspace {}: {}\n", workspace.name, workspace.dtype);
  }
  for (std::size_t v = 0; v < legal.variants.size(); ++v) {
    const ir::Variant& variant = legal.variants[v];
    text += heading(variant, v == 0);
    for (std::size_t k = 0; k < variant.kernels.size(); ++k) {
      text += describe(variant.kernels[k], plan.variants[v].launches[k]);
    }
  }
  return text;
}

}  // namespace lanewise::compile
