// The text reads like Python. Variables that share a name get a number (`v`, `v.1`), and a long
// part that an expression uses twice is written once: `$0 * $0 with $0 = ...`.
#include "ir/print.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <span>
#include <unordered_map>
#include <utility>

#include "ir/definition.h"
#include "ir/instruction.h"
#include "ir/number.h"
#include "ir/op.h"
#include "ir/rewrite.h"
#include "ir/stack.h"

namespace lanewise::ir {
namespace {

constexpr std::size_t kLongText = 80;

/// The two types of counters, and bool, go without saying.
std::string print_constant(const Expr& constant) {
  const DType type = constant->type;
  if (type.is_bool()) return constant->immediate != 0 ? "true" : "false";
  std::string digits;
  if (type.is_float()) {
    const double value = decode_float(type.format(), constant->immediate);
    digits = type == float64() ? fmt::to_string(value) : fmt::to_string(static_cast<float>(value));
  } else if (type.is_signed_integer()) {
    digits = fmt::to_string(as_int(constant).value_or(0));
  } else {
    digits = fmt::to_string(constant->immediate);
  }
  return is_index(type) || type == int32() ? digits : fmt::format("{}({})", type.name(), digits);
}

/// Comparisons chain in Python and bit operations are often misread, so they keep parentheses.
bool needs_parentheses(Op outer, Op inner, bool is_first) {
  const int outside = info_of(outer).precedence;
  const int inside = info_of(inner).precedence;
  if (inside == 0) return false;
  if (inside != outside) {
    const bool is_bit_operation = outer >= Op::Shl && outer <= Op::Xor;
    return inside < outside || (is_bit_operation && info_of(inner).arity == 2);
  }
  return !is_first || info_of(outer).typing == Typing::Test;
}

class Printer {
 public:
  /// With `shown`, any other operation is written as dots.
  std::string expression(const Expr& expr, const ExprSet* shown = nullptr) {
    if (!expr.defined()) return "<undefined>";
    parts_.clear();
    shared_.clear();
    const auto is_new = [&](const Expr& node) {
      Part& part = parts_[node];
      const bool is_hidden = shown != nullptr && !node->operands.empty() && !shown->contains(node);
      if (is_hidden) part.text = "...";
      return ++part.uses == 1 && !is_hidden;
    };
    std::vector<Expr> nodes;
    walk(expr, is_new, [&](const Expr& node) { nodes.push_back(node); });
    for (const Expr& node : nodes) write_part(node);
    const std::string& text = parts_[expr].text;
    return shared_.empty() ? text : fmt::format("{} with {}", text, fmt::join(shared_, "; "));
  }

  std::string block(const Block& body, int indent) {
    std::string text;
    for (const Stmt& stmt : body) {
      text.append(indent, ' ');
      text += std::visit([&](const auto& node) { return this->line(node); }, stmt) + '\n';
      if (const auto* loop = std::get_if<For>(&stmt)) text += block(loop->body, indent + 2);
      if (const auto* branch = std::get_if<If>(&stmt)) {
        text += block(branch->then, indent + 2);
        if (branch->otherwise.empty()) continue;
        text += std::string(indent, ' ') + "else:\n" + block(branch->otherwise, indent + 2);
      }
    }
    return text;
  }

  std::string kernel(const Kernel& kernel) {
    std::string text = fmt::format("kernel {}:\n", kernel.name);
    for (const Parameter& parameter : kernel.parameters) {
      text += "  parameter " + declaration(parameter.var);
      text += expression(parameter.value);
      text += parameter.word == 0 ? "\n" : fmt::format(", word {}\n", parameter.word);
    }
    for (const Buffer& buffer : kernel.buffers) {
      static constexpr std::array kSpaces = {"global", "shared", "local"};
      text += fmt::format("  {} {}: {}[{}]\n", kSpaces.at(static_cast<std::size_t>(buffer->space)),
                          name(buffer), buffer->type.name(),
                          buffer->space == Space::Global ? "" : fmt::to_string(buffer->size));
    }
    for (std::size_t axis = 0; axis < kernel.grid.size(); ++axis) {
      if (!kernel.block[axis].defined()) continue;
      text += fmt::format("  block.{} {} < ", "xyz"[axis], expression(kernel.block[axis]));
      text += expression(kernel.grid[axis]) + '\n';
    }
    if (kernel.block[kCluster].defined()) {
      text += fmt::format("  rank {} < {}\n", expression(kernel.block[kCluster]), kernel.cluster);
    }
    text += fmt::format("  thread {} < {}\n", expression(kernel.thread), kernel.threads);
    return text + block(kernel.body, 2);
  }

