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

/// The smallest difference can tip a rounding, and then becomes a whole step of `type`.
double rounded(double slack, DType type) {
  if (slack == 0 || type.is_bool()) return slack;
  const int digits =
      type.is_float() ? type.format().mantissa_bits : std::clamp(type.bits() - 2, 2, 6);
  return std::max(slack, std::ldexp(1.0, -digits));
}

/// By the tensor in whose memory each stage lives.
schedule::TensorMap<double> find_slacks(const std::vector<Tensor>& outputs) {
  schedule::TensorMap<double> slacks;
  for (const Tensor& tensor : ir::in_dependency_order(outputs)) {
    double most = 0;
    ir::ExprMap<double> of_node;
    const auto add = [&](const Expr& expr) {
      ir::visit(expr, [&](const Expr& node) {
        double slack =
            node->op == Op::Read ? slacks[ir::storage_of(node->tensor)] : own_slack(node);
        for (const Expr& operand : node->operands) slack = std::max(slack, of_node[operand]);
        most = std::max(most, of_node[node] = rounded(slack, node->type));
      });
    };
    if (const auto* compute = std::get_if<ir::Compute>(&tensor->definition)) add(compute->body);
    if (const auto* update = std::get_if<ir::Update>(&tensor->definition)) add(update->value);
    if (const auto* external = std::get_if<ir::Extern>(&tensor->definition)) {
      ir::visit(external->source->kernel.body, [&](const ir::Stmt& stmt) {
        ir::for_each_operand(stmt, add);
        const auto* sum = std::get_if<ir::AllReduce>(&stmt);
        if (sum != nullptr && sum->value->type.is_float()) most = std::max(most, kSumSlack);
      });
    }
    for (const Tensor& input : ir::inputs_of(tensor)) {
      most = std::max(most, slacks[ir::storage_of(input)]);
    }
    slacks[ir::storage_of(tensor)] = rounded(most, tensor->type);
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

Judge::Judge(const compile::Interface& interface, const std::vector<runtime::Argument>& arguments) {
  schedule::TensorMap<double> slacks = find_slacks(interface.outputs);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const runtime::Slot& slot = interface.signature.arguments[i];
    if (!compile::is_output(slot)) continue;
    const Array expected = std::get<Array>(arguments[i]).to(Device::host());
    const double slack = DType(slot.dtype).is_bool() ? 0 : slacks[interface.storage[i]];
    outputs_.push_back(
        {i, slot.name, expected, slack, slack == 0 ? 0 : typical_size(expected, slot.name)});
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
    const auto is_near = [&](double value, double expected) {
      if (output.slack == 0) {
        return got.is_float() && (value == expected || (std::isnan(value) && std::isnan(expected)));
      }
      // Some drivers compute as if every value were finite.
      if (!std::isfinite(expected)) return true;
      const double tolerance = output.slack * (std::abs(expected) + output.typical);
      return std::abs(value - expected) <= (got.is_float() ? tolerance : std::ceil(tolerance));
    };
    std::int64_t wrong = 0;
    std::int64_t first = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      if (got.code(i) == wanted.code(i)) continue;
      verdict.is_identical = false;
      if (!is_near(got.value(i), wanted.value(i)) && wrong++ == 0) first = i;
    }
    if (wrong == 0) continue;
    verdict.fault = fmt::format("{}[{}] is {}, not {}; {} of {} elements differ", output.name,
                                index_text(first, array.shape()), got.text(first),
                                wanted.text(first), wrong, count);
    break;
  }
  return verdict;
}

}  // namespace lanewise::tuner
