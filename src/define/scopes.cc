#include "define/scopes.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>

#include "define/operand.h"
#include "ir/definition.h"
#include "ir/print.h"
#include "ir/stack.h"
#include "lanewise/error.h"

namespace lanewise::define {
namespace {

using ir::Op;

/// WGSL allows 127 levels of braces, of which each loop takes two and legalization some more.
constexpr std::size_t kMaxBlockDepth = 48;
/// The number of a block that is never open.
constexpr std::size_t kNowhere = 1;

bool is_true(const Expr& condition) { return ir::is_int(condition, 1); }

/// When operand `position` of `node` matters, given when `node` does. Under a vector condition, an
/// arm counts only if every lane takes it, so that a masked tail is no fault.
Expr when_operand_matters(const Expr& node, std::size_t position, Expr matters) {
  if (node->op != Op::Where || position == 0) return matters;
  const Expr& condition = node->operands[0];
  for (int lane = 0; lane < condition->type.lanes(); ++lane) {
    const Expr chosen = ir::make_lane(condition, lane);
    const Expr taken = position == 1 ? chosen : ~chosen;
    matters = is_true(matters) ? taken : matters & taken;
  }
  return matters;
}

}  // namespace

Scopes::Scopes(std::string kernel) : kernel_(std::move(kernel)), open_(1), is_open_{true, false} {}

void Scopes::open(ir::Stmt header, bool varies) {
  if (open_.size() > kMaxBlockDepth) {
    throw DefinitionError(
        fmt::format("{} nests more than {} loops and conditions. Join conditions with &.", kernel_,
                    kMaxBlockDepth));
  }
  Open& block = open_.emplace_back();
  block.id = is_open_.size();
  block.header = std::move(header);
  block.varies = varies;
  is_open_.push_back(true);
}

void Scopes::open_otherwise() {
  Open& outer = open_.back();
  if (!std::exchange(outer.takes_otherwise, false)) {
    throw DefinitionError(fmt::format(
        "In {}, `otherwise` does not follow a `when`. Put it directly after one.", kernel_));
  }
  ir::Stmt branch = std::move(outer.body.back());
  outer.body.pop_back();
  open(std::move(branch), outer.otherwise_varies);
  open_.back().is_otherwise = true;
}

void Scopes::close() {
  if (open_.size() == 1) {
    throw DefinitionError(fmt::format("In {}, `end` has no block to close. Remove it.", kernel_));
  }
  Open block = std::move(open_.back());
  open_.pop_back();
  is_open_[block.id] = false;
  auto* branch = std::get_if<ir::If>(&block.header);
  if (branch == nullptr) {
    std::get<ir::For>(block.header).body = std::move(block.body);
  } else {
    (block.is_otherwise ? branch->otherwise : branch->then) = std::move(block.body);
  }
  append(std::move(block.header));
  open_.back().takes_otherwise = branch != nullptr && !block.is_otherwise;
  open_.back().otherwise_varies = block.varies;
}

ir::Block Scopes::finish() {
  if (open_.size() > 1) {
    throw DefinitionError(fmt::format(
        "The body of {} returned with a loop or a condition still open. End each one.", kernel_));
  }
  return std::move(open_.front().body);
}

void Scopes::append(ir::Stmt stmt) {
  open_.back().body.push_back(std::move(stmt));
  open_.back().takes_otherwise = false;
}

const ir::Stmt* Scopes::divergence() const {
  const auto found = std::ranges::find_if(open_, &Open::varies);
  return found != open_.end() ? &found->header : nullptr;
}

void Scopes::declare(const Expr& var, std::size_t block, bool varies, PendingCheck pending) {
  const bool waits = pending.check.condition.defined();
  facts_.emplace(var, Facts{facts_.size(), block, varies, waits ? kNowhere : 0});
  if (waits) pending_.emplace(var, std::move(pending));
}

bool Scopes::varies(const Expr& value) {
  check_limits(value, kernel_);
  ir::walk(
      value, [&](const Expr& part) { return !is_known(part); },
      [&](const Expr& part) { learn(part); });
  return facts_.at(value).varies;
}

bool Scopes::use(const Expr& value) {
  const bool result = varies(value);
  append_checks(value);
  return result;
}

bool Scopes::is_known(const Expr& value) const {
  const auto known = facts_.find(value);
  if (known == facts_.end()) return false;
  if (is_open(known->second.block)) return true;
  throw DefinitionError(fmt::format(
      "{} uses {} outside the loop or condition in which it was made. To carry a value out, "
      "store it in a local array that is declared before the block.",
      kernel_, ir::print_briefly(value)));
}

void Scopes::learn(const Expr& value) {
  const bool comes_from_call =
      has_role(value, ir::Role::Extent) || has_role(value, ir::Role::Scalar);
  if (value->op == Op::Read || value->op == Op::Reduce ||
      (value->op == Op::Var && !comes_from_call)) {
    refuse_stranger(value);
  }
  check_lanes(value->type);
  Facts facts;
  for (const Expr& operand : value->operands) {
    const Facts& part = facts_.at(operand);
    // Open blocks lie inside each other, so the latest is the first to close.
    facts.block = std::max(facts.block, part.block);
    facts.varies = facts.varies || part.varies;
    if (part.checked_in != 0) facts.checked_in = kNowhere;
  }
  facts.order = facts_.size();
  facts_.emplace(value, facts);
}

void Scopes::refuse_stranger(const Expr& value) const {
  if (value->op == Op::Read) {
    throw DefinitionError(fmt::format(
        "{0} reads the tensor {1} directly. List {1} among the inputs, and index the buffer that "
        "the body gets for it.",
        kernel_, value->tensor->name));
  }
  if (value->op == Op::Reduce || has_role(value, ir::Role::ReduceAxis)) {
    throw DefinitionError(
        fmt::format("{} uses {}, but reductions and their axes belong in compute. Use the "
                    "builder's loop with a local array, or its sum across threads.",
                    kernel_, ir::print_briefly(value)));
  }
  throw DefinitionError(
      fmt::format("{} uses {}, which belongs to another stage or kernel. Pass values in a tensor.",
                  kernel_, value->variable->name));
}

void Scopes::append_checks(const Expr& value) {
  struct Need {
    Expr value;
    Expr matters;
  };
  // Users come before their operands, so each value is taken once, with all its reasons.
  std::map<std::size_t, Need, std::greater<>> needs;
  const auto need = [&](const Expr& part, const std::function<Expr()>& when) {
    const Facts& facts = facts_.at(part);
    if (is_open(facts.checked_in)) return;
    const Expr matters = when();
    Expr& known = needs.try_emplace(facts.order, Need{part, matters}).first->second.matters;
    if (is_true(known) || ir::same(known, matters)) return;
    known = is_true(matters) ? matters : known | matters;
  };
  need(value, [] { return ir::make_bool(true); });
  while (!needs.empty()) {
    const Need next = std::move(needs.extract(needs.begin()).mapped());
    const bool always = is_true(next.matters);
    if (always) facts_.at(next.value).checked_in = current();
    const auto load = pending_.find(next.value);
    const bool is_load = load != pending_.end();
    if (is_load) {
      const ir::Check& check = load->second.check;
      append(ir::Check{always ? check.condition : ~next.matters | check.condition, check.message});
    }
    const std::vector<Expr>& parts = is_load ? load->second.indices : next.value->operands;
    for (std::size_t position = 0; position < parts.size(); ++position) {
      need(parts[position],
           [&] { return when_operand_matters(next.value, position, next.matters); });
    }
  }
}

}  // namespace lanewise::define
