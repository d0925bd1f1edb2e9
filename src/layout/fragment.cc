#include "layout/fragment.h"

#include <algorithm>
#include <numeric>

namespace lanewise::layout {
namespace {

/// The digits with strides that count those on `axis` densely.
Digits ranked(Digits digits, int axis) {
  int stride = 1;
  for (ir::Digit& digit : digits) {
    if (digit.axis == axis) digit.stride = std::exchange(stride, stride * digit.extent);
  }
  return digits;
}

/// Makes the lowest bit of an even digit a digit of its own, and returns its weight.
int split_bit(Digits& digits, Digits::iterator& digit) {
  const int weight = count({digits.begin(), digit});
  const ir::Digit rest = {digit->extent / 2, digit->axis, 2 * digit->stride};
  digit->extent = 2;
  if (rest.extent > 1) digit = digits.insert(digit + 1, rest) - 1;
  return weight;
}

}  // namespace

int count(const Digits& digits, std::optional<int> axis) {
  int numbers = 1;
  for (const ir::Digit& digit : digits) {
    if (digit.axis == axis.value_or(digit.axis)) numbers *= digit.extent;
  }
  return numbers;
}

int position(const Digits& digits, int axis, int number) {
  int sum = 0;
  for (const ir::Digit& digit : digits) {
    if (digit.axis == axis) sum += number % digit.extent * digit.stride;
    number /= digit.extent;
  }
  return sum;
}

Expr position(const Digits& digits, int axis, const Expr& number) {
  Expr sum = ir::make_index(0);
  int weight = 1;
  for (const ir::Digit& digit : digits) {
    if (digit.axis == axis) sum = sum + floordiv(number, weight) % digit.extent * digit.stride;
    weight *= digit.extent;
  }
  return sum;
}

int rank(const Digits& digits, int axis, int number) {
  return position(ranked(digits, axis), axis, number);
}

Expr rank(const Digits& digits, int axis, const Expr& number) {
  return position(ranked(digits, axis), axis, number);
}

ir::Fragment with_rows_together(ir::Fragment fragment) {
  ir::Digit& own = *std::ranges::find(fragment.elements, 0, &ir::Digit::axis);
  for (ir::Digit& digit : fragment.threads) {
    if (digit.axis == 0 && digit.stride < own.stride) digit.stride *= own.extent;
  }
  own.stride = 1;
  return fragment;
}

ir::Fragment transposed(ir::Fragment fragment) {
  for (Digits* digits : {&fragment.threads, &fragment.elements}) {
    for (ir::Digit& digit : *digits) digit.axis = 1 - digit.axis;
  }
  return fragment;
}

Digits take_highest(Digits& digits, int parts) {
  Digits taken;
  while (!digits.empty()) {
    ir::Digit& highest = digits.back();
    const int extent = std::gcd(highest.extent, parts);
    parts /= extent;
    highest.extent /= extent;
    taken.insert(taken.begin(), {extent, highest.axis, highest.stride * highest.extent});
    if (highest.extent > 1) break;
    digits.pop_back();
  }
  return taken;
}

int run_of(const ir::Fragment& fragment) {
  int run = 1;
  const auto goes_on = [&](const ir::Digit& digit) {
    return digit.axis == 1 && digit.stride == run && digit.extent > 1;
  };
  while (true) {
    const auto next = std::ranges::find_if(fragment.elements, goes_on);
    if (next == fragment.elements.end()) return run;
    run *= next->extent;
  }
}

std::optional<Trade> double_run(ir::Fragment& fragment, int wanted) {
  const int run = run_of(fragment);
  const auto is_even_column = [](const ir::Digit& digit) {
    return digit.axis == 1 && digit.extent % 2 == 0;
  };
  auto thread = std::ranges::find_if(fragment.threads, [&](const ir::Digit& digit) {
    return is_even_column(digit) && digit.stride == run;
  });
  int widest = 0;
  for (const ir::Digit& digit : fragment.elements) {
    if (is_even_column(digit)) widest = std::max(widest, digit.stride * digit.extent);
  }
  auto element = std::ranges::find_if(fragment.elements, [&](const ir::Digit& digit) {
    return is_even_column(digit) && digit.stride > run &&
           digit.stride * digit.extent > std::min(wanted, widest / 2);
  });
  if (thread == fragment.threads.end() || element == fragment.elements.end()) return std::nullopt;
  // A bit within the wanted run would only have to be traded back.
  for (; element->stride < wanted && element->extent % 4 == 0; ++element) {
    split_bit(fragment.elements, element);
  }
  const Trade trade = {split_bit(fragment.threads, thread), split_bit(fragment.elements, element)};
  std::swap(thread->stride, element->stride);
  return trade;
}

std::pair<Digits, Digits> by_runs(const Digits& elements, int run) {
  std::vector<std::pair<ir::Digit, ir::Digit>> pairs;
  int weight = 1;
  for (const ir::Digit& digit : elements) {
    pairs.emplace_back(digit, ir::Digit{digit.extent, 0, weight});
    weight *= digit.extent;
  }
  std::ranges::stable_sort(pairs, {}, [&](const auto& pair) {
    const ir::Digit& digit = pair.first;
    return std::pair(digit.axis == 0 ? 1 : digit.stride < run ? 0 : 2, digit.stride);
  });
  std::pair<Digits, Digits> result;
  for (const auto& [place, old] : pairs) {
    result.first.push_back(place);
    result.second.push_back(old);
  }
  return result;
}

}  // namespace lanewise::layout