 private:
  struct Part {
    std::string text;
    int uses = 0;
    bool is_named = false;
  };

  const std::string& unique_name(const void* thing, const std::string& wanted) {
    const auto [entry, is_new] = names_.try_emplace(thing, wanted);
    if (is_new) {
      if (const int earlier = name_counts_[wanted]++; earlier > 0) {
        entry->second += fmt::format(".{}", earlier);
      }
    }
    return entry->second;
  }
  const std::string& name(const Buffer& buffer) { return unique_name(buffer.get(), buffer->name); }

  void write_part(const Expr& node) {
    std::string text = spell(node);
    Part& part = parts_[node];
    part.is_named = part.uses > 1 && text.size() > kLongText;
    part.text = part.is_named ? fmt::format("${}", shared_.size()) : text;
    if (part.is_named) shared_.push_back(fmt::format("{} = {}", part.text, text));
  }

  std::string take(const Expr& operand) {
    Part& part = parts_[operand];
    return --part.uses == 0 ? std::move(part.text) : part.text;
  }

  std::string take_within(Op outer, const Expr& operand, bool is_first) {
    const bool wrap = !parts_[operand].is_named && needs_parentheses(outer, operand->op, is_first);
    return wrap ? "(" + take(operand) + ")" : take(operand);
  }

  std::string take_all(std::span<const Expr> operands) {
    std::vector<std::string> texts;
    for (const Expr& operand : operands) texts.push_back(take(operand));
    return fmt::to_string(fmt::join(texts, ", "));
  }

  std::string spell(const Expr& node) {
    const std::span<const Expr> operands = node->operands;
    switch (node->op) {
      case Op::Const:
        return print_constant(node);
      case Op::Var:
        return unique_name(node.get(), node->variable->name);
      case Op::Read:
        return fmt::format("{}[{}]", node->tensor->name, take_all(operands));
      case Op::Reduce:
        return fmt::format("{}({}, axis=[{}])", name_of(static_cast<Reduction>(node->immediate)),
                           take_all(operands.first(1)), take_all(operands.subspan(1)));
      case Op::Cast:
        return fmt::format("{}({})", node->type.name(), take_all(operands));
      case Op::CastSaturate:
      case Op::Reinterpret:
        return fmt::format("{}<{}>({})", name_of(node->op), node->type.name(), take_all(operands));
      case Op::Broadcast:
        return fmt::format("broadcast({}, {})", take_all(operands), node->type.lanes());
      case Op::Lane:
        return fmt::format("{}[{}]", take_within(Op::Neg, operands[0], false), node->immediate);
      case Op::Call:
        return fmt::format("{}({})", node->function->name, take_all(operands));
      default:
        return spell_from_table(info_of(node->op), operands);
    }
  }

  std::string spell_from_table(const OpInfo& info, std::span<const Expr> operands) {
    if (info.symbol.empty()) return fmt::format("{}({})", info.name, take_all(operands));
    if (info.arity == 1) return std::string(info.symbol) + take_within(info.op, operands[0], false);
    std::string text = take_within(info.op, operands[0], true);
    text += fmt::format(" {} {}", info.symbol, take_within(info.op, operands[1], false));
    return text;
  }

  // Names are numbered as they are met, so each expression below is printed by its own statement.

  std::string declaration(const Expr& var) {
    return fmt::format("{}: {} = ", expression(var), var->type.name());
  }

  std::string address(const Address& at) {
    std::string text = name(at.buffer) + "[";
    text += expression(at.index);
    if (at.count.defined()) text += ", count " + expression(at.count);
    if (at.predicate.defined()) text += " if " + expression(at.predicate);
    return text + "]";
  }

