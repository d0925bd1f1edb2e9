#include "emit/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include "lanewise/error.h"

namespace lanewise::emit {
namespace {

using ir::Op;

struct Operator {
  Op op;
  bool logical;
  std::string_view symbol;
  Form form;
  /// The loosest form that an operand may have without parentheses.
  Form operand;
  /// Whether the left operand may have the operator's own form too.
  bool chains;
};

constexpr std::array kOperators = {
    Operator{Op::Add, false, " + ", Form::Sum, Form::Product, true},
    Operator{Op::Sub, false, " - ", Form::Sum, Form::Product, true},
    Operator{Op::Mul, false, " * ", Form::Product, Form::Unary, true},
    Operator{Op::Div, false, " / ", Form::Product, Form::Unary, true},
    Operator{Op::FloorDiv, false, " / ", Form::Product, Form::Unary, true},
    Operator{Op::FloorMod, false, " % ", Form::Product, Form::Unary, true},
    Operator{Op::Shl, false, " << ", Form::Shift, Form::Unary, false},
    Operator{Op::Shr, false, " >> ", Form::Shift, Form::Unary, false},
    Operator{Op::And, false, " & ", Form::BitAnd, Form::Unary, true},
    Operator{Op::Or, false, " | ", Form::BitOr, Form::Unary, true},
    Operator{Op::Xor, false, " ^ ", Form::BitXor, Form::Unary, true},
    // No bare shift in a comparison: WGSL reads `a < b >> c` as a template list.
    Operator{Op::Eq, false, " == ", Form::Comparison, Form::Sum, false},
    Operator{Op::Ne, false, " != ", Form::Comparison, Form::Sum, false},
    Operator{Op::Lt, false, " < ", Form::Comparison, Form::Sum, false},
    Operator{Op::Le, false, " <= ", Form::Comparison, Form::Sum, false},
    Operator{Op::And, true, " && ", Form::And, Form::Comparison, true},
    Operator{Op::Or, true, " || ", Form::Or, Form::Comparison, true},
    Operator{Op::Xor, true, " != ", Form::Comparison, Form::Sum, false},
    Operator{Op::Eq, true, " == ", Form::Comparison, Form::Sum, false},
    Operator{Op::Ne, true, " != ", Form::Comparison, Form::Sum, false},
};

Text number(std::string code) {
  const Form form = code.starts_with('-') ? Form::Unary : Form::Primary;
  return {std::move(code), form};
}

std::string with_point(std::string digits) {
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return digits;
}

constexpr std::size_t kLineWidth = 100;
constexpr std::size_t kContinuationIndent = 4;

/// A space at which a line may break. The lower its cost, the better.
struct Break {
  std::size_t at;
  std::size_t cost;
};

std::vector<Break> breaks_in(std::string_view code) {
  // What may end a line, from the best to the worst.
  constexpr auto kEndings = std::to_array<std::string_view>({",;", "?", "|&^", "+-"});
  std::vector<Break> breaks;
  std::size_t depth = 0;
  bool quoted = false;
  for (std::size_t at = 1; at < code.size(); ++at) {
    const char before = code[at - 1];
    if (before == '"') quoted = !quoted;
    if (quoted) continue;
    if (before == '(' || before == '[') ++depth;
    if (before == ')' || before == ']') --depth;
    if (code[at] != ' ') continue;
    for (std::size_t rank = 0; rank < kEndings.size(); ++rank) {
      if (kEndings[rank].find(before) == std::string_view::npos) continue;
      breaks.push_back({at, depth * kEndings.size() + rank});
    }
  }
  return breaks;
}

}  // namespace

std::string folded(std::string_view code, std::size_t indent) {
  std::string lines(indent, ' ');
  std::size_t start = 0;
  std::size_t column = indent;
  const std::vector<Break> breaks = breaks_in(code);
  auto next = breaks.begin();
  while (column + code.size() - start > kLineWidth && next != breaks.end()) {
    auto best = next;
    for (; next != breaks.end() && column + next->at - start <= kLineWidth; ++next) {
      if (next->cost <= best->cost) best = next;
    }
    column = indent + kContinuationIndent;
    lines.append(code.substr(start, best->at - start)).append(1, '\n').append(column, ' ');
    start = best->at + 1;
    next = best + 1;
  }
  return lines.append(code.substr(start)) + '\n';
}

std::string within(Form loosest, Text text) {
  return text.form <= loosest ? std::move(text.code) : '(' + text.code + ')';
}

Text infix(Op op, Text left, Text right, bool logical) {
  const auto* row = std::ranges::find_if(
      kOperators, [&](const Operator& row) { return row.op == op && row.logical == logical; });
  if (row == kOperators.end()) {
    throw InternalError(
        fmt::format("{}{} is not in a legal kernel", ir::name_of(op), logical ? " on bool" : ""));
  }
  const Form loosest = row->chains && left.form == row->form ? row->form : row->operand;
  std::string code = within(loosest, std::move(left));
  code += row->symbol;
  code += within(row->operand, std::move(right));
  return {std::move(code), row->form};
}

Text prefix(std::string_view symbol, Text operand) {
  const Form loosest = operand.code.starts_with('-') ? Form::Primary : Form::Unary;
  return {std::string(symbol) + within(loosest, std::move(operand)), Form::Unary};
}

Text call(std::string_view function, const std::vector<Text>& arguments) {
  std::string code(function);
  code += '(';
  for (const Text& argument : arguments) {
    if (&argument == &arguments.back()) {
      code += argument.code;
      break;
    }
    // WGSL reads `f(a < b, c >> d)` as a template list.
    const bool compares = argument.form == Form::Comparison || argument.form == Form::And ||
                          argument.form == Form::Or;
    code += compares ? '(' + argument.code + ')' : argument.code;
    code += ", ";
  }
  code += ')';
  return {std::move(code)};
}

std::string_view atomic_function(Op op) {
  if (op == Op::Add) return "atomicAdd";
  return op == Op::And ? "atomicAnd" : "atomicOr";
}

Text integer_literal(const Expr& constant, bool is_mask) {
  const std::int64_t value = ir::as_int(constant).value_or(0);
  const bool is_signed = constant->type.is_signed_integer();
  if (is_signed && value < 0) return number(std::to_string(value));
  const std::uint64_t bits = constant->immediate;
  const bool hexadecimal = is_mask ? bits > 9 : bits >= (is_signed ? 1U << 23 : 1U << 15) - 1;
  return number(hexadecimal ? fmt::format("{:#x}", bits) : std::to_string(bits));
}

Text float_literal(float value) {
  // Tint rounds a decimal to a double first, and rejects one above the largest float.
  const std::string digits = fmt::format("{}", value);
  double wide = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), wide);
  const bool reads_back =
      std::abs(wide) <= std::numeric_limits<float>::max() && static_cast<float>(wide) == value;
  return number(reads_back ? with_point(digits) + 'f'
                           : fmt::format("{:a}f", static_cast<double>(value)));
}

Text float_literal(double value) { return number(with_point(fmt::format("{}", value))); }

}  // namespace lanewise::emit
