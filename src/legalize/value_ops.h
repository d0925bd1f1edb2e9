// Each logical operation on machine scalars. The results still have to pass `Machine::finish`.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/op.h"
#include "legalize/value_lanes.h"
#include "legalize/value_machine.h"

namespace lanewise::legalize {

using Operands = std::span<const Value>;

inline bool is_test(ir::Op op) { return ir::info_of(op).typing == ir::Typing::Test; }

// value_integer.cc

/// A lanewise operation on integers or bools.
Value integer_op(Machine& machine, ir::Op op, Operands operands);
Value dot_product(Machine& machine, const Value& a, const Value& b, const Value& accumulator);

// value_lookup.cc

/// The lane of the constant `table` for each of the `codes`, or zero if it has none.
Value look_up(const Value& table, const Value& codes);

// value_float.cc

/// A lanewise operation on floats of any format.
Value float_op(Machine& machine, ir::Op op, Operands operands);

// value_math.cc

/// Exp, Log, Tanh, Erf, Sin or Cos of a float32 or float64.
Expr transcendental(Machine& machine, ir::Op op, const Expr& x);

// value_cast.cc

Value cast(Machine& machine, const Value& value, DType to, bool saturate);

// value_halves.cc

/// A cast that loses nothing, if its lanes lie so that one word operation serves two.
std::optional<Value> cast_in_halves(Machine& machine, const Value& value, DType to);

// value_codes.cc

/// What is known about float32 values that are to take a narrow format.
enum class Fit : std::uint8_t {
  Unknown,
  Exact,         ///< The format holds each. A NaN has a set bit within the format's mantissa.
  SmallInteger,  ///< Besides, each is a whole number.
};

/// The lanes of a float as float32, or as they are if they are no narrower.
std::vector<Expr> decode(Machine& machine, const Value& value);
/// float32 scalars in the narrow format `to`.
Value encode(Machine& machine, std::vector<Expr> scalars, DType to, bool saturate, Fit fit);
/// The same numbers as float16, if that takes no arithmetic; otherwise `value`.
Value widen_to_float16(Machine& machine, const Value& value);

}  // namespace lanewise::legalize
