#include "tile/variants.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "define/extent.h"
#include "define/operand.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"
#include "schedule/loops.h"
#include "schedule/shape.h"
#include "schedule/widths.h"

namespace lanewise::tile {
namespace {

using schedule::Stage;

constexpr std::int64_t kLargestExtent = std::numeric_limits<std::int32_t>::max();
/// The rest of the 32-bit range is room for loops that run past the end of a tensor.
constexpr std::int64_t kMostNarrowElements = kLargestExtent + 1 - (1 << 24);
constexpr std::int64_t kLargestMultiple = 32;

class Planner {
 public:
  Planner(const schedule::State& state, const runtime::Capabilities& target) : target_(target) {
    for (const Stage& stage : state.stages()) {
      add_stage(stage);
      if (!stage.site || state.is_output(stage.tensor)) add_tensor(ir::storage_of(stage.tensor));
      for (const Tensor& input : inputs_of(stage)) {
        if (state.find(input) == nullptr) add_tensor(input);
      }
    }
    // A reshape counts the elements of its source, even if that is never stored.
    for (const Tensor& tensor : ir::in_dependency_order(state.outputs)) {
      const auto* compute = std::get_if<ir::Compute>(&tensor->definition);
      const auto is_position = [](const Expr& node) { return ir::is_index(node->type); };
      if (compute != nullptr && ir::contains(compute->body, is_position)) {
        add_count(product_of(tensor->shape), tensor->name);
      }
    }
  }

  std::vector<VariantPlan> plans() {
    const bool has_wide = target_.has(runtime::Feature::WideOffsets);
    VariantPlan fast = plan(true);
    VariantPlan general = plan(false);
    general.wide_indices = has_wide && !narrow_.empty();
    fast.wide_indices = is_always_wide_;
    if (!is_always_wide_) std::ranges::copy(narrow_, std::back_inserter(fast.conditions));
    if (!has_wide) std::ranges::copy(narrow_, std::back_inserter(general.conditions));
    if (fast.conditions.size() == general.conditions.size()) return {std::move(general)};
    return {std::move(fast), std::move(general)};
  }

 private:
  static Expr product_of(const std::vector<Expr>& extents) {
    Expr product = ir::make_index(1);
    for (const Expr& extent : extents) product = product * define::host_index(extent);
    return product;
  }

  void add_symbols(const Expr& expr) {
    if (!expr.defined() || !visited_.insert(expr).second) return;
    if (define::has_role(expr, ir::Role::Extent) || define::has_role(expr, ir::Role::Scalar)) {
      symbols_.push_back(expr);
    } else if (expr->op == ir::Op::Var) {
      add_symbols(expr->variable->start);
      add_symbols(expr->variable->extent);
    } else if (expr->tensor.defined()) {
      for (const Expr& extent : expr->tensor->shape) add_symbols(extent);
    }
    for (const Expr& operand : expr->operands) add_symbols(operand);
  }

  void add_lanes(std::int64_t lanes) {
    multiple_ = std::lcm(multiple_, std::gcd(lanes, kLargestMultiple));
  }

  void add_extern(const ir::Extern& output) {
    const ir::Kernel& kernel = output.source->kernel;
    for (const Tensor& sibling : output.siblings) add_tensor(sibling);
    for (const Expr& blocks : kernel.grid) add_symbols(blocks);
    ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
      ir::for_each_operand(stmt, [&](const Expr& operand) { add_symbols(operand); });
      if (const auto* load = std::get_if<ir::Load>(&stmt)) add_lanes(load->var->type.lanes());
      if (const auto* store = std::get_if<ir::Store>(&stmt)) add_lanes(store->value->type.lanes());
    });
  }

  /// The host computes a bound exactly, and a kernel in 32 bits, from scalars that it has clamped.
  /// A minimum or maximum comes out the same; for any other step, a call checks that it does.
  void add_scalar_bound(const Expr& bound) {
    const auto is_scalar = [](const Expr& node) {
      return define::has_role(node, ir::Role::Scalar);
    };
    const auto must_fit = [&](const Expr& part) {
      if (part->type.is_bool() || !ir::contains(part, is_scalar)) return;
      const Expr value = define::host_index(part);
      require((-kLargestExtent - 1 <= value) & (value <= kLargestExtent),
              fmt::format("{}, in a reduction's bound, fits int32", ir::print_briefly(part)));
    };
    if (!bound.defined()) return;
    ir::visit(bound, [&](const Expr& step) {
      const ir::Op op = step->op;
      if (op == ir::Op::Var || op == ir::Op::Min || op == ir::Op::Max || op == ir::Op::Where ||
          (op == ir::Op::Cast && step->type.bits() > 32)) {
        return;
      }
      std::ranges::for_each(step->operands, must_fit);
      must_fit(step);
    });
  }