  std::string line(const Let& let) {
    const std::string start = declaration(let.var);
    return start + expression(let.value);
  }
  std::string line(const Load& load) {
    const std::string start = declaration(load.var);
    return start + address(load.from);
  }
  std::string line(const Store& store) {
    const std::string target = address(store.to);
    return fmt::format("{} = {}{}", target, expression(store.value),
                       store.owned > 1 ? fmt::format("  # owns {}", store.owned) : "");
  }
  std::string line(const Atomic& atomic) {
    const std::string target = address(atomic.at);
    return fmt::format("atomic_{}({}, {})", name_of(atomic.op), target, expression(atomic.value));
  }
  std::string line(const For& loop) {
    const std::string counter = expression(loop.var);
    return fmt::format("for {} < {}:", counter, expression(loop.extent));
  }
  std::string line(const If& branch) { return fmt::format("if {}:", expression(branch.condition)); }
  static std::string line(const Barrier& barrier) {
    return barrier.global ? "barrier(global)" : "barrier()";
  }
  std::string line(const Shuffle& shuffle) {
    const std::string start = declaration(shuffle.var);
    return fmt::format("{}shuffle_xor({}, mask={}, width={})", start, expression(shuffle.value),
                       shuffle.mask, shuffle.width);
  }
  std::string line(const AllReduce& reduce) {
    const std::string start = declaration(reduce.var);
    return fmt::format("{}all_reduce({}, {}, width={}, stride={})", start, name_of(reduce.op),
                       expression(reduce.value), reduce.width, reduce.stride);
  }
  std::string line(const Issue& issue) {
    std::vector<std::string> arguments;
    for (const Place& place : issue.places) {
      const std::string index = expression(place.index);
      arguments.push_back(fmt::format("{}@{} * ({})", name(place.buffer), place.unit, index));
    }
    for (const Expr& operand : issue.operands) arguments.push_back(expression(operand));
    return fmt::format("{}({})", issue.instruction->name, fmt::join(arguments, ", "));
  }

  std::string line(const Check& check) {
    return fmt::format("check({}, \"{}\")", expression(check.condition), check.message);
  }

  std::unordered_map<const void*, std::string> names_;
  std::unordered_map<std::string, int> name_counts_;
  ExprMap<Part> parts_;
  std::vector<std::string> shared_;
};

}  // namespace

std::string print(const Expr& expr) { return Printer().expression(expr); }
std::string print(const Block& block) { return Printer().block(block, 0); }
std::string print(const Kernel& kernel) { return Printer().kernel(kernel); }

std::string print_briefly(const Expr& expr) {
  // Only what is near the top can fit, so the cost does not grow with the expression.
  constexpr std::size_t kShownNodes = 40;
  std::vector<Expr> nearest;
  if (expr.defined()) nearest.push_back(expr);
  for (std::size_t next = 0; next < nearest.size() && nearest.size() < kShownNodes; ++next) {
    const std::vector<Expr>& operands = nearest[next]->operands;
    nearest.insert(nearest.end(), operands.begin(), operands.end());
  }
  const ExprSet shown(nearest.begin(), nearest.end());
  std::string text = Printer().expression(expr, &shown);
  if (text.size() <= kLongText) return text;
  // The cut must not fall among the bytes of one UTF-8 character.
  std::size_t cut = kLongText;
  while (cut > 0 && (static_cast<unsigned char>(text[cut]) & 0xc0U) == 0x80U) --cut;
  return text.substr(0, cut) + "...";
}

std::string print(const Program& program) {
  std::string text;
  for (const Variant& variant : program.variants) {
    std::vector<std::string> conditions;
    conditions.reserve(variant.conditions.size());
    for (const Condition& condition : variant.conditions) {
      conditions.push_back(print(condition.holds));
    }
    text += fmt::format("variant{}{}:\n", conditions.empty() ? "" : " if ",
                        fmt::join(conditions, " and "));
    for (const Kernel& kernel : variant.kernels) text += print(kernel);
  }
  return text;
}

}  // namespace lanewise::ir
