#include "emit/placement.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "emit/buffer_use.h"
#include "ir/rewrite.h"
#include "ir/stack.h"

namespace lanewise::emit {
namespace {

using ir::Op;

/// Keeps lines readable, and far below the nesting that WGSL compilers allow.
constexpr int kLargestTree = 7;

}  // namespace

bool has_constant_offset(const Expr& index) {
  return index->op == Op::Add && ir::as_int(index->operands[1]).value_or(0) > 0;
}

Placement::Placement(const ir::Block& body) {
  list_sites(body, kNowhere, 0);
  find_uses();
  choose_names();
  place_names();
}

Placement::Placement(const Expr& result) : sites_(1) {
  use(result, 0);
  choose_names();
  place_names();
}

std::span<const Temporary> Placement::before(const ir::Stmt& stmt) const {
  return sites_[site_of_.at(&stmt)].temporaries;
}

int Placement::depth() const {
  return sites_.empty() ? 0 : std::ranges::max_element(sites_, {}, &Site::depth)->depth;
}

bool Placement::is_used(const Expr& var) const {
  const auto found = value_of_.find(var.get());
  return found != value_of_.end() && values_[found->second].uses > 0;
}

bool Placement::is_idle(const ir::Stmt& stmt) const {
  if (std::holds_alternative<ir::For>(stmt)) return false;
  if (const Expr* var = ir::named_by(stmt)) return !is_used(*var);
  return std::holds_alternative<ir::Check>(stmt);
}

bool Placement::can_defer(const ir::Load& load) const {
  const Value& var = values_[value_of_.at(load.var.get())];
  if (load.from.buffer->space == ir::Space::Local && load.from.index->op == Op::Const) {
    return var.last_site <= var.overwritten_at;
  }
  const Site& user = sites_[var.site];
  return var.uses == 1 && var.site == var.named_at + 1 && user.depth == var.depth &&
         std::holds_alternative<ir::Store>(*user.stmt);
}

void Placement::list_sites(const ir::Block& block, int parent, int depth) {
  for (const ir::Stmt& stmt : block) {
    const int site = static_cast<int>(sites_.size());
    sites_.push_back({&stmt, &block, parent, depth, kNowhere, {}});
    site_of_[&stmt] = site;
    const auto* loop = std::get_if<ir::For>(&stmt);
    if (const Expr* var = ir::named_by(stmt)) {
      add_value(*var);
      values_.back().depth = loop != nullptr ? depth + 1 : depth;
      values_.back().named_at = site;
    }
    if (loop != nullptr) {
      list_sites(loop->body, site, depth + 1);
    } else if (const auto* branch = std::get_if<ir::If>(&stmt)) {
      list_sites(branch->then, site, depth + 1);
      list_sites(branch->otherwise, site, depth + 1);
    }
    sites_[site].end = static_cast<int>(sites_.size());
  }
}

// Backwards, so that a statement is known to be idle before its operands would be counted.
void Placement::find_uses() {
  std::unordered_map<ir::Buffer, int> next_store;
  for (int site = static_cast<int>(sites_.size()) - 1; site >= 0; --site) {
    const ir::Stmt& stmt = *sites_[site].stmt;
    if (is_idle(stmt)) continue;
    use_operands(stmt, site);
    if (const auto* load = std::get_if<ir::Load>(&stmt)) {
      const auto store = next_store.find(load->from.buffer);
      find(load->var)->overwritten_at =
          store != next_store.end() ? store->second : std::numeric_limits<int>::max();
    } else if (const ir::Address* address = ir::address_of(stmt)) {
      next_store[address->buffer] = site;
    } else if (const auto* issue = std::get_if<ir::Issue>(&stmt)) {
      for (const ir::Place& place : issue->places) next_store[place.buffer] = site;
    }
  }
}

void Placement::use_operands(const ir::Stmt& stmt, int site) {
  if (const ir::Address* address = ir::address_of(stmt)) {
    const Expr& index = address->index;
    if (!is_plain_variable(*address->buffer)) {
      use(has_constant_offset(index) ? index->operands[0] : index, site);
    }
    if (const auto* store = std::get_if<ir::Store>(&stmt)) use(store->value, site);
    if (const auto* atomic = std::get_if<ir::Atomic>(&stmt)) use(atomic->value, site);
  } else if (const auto* let = std::get_if<ir::Let>(&stmt)) {
    Value* value = use(let->value, site);
    if (value != nullptr && let->value->op != Op::Lane) value->name = let->var->variable->name;
  } else if (const auto* loop = std::get_if<ir::For>(&stmt)) {
    // A loop's condition is spelled inside it, but its extent is evaluated once.
    if (Value* extent = use(loop->extent, site)) {
      extent->named = true;
      extent->last_site = std::max(extent->last_site, sites_[site].end);
    }
  } else {
    ir::for_each_operand(stmt, [&](const Expr& operand) { use(operand, site); });
  }
}

Placement::Value* Placement::use(const Expr& expr, int site) {
  ir::walk(
      expr, [&](const Expr& node) { return node->op != Op::Const && find(node) == nullptr; },
      [&](const Expr& node) {
        if (node->op != Op::Lane) add_value(node);
      });
  Value* value = find_operand(expr);
  if (value != nullptr) {
    ++value->uses;
    need_at(*value, site);
  }
  return value;
}

void Placement::add_value(const Expr& expr) {
  Value value{.expr = expr, .name = {}};
  for (const Expr& operand : expr->operands) {
    if (Value* input = find_operand(operand)) {
      ++input->uses;
      value.depth = std::max(value.depth, input->depth);
    }
  }
  if (expr->op == Op::Call) callees_.push_back(expr->function);
  value_of_[expr.get()] = static_cast<int>(values_.size());
  values_.push_back(std::move(value));
}

Placement::Value* Placement::find(const Expr& expr) {
  const auto found = value_of_.find(expr.get());
  return found == value_of_.end() ? nullptr : &values_[found->second];
}

/// Null for a constant. `v.x` is as short as any name, so a lane stands for its vector.
Placement::Value* Placement::find_operand(const Expr& operand) {
  if (operand->op == Op::Const) return nullptr;
  return find(operand->op == Op::Lane ? operand->operands[0] : operand);
}

void Placement::choose_names() {
  for (Value& value : values_) {
    if (value.expr->op == Op::Var) continue;
    value.named = value.named || value.uses > 1;
    while (true) {
      Value* largest = nullptr;
      value.size = 1;
      for (const Expr& operand : value.expr->operands) {
        Value* input = find_operand(operand);
        if (input == nullptr || input->named) continue;
        value.size += input->size;
        if (largest == nullptr || input->size > largest->size) largest = input;
      }
      if (largest == nullptr || value.size <= kLargestTree) break;
      largest->named = true;
    }
  }
}

// Users come before their operands here, so a value's site is final when its turn comes.
void Placement::place_names() {
  for (auto value = values_.rbegin(); value != values_.rend(); ++value) {
    if (value->expr->op == Op::Var) continue;
    if (value->named) {
      while (sites_[value->site].depth > value->depth && is_loop(sites_[value->site].parent)) {
        value->site = sites_[value->site].parent;
      }
    }
    for (const Expr& operand : value->expr->operands) {
      if (Value* input = find_operand(operand)) need_at(*input, value->site);
    }
  }
  for (const Value& value : values_) {
    if (value.named && value.expr->op != Op::Var) {
      sites_[value.site].temporaries.push_back({value.expr, value.name});
    }
  }
}

void Placement::need_at(Value& value, int site) {
  value.site = value.site == kNowhere ? site : common_site(value.site, site);
  value.last_site = std::max(value.last_site, site);
  // A use in a loop comes again after all the rest of that loop.
  while (sites_[site].depth > value.depth) {
    site = sites_[site].parent;
    if (is_loop(site)) value.last_site = std::max(value.last_site, sites_[site].end);
  }
}

int Placement::common_site(int a, int b) const {
  while (sites_[a].block != sites_[b].block) {
    int& deeper = sites_[a].depth > sites_[b].depth ? a : b;
    deeper = sites_[deeper].parent;
  }
  return std::min(a, b);
}

}  // namespace lanewise::emit
