#include "tune/judge.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"
#include "schedule/state.h"

namespace lanewise::tuner {
namespace {

using ir::Op;

constexpr double kArithmeticSlack = 0x1p-16;
/// Also of the functions. FP8 units keep about 14 bits of a sum.
constexpr double kSumSlack = 0x1p-10;
constexpr double kFastSumSlack = 0x1p-7;
constexpr double kDoubleSlack = 0x1p-36;
/// The elements that the typical size is taken from: a prime number of them.
constexpr std::int64_t kSampled = 8191;
/// The elements among which one may have a tipped rounding, and one a near tie.
constexpr std::int64_t kOneTipIn = 4;
constexpr std::int64_t kOneJumpIn = 16;

struct Tally {
  std::int64_t count = 0;
  std::int64_t first = 0;

  void add(std::int64_t position) {
    if (count++ == 0) first = position;
  }
};

double own_slack(const Expr& node) {
  if (!node->type.is_float()) return 0;
  const auto reduction = static_cast<ir::Reduction>(node->immediate);
  double slack = 0;
  if (node->op == Op::Reduce && reduction == ir::Reduction::FastSum) {
    slack = kFastSumSlack;
  } else if (node->op == Op::Reduce ? reduction == ir::Reduction::Sum
                                    : node->op >= Op::Sqrt && node->op <= Op::Cos) {
    slack = kSumSlack;
  } else if (node->op == Op::Div) {
    slack = kArithmeticSlack;
  } else if ((node->op >= Op::Add && node->op <= Op::Mul) || node->op == Op::Fma) {
    slack = node->type.bits() > 16 ? kArithmeticSlack : 0;
  }
  return node->type.bits() == 64 ? std::min(slack, kDoubleSlack) : slack;
}

double step_of(DType type) {
  const int digits =
      type.is_float() ? type.format().mantissa_bits : std::clamp(type.bits() - 2, 2, 6);
  return std::ldexp(1.0, -digits);
}

/// `slack` is that of the node's operands.
Slack after(const Expr& node, Slack slack) {
  const double own = own_slack(node);
  slack.include({own, own});
  if (slack.coarse == 0 || node->type.is_bool()) return slack;
  if (node->op == Op::Reduce &&
      static_cast<ir::Reduction>(node->immediate) == ir::Reduction::ArgMax) {
    return {.jumps = true};
  }
  const bool is_cast = node->op == Op::Cast || node->op == Op::CastSaturate;
  const bool is_narrow = node->type.is_float() && node->type.bits() <= 16;
  if (is_cast ? is_narrow || !node->type.is_float() : is_narrow && node->op != Op::Read) {
    ++slack.roundings;
  }
  slack.coarse = std::max(slack.coarse, step_of(node->type));
  return slack;
}

/// By the tensor in whose memory each stage lives.
schedule::TensorMap<Slack> find_slacks(const std::vector<Tensor>& outputs) {
  schedule::TensorMap<Slack> slacks;
  for (const Tensor& tensor : ir::in_dependency_order(outputs)) {
    Slack all = slacks[ir::storage_of(tensor)];
    ir::ExprMap<Slack> of_node;
    const auto add = [&](const Expr& expr) {
      ir::visit(expr, [&](const Expr& node) {
        Slack slack = node->op == Op::Read ? slacks[ir::storage_of(node->tensor)] : Slack();
        for (const Expr& operand : node->operands) slack.include(of_node[operand]);
        of_node[node] = after(node, slack);
      });
      all.include(of_node[expr]);
    };
    if (const auto* compute = std::get_if<ir::Compute>(&tensor->definition)) add(compute->body);
    if (const auto* update = std::get_if<ir::Update>(&tensor->definition)) add(update->value);
    if (const auto* external = std::get_if<ir::Extern>(&tensor->definition)) {
      ir::visit(external->source->kernel.body, [&](const ir::Stmt& stmt) {
        ir::for_each_operand(stmt, add);
        const auto* sum = std::get_if<ir::AllReduce>(&stmt);
        if (sum != nullptr && sum->value->type.is_float()) all.include({kSumSlack, kSumSlack});
      });
      for (const Tensor& input : ir::inputs_of(tensor)) all.include(slacks[ir::storage_of(input)]);
      // Its values pass through memory, where their paths are lost.
      if (all.coarse != 0) all.include({0, step_of(tensor->type), 2});
    }
    if (tensor->type.is_bool()) all = {.jumps = all.jumps || all.coarse != 0};
    slacks[ir::storage_of(tensor)] = all;
  }
  return slacks;
}

/// The elements of a host array.
class Elements {
 public:
  explicit Elements(const Array& array)
      : bytes_(static_cast<const unsigned char*>(array.data())),
        bits_(array.type().bits),
        encoding_(DType(array.dtype())) {}

  bool is_float() const { return encoding_.format != nullptr; }

  std::uint64_t code(std::int64_t position) const {
    if (bits_ < 8) return bytes_[position * bits_ / 8] >> (position * bits_ % 8) & encoding_.mask;
    std::uint64_t code = 0;
    std::memcpy(&code, bytes_ + position * (bits_ / 8), bits_ / 8);
    return code;
  }

