#include "legalize/storage_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "ir/instruction.h"
#include "ir/rewrite.h"
#include "ir/sizes.h"

namespace lanewise::legalize {
namespace {

using runtime::Feature;

/// What a loop whose extent is not a constant is taken to run for.
constexpr double kAssumedTrips = 16;

struct Use {
  const ir::Stmt* stmt;
  /// How often a thread is expected to run it.
  double trips;
  int lanes;
  Access access;

  const ir::Store* store() const { return std::get_if<ir::Store>(stmt); }
  bool is_atomic() const { return std::holds_alternative<ir::Atomic>(*stmt); }
};
using Uses = std::vector<Use>;

void collect(const ir::Block& block, double trips,
             std::unordered_map<const ir::BufferNode*, Uses>& uses) {
  for (const ir::Stmt& stmt : block) {
    const auto add = [&](const ir::Address& address, const Expr& value) {
      uses[address.buffer.get()].push_back({&stmt, trips, value.dtype().lanes(), {}});
    };
    std::visit(ir::Overloaded{
                   [&](const ir::Load& load) { add(load.from, load.var); },
                   [&](const ir::Store& store) { add(store.to, store.value); },
                   [&](const ir::Atomic& atomic) { add(atomic.at, atomic.value); },
                   [&](const ir::For& loop) {
                     const auto extent = ir::as_int(loop.extent);
                     const double each = extent ? static_cast<double>(*extent) : kAssumedTrips;
                     collect(loop.body, trips * each, uses);
                   },
                   [&](const ir::If& branch) {
                     collect(branch.then, trips, uses);
                     collect(branch.otherwise, trips, uses);
                   },
                   [](const auto&) {},
               },
               stmt);
  }
}

/// The largest unit that divides every place and pitch at which a matrix instruction reaches the
/// buffer, or 0 if none does.
int matrix_unit(const ir::Kernel& kernel, const ir::Buffer& buffer) {
  int bytes = 0;
  ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
    const auto* issue = std::get_if<ir::Issue>(&stmt);
    if (issue == nullptr || !issue->instruction->matrix) return;
    const ir::MatrixShape& shape = *issue->instruction->matrix;
    for (const ir::Place& place : issue->places) {
      if (place.buffer != buffer) continue;
      bytes = std::gcd(bytes, place.unit);
      for (const auto& rows : {shape.a.shared, shape.b.shared}) {
        if (rows) bytes = std::gcd(bytes, rows->pitch);
      }
    }
  });
  return 8 * bytes;
}

/// The largest unit that is sure to divide the length of a global buffer.
int global_padding(const ir::BufferNode& buffer, const runtime::Capabilities& target,
                   arith::Analyzer& analyzer) {
  std::int64_t bits = std::int64_t{8} * target.padding_bytes;
  if (bits < kWidestUnit && buffer.length.defined()) {
    bits = std::max(bits, analyzer.alignment(buffer.length, kWidestUnit) * buffer.type.bits());
  }
  return static_cast<int>(std::clamp<std::int64_t>(bits, buffer.type.bits(), kWidestUnit));
}

/// Whether every store fills its units of this size, or may rewrite them.
bool stores_without_atomics(const BufferPlan& plan, const Uses& uses, int unit) {
  return std::ranges::all_of(uses, [&](const Use& use) {
    return use.store() == nullptr || use.access.granule >= unit ||
           plan.may_rewrite(*use.store(), unit);
  });
}

bool allows_wide_unit(const BufferPlan& plan, const Uses& uses, int unit) {
  const auto allows = [&](const Use& use) {
    if (use.is_atomic()) return false;
    if (use.store() != nullptr) return use.access.modulus >= unit;
    return unit <= plan.padded || use.access.granule >= unit;
  };
  return std::ranges::all_of(uses, allows) && stores_without_atomics(plan, uses, unit);
}

/// A rough time for all the accesses: an instruction costs as much as moving three words.
double cost_of_unit(const Uses& uses, int unit, arith::Analyzer& analyzer) {
  const int words = unit / kWordBits;
  double total = 0;
  for (const Use& use : uses) {
    const Cover touched = cover(use.access, {unit}, 0, analyzer);
    int cost = touched.skew.defined() ? (words - 1) * words_in(use.access.bits()) : 0;
    for (const Piece& piece : touched.pieces) {
      cost += (3 + words) * (use.store() != nullptr && !piece.whole ? 2 : 1);
    }
    total += use.trips * cost;
  }
  return total;
}

/// The one unit of a buffer that has no views. Matrices take the widest that they can: a driver
/// may go by the declared type for the width of its own accesses.
int single_unit(const BufferPlan& plan, const Uses& uses, int for_matrices,
                arith::Analyzer& analyzer) {
  int best = kWordBits;
  for (const int unit : {kWidestUnit / 2, kWidestUnit}) {
    if (!allows_wide_unit(plan, uses, unit)) continue;
    if (for_matrices != 0
            ? unit <= for_matrices
            : cost_of_unit(uses, unit, analyzer) < cost_of_unit(uses, best, analyzer)) {
      best = unit;
    }
  }
  return best;
}

