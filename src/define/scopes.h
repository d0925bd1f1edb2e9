// The open blocks of a kernel written thread by thread, and what is known of the values in them.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "ir/program.h"

namespace lanewise::define {

/// A load is recorded where it is written, but may stand in an arm of `where` that is not taken. So
/// its Check waits until a statement uses the value, and holds only where the value matters:
///
///   v = X[i if i < n]
///   check(~(i < m) | i < n)       from   out[t] = where(i < m, X[i], 0)
///   out[t] = where(i < m, v, 0)
struct PendingCheck {
  ir::Check check;
  /// The load's indices, which matter only where it does.
  std::vector<Expr> indices;
};

class Scopes {
 public:
  /// `kernel` serves messages. The outermost block is open from the start.
  explicit Scopes(std::string kernel);

  /// Opens the block of a For or an If. `varies` says whether threads may disagree on entering it.
  void open(ir::Stmt header, bool varies);
  /// Opens the other block of the If that was closed last.
  void open_otherwise();
  void close();
  /// The whole body.
  ir::Block finish();

  void append(ir::Stmt stmt);
  /// Identifies the innermost open block.
  std::size_t current() const { return open_.back().id; }
  bool is_open(std::size_t block) const { return is_open_[block]; }
  /// The open For or If, if any, that the threads may disagree on.
  const ir::Stmt* divergence() const;

  /// Makes `var` usable until `block` closes. It `varies` if threads may hold different values.
  void declare(const Expr& var, std::size_t block, bool varies, PendingCheck pending = {});
  /// Whether `value` may depend on the thread. Refuses one that cannot be used here.
  bool varies(const Expr& value);
  /// The same for a value that a statement is about to use, after appending the checks it waits on.
  bool use(const Expr& value);

 private:
  struct Open {
    std::size_t id = 0;
    ir::Stmt header;
    bool varies = false;
    bool is_otherwise = false;
    ir::Block body;
    /// Whether the last statement is an If without its other block, and whether that one varies.
    bool takes_otherwise = false;
    bool otherwise_varies = false;
  };

  struct Facts {
    /// Grows from each value to those that use it.
    std::size_t order = 0;
    /// The innermost block that names a part of the value.
    std::size_t block = 0;
    bool varies = false;
    /// While this block is open, no load in the value waits for a check.
    std::size_t checked_in = 0;
  };

  /// Refuses a value whose block has closed.
  bool is_known(const Expr& value) const;
  void learn(const Expr& value);
  [[noreturn]] void refuse_stranger(const Expr& value) const;
  void append_checks(const Expr& value);

  std::string kernel_;
  std::vector<Open> open_;
  std::vector<bool> is_open_;
  ir::ExprMap<Facts> facts_;
  ir::ExprMap<PendingCheck> pending_;
};

}  // namespace lanewise::define
