// Arithmetic on ranges of ideal integers. Each result holds every value that the op can give.
#pragma once

#include <span>

#include "arith/analyzer.h"

namespace lanewise::arith {

/// What the index type holds at its narrowest.
inline constexpr Range kNarrowIndex = {-(std::int64_t{1} << 31), (std::int64_t{1} << 31) - 1};

inline bool has_min(Range range) { return range.min > -Range::kUnbounded; }
inline bool has_max(Range range) { return range.max < Range::kUnbounded; }
inline bool is_point(Range range) { return range.min == range.max; }
inline bool within(Range inner, Range outer) { return inner.within(outer.min, outer.max); }

Range point(__int128 value);
/// Every value of an integer or bool type.
Range range_of(DType type);
/// Whether a type is sure to hold every value of the range.
bool holds(DType type, Range range);

Range operator+(Range a, Range b);
Range operator-(Range a);
Range operator*(Range a, Range b);
Range join(Range a, Range b);
/// `a` itself if the two share no value, which happens only in code that never runs.
Range meet(Range a, Range b);

/// The range of a node, given one for each operand. Those of floats are ignored.
Range range_of(const ir::Node& node, std::span<const Range> operands);

}  // namespace lanewise::arith
