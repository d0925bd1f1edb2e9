#include "legalize/verify_legal.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "ir/print.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise::legalize {
namespace {

using ir::Op;
using runtime::Feature;

constexpr std::array kLogicalOps = {Op::CastSaturate, Op::Broadcast, Op::Dot4,  Op::Lookup,
                                    Op::IsNan,        Op::AddRn,     Op::MulRn, Op::DivRn};

bool is_word(DType type) {
  return type == ir::int32() || type == ir::uint32() || type == ir::float32();
}

bool is_narrow(DType type) {
  return type == ir::integer(8, false) || type == ir::integer(16, false);
}

class LegalVerifier {
 public:
  LegalVerifier(const ir::Kernel& kernel, const runtime::Capabilities& target)
      : kernel_(kernel), target_(target) {}

  void run() {
    check_launch();
    for (const ir::Buffer& buffer : kernel_.buffers) {
      require(buffer->legal && is_value(buffer->type) && !buffer->type.is_bool(), buffer,
              "has a type that the target cannot declare");
    }
    ir::visit(kernel_.body, [&](const ir::Stmt& stmt) { check(stmt); });
  }

 private:
  void require(bool holds, std::string_view problem) const {
    if (!holds) {
      throw InternalError(fmt::format("kernel {} is not legal: {}", kernel_.name, problem));
    }
  }
  void require(bool holds, const Expr& expr, std::string_view problem) const {
    if (holds) return;
    require(false, fmt::format("{}, a {}, {}", ir::print(expr), expr.dtype().name(), problem));
  }
  void require(bool holds, const ir::Buffer& buffer, std::string_view problem) const {
    if (!holds) require(false, fmt::format("buffer {} {}", buffer->name, problem));
  }

  bool is_value(DType type) const {
    if (type.is_vector())
      return is_word(type.element()) && (type.lanes() == 2 || type.lanes() == 4);
    if (type == ir::int64() || type == ir::uint64()) return target_.has(Feature::Int64);
    if (type == ir::float64()) return target_.has(Feature::Float64);
    return type.is_bool() || is_word(type);
  }

  void check_launch() const {
    require(kernel_.thread.dtype() == ir::int32(), kernel_.thread, "is not an int32");
    for (std::size_t axis = 0; axis < kernel_.grid.size(); ++axis) {
      const Expr& block = kernel_.block[axis];
      require(!block.defined() || block.dtype() == ir::int32(), block, "is not an int32");
      const std::int64_t limit = axis == 0 ? target_.limits.grid_x : target_.limits.grid_yz;
      require(axis == 2 || ir::as_int(kernel_.grid[axis]).value_or(0) <= limit, kernel_.grid[axis],
              "is too many blocks");
    }
    for (const ir::Parameter& parameter : kernel_.parameters) {
      require(is_word(parameter.var.dtype()), parameter.var, "is a parameter but not one word");
    }
  }

  void check(const ir::Stmt& stmt) {
    std::visit(
        ir::Overloaded{
            [&](const ir::Load& load) { check_access(load.from, load.var.dtype()); },
            [&](const ir::Store& store) { check_access(store.to, store.value.dtype()); },
            [&](const ir::Atomic& atomic) {
              const DType type = atomic.value.dtype();
              require(is_word(type) && type.is_integer(), atomic.value, "cannot be an atomic's");
              check_access(atomic.at, type);
            },
            [&](const ir::Shuffle& shuffle) {
              require(shuffle.value.dtype() == ir::uint32() && target_.has(Feature::Subgroups) &&
                          shuffle.mask < target_.limits.subgroup_size,
                      shuffle.value, "cannot be shuffled so");
            },
            [&](const ir::AllReduce&) { require(false, "a reduction across threads is left"); },
            [](const auto&) {},
        },
        stmt);
    if (std::holds_alternative<ir::Check>(stmt)) return;
    const auto* store = std::get_if<ir::Store>(&stmt);
    ir::for_each_operand(stmt, [&](const Expr& operand) {
      const bool narrowed = store != nullptr && ir::same(operand, store->value) &&
                            is_narrow(operand.dtype()) && operand->op == Op::Cast &&
                            operand->operands[0].dtype() == ir::uint32();
      // The cast may be of a constant: no literal has a narrow type.
      check(narrowed ? operand->operands[0] : operand);
    });
  }

  void check_access(const ir::Address& address, DType type) const {
    const ir::Buffer& buffer = address.buffer;
    require(!address.predicate.defined() && !address.count.defined(), buffer,
            "has an access with a predicate or a count");
    if (type == buffer->type) return;
    const bool unpadded = buffer->space == ir::Space::Global && target_.padding_bytes < 4;
    if (unpadded && (is_narrow(type) || (is_value(type) && !type.is_bool()))) return;
    const bool views = buffer->space != ir::Space::Local &&
                       target_.has(buffer->space == ir::Space::Global ? Feature::GlobalViews
                                                                      : Feature::SharedViews);
    const bool storable =
        is_narrow(type) ? target_.has(type.bits() == 8 ? Feature::Storage8 : Feature::Storage16)
                        : is_value(type) && !type.is_bool();
    require(views && storable, buffer, fmt::format("cannot be accessed as {}", type.name()));
  }

  void check(const Expr& expr) {
    if (!seen_.insert(expr).second) return;
    require(is_value(expr.dtype()), expr, "has a type that the target lacks");
    const std::vector<Expr>& operands = expr->operands;
    const Op op = expr->op;
    require(std::ranges::count(kLogicalOps, op) == 0, expr,
            "is an operation that no emitter spells");
    if (op == Op::Call) check(*expr->function);
    if (op != Op::Vector && op != Op::Lane && op != Op::Call && op != Op::Var) {
      const auto is_vector = [](const Expr& e) { return e.dtype().is_vector(); };
      const auto is_constant = [](const Expr& e) { return e->op == Op::Const; };
      require(!is_vector(expr) && std::ranges::none_of(operands, is_vector), expr,
              "computes on a vector");
      require(operands.empty() || !std::ranges::all_of(operands, is_constant), expr,
              "is not folded");
    }
    const bool widened = op == Op::Cast && expr.dtype() == ir::uint32() &&
                         operands[0]->op == Op::Var && is_narrow(operands[0].dtype());
    if (widened) return;
    for (const Expr& operand : operands) check(operand);
  }

  void check(const ir::Function& function) {
    if (!function.spelling && helpers_.insert(function.name).second) check(function.body);
  }

  const ir::Kernel& kernel_;
  const runtime::Capabilities& target_;
  ir::ExprSet seen_;
  std::set<std::string> helpers_;
};

}  // namespace

void verify_legal(const ir::Kernel& kernel, const runtime::Capabilities& target) {
  LegalVerifier(kernel, target).run();
}

}  // namespace lanewise::legalize
