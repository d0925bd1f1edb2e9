// The text of expressions, in the part of their syntax that C++ and WGSL share.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/node.h"

namespace lanewise::emit {

/// An expression's outermost operator, from the one that binds most tightly.
// clang-format off
enum class Form : std::uint8_t {
  Primary, Unary, Product, Sum, Shift, Comparison, BitAnd, BitXor, BitOr, And, Or, Conditional,
};
// clang-format on

struct Text {
  std::string code;
  Form form = Form::Primary;
  /// The value is signed, but the code has the unsigned type of that width.
  bool as_unsigned = false;
};

/// The code, in parentheses if it binds less tightly than `loosest`.
std::string within(Form loosest, Text text);

/// A binary operator, on bool operands if `logical`. The parentheses are those that WGSL demands,
/// which C++ compilers suggest as well.
Text infix(ir::Op op, Text left, Text right, bool logical = false);
Text prefix(std::string_view symbol, Text operand);
Text call(std::string_view function, const std::vector<Text>& arguments);

/// One line of code at this indentation, or several if it is long. They break after a comma or an
/// operator, within as few brackets as possible.
std::string folded(std::string_view code, std::size_t indent);

/// The built-in that performs an atomic Add, And or Or.
std::string_view atomic_function(ir::Op op);

/// The digits of an integer constant, with no suffix. Masks and large bit patterns are hexadecimal.
Text integer_literal(const Expr& constant, bool is_mask);
/// The shortest text that a compiler reads back as this finite value, with the suffix of its type.
Text float_literal(float value);
Text float_literal(double value);

}  // namespace lanewise::emit
