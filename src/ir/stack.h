// Deep expressions and long chains of stages must not overflow the caller's stack, however small.
#pragma once

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "ir/node.h"

namespace lanewise::ir {

/// Walks the graph below `root` without recursion. `enter` says whether to go into a node, and
/// `leave` then gets that node after its operands.
template <typename Enter, typename Leave>
void walk(const Expr& root, const Enter& enter, const Leave& leave) {
  if (!enter(root)) return;
  struct Step {
    const Expr* node;
    std::size_t next_operand;
  };
  std::vector<Step> path;
  Step top = {&root, 0};
  while (true) {
    const std::vector<Expr>& operands = (*top.node)->operands;
    if (top.next_operand < operands.size()) {
      const Expr& operand = operands[top.next_operand++];
      if (enter(operand)) path.push_back(std::exchange(top, {&operand, 0}));
      continue;
    }
    leave(*top.node);
    if (path.empty()) return;
    top = path.back();
    path.pop_back();
  }
}

/// For a destructor: drops what `dying` holds. A long chain of `T`s is dropped in a loop.
template <typename T>
void release(T& dying) {
  constexpr int kMaxNesting = 16;
  thread_local int nesting = 0;
  thread_local std::vector<T>* postponed = nullptr;
  if (nesting == kMaxNesting) {
    postponed->push_back(std::move(dying));
    return;
  }
  std::vector<T> pending;
  if (++nesting == 1) postponed = &pending;
  {
    const T dropped = std::move(dying);
  }
  while (!pending.empty()) {
    const T dropped = std::move(pending.back());
    pending.pop_back();
  }
  if (--nesting == 0) postponed = nullptr;
}

/// Runs `work` with room for passes that recurse over anything within the limits, and waits for it.
/// What it throws is thrown here.
void on_large_stack(const std::function<void()>& work);

/// The depth past which this thread may not build an expression. Emulation turns one operation into
/// dozens, so it is far higher on the large stack.
int deepest_expression();

}  // namespace lanewise::ir
