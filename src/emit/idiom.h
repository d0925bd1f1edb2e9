#pragma once

#include "ir/node.h"

namespace lanewise::emit {

/// The same value as a person would write it: `x - 3`, `x >> 2` and `x & 3` for `x + -3`, `x // 4`
/// and `x % 4`. A legal dividend is not negative, which the next compiler cannot know. Only the
/// outermost operation and its constant change.
Expr idiomatic(const Expr& expr);

[[noreturn]] void throw_not_legal(const Expr& expr);

}  // namespace lanewise::emit
