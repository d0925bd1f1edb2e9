#include "ir/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "ir/print.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise::ir {
namespace {

bool is_counter_type(DType type) { return type.is_integer() && !type.is_vector(); }
bool is_power_of_two(std::int64_t value) {
  return value > 0 && std::has_single_bit(static_cast<std::uint64_t>(value));
}

class Verifier {
 public:
  Verifier(const Kernel& kernel, std::string_view after_pass)
      : kernel_(kernel), after_pass_(after_pass) {}

  void run() {
    require(kernel_.threads > 0 && kernel_.thread.defined(), "the block has no threads");
    require(std::ranges::all_of(kernel_.grid, &Expr::defined), "an axis of the grid is undefined");
    name(kernel_.thread);
    for (const Expr& block : kernel_.block) {
      if (block.defined()) name(block);
    }
    for (const Parameter& parameter : kernel_.parameters) name(parameter.var);
    for (const Buffer& buffer : kernel_.buffers) {
      require(buffers_.insert(buffer.get()).second, "a buffer is listed twice");
    }
    check_block(kernel_.body);
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const {
    const std::string text = current_ != nullptr ? print(Block{*current_}) : "its header";
    throw InternalError(fmt::format("After {}, in kernel {}: {}, at {}", after_pass_, kernel_.name,
                                    problem, text.substr(0, text.find('\n'))));
  }

  void require(bool holds, std::string_view problem) const {
    if (!holds) fail(problem);
  }

  void admit(const Node* node) {
    valid_.insert(node);
    admitted_.push_back(node);
  }

  void name(const Expr& var) {
    require(var.defined() && var->op == Op::Var, "only a variable can be named");
    if (!named_.insert(var.get()).second) fail(fmt::format("{} is named twice", print(var)));
    admit(var.get());
  }

  void check_expression(const Expr& expr) {
    if (expr->op == Op::Const || valid_.contains(expr.get())) return;
    if (expr->op == Op::Read || expr->op == Op::Reduce || expr->op == Op::Checked) {
      fail(fmt::format("`{}` belongs in definitions only", name_of(expr->op)));
    }
    if (expr->op == Op::Var) {
      // Until a kernel has parameters, it uses the call's values directly.
      const Role role = expr->variable->role;
      if (role != Role::Extent && role != Role::Scalar) {
        fail(fmt::format("{} is not in scope", print(expr)));
      }
    }
    for (const Expr& operand : expr->operands) check_expression(operand);
    admit(expr.get());
  }

  /// `counter` is in scope for this block alone.
  void check_block(const Block& block, const Expr& counter = Expr()) {
    const std::size_t outside = admitted_.size();
    if (counter.defined()) name(counter);
    for (const Stmt& stmt : block) {
      current_ = &stmt;
      for_each_operand(stmt, [&](const Expr& operand) { check_expression(operand); });
      const Expr* var = named_by(stmt);
      if (var != nullptr && !std::holds_alternative<For>(stmt)) name(*var);
      std::visit([&](const auto& node) { this->check(node); }, stmt);
    }
    for (; admitted_.size() > outside; admitted_.pop_back()) valid_.erase(admitted_.back());
  }

  DType type_of(const Expr& expr) const {
    require(expr.defined(), "an operand is undefined");
    return expr->type;
  }

  void check_address(const Address& address, DType access) const {
    require(buffers_.contains(address.buffer.get()), "the buffer is not listed");
    require(address.buffer->legal || access.element() == address.buffer->type.element(),
            "the buffer holds another type");
    require(is_counter_type(type_of(address.index)), "the index is not a scalar integer");
    require(!address.predicate.defined() || address.predicate->type == boolean(),
            "the predicate is not a scalar bool");
    require(!address.count.defined() || is_counter_type(address.count->type),
            "the count is not a scalar integer");
  }

  void check_value(const Expr& var, const Expr& value) const {
    require(var->type == type_of(value), "the variable and its value differ in type");
  }

  void check(const Let& let) const { check_value(let.var, let.value); }
  void check(const Load& load) const { check_address(load.from, load.var->type); }

  void check(const Store& store) const {
    check_address(store.to, type_of(store.value));
    require(is_power_of_two(store.owned), "the owned run is not a power of two");
  }

  void check(const Atomic& atomic) const {
    const DType type = type_of(atomic.value);
    check_address(atomic.at, type);
    require(type == int32() || type == uint32(), "an atomic needs a 32-bit integer");
    require(atomic.op == Op::Add || atomic.op == Op::And || atomic.op == Op::Or,
            "there is no such atomic");
  }

  void check(const For& loop) {
    require(is_counter_type(type_of(loop.var)) && is_counter_type(type_of(loop.extent)),
            "a loop counts in scalar integers");
    check_block(loop.body, loop.var);
  }

  void check(const If& branch) {
    require(type_of(branch.condition) == boolean(), "the condition is not a scalar bool");
    check_block(branch.then);
    check_block(branch.otherwise);
  }

  void check(const Barrier& /*barrier*/) const {}

  void check(const Shuffle& shuffle) const {
    check_value(shuffle.var, shuffle.value);
    require(is_power_of_two(shuffle.width) && kernel_.threads % shuffle.width == 0,
            "the width is not a power of two that divides the block");
    require(shuffle.mask >= 0 && shuffle.mask < shuffle.width, "the mask is outside the width");
  }

  void check(const AllReduce& reduce) const {
    check_value(reduce.var, reduce.value);
    require(reduce.op == Op::Add || reduce.op == Op::Min || reduce.op == Op::Max,
            "there is no such reduction");
    require(reduce.width > 0 && reduce.stride > 0 &&
                kernel_.threads % (reduce.width * reduce.stride) == 0,
            "the group does not divide the block");
  }

  void check(const Issue& issue) const {
    for (const Place& place : issue.places) {
      require(buffers_.contains(place.buffer.get()), "the buffer is not listed");
      require(is_counter_type(type_of(place.index)), "the index is not a scalar integer");
    }
  }

  void check(const Check& assertion) const {
    require(type_of(assertion.condition) == boolean(), "the condition is not a scalar bool");
  }

  const Kernel& kernel_;
  std::string_view after_pass_;
  const Stmt* current_ = nullptr;
  std::unordered_set<const BufferNode*> buffers_;
  std::unordered_set<const Node*> named_;
  /// The nodes known to be sound here, and the order in which they became so.
  std::unordered_set<const Node*> valid_;
  std::vector<const Node*> admitted_;
};

}  // namespace

void verify(const Kernel& kernel, std::string_view after_pass) {
  Verifier(kernel, after_pass).run();
}

}  // namespace lanewise::ir
