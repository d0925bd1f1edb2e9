// The meaning of each op on known values: one definition for the interpreter and for folding.
#pragma once

#include <cstdint>
#include <span>

#include "ir/node.h"

namespace lanewise::ir {

/// How the bits of one lane stand for a number: what a DType says, ready for an inner loop.
struct Encoding {
  explicit Encoding(DType type);

  /// The value of a signed integer, and the bits of any other.
  std::int64_t extend(std::uint64_t code) const {
    return static_cast<std::int64_t>((code ^ sign) - sign);
  }
  double decode(std::uint64_t code) const;
  std::uint64_t encode(double value, bool saturate = false) const;

  int bits;                   ///< 1 for bool.
  bool is_bool;               ///< Which uint1 is not.
  std::uint64_t mask;         ///< That many ones.
  std::uint64_t sign;         ///< The top bit of a signed integer, else zero.
  const FloatFormat* format;  ///< Null unless a float.
};

/// An op for which `is_lanewise` holds, at given types.
struct LaneOp {
  /// `operand` is the type of the last operand.
  LaneOp(Op op, DType result, DType operand) : op(op), result(result), operand(operand) {}

  /// Operands and result are zero-extended bits.
  std::uint64_t operator()(std::uint64_t a, std::uint64_t b = 0, std::uint64_t c = 0) const;

  Op op;
  Encoding result;
  Encoding operand;
};

/// One lane of an op for which `is_lanewise` holds. Operands and result are zero-extended bits.
std::uint64_t evaluate_lane(const Node& node, std::span<const std::uint64_t> operands);

/// The constant that `expr` equals if all its operands are constants (or vectors of constants), and
/// otherwise `expr`. It looks at this one node only.
Expr fold(const Expr& expr);

}  // namespace lanewise::ir
