// Random expressions in the shapes that the rules look for, against evaluation.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "arith/analyzer.h"
#include "fuzz.h"
#include "ir/evaluate.h"
#include "ir/print.h"

namespace lanewise::arith {
namespace {

using ir::Op;

constexpr int kSamples = 24;

Expr cast(DType type, const Expr& value) { return ir::make(Op::Cast, type, value); }
Expr index(const Expr& value) { return cast(ir::index_type(), value); }

/// Evaluates, and notes when an index leaves the range in which the answer means something.
class Evaluation {
 public:
  void set(const Expr& var, std::int64_t value) {
    bits_[var] = static_cast<std::uint64_t>(value) & ir::Encoding(var->type).mask;
  }
  std::int64_t operator()(const Expr& expr) { return ir::Encoding(expr->type).extend(bits(expr)); }

  bool overflowed = false;

  /// The same variables, with indices that wrap at 32 bits as in most kernels.
  Evaluation narrowed() const {
    Evaluation copy;
    copy.narrow_ = true;
    for (const auto& [expr, bits] : bits_) {
      if (expr->op != Op::Var) continue;
      copy.bits_[expr] = bits;
      const auto value = static_cast<std::int64_t>(bits);
      copy.overflowed |= ir::is_index(expr->type) && value != static_cast<std::int32_t>(value);
    }
    return copy;
  }

 private:
  std::uint64_t bits(const Expr& expr) {
    if (expr->op == Op::Const) return expr->immediate;
    if (const auto found = bits_.find(expr); found != bits_.end()) return found->second;
    const Op op = expr->op;
    if (op == Op::Where) return bits(expr->operands[bits(expr->operands[0]) != 0 ? 1 : 2]);
    std::vector<std::uint64_t> operands;
    double product = 1;
    for (const Expr& operand : expr->operands) {
      operands.push_back(bits(operand));
      if (!ir::is_index(operand->type)) continue;
      const auto value = static_cast<std::int64_t>(operands.back());
      product *= static_cast<double>(value);
      overflowed |= std::abs(op == Op::Mul ? product : static_cast<double>(value)) > 0x1p60;
    }
    const std::uint64_t result = ir::evaluate_lane(*expr.get(), operands);
    const std::int64_t low = static_cast<std::int32_t>(result);
    return bits_[expr] = narrow_ && ir::is_index(expr->type) ? low : result;
  }

  ir::ExprMap<std::uint64_t> bits_;
  bool narrow_ = false;
};

class Generator {
 public:
  explicit Generator(int seed) : random_(seed) {
    for (const char* name : {"n", "m"}) {
      variables_.push_back(var(name, pick({1, 1, 1, 3, 4})));
      extents_.push_back(index(variables_.back()));
    }
    for (const char* name : {"a", "a", "b", "c"}) {
      const Expr start = below(6) == 0 ? pick({number(), extents_[0]}) : Expr();
      variables_.push_back(ir::make_var(ir::index_type(), {name, ir::Role::Axis, start, extent()}));
      counters_.push_back(variables_.back());
    }
    for (const char* type : {"int32", "uint32", "int8", "uint8", "int64", "uint64", "int4"}) {
      variables_.push_back(ir::make_value(type, "data"));
      data_.push_back(variables_.back());
    }
  }

  int below(int limit) { return static_cast<int>(random_() % limit); }

  Expr any_index(int depth) {
    if (!made_.empty() && below(5) == 0) return pick(made_);
    return made_.emplace_back(new_index(depth));
  }

  Expr condition(int depth) {
    if (depth > 0 && below(4) == 0) {
      if (below(3) == 0) return ~condition(depth - 1);
      return ir::make(pick({Op::And, Op::Or}), {condition(depth - 1), condition(depth - 1)});
    }
    if (below(8) == 0) return any_index(depth) % divisor() == below(2);
    if (below(8) == 0) return wrapping_condition(pick(data_)->type, depth);
    return ir::make(comparison(), {any_index(depth), below(2) == 0 ? extent() : any_index(depth)});
  }

