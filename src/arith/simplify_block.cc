// Needs a block in which each variable is named before it is used. Guarantees the same effects.
//
//   if i < n:                                     if i < n:
//     j = i * 4                         becomes     y = X[i * 4]
//     y = X[j if j < 4 * n]                         Y[i] = y
//     for k < 1: Y[i + k] = y
#include "arith/simplify_block.h"

#include <algorithm>
#include <utility>

#include "arith/analyzer.h"
#include "ir/rewrite.h"

namespace lanewise::arith {
namespace {

using ir::Op;

/// A deeper value keeps its name, so that a chain of Lets cannot pass the limit on depth.
constexpr int kDeepestSubstitution = ir::kMaxWrittenDepth / 2;

Expr less(const Expr& a, const Expr& b) {
  return ir::make(Op::Lt, {ir::make(Op::Cast, b->type, a), b});
}

class BlockSimplifier {
 public:
  void simplify(const ir::Block& block, Analyzer& analyzer, ir::Block& out) {
    for (const ir::Stmt& stmt : block) {
      std::visit([&](const auto& node) { this->simplify(node, analyzer, out); }, stmt);
    }
  }

 private:
  Expr substituted(const Expr& expr) {
    if (!expr.defined()) return expr;
    if (expr->operands.empty()) {
      const auto found = values_.find(expr);
      return found == values_.end() ? expr : found->second;
    }
    if (values_.empty()) return expr;
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    std::vector<Expr> operands;
    operands.reserve(expr->operands.size());
    for (const Expr& operand : expr->operands) operands.push_back(substituted(operand));
    return done_[expr] = ir::remake(expr, std::move(operands));
  }

  Expr simplified(const Expr& expr, Analyzer& analyzer) {
    return analyzer.simplify(substituted(expr));
  }

  /// From here on `var` stands for `value`, which may be `var` itself.
  void bind(const Expr& var, const Expr& value) {
    // Two branches may name one variable.
    if (!named_.insert(var).second) done_.clear();
    if (ir::same(var, value)) {
      values_.erase(var);
    } else {
      values_[var] = value;
    }
  }

  /// Nothing, if no lane ever takes part.
  std::optional<ir::Address> simplified(ir::Address address, int lanes, Analyzer& outer) {
    std::optional<Analyzer> inner;
    const auto analyzer = [&]() -> Analyzer& { return inner ? *inner : outer; };
    if (address.predicate.defined()) {
      address.predicate = simplified(address.predicate, outer);
      if (ir::is_int(address.predicate, 0)) return std::nullopt;
      inner = outer.assuming(address.predicate);
      if (ir::is_int(address.predicate, 1)) address.predicate = {};
    }
    if (address.count.defined()) {
      address.count = simplified(address.count, analyzer());
      const Expr any = analyzer().simplify(less(ir::make_index(0), address.count));
      if (ir::is_int(any, 0)) return std::nullopt;
      if (analyzer().proves(less(ir::make_index(lanes - 1), address.count))) address.count = {};
      inner = analyzer().assuming(any);
    }
    address.index = simplified(address.index, analyzer());
    return address;
  }

  void simplify(const ir::Let& let, Analyzer& analyzer, ir::Block& out) {
    const Expr value = simplified(let.value, analyzer);
    const bool keep = value->depth > kDeepestSubstitution;
    if (keep) out.emplace_back(ir::Let{let.var, value});
    bind(let.var, keep ? let.var : value);
  }

  void simplify(const ir::Load& load, Analyzer& analyzer, ir::Block& out) {
    const auto from = simplified(load.from, load.var->type.lanes(), analyzer);
    if (from) out.emplace_back(ir::Load{load.var, *from});
    bind(load.var, from ? load.var : ir::make_bits(load.var->type, 0));
  }

  void simplify(const ir::Store& store, Analyzer& analyzer, ir::Block& out) {
    if (const auto to = simplified(store.to, store.value->type.lanes(), analyzer)) {
      out.emplace_back(ir::Store{*to, simplified(store.value, analyzer), store.owned, store.limit});
    }
  }

  void simplify(const ir::Atomic& atomic, Analyzer& analyzer, ir::Block& out) {
    if (const auto at = simplified(atomic.at, 1, analyzer)) {
      out.emplace_back(ir::Atomic{atomic.op, *at, simplified(atomic.value, analyzer)});
    }
  }

