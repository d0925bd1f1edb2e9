#include "emit/cuda/warp.h"

#include <fmt/format.h>

#include "ir/instruction.h"
#include "ir/rewrite.h"

namespace lanewise::emit {
namespace {

using ir::Op;

constexpr int kWarpBits = 5;
constexpr int kWarp = 1 << kWarpBits;

}  // namespace

Warp::Warp(const ir::Kernel& kernel, Names& names) : thread_(kernel.thread) {
  const bool has_late_products = ir::contains(kernel.body, [](const ir::Stmt& stmt) {
    const auto* issue = std::get_if<ir::Issue>(&stmt);
    return issue != nullptr && issue->instruction->effect == ir::Effect::AwaitMultiplies;
  });
  if (has_late_products || kernel.fills_processor) name_ = names.claim("warp");
}

std::string Warp::definition() const {
  return fmt::format("const int {} = __shfl_sync(0xffffffffu, threadIdx.x / 32, 0);", name_);
}

std::optional<Text> Warp::spell(const Expr& expr) const {
  if (!is_wanted() || expr->operands.size() != 2) return std::nullopt;
  const bool is_left = ir::same(expr->operands[0], thread_);
  const std::optional<std::int64_t> other = ir::as_int(expr->operands[is_left ? 1 : 0]);
  if (!other || !(is_left || ir::same(expr->operands[1], thread_))) return std::nullopt;
  const Text warp = {name_};
  if (expr->op == Op::Shr && is_left && *other >= kWarpBits) {
    return *other == kWarpBits ? warp : infix(Op::Shr, warp, {fmt::to_string(*other - kWarpBits)});
  }
  if (expr->op != Op::Lt || (*other + (is_left ? 0 : 1)) % kWarp != 0) return std::nullopt;
  const Text bound = {fmt::to_string(*other >> kWarpBits)};
  return is_left ? infix(Op::Lt, warp, bound) : infix(Op::Lt, bound, warp);
}

}  // namespace lanewise::emit