  /// What a user may write.
  Expr wrapping(DType type, int depth) {
    if (depth == 0) {
      if (below(4) == 0) return ir::make_int(type, below(3) == 0 ? edge() : below(20) - 3);
      return cast(type, pick(variables_));
    }
    const Expr a = wrapping(type, depth - 1);
    const auto other = [&] { return wrapping(type, below(depth)); };
    const auto constant = [&](int value) { return ir::make_int(type, value); };
    switch (below(9)) {
      case 0:
        return ir::make(pick({Op::Shl, Op::Shr}), {a, constant(below(type.bits() + 1))});
      case 1:
        return a & constant(pick({1, 3, 12, 15, 255, 0x7fffffff}));
      case 2:
        return ir::make(pick({Op::Neg, Op::Not, Op::Abs, Op::Popcount}), {a});
      case 3:
        return ir::make(pick({Op::Cast, Op::CastSaturate}), type,
                        wrapping(pick(data_)->type, depth - 1));
      case 4:
        return where(wrapping_condition(type, depth - 1), a, other());
      case 5:
        return ir::make(pick({Op::Mul, Op::FloorDiv, Op::FloorMod}), {a, constant(below(33))});
      default:
        return ir::make(pick({Op::Add, Op::Add, Op::Sub, Op::Sub, Op::Mul, Op::FloorDiv,
                              Op::FloorMod, Op::Min, Op::Max, Op::And, Op::Or, Op::Xor, Op::Shr}),
                        {a, other()});
    }
  }

  Expr wrapping_condition(DType type, int depth) {
    return ir::make(comparison(), {wrapping(type, depth), wrapping(type, depth)});
  }
  DType wrapping_type() { return below(2) == 0 ? ir::int32() : pick(data_)->type; }

  /// Gives values to the variables that `exprs` may use; false if one of those can have none.
  bool sample(Evaluation& values, const std::vector<Expr>& exprs) {
    for (const Expr& var : variables_) {
      const ir::Variable& variable = *var->variable;
      if (variable.role == ir::Role::Extent) {
        const int most = 0x7fffffff / variable.multiple_of;
        values.set(var, (below(8) == 0 ? most - below(3) : below(9)) * variable.multiple_of);
      } else if (variable.role == ir::Role::Value) {
        values.set(var, below(2) == 0 ? edge() : below(40) - 8);
      } else {
        const std::int64_t extent = values(variable.extent);
        if (extent <= 0 && is_used(var, exprs)) return false;
        const auto inside = static_cast<std::int64_t>(random_() % std::max<int64_t>(extent, 1));
        values.set(var, (variable.start.defined() ? values(variable.start) : 0) +
                            pick<std::int64_t>({0, extent - 1, inside, inside}));
      }
    }
    return true;
  }

 private:
  template <typename T>
  T pick(const std::vector<T>& options) {
    return options[below(static_cast<int>(options.size()))];
  }
  template <typename T>
  T pick(std::initializer_list<T> options) {
    return pick(std::vector(options));
  }

  static bool is_used(const Expr& var, const std::vector<Expr>& exprs) {
    return std::ranges::any_of(exprs, [&](const Expr& expr) {
      if (!expr.defined() || ir::same(expr, var)) return expr.defined();
      if (expr->op == Op::Var) return is_used(var, {expr->variable->extent});
      return is_used(var, expr->operands);
    });
  }

  Op comparison() { return pick({Op::Lt, Op::Lt, Op::Le, Op::Le, Op::Eq, Op::Ne}); }
  Expr number() { return ir::make_index(pick({-8, -3, -1, 0, 1, 2, 3, 4, 6, 8, 12, 16})); }
  Expr factor() { return ir::make_index(pick({2, 2, 3, 4, 4, 8, 12, 16})); }
  std::int64_t edge() {
    const std::uint64_t power = std::uint64_t{1} << pick({3, 7, 8, 30, 31, 31, 32, 62, 63});
    return static_cast<std::int64_t>(pick({power, -power}) + below(5) - 2);
  }

  Expr divisor() {
    const Expr symbol = pick(extents_);
    return pick({factor(), factor(), factor() * factor(), number(), symbol, symbol,
                 symbol * factor(), symbol * pick(extents_), symbol + 1});
  }

  Expr extent() {
    const Expr size = divisor();
    const Expr step = factor();
    const Expr outer = counters_.empty() ? step : pick(counters_);
    return pick({step, step, size, size, floordiv(size + step - 1, step), floordiv(size, step),
                 minimum(step, size - outer)});
  }

