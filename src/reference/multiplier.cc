#include "reference/multiplier.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "lanewise/error.h"

namespace lanewise::reference {
namespace {

constexpr int kTotalBits = 32;
constexpr int kTotalBytes = 4;
constexpr int kChunkBytes = 16;
constexpr std::string_view kConstruct = "matrix instruction";

/// For each number that the digits can hold, the sum of their steps, each times its axis's weight.
std::vector<int> spread(const std::vector<ir::Digit>& digits, int row_weight, int column_weight) {
  std::vector<int> offsets = {0};
  for (const ir::Digit& digit : digits) {
    const std::size_t lower = offsets.size();
    const int step = digit.stride * (digit.axis == 0 ? row_weight : column_weight);
    for (std::size_t at = 0; at < lower * (digit.extent - 1); ++at) {
      offsets.push_back(offsets[at] + step);
    }
  }
  return offsets;
}

/// Calls `visit` with each thread of a group, the bit at which each of its totals lies in its
/// buffer, and that total's place in dense rows. An opaque total is dealt out row by row.
template <typename Visitor>
void for_each_total(const Site& site, int first, const Visitor& visit) {
  const ir::MatrixShape& shape = *site.instruction().matrix;
  const int each = shape.rows * shape.columns / shape.threads;
  const ir::Fragment fragment = shape.total.fragment.threads.empty()
                                    ? ir::Fragment{{{shape.threads, 1, each}}, {{each, 1, 1}}}
                                    : shape.total.fragment;
  const std::vector<int> members = spread(fragment.threads, shape.columns, 1);
  const std::vector<int> elements = spread(fragment.elements, shape.columns, 1);
  const std::int64_t offset = site.common_offset(0, first, shape.threads);
  site.launch.require_inside(site.buffer(0), Touch::Write, first, offset, each * kTotalBytes);
  for (int member = 0; member < shape.threads; ++member) {
    for (int at = 0; at < each; ++at) {
      visit(first + member, offset * 8 + at * kTotalBits, members[member] + elements[at]);
    }
  }
}

/// One of a and b, with its rows next to each other for each step of depth.
struct Factor {
  int rows;
  std::vector<std::uint32_t> values;
  /// For each row, an element with undefined bits, if it has one.
  std::vector<Value> flaws;
  const std::vector<std::uint32_t>& decoded;

