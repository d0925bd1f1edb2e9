#include "compile/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <functional>
#include <set>

#include "compile/accesses.h"
#include "ir/print.h"
#include "ir/rewrite.h"

namespace lanewise::compile {
namespace {

/// In the order of `ir::Space`.
constexpr std::array kSpaces = {"global", "shared", "local"};

std::string counted(std::int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

/// Such as "loads of 16 and 4 bytes".
std::string describe(std::string_view kind, const Widths& widths) {
  return fmt::format("{} of {} byte{}", kind, fmt::join(widths, " and "),
                     *widths.begin() == 1 ? "" : "s");
}

std::string describe(const ir::Buffer& buffer, const ir::Block& body) {
  const Accesses accesses = accesses_of(body, buffer);
  std::vector<std::string> parts;
  if (!accesses.loads.empty()) parts.push_back(describe("loads", accesses.loads));
  if (!accesses.stores.empty()) parts.push_back(describe("stores", accesses.stores));
  if (!accesses.atomics.empty()) parts.push_back(describe("atomics", accesses.atomics));
  if (parts.empty()) parts.emplace_back("not accessed");
  return fmt::format("{} ({}): {}", buffer->name, kSpaces.at(static_cast<int>(buffer->space)),
                     fmt::join(parts, ", "));
}

std::set<std::string> instructions_of(const ir::Block& body) {
  std::set<std::string> names;
  ir::ExprSet seen;
  const std::function<void(const Expr&)> search = [&](const Expr& expr) {
    if (!seen.insert(expr).second) return;
    for (const Expr& operand : expr->operands) search(operand);
    if (expr->op != ir::Op::Call) return;
    if (expr->function->spelling) {
      names.insert(expr->function->name);
    } else {
      search(expr->function->body);
    }
  };
  ir::visit(body, [&](const ir::Stmt& stmt) {
    ir::for_each_operand(stmt, search);
    if (std::holds_alternative<ir::Shuffle>(stmt)) names.insert("subgroup shuffle");
    if (std::holds_alternative<ir::Barrier>(stmt)) names.insert("barrier");
  });
  return names;
}

std::string describe(const ir::Kernel& kernel, const runtime::Launch& launch) {
  std::vector<std::string> grid;
  for (const Expr& extent : kernel.grid) grid.push_back(ir::print(extent));
  std::string text =
      fmt::format("  launch {}: grid ({}), {} in a block\n", launch.entry, fmt::join(grid, ", "),
                  counted(kernel.threads, "thread", "threads"));
  const auto line = [&](const std::string& content) { text += fmt::format("    {}\n", content); };
  line(fmt::format("shared memory: {} bytes", launch.shared_bytes));
  for (const ir::Buffer& buffer : kernel.buffers) {
    if (buffer->space != ir::Space::Local) line(describe(buffer, kernel.body));
  }
  if (const std::set<std::string> names = instructions_of(kernel.body); !names.empty()) {
    line(fmt::format("instructions: {}", fmt::join(names, ", ")));
  }
  for (const std::string& note : kernel.notes) line(note);
  return text;
}

std::string heading(const ir::Variant& variant, bool is_first) {
  const std::string launches =
      counted(static_cast<std::int64_t>(variant.kernels.size()), "launch", "launches");
  std::vector<std::string> conditions;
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