  Expr new_index(int depth) {
    if (depth == 0) return pick({number(), pick(extents_), pick(counters_), pick(counters_)});
    const Expr a = any_index(depth - 1);
    const Expr by = divisor();
    const Expr next = divisor();
    switch (below(12)) {
      case 0:
        return floordiv(a, by);
      case 1:
        return a % by;
      case 2:
        return a * by + pick(counters_);
      case 3:
        return floordiv(a, by) * pick({by, next}) + a % by;
      case 4:
        return pick({floordiv(a, by * next), floordiv(floordiv(a, by), next), number()}) * by *
                   next +
               floordiv(a, by) % next * by + a % by;
      case 5:
        return ir::make(pick({Op::FloorDiv, Op::FloorMod}),
                        {pick({a % (by * next), floordiv(a, next) + number(), a * next}), by});
      case 6:
        return where(condition(depth - 1), a, any_index(depth - 1));
      case 7:
        return index(wrapping(wrapping_type(), depth - 1));
      case 8:
        return pick({a >> below(4), a << below(4), a & 7, -a, abs(a), a - floordiv(a, by) * by});
      default:
        return ir::make(pick({Op::Add, Op::Add, Op::Sub, Op::Sub, Op::Mul, Op::Min, Op::Max}),
                        {a, any_index(below(depth))});
    }
  }

  std::mt19937_64 random_;
  std::vector<Expr> variables_;
  std::vector<Expr> extents_;
  std::vector<Expr> counters_;
  std::vector<Expr> data_;
  std::vector<Expr> made_;
};

/// Returns how many samples were compared.
int check(Generator& generator, const Expr& expr, const std::vector<Expr>& facts, bool by_user) {
  Analyzer analyzer;
  for (const Expr& fact : facts) analyzer = analyzer.assuming(fact);
  const Expr simple = analyzer.simplify(expr);
  const Range range = analyzer.range(expr);
  const Congruence known = ir::is_index(expr->type) ? analyzer.congruence(expr) : Congruence();
  const auto story = [&] {
    std::string text = ir::print(expr) + "\nbecame " + ir::print(simple);
    for (const Expr& fact : facts) text += "\ngiven " + ir::print(fact);
    return text;
  };
  std::vector<Expr> all = facts;
  all.push_back(expr);
  int compared = 0;
  for (int sample = 0; sample < kSamples && !testing::Test::HasFailure(); ++sample) {
    Evaluation values;
    if (!generator.sample(values, all)) continue;
    if (std::ranges::any_of(facts, [&](const Expr& fact) { return values(fact) == 0; })) continue;
    const std::int64_t value = values(expr);
    const bool is_huge = value < 0 && !expr->type.is_signed_integer();
    const std::int64_t simple_value = values(simple);
    if (values.overflowed || is_huge || std::abs(static_cast<double>(value)) > 0x1p60) continue;
    ++compared;
    EXPECT_EQ(simple_value, value) << story();
    EXPECT_TRUE(range.min <= value && value <= range.max) << value << " from " << story();
    const std::int64_t gap = value - known.remainder;
    EXPECT_EQ(known.modulus == 0 ? gap : gap % known.modulus, 0) << story();
    Evaluation narrow = values.narrowed();
    if (by_user && !narrow.overflowed && value == static_cast<std::int32_t>(value)) {
      EXPECT_EQ(narrow(simple), value) << "with 32-bit indices: " << story();
    }
  }
  return compared;
}

TEST(SimplifierFuzz, IndicesKeepTheirValue) {
  int compared = 0;
  for (int seed = 0; seed < scaled(1500) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    std::vector<Expr> facts(generator.below(3));
    for (Expr& fact : facts) fact = generator.condition(generator.below(2));
    const int depth = 1 + generator.below(3);
    const Expr expr = seed % 2 == 0 ? generator.any_index(depth) : generator.condition(depth - 1);
    compared += check(generator, expr, facts, false);
  }
  EXPECT_GT(compared, scaled(1500) * kSamples / 10);
}

TEST(SimplifierFuzz, WrappingIntegersKeepTheirValueAndTheirWidth) {
  int compared = 0;
  for (int seed = 0; seed < scaled(1500) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    const DType type = generator.wrapping_type();
    std::vector<Expr> facts(generator.below(2));
    for (Expr& fact : facts) fact = generator.wrapping_condition(type, 0);
    const int depth = 1 + generator.below(3);
    const Expr value = generator.wrapping(type, depth);
    const std::vector<Expr> forms = {value, index(value),
                                     generator.wrapping_condition(type, depth)};
    compared += check(generator, forms[seed % 3], facts, true);
  }
  EXPECT_GT(compared, scaled(1500) * kSamples / 10);
}

}  // namespace
}  // namespace lanewise::arith
