// Decides which subexpressions get a name, and where.
//
// Needs a legal body. Guarantees that every operation is evaluated in one place, which comes before
// all its uses, and that what is left between names is a short tree. A name leaves the loops in
// which its value does not change. Time is linear in the number of distinct nodes.
//
//   for k in n:                        t0 = row * 128
//     x = X[row * 128 + k]      ->     for k in n:
//     y = Y[row * 128 - k]               x = X[t0 + k]
//                                        y = Y[t0 - k]
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/program.h"

namespace lanewise::emit {

/// A value to evaluate and name.
struct Temporary {
  Expr value;
  /// What the program calls this value; may be empty.
  std::string_view name;
};

/// Whether `index` adds a positive constant to a value. In an address such a sum is never named, so
/// that the constant can become the offset of the machine's load or store.
bool has_constant_offset(const Expr& index);

class Placement {
 public:
  /// For a kernel's body, which must outlive the placement.
  explicit Placement(const ir::Block& body);
  /// For a function's body.
  explicit Placement(const Expr& result);

  /// What to name just before a statement, or before a function's result; operands come first.
  std::span<const Temporary> before(const ir::Stmt& stmt) const;
  std::span<const Temporary> before_result() const { return sites_.front().temporaries; }

  /// How deeply loops and conditions nest.
  int depth() const;
  bool is_used(const Expr& var) const;
  /// Whether the statement can be left out: a Check, or one that only names an unused variable.
  bool is_idle(const ir::Stmt& stmt) const;
  /// Whether the load's own text can stand for its variable: it reads a fixed local element that
  /// does not change while the variable is in use, or only the store right after it uses the value.
  bool can_defer(const ir::Load& load) const;
  /// The functions that the body calls; one may come several times.
  const std::vector<std::shared_ptr<const ir::Function>>& callees() const { return callees_; }

 private:
  static constexpr int kNowhere = -1;

  /// A statement. Sites are numbered in program order.
  struct Site {
    const ir::Stmt* stmt = nullptr;
    const ir::Block* block = nullptr;
    int parent = kNowhere;
    int depth = 0;
    int end = kNowhere;  ///< The first site after those inside this one.
    std::vector<Temporary> temporaries;
  };

  /// A variable or an operation. Values are numbered so that operands come first.
  struct Value {
    Expr expr;
    std::string_view name;
    int uses = 0;
    int depth = 0;  ///< Of the innermost block that declares a variable on which it depends.
    int size = 0;   ///< Operations in its text, unless it is named.
    bool named = false;
    int site = kNowhere;      ///< The last one that comes before every use.
    int named_at = kNowhere;  ///< For a variable: the statement that names it.
    int last_site = kNowhere;
    int overwritten_at = kNowhere;  ///< For a load's variable: the next store to its buffer.
  };

  void list_sites(const ir::Block& block, int parent, int depth);
  void find_uses();
  void use_operands(const ir::Stmt& stmt, int site);
  Value* use(const Expr& expr, int site);
  void add_value(const Expr& expr);
  Value* find(const Expr& expr);
  Value* find_operand(const Expr& operand);
  void choose_names();
  void place_names();
  void need_at(Value& value, int site);
  bool is_loop(int site) const { return std::holds_alternative<ir::For>(*sites_[site].stmt); }
  int common_site(int a, int b) const;

  std::vector<Site> sites_;
  std::vector<Value> values_;
  std::unordered_map<const ir::Stmt*, int> site_of_;
  std::unordered_map<const ir::Node*, int> value_of_;
  std::vector<std::shared_ptr<const ir::Function>> callees_;
};

}  // namespace lanewise::emit
