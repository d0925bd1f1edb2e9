// The table of ops: how each is written, and which types it takes.
#pragma once

#include <cstdint>
#include <string_view>

#include "ir/node.h"

namespace lanewise::ir {

/// The element types that an op accepts.
enum class Domain : std::uint8_t { Any, Numbers, Integers, Bits, Floats };

enum class Typing : std::uint8_t {
  Same,     ///< Operands of one type give that type.
  Test,     ///< Operands of one type give bool.
  Select,   ///< A bool and two operands of one type give that type.
  Convert,  ///< The lanes stay, and the element type is given.
  Special,  ///< The op's own constructor knows.
};

inline constexpr int kAnyArity = -1;

struct OpInfo {
  Op op;
  std::string_view name;
  int arity;
  Typing typing = Typing::Special;
  Domain domain = Domain::Any;
  /// Python's operator, if the op is one, and how tightly it binds there.
  std::string_view symbol = {};
  int precedence = 0;
};

const OpInfo& info_of(Op op);
std::string_view name_of(Reduction reduction);

}  // namespace lanewise::ir
