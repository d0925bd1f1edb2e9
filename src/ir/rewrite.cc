#include "ir/rewrite.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/stack.h"

namespace lanewise::ir {
namespace {

/// Visits operands first, and stops as soon as `stop` returns true.
template <typename Stop>
bool search(const Expr& expr, const Stop& stop) {
  std::unordered_set<const Node*> seen;
  bool found = false;
  walk(
      expr, [&](const Expr& node) { return !found && seen.insert(node.get()).second; },
      [&](const Expr& node) { found = found || stop(node); });
  return found;
}

/// `expr` with `change` applied to each operand.
template <typename Change>
Expr map_operands(const Expr& expr, const Change& change) {
  if (expr->operands.empty()) return expr;
  std::vector<Expr> operands;
  operands.reserve(expr->operands.size());
  for (const Expr& operand : expr->operands) operands.push_back(change(operand));
  return remake(expr, std::move(operands));
}

Expr replace(const Expr& expr, const ExprMap<Expr>& replacements, ExprMap<Expr>& done) {
  if (!expr.defined()) return expr;
  const auto result_of = [&](const Expr& node) -> const Expr* {
    if (const auto found = replacements.find(node); found != replacements.end()) {
      return &found->second;
    }
    if (node->operands.empty()) return &node;
    const auto found = done.find(node);
    return found != done.end() ? &found->second : nullptr;
  };
  walk(
      expr, [&](const Expr& node) { return result_of(node) == nullptr; },
      [&](const Expr& node) {
        done.emplace(node, map_operands(node, [&](const Expr& part) { return *result_of(part); }));
      });
  return *result_of(expr);
}

// These three serve both constant and mutable statements.

template <typename Statement, typename Visitor>
void visit_operands(Statement& stmt, const Visitor& visitor) {
  const auto each = [&](auto&... operands) {
    ((operands.defined() ? visitor(operands) : void()), ...);
  };
  const auto address = [&](auto& at) { each(at.index, at.predicate, at.count); };
  std::visit(
      [&](auto& node) {
        if constexpr (requires { node.from; }) address(node.from);
        if constexpr (requires { node.to; }) address(node.to);
        if constexpr (requires { node.at; }) address(node.at);
        if constexpr (requires { node.value; }) each(node.value);
        if constexpr (requires { node.extent; }) each(node.extent);
        if constexpr (requires { node.condition; }) each(node.condition);
        if constexpr (requires { node.places; }) {
          for (auto& place : node.places) each(place.index);
          for (auto& operand : node.operands) each(operand);
        }
      },
      stmt);
}

template <typename Statement, typename Visitor>
void visit_blocks(Statement& stmt, const Visitor& visitor) {
  if (auto* loop = std::get_if<For>(&stmt)) visitor(loop->body);
  if (auto* branch = std::get_if<If>(&stmt)) {
    visitor(branch->then);
    visitor(branch->otherwise);
  }
}

template <typename Result, typename Statement>
Result* variable_of(Statement& stmt) {
  return std::visit(
      [](auto& node) -> Result* {
        if constexpr (requires { node.var; }) return &node.var;
        return nullptr;
      },
      stmt);
}

void rename(Block& block, ExprMap<Expr>& replacements, ExprMap<Expr>& done) {
  for (Stmt& stmt : block) {
    visit_operands(stmt, [&](Expr& operand) { operand = replace(operand, replacements, done); });
    if (Expr* var = variable_of<Expr>(stmt)) {
      Variable variable = *(*var)->variable;
      variable.start = replace(variable.start, replacements, done);
      variable.extent = replace(variable.extent, replacements, done);
      const Expr fresh = make_var((*var)->type, std::move(variable));
      // Where copies of a block name one variable again, earlier results hold its earlier name.
      if (!replacements.insert_or_assign(*var, fresh).second) done.clear();
      *var = fresh;
    }
    visit_blocks(stmt, [&](Block& inner) { rename(inner, replacements, done); });
  }
}

}  // namespace

void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor) {
  search(expr, [&](const Expr& node) {
    visitor(node);
    return false;
  });
}

bool contains(const Expr& expr, const std::function<bool(const Expr&)>& wanted) {
  return search(expr, wanted);
}

bool uses(const Expr& expr, const Expr& var) {
  return search(expr, [&](const Expr& node) { return same(node, var); });
}

bool uses_any(const Expr& expr, const ExprSet& nodes, ExprSet& unrelated) {
  bool found = false;
  const auto enter = [&](const Expr& node) {
    found = found || nodes.contains(node);
    return !found && !unrelated.contains(node);
  };
  walk(expr, enter, [&](const Expr& node) {
    if (!found) unrelated.insert(node);
  });
  return found;
}

Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& rule) {
  std::unordered_map<const Node*, Expr> done;
  const auto result_of = [&](const Expr& node) { return done.at(node.get()); };
  walk(
      expr, [&](const Expr& node) { return !done.contains(node.get()); },
      [&](const Expr& node) { done.emplace(node.get(), rule(map_operands(node, result_of))); });
  return result_of(expr);
}

Expr substitute(const Expr& expr, const ExprMap<Expr>& replacements) {
  if (replacements.empty()) return expr;
  ExprMap<Expr> done;
  return replace(expr, replacements, done);
}

void visit(const Block& block, const std::function<void(const Stmt&)>& visitor) {
  for (const Stmt& stmt : block) {
    visitor(stmt);
    visit_blocks(stmt, [&](const Block& inner) { ir::visit(inner, visitor); });
  }
}

bool contains(const Block& block, const std::function<bool(const Stmt&)>& wanted) {
  bool found = false;
  ir::visit(block, [&](const Stmt& stmt) { found = found || wanted(stmt); });
  return found;
}

void for_each_operand(const Stmt& stmt, const std::function<void(const Expr&)>& visitor) {
  visit_operands(stmt, visitor);
}

void for_each_operand(Stmt& stmt, const std::function<void(Expr&)>& visitor) {
  visit_operands(stmt, visitor);
}

void for_each_block(Stmt& stmt, const std::function<void(Block&)>& visitor) {
  visit_blocks(stmt, visitor);
}

const Expr* named_by(const Stmt& stmt) { return variable_of<const Expr>(stmt); }

const Address* address_of(const Stmt& stmt) {
  if (const auto* load = std::get_if<Load>(&stmt)) return &load->from;
  if (const auto* store = std::get_if<Store>(&stmt)) return &store->to;
  if (const auto* atomic = std::get_if<Atomic>(&stmt)) return &atomic->at;
  return nullptr;
}

const Address* written_by(const Stmt& stmt) {
  return std::holds_alternative<Load>(stmt) ? nullptr : address_of(stmt);
}

Block rewrite(Block block, const std::function<void(Stmt, Block&)>& rule) {
  Block result;
  result.reserve(block.size());
  for (Stmt& stmt : block) {
    visit_blocks(stmt, [&](Block& inner) { inner = rewrite(std::move(inner), rule); });
    rule(std::move(stmt), result);
  }
  return result;
}

Block substitute(const Block& block, ExprMap<Expr> replacements) {
  Block copy = block;
  ExprMap<Expr> done;
  rename(copy, replacements, done);
  return copy;
}

}  // namespace lanewise::ir
