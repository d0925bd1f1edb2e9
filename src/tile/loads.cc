// Needs a simplified kernel, in which equal addresses are equal expressions.
//
//   a = X[i]; Y[i] = f(a)                   becomes     a = X[i]; b = X[i + 256]
//   b = X[i + 256]; c = X[i]; ...                       Y[i] = f(a); ...
#include "tile/loads.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/rewrite.h"

namespace lanewise::tile {
namespace {

/// What a thread loads ahead of its use; more would not fit its registers.
constexpr int kMostBitsInFlight = 64 * 32;

/// Whether later loads may start before it.
bool is_brief(const ir::Stmt& stmt) {
  const auto* branch = std::get_if<ir::If>(&stmt);
  if (branch == nullptr) return std::holds_alternative<ir::Barrier>(stmt);
  const auto is_access = [](const ir::Stmt& inner) { return ir::address_of(inner) != nullptr; };
  return branch->otherwise.empty() && std::ranges::all_of(branch->then, is_access);
}

class Gatherer {
 public:
  explicit Gatherer(const ir::Block& body) {
    ir::visit(body, [&](const ir::Stmt& stmt) {
      if (const ir::Address* to = ir::written_by(stmt)) written_.insert(to->buffer.get());
    });
  }

  void run(ir::Block& block) {
    ir::Block out;
    Run run;
    for (ir::Stmt& stmt : block) {
      ir::for_each_operand(stmt, [&](Expr& operand) { operand = renamed(operand); });
      if (auto* load = std::get_if<ir::Load>(&stmt)) {
        add_load(std::move(*load), run, out);
      } else if (const ir::Address* address = ir::address_of(stmt)) {
        run.known.erase(address->buffer.get());
        run.rest.push_back(std::move(stmt));
      } else if (std::holds_alternative<ir::Check>(stmt)) {
        run.rest.push_back(std::move(stmt));
      } else {
        const bool is_passed = is_brief(stmt);
        if (!is_passed) flush(run, out);
        run.known.clear();
        run.has_barrier = run.has_barrier || std::holds_alternative<ir::Barrier>(stmt);
        ir::for_each_block(stmt, [&](ir::Block& inner) { this->run(inner); });
        (is_passed ? run.rest : out).push_back(std::move(stmt));
      }
    }
    flush(run, out);
    block = std::move(out);
  }

  bool has_passed_barrier() const { return has_passed_barrier_; }

 private:
  using Key = std::tuple<const ir::Node*, const ir::Node*, const ir::Node*, int>;

  struct Run {
    /// What stays behind the loads that moved up, and values that need what it names.
    ir::Block rest;
    ir::ExprSet late;
    int bits_in_flight = 0;
    bool has_barrier = false;
    std::unordered_map<const ir::BufferNode*, std::map<Key, Expr>> known;
  };

  static void flush(Run& run, ir::Block& out) {
    std::ranges::move(std::exchange(run.rest, {}), std::back_inserter(out));
    run.late.clear();
    run.bits_in_flight = 0;
    run.has_barrier = false;
  }

  void add_load(ir::Load load, Run& run, ir::Block& out) {
    const ir::Address& from = load.from;
    const Key key = {from.index.get(), from.predicate.get(), from.count.get(),
                     load.var->type.lanes()};
    const auto [earlier, is_new] = run.known[from.buffer.get()].emplace(key, load.var);
    if (!is_new) {
      renames_[load.var] = earlier->second;
      return;
    }
    bool moves = from.buffer->space == ir::Space::Global && !written_.contains(from.buffer.get());
    for (const Expr& operand : {from.index, from.predicate, from.count}) {
      if (!operand.defined() || !ir::uses_any(operand, run.late, early_)) continue;
      run.late.insert(operand);
      moves = false;
    }
    if (!moves) {
      run.late.insert(load.var);
      run.rest.emplace_back(std::move(load));
      return;
    }
    const int bits = std::max(load.var->type.total_bits(), 32);
    if (run.bits_in_flight + bits > kMostBitsInFlight) flush(run, out);
    run.bits_in_flight += bits;
    has_passed_barrier_ = has_passed_barrier_ || run.has_barrier;
    out.emplace_back(std::move(load));
  }

  /// A variable is renamed before its first use, so what was rewritten earlier stays right.
  Expr renamed(const Expr& expr) {
    if (const auto found = renames_.find(expr); found != renames_.end()) return found->second;
    if (expr->operands.empty()) return expr;
    std::vector<Expr> operands = expr->operands;
    for (Expr& operand : operands) operand = renamed(operand);
    const bool changed = !std::ranges::equal(operands, expr->operands, ir::same);
    return renames_[expr] = changed ? ir::remake(expr, operands) : expr;
  }

  std::unordered_set<const ir::BufferNode*> written_;
  ir::ExprMap<Expr> renames_;
  ir::ExprSet early_;
  bool has_passed_barrier_ = false;
};

}  // namespace

void gather_loads(ir::Kernel& kernel) {
  Gatherer gatherer(kernel.body);
  gatherer.run(kernel.body);
  kernel.loads_ahead = gatherer.has_passed_barrier();
}

}  // namespace lanewise::tile