  void set(int at, const Value& code) {
    values[at] = decoded[code.bits];
    if (code.undefined != 0) flaws[at % rows] = code;
  }
};

/// Takes the lanes that it reads from the front of `lanes`.
void read_registers(Factor& factor, const ir::MatrixOperand& operand, int first, Rows& lanes) {
  const std::vector<int> members = spread(operand.fragment.threads, 1, factor.rows);
  const std::vector<int> elements = spread(operand.fragment.elements, 1, factor.rows);
  const int bits = operand.type.bits();
  const Bits mask = (Bits{1} << bits) - 1;
  for (std::size_t at = 0; at < elements.size(); ++at) {
    const Value* words = lanes[at * bits / 32] + first;
    const std::size_t shift = at * bits % 32;
    for (std::size_t member = 0; member < members.size(); ++member) {
      const Value& word = words[member];
      factor.set(members[member] + elements[at],
                 {word.bits >> shift & mask, word.undefined >> shift & mask, word.cause});
    }
  }
  lanes = lanes.subspan(elements.size() * bits / 32);
}

void read_shared(Factor& factor, const ir::MatrixOperand& operand, const Site& site, int place,
                 const Deed& deed, const Knowledge& known) {
  Launch::Buffer& buffer = site.buffer(place);
  const ir::Rows& layout = *operand.shared;
  const std::int64_t start = site.common_offset(place, deed.thread, deed.count);
  const int bytes = operand.type.bits() / 8;
  const int depth = site.instruction().matrix->depth;
  const int lines = layout.transposed ? depth : factor.rows;
  const int length = layout.transposed ? factor.rows : depth;
  Value code;
  for (int line = 0; line < lines; ++line) {
    for (int along = 0; along < length;) {
      const int row = layout.transposed ? along : line;
      const int step = layout.transposed ? line : along;
      const std::int64_t offset = Site::swizzled(buffer, start + layout.offset(row, step, bytes));
      // Neither a swizzle nor a panel cuts a chunk.
      const int run =
          std::min(length - along, (kChunkBytes - static_cast<int>(offset & 15)) / bytes);
      site.launch.touch(buffer, deed, offset, run * bytes, &known);
      for (int at = 0; at < run; ++at) {
        site.launch.read(buffer, deed.thread, (offset + at * bytes) * 8, bytes * 8, code);
        factor.set(step * factor.rows + row + at * (layout.transposed ? 1 : factor.rows), code);
      }
      along += run;
    }
  }
}

template <typename Number>
void accumulate(const Factor& a, const Factor& b, std::vector<std::uint32_t>& totals) {
  const int columns = b.rows;
  for (std::size_t at = 0; at < a.values.size(); ++at) {
    const auto left = std::bit_cast<Number>(a.values[at]);
    const std::uint32_t* right = b.values.data() + at / a.rows * columns;
    std::uint32_t* total = totals.data() + at % a.rows * columns;
    for (int column = 0; column < columns; ++column) {
      total[column] = std::bit_cast<std::uint32_t>(std::bit_cast<Number>(total[column]) +
                                                   left * std::bit_cast<Number>(right[column]));
    }
  }
}

void add_product(const Site& site, int first, const Factor& a, const Factor& b) {
  const ir::MatrixShape& shape = *site.instruction().matrix;
  Launch::Buffer& buffer = site.buffer(0);
  std::vector<std::uint32_t> totals(static_cast<std::size_t>(shape.rows) * shape.columns);
  std::vector<Value> flaws;
  const auto taint = [&](int at, const Value& flaw) {
    if (flaw.undefined == 0) return;
    flaws.resize(totals.size());
    flaws[at] = {0, ~std::uint32_t{0}, flaw.cause};
    flaws[at].cause.is_in_order = false;
  };
  for (int row = 0; row < shape.rows; ++row) {
    for (int column = 0; column < shape.columns; ++column) {
      taint(row * shape.columns + column,
            a.flaws[row].undefined != 0 ? a.flaws[row] : b.flaws[column]);
    }
  }
  if (shape.adds) {
    Value old;
    for_each_total(site, first, [&](int thread, std::int64_t place, int at) {
      site.launch.read(buffer, thread, place, kTotalBits, old);
      totals[at] = static_cast<std::uint32_t>(old.bits);
      taint(at, old);
    });
  }
  (shape.total.type.is_float() ? accumulate<float> : accumulate<std::uint32_t>)(a, b, totals);
  for_each_total(site, first, [&](int thread, std::int64_t place, int at) {
    Value total = flaws.empty() ? Value() : flaws[at];
    total.bits = totals[at];
    buffer.storage.write(buffer.starts[thread] + place, kTotalBits, total);
  });
}

}  // namespace

const std::vector<std::uint32_t>& Multiplier::values_of(DType type) {
  std::vector<std::uint32_t>& values = values_[std::string(type.name())];
  const ir::Encoding encoding(type);
  for (Bits code = values.size(); code <= encoding.mask; ++code) {
    values.push_back(type.is_float()
                         ? std::bit_cast<std::uint32_t>(static_cast<float>(encoding.decode(code)))
                         : static_cast<std::uint32_t>(encoding.extend(code)));
  }
  return values;
}

void Multiplier::multiply(const Site& site) {
  const ir::MatrixShape& shape = *site.instruction().matrix;
  if (shape.total.type.bits() != kTotalBits ||
      std::max(shape.a.type.bits(), shape.b.type.bits()) > 16) {
    throw InternalError("The simulator cannot multiply the types of " + site.instruction().name);
  }
  Order& order = site.launch.order();
  for (const int first : site.groups(shape.threads, kConstruct)) {
    Deed deed = site.launch.deed(Touch::Read, first);
    deed.count = static_cast<std::uint16_t>(shape.threads);
    deed.agent = Agent::Multiply;
    deed.bypasses = shape.late;
    if (shape.late) {
      if (!running_.contains(first)) running_.emplace(first, Running{order.begin(), shape.threads});
      Running& running = running_.at(first);
      deed.event = running.event;
      Launch::Buffer& total = *running.totals.emplace_back(&site.buffer(0));
      total.is_lent.resize(site.launch.threads());
      std::fill_n(total.is_lent.begin() + first, shape.threads, true);
    }
    const Knowledge known =
        site.issue.places.size() > 1 ? order.known_to_all(first, shape.threads) : Knowledge();
    Rows lanes = site.lanes();
    int place = 1;
    const auto read = [&](const ir::MatrixOperand& operand, int rows) {
      Factor factor = {rows,
                       std::vector<std::uint32_t>(static_cast<std::size_t>(rows) * shape.depth),
                       std::vector<Value>(rows), values_of(operand.type)};
      if (operand.shared) {
        read_shared(factor, operand, site, place++, deed, known);
      } else {
        read_registers(factor, operand, first, lanes);
      }
      return factor;
    };
    const Factor a = read(shape.a, shape.rows);
    add_product(site, first, a, read(shape.b, shape.columns));
  }
}

void Multiplier::await(const Site& site) {
  for (const int thread : site.threads) {
    const auto found = running_.find(thread);
    if (found == running_.end()) continue;
    const Running& running = found->second;
    site.launch.require_groups(site.threads, running.threads, kConstruct);
    site.launch.order().end(running.event);
    for (Launch::Buffer* total : running.totals) {
      std::fill_n(total->is_lent.begin() + thread, running.threads, false);
    }
    running_.erase(found);
  }
}

void Multiplier::finish_block(const Launch& launch) const {
  if (running_.empty()) return;
  launch.report(
      "Unfinished multiplication",
      fmt::format("{} ends without awaiting it.", launch.name_thread(running_.begin()->first)));
}

void Multiplier::clear(const Site& site) {
  Launch::Buffer& total = site.buffer(0);
  for (const int first : site.groups(site.instruction().matrix->threads, kConstruct)) {
    for_each_total(site, first, [&](int thread, std::int64_t place, int) {
      total.storage.write(total.starts[thread] + place, kTotalBits, {});
    });
  }
}

void Multiplier::spill(const Site& site) {
  const ir::MatrixShape& shape = *site.instruction().matrix;
  Launch& launch = site.launch;
  Launch::Buffer& to = site.buffer(1);
  for (const int first : site.groups(shape.threads, kConstruct)) {
    const std::int64_t start = site.common_offset(1, first, shape.threads);
    Deed deed = launch.deed(Touch::Write, first);
    deed.count = static_cast<std::uint16_t>(shape.threads);
    const Knowledge known = launch.order().known_to_all(first, shape.threads);
    launch.touch(to, deed, start, shape.rows * shape.columns * kTotalBytes, &known);
    Value total;
    for_each_total(site, first, [&](int thread, std::int64_t place, int at) {
      launch.read(site.buffer(0), thread, place, kTotalBits, total);
      to.storage.write(to.starts[thread] + start * 8 + at * kTotalBits, kTotalBits, total);
    });
  }
}

}  // namespace lanewise::reference
