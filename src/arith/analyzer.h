// Ranges, congruences and simplification.
//
// Algebra is applied to the index type alone, which cannot overflow. Other integers wrap, and join
// in only where their ranges show that they do not. Floats are only folded.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "ir/node.h"

namespace lanewise::arith {

/// Both ends are included. An end at ±kUnbounded is not known.
struct Range {
  static constexpr std::int64_t kUnbounded = std::int64_t{1} << 62;

  std::int64_t min = -kUnbounded;
  std::int64_t max = kUnbounded;

  bool within(std::int64_t low, std::int64_t high) const { return low <= min && max <= high; }
};

/// The value is `remainder` plus a multiple of `modulus`. A modulus of 0 means a constant.
struct Congruence {
  std::int64_t modulus = 1;
  std::int64_t remainder = 0;
};

struct Context;
class Scope;

/// Answers questions from the bounds that variables carry and from the facts that it was given.
/// It remembers its answers, so keep one for many questions.
class Analyzer {
 public:
  Analyzer();

  /// An analyzer that also knows that the scalar bool `fact` holds.
  Analyzer assuming(const Expr& fact) const;

  /// An expression of the same value, of any type.
  Expr simplify(const Expr& expr);
  /// True only if the scalar bool `condition` always holds.
  bool proves(const Expr& condition);
  /// Of every lane of an integer or bool expression.
  Range range(const Expr& expr);
  /// Of an index.
  Congruence congruence(const Expr& index);
  /// The largest power of two, up to `limit`, that always divides an index.
  std::int64_t alignment(const Expr& index, std::int64_t limit);

 private:
  std::shared_ptr<Context> context_;
  Scope* scope_;
};

}  // namespace lanewise::arith
