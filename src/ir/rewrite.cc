#include "ir/rewrite.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace lanewise::ir {
namespace {

using Seen = std::unordered_set<const Node*>;

/// Visits operands first, and stops as soon as `stop` returns true.
template <typename Stop>
bool search(const Expr& expr, Seen& seen, const Stop& stop) {
  if (!seen.insert(expr.get()).second) return false;
  for (const Expr& operand : expr->operands) {
    if (search(operand, seen, stop)) return true;
  }
  return stop(expr);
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

Expr rewrite_once(const Expr& expr, const std::function<Expr(const Expr&)>& rule,
                  std::unordered_map<const Node*, Expr>& done) {
  if (const auto found = done.find(expr.get()); found != done.end()) return found->second;
  Expr result = rule(
      map_operands(expr, [&](const Expr& operand) { return rewrite_once(operand, rule, done); }));
  done.emplace(expr.get(), result);
  return result;
}

Expr replace(const Expr& expr, const ExprMap<Expr>& replacements, ExprMap<Expr>& done) {
  if (const auto found = replacements.find(expr); found != replacements.end()) return found->second;
  if (!expr.defined() || expr->operands.empty()) return expr;
  if (const auto found = done.find(expr); found != done.end()) return found->second;
  Expr result =
      map_operands(expr, [&](const Expr& operand) { return replace(operand, replacements, done); });
  done.emplace(expr, result);
  return result;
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

bool any_statement(const Block& block, const std::function<bool(const Stmt&)>& wanted) {
  return std::ranges::any_of(block, [&](const Stmt& stmt) {
    bool found = wanted(stmt);
    visit_blocks(stmt, [&](const Block& inner) { found = found || any_statement(inner, wanted); });
    return found;
  });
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
  Seen seen;
  search(expr, seen, [&](const Expr& node) {
    visitor(node);
    return false;
  });
}

bool contains(const Expr& expr, const std::function<bool(const Expr&)>& wanted) {
  Seen seen;
  return search(expr, seen, wanted);
}

bool uses(const Expr& expr, const Expr& var) {
  Seen seen;
  return search(expr, seen, [&](const Expr& node) { return same(node, var); });
}

Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& rule) {
  std::unordered_map<const Node*, Expr> done;
  return rewrite_once(expr, rule, done);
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

bool synchronizes(const Block& block) {
  return any_statement(block, [](const Stmt& stmt) {
    return std::holds_alternative<Barrier>(stmt) || std::holds_alternative<Shuffle>(stmt) ||
           std::holds_alternative<AllReduce>(stmt);
  });
}

bool writes(const Block& block, const Buffer& buffer) {
  return any_statement(block, [&](const Stmt& stmt) {
    const Address* address = address_of(stmt);
    return address != nullptr && address->buffer == buffer && !std::holds_alternative<Load>(stmt);
  });
}

}  // namespace lanewise::ir
