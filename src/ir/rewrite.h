// Walking and rebuilding expressions and statements. Each shared node is visited once.
#pragma once

#include <functional>

#include "ir/node.h"
#include "ir/program.h"

namespace lanewise::ir {

/// Calls `visitor` on each distinct node, operands first.
void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor);
bool contains(const Expr& expr, const std::function<bool(const Expr&)>& wanted);
bool uses(const Expr& expr, const Expr& var);
/// Whether `expr` holds one of `nodes`. The parts that do not are added to `unrelated`, and are not
/// searched by later calls.
bool uses_any(const Expr& expr, const ExprSet& nodes, ExprSet& unrelated);

/// Rebuilds from the leaves up: `rule` gets each node with its operands already rewritten.
Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& rule);
/// Replaces whole nodes. The replacements are not searched again.
Expr substitute(const Expr& expr, const ExprMap<Expr>& replacements);

/// Calls `visitor` on each statement, before those inside it.
void visit(const Block& block, const std::function<void(const Stmt&)>& visitor);
bool contains(const Block& block, const std::function<bool(const Stmt&)>& wanted);
/// Calls `visitor` on each defined expression that `stmt` itself evaluates: not on the variable
/// that it names, nor on the blocks inside it.
void for_each_operand(const Stmt& stmt, const std::function<void(const Expr&)>& visitor);
void for_each_operand(Stmt& stmt, const std::function<void(Expr&)>& visitor);
/// Calls `visitor` on the blocks directly inside `stmt`.
void for_each_block(Stmt& stmt, const std::function<void(Block&)>& visitor);
/// The variable that `stmt` names, or null.
const Expr* named_by(const Stmt& stmt);
/// The address of a load, store or atomic, or null.
const Address* address_of(const Stmt& stmt);
/// The same, but null for a load. An Issue has no address, yet may write to its local and shared
/// places.
const Address* written_by(const Stmt& stmt);

/// Rebuilds from the inside out: `rule` gets each statement with its blocks already rewritten, and
/// appends whatever stands in its place.
Block rewrite(Block block, const std::function<void(Stmt, Block&)>& rule);
/// A copy with the replacements made, in which every statement names a fresh variable. The bounds
/// of loop variables are replaced too.
Block substitute(const Block& block, ExprMap<Expr> replacements);

/// The overload set for `std::visit`.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace lanewise::ir