void choose_viewed_units(BufferPlan& plan, const Uses& uses, const runtime::Capabilities& target) {
  if (target.has(Feature::Storage8) || plan.padded < 16) plan.load_units.push_back(8);
  if (target.has(Feature::Storage16) || plan.padded == 16) plan.load_units.push_back(16);
  const std::vector<int> words = {kWordBits, kWidestUnit / 2, kWidestUnit};
  plan.load_units.insert(plan.load_units.end(), words.begin(), words.end());
  // A narrow store would race with another thread's atomic on the word around it.
  const bool narrow = stores_without_atomics(plan, uses, plan.load_units.front());
  plan.store_units = narrow ? plan.load_units : words;
}

int quiet_unit(const BufferPlan& plan, const Uses& uses) {
  int quiet = kWidestUnit;
  for (const Use& use : uses) {
    if (use.is_atomic()) quiet = std::min(quiet, kWordBits);
    if (use.store() != nullptr) {
      quiet = std::min(quiet, std::max(use.access.granule, plan.owned_by(*use.store())));
    }
  }
  return quiet;
}

std::int64_t units_in(const BufferPlan& plan, int unit) {
  return std::max<std::int64_t>(ir::parts_of(plan.logical->size * plan.element_bits, unit), 1);
}

ir::Buffer declare(const BufferPlan& plan, int unit) {
  ir::BufferNode node = *plan.logical;
  const bool global = node.space == ir::Space::Global;
  const bool natural = !global && node.type.bits() == kWordBits;
  node.type = (natural ? node.type : ir::uint32()).with_lanes(unit / kWordBits);
  if (!global) node.size = units_in(plan, unit);
  node.legal = true;
  return std::make_shared<const ir::BufferNode>(std::move(node));
}

BufferPlan plan_buffer(const ir::Kernel& kernel, const ir::Buffer& buffer, Uses& uses,
                       const runtime::Capabilities& target, arith::Analyzer& analyzer) {
  const bool global = buffer->space == ir::Space::Global;
  const bool local = buffer->space == ir::Space::Local;
  BufferPlan plan;
  plan.logical = buffer;
  plan.element_bits = buffer->type.bits();
  if (local && std::ranges::all_of(uses, [](const Use& use) { return use.lanes == 1; })) {
    plan.element_bits = std::max(plan.element_bits, kWordBits);
  }
  for (Use& use : uses) {
    use.access = describe(*ir::address_of(*use.stmt), plan.element_bits, use.lanes, analyzer);
  }
  plan.padded = global ? global_padding(*buffer, target, analyzer) : kWidestUnit;
  plan.quiet = quiet_unit(plan, uses);
  plan.always_readable = global && target.padding_bytes * 8 >= kWidestUnit &&
                         std::ranges::all_of(uses, [](const Use& use) {
                           return std::holds_alternative<ir::Load>(*use.stmt);
                         });

  int unit = kWordBits;
  // Memory that may end within a word needs narrow units, whatever is switched off.
  const bool has_views = target.has(global ? Feature::GlobalViews : Feature::SharedViews);
  if (!local && (has_views || plan.padded < kWordBits)) {
    if (!global) {
      const std::int64_t bits = (units_in(plan, kWordBits) * kWordBits) | kWidestUnit;
      plan.padded = static_cast<int>(bits & -bits);
    }
    choose_viewed_units(plan, uses, target);
  } else {
    if (!local) unit = single_unit(plan, uses, matrix_unit(kernel, buffer), analyzer);
    plan.load_units = plan.store_units = {unit};
  }
  plan.legal = declare(plan, unit);
  return plan;
}

std::string widths(std::string_view what, const std::set<int>& units) {
  std::vector<int> bytes;
  for (auto unit = units.rbegin(); unit != units.rend(); ++unit) bytes.push_back(*unit / 8);
  return fmt::format("{} of {} byte{}", what, fmt::join(bytes, ", "), bytes[0] == 1 ? "" : "s");
}

}  // namespace

DType BufferPlan::type_of(int unit) const {
  return unit < kWordBits ? ir::integer(unit, false) : word().with_lanes(unit / kWordBits);
}

int BufferPlan::owned_by(const ir::Store& store) const {
  if (logical->space == ir::Space::Local || store.owned >= kWidestUnit) return kWidestUnit;
  return std::min(static_cast<int>(store.owned) * element_bits, kWidestUnit);
}

bool BufferPlan::may_rewrite(const ir::Store& store, int unit) const {
  return unit <= std::min(owned_by(store), padded);
}

std::string BufferPlan::note() const {
  std::vector<std::string> parts;
  if (!loads.empty()) parts.push_back(widths("loads", loads));
  if (!stores.empty()) parts.push_back(widths("stores", stores));
  parts.insert(parts.end(), methods.begin(), methods.end());
  if (parts.empty() || logical->space == ir::Space::Local) return {};
  return fmt::format("{} ({}): {}", logical->name,
                     logical->space == ir::Space::Global ? "global" : "shared",
                     fmt::join(parts, "; "));
}

std::vector<BufferPlan> plan_buffers(const ir::Kernel& kernel, const runtime::Capabilities& target,
                                     arith::Analyzer& analyzer) {
  std::unordered_map<const ir::BufferNode*, Uses> uses;
  collect(kernel.body, 1, uses);
  std::vector<BufferPlan> plans;
  plans.reserve(kernel.buffers.size());
  for (const ir::Buffer& buffer : kernel.buffers) {
    plans.push_back(plan_buffer(kernel, buffer, uses[buffer.get()], target, analyzer));
  }
  return plans;
}

}  // namespace lanewise::legalize