  double value(std::int64_t position) const {
    if (is_float()) return encoding_.decode(code(position));
    return encoding_.sign != 0 ? static_cast<double>(encoding_.extend(code(position)))
                               : static_cast<double>(code(position));
  }

  std::string text(std::int64_t position) const {
    if (is_float()) return fmt::format("{:.9g}", value(position));
    return encoding_.sign != 0 ? fmt::to_string(encoding_.extend(code(position)))
                               : fmt::to_string(code(position));
  }

 private:
  const unsigned char* bytes_;
  int bits_;
  ir::Encoding encoding_;
};

/// The median size of the finite elements that are not zero: a few huge ones must not hide faults.
double typical_size(const Array& array, const std::string& name) {
  const Elements elements(array);
  std::vector<double> sizes;
  const std::int64_t count = std::min(array.size(), kSampled);
  for (std::int64_t i = 0; i < count; ++i) {
    const double value = elements.value(array.size() / count * i + i % (array.size() / count));
    if (std::isfinite(value)) sizes.push_back(std::abs(value));
  }
  if (count > 0 && sizes.empty()) {
    throw ArgumentError(fmt::format(
        "{} holds no finite number with these inputs, so no result could be checked. Give arrays "
        "that suit the kernel as inputs.",
        name));
  }
  std::erase(sizes, 0.0);
  std::ranges::sort(sizes);
  return sizes.empty() ? 0 : sizes[sizes.size() / 2];
}

std::string index_text(std::int64_t position, const Array::Shape& shape) {
  Array::Shape index = shape;
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return fmt::to_string(fmt::join(index, ", "));
}

}  // namespace

void Slack::include(const Slack& other) {
  *this = {std::max(fine, other.fine), std::max(coarse, other.coarse),
           std::max(roundings, other.roundings), jumps || other.jumps};
}

Judge::Judge(const compile::Interface& interface, const std::vector<runtime::Argument>& arguments) {
  schedule::TensorMap<Slack> slacks = find_slacks(interface.outputs);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const runtime::Slot& slot = interface.signature.arguments[i];
    if (!runtime::is_written(slot)) continue;
    const Array expected = std::get<Array>(arguments[i]).to(Device::host());
    const Slack slack = slacks[interface.storage[i]];
    outputs_.push_back(
        {i, slot.name, expected, slack, slack.coarse == 0 ? 0 : typical_size(expected, slot.name)});
  }
}

void Judge::allow(const std::vector<runtime::Argument>& arguments) {
  for (Output& output : outputs_) {
    output.others.push_back(std::get<Array>(arguments[output.position]).to(Device::host()));
  }
}

Verdict Judge::operator()(const std::vector<runtime::Argument>& arguments) const {
  Verdict verdict;
  for (const Output& output : outputs_) {
    const Array array = std::get<Array>(arguments[output.position]).to(Device::host());
    const std::int64_t count = array.size();
    if (count == 0 || std::memcmp(array.data(), output.expected.data(), array.nbytes()) == 0) {
      continue;
    }
    const Elements got(array);
    const Elements wanted(output.expected);
    const std::vector<Elements> others(output.others.begin(), output.others.end());
    const auto is_near = [&](std::int64_t at, double slack, bool by_steps) {
      const double value = got.value(at);
      const double expected = wanted.value(at);
      if (slack == 0) {
        return got.is_float() && (value == expected || (std::isnan(value) && std::isnan(expected)));
      }
      // Some drivers compute as if every value were finite.
      if (!std::isfinite(expected)) return true;
      const double tolerance = slack * (std::abs(expected) + output.typical);
      double spread = 0;
      for (const Elements& other : others) {
        const double distance = std::abs(other.value(at) - expected);
        if (std::isfinite(distance)) spread = std::max(spread, distance);
      }
      return std::abs(value - expected) <= spread + (by_steps ? std::ceil(tolerance) : tolerance);
    };
    Tally far;
    Tally tipped;
    for (std::int64_t i = 0; i < count; ++i) {
      if (got.code(i) == wanted.code(i)) continue;
      verdict.is_identical = false;
      const auto has_it = [&](const Elements& other) { return other.code(i) == got.code(i); };
      if (std::ranges::any_of(others, has_it)) continue;
      if (!is_near(i, output.slack.coarse, !got.is_float())) far.add(i);
      if (!is_near(i, output.slack.fine, false)) tipped.add(i);
    }
    const bool strays = far.count > (output.slack.jumps ? count / kOneJumpIn : 0);
    if (!strays && (output.slack.roundings != 1 || tipped.count <= count / kOneTipIn + 1)) continue;
    const auto [wrong, first] = strays ? far : tipped;
    verdict.fault = fmt::format("{}[{}] is {}, not {}; {} of {} elements differ", output.name,
                                index_text(first, array.shape()), got.text(first),
                                wanted.text(first), wrong, count);
    break;
  }
  return verdict;
}

}  // namespace lanewise::tuner