  void simplify(const ir::For& loop, Analyzer& analyzer, ir::Block& out) {
    const Expr extent = simplified(loop.extent, analyzer);
    if (analyzer.range(extent).max <= 0) return;
    if (ir::is_int(extent, 1)) {
      bind(loop.var, ir::make_int(loop.var->type, 0));
      simplify(loop.body, analyzer, out);
      return;
    }
    // The counter carries the new extent, unless that would lose a constant bound.
    ir::Variable counter = *loop.var->variable;
    const bool keeps_bound = ir::as_int(counter.extent).has_value() &&
                             *ir::as_int(counter.extent) < analyzer.range(extent).max;
    Expr var = loop.var;
    if (!keeps_bound && !ir::same(counter.extent, extent)) {
      counter.extent = extent;
      var = ir::make_var(var->type, std::move(counter));
    }
    bind(loop.var, var);
    Analyzer inner = analyzer.assuming(less(keeps_bound ? var : ir::make_index(0), extent));
    ir::For result = {var, extent, {}};
    simplify(loop.body, inner, result.body);
    out.emplace_back(std::move(result));
  }

  void simplify(const ir::If& branch, Analyzer& analyzer, ir::Block& out) {
    ir::If result = {simplified(branch.condition, analyzer), {}, {}};
    if (const auto known = ir::as_int(result.condition)) {
      simplify(*known != 0 ? branch.then : branch.otherwise, analyzer, out);
      return;
    }
    Analyzer taken = analyzer.assuming(result.condition);
    simplify(branch.then, taken, result.then);
    if (!branch.otherwise.empty()) {
      Analyzer other = analyzer.assuming(ir::make(Op::Not, {result.condition}));
      simplify(branch.otherwise, other, result.otherwise);
    }
    out.emplace_back(std::move(result));
  }

  void simplify(const ir::Check& check, Analyzer& analyzer, ir::Block& out) {
    const Expr condition = simplified(check.condition, analyzer);
    if (!ir::is_int(condition, 1)) out.emplace_back(ir::Check{condition, check.message});
  }

  void simplify(ir::Issue issue, Analyzer& analyzer, ir::Block& out) {
    ir::for_each_operand(out.emplace_back(std::move(issue)),
                         [&](Expr& operand) { operand = simplified(operand, analyzer); });
  }

  static void simplify(const ir::Barrier& barrier, Analyzer&, ir::Block& out) {
    out.emplace_back(barrier);
  }

  /// A Shuffle or an AllReduce.
  template <typename Collective>
  void simplify(Collective collective, Analyzer& analyzer, ir::Block& out) {
    collective.value = simplified(collective.value, analyzer);
    bind(collective.var, collective.var);
    out.emplace_back(std::move(collective));
  }

  ir::ExprMap<Expr> values_;
  ir::ExprMap<Expr> done_;
  ir::ExprSet named_;
};

void mark(const Expr& expr, ir::ExprSet& used) {
  if (!used.insert(expr).second) return;
  for (const Expr& operand : expr->operands) mark(operand, used);
}

/// Drops, from the last statement to the first, those that have no effect and name nothing `used`.
void prune(ir::Block& block, ir::ExprSet& used) {
  ir::Block kept;
  for (auto stmt = block.rbegin(); stmt != block.rend(); ++stmt) {
    bool has_blocks = false;
    bool has_work = false;
    ir::for_each_block(*stmt, [&](ir::Block& inner) {
      prune(inner, used);
      has_blocks = true;
      has_work = has_work || !inner.empty();
    });
    const Expr* var = ir::named_by(*stmt);
    if (has_blocks ? !has_work : var != nullptr && !used.contains(*var)) continue;
    ir::for_each_operand(std::as_const(*stmt), [&](const Expr& operand) { mark(operand, used); });
    kept.push_back(std::move(*stmt));
  }
  std::reverse(kept.begin(), kept.end());
  block = std::move(kept);
}

}  // namespace

ir::Block simplify(const ir::Block& block) {
  Analyzer analyzer;
  ir::Block result;
  BlockSimplifier().simplify(block, analyzer, result);
  ir::ExprSet used;
  prune(result, used);
  return result;
}

}  // namespace lanewise::arith