  void add_stage(const Stage& stage) {
    if (stage.is_extern()) add_extern(std::get<ir::Extern>(stage.tensor->definition));
    for_each_expression(stage, [&](const Expr& expr) { add_symbols(expr); });
    for (const Expr& axis : schedule::all_axes(stage)) {
      add_symbols(axis);
      add_scalar_bound(axis->variable->start);
      add_scalar_bound(axis->variable->extent);
      const Expr extent = schedule::extent_of(axis);
      require((0 <= extent) & (extent <= kLargestExtent),
              fmt::format("the extent {} in {} is from 0 to 2^31 - 1",
                          ir::print_briefly(axis->variable->extent), stage.name()));
    }
    if (stage.reducer) {
      std::vector<Expr> extents;
      for (const Expr& axis : stage.reducer->axes) extents.push_back(axis->variable->extent);
      add_count(product_of(extents), fmt::format("the reduction of {}", stage.name()));
      if (!extents.empty()) rows_.push_back(extents.back());
      for (const schedule::Bound& bound : stage.reducer->within) add_symbols(bound.holds());
    }
    for (const auto& relation : stage.relations) {
      const auto* split = std::get_if<schedule::Split>(&relation);
      if (split != nullptr && schedule::is_lanes(stage.loops[split->inner].mark))
        add_lanes(split->factor);
    }
    if (stage.space) add_lanes(schedule::access_lanes(stage.tensor->type));
    add_padded_loops(stage);
  }

  /// The fixed part of an uneven split may be far longer than what was split. Fusing multiplies
  /// that, so no tensor's size bounds the steps of the fused loop.
  void add_padded_loops(const Stage& stage) {
    std::vector<Expr> axes = schedule::axis_extents(stage);
    // A placed stage covers a region, which is small and not yet known.
    if (stage.site) std::fill_n(axes.begin(), stage.axes.size(), ir::make_index(1));
    const std::vector<Expr> extents = loop_extents(stage, axes, analyzer_);
    std::vector<bool> is_padded(extents.size());
    for (const auto& relation : stage.relations) {
      if (const auto* split = std::get_if<schedule::Split>(&relation)) {
        is_padded[split->outer] = is_padded[split->inner] = is_padded[split->whole];
        if (!analyzer_.proves(extents[split->whole] % split->factor == 0)) {
          is_padded[split->by_parts ? split->outer : split->inner] = true;
        }
        continue;
      }
      const auto [outer, inner, whole] = std::get<schedule::Fuse>(relation);
      is_padded[whole] = is_padded[outer] || is_padded[inner];
      if (is_padded[whole]) add_count(extents[whole], "the loop " + name_of(stage, whole));
    }
  }

  void add_tensor(const Tensor& tensor) {
    if (!tensors_.emplace(tensor, true).second) return;
    for (const Expr& extent : tensor->shape) add_symbols(extent);
    if (!tensor->shape.empty()) rows_.push_back(tensor->shape.back());
    const Expr count = product_of(tensor->shape) * tensor->type.lanes();
    const std::int64_t bytes = target_.limits.buffer_bytes;
    if (bytes < std::int64_t{1} << 48) {
      require(count <= bytes * 8 / tensor->type.bits(),
              fmt::format("{} fits the target's limit of {} bytes for one buffer", tensor->name,
                          bytes));
    }
    add_count(count, tensor->name);
  }

  void add_count(const Expr& count, const std::string& name) {
    const Expr holds = analyzer_.simplify(count <= kMostNarrowElements);
    if (ir::is_int(holds, 1) || !conditions_.insert(holds).second) return;
    const std::string text = fmt::format("{} has at most {} elements, the limit of 32-bit offsets",
                                         name, kMostNarrowElements);
    if (ir::is_int(holds, 0) && !target_.has(runtime::Feature::WideOffsets)) refuse(text);
    is_always_wide_ = is_always_wide_ || ir::is_int(holds, 0);
    narrow_.push_back({holds, text});
  }

  void require(const Expr& condition, const std::string& text) {
    const Expr holds = analyzer_.simplify(condition);
    if (ir::is_int(holds, 0)) refuse(text);
    if (!ir::is_int(holds, 1) && conditions_.insert(holds).second) common_.push_back({holds, text});
  }

  [[noreturn]] static void refuse(const std::string& text) {
    throw TargetError(fmt::format("A kernel can be built only if {}. Split the work.", text));
  }

  VariantPlan plan(bool aligned) const {
    VariantPlan plan = {common_, {}};
    for (const Expr& symbol : symbols_) {
      if (define::has_role(symbol, ir::Role::Scalar)) {
        plan.bindings.add_scalar(symbol);
        continue;
      }
      const std::int64_t declared = symbol->variable->multiple_of;
      const bool is_row =
          std::ranges::any_of(rows_, [&](const Expr& e) { return ir::uses(e, symbol); });
      const std::int64_t multiple = aligned && is_row ? std::lcm(declared, multiple_) : declared;
      if (multiple == declared || multiple > kLargestExtent) {
        plan.bindings.add_extent(symbol, declared, 0);
        continue;
      }
      plan.bindings.add_extent(symbol, multiple, 1);
      plan.conditions.push_back(
          {(symbol % multiple == 0) & (0 < symbol),
           fmt::format("{} is a positive multiple of {}", symbol->variable->name, multiple)});
    }
    return plan;
  }

  const runtime::Capabilities& target_;
  arith::Analyzer analyzer_;
  ir::ExprSet visited_;
  schedule::TensorMap<bool> tensors_;
  std::vector<Expr> symbols_;
  /// The extents along which vectors run, and what they must be multiples of to keep them aligned.
  std::vector<Expr> rows_;
  std::int64_t multiple_ = 1;
  ir::ExprSet conditions_;
  std::vector<ir::Condition> common_;
  /// What 32-bit offsets need.
  std::vector<ir::Condition> narrow_;
  bool is_always_wide_ = false;
};

}  // namespace

std::vector<VariantPlan> plan_variants(const schedule::State& state,
                                       const runtime::Capabilities& target) {
  return Planner(state, target).plans();
}

}  // namespace lanewise::tile
