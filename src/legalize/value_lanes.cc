#include "legalize/value_lanes.h"

#include <algorithm>

#include "format/bits.h"

namespace lanewise::legalize {
namespace {

using format::as_signed;
using format::as_unsigned;
using format::ones;
using ir::Op;

Expr moved(const Lane& lane, int destination) {
  if (destination == lane.offset) return lane.word;
  return destination < lane.offset ? lane.word >> (lane.offset - destination)
                                   : lane.word << (destination - lane.offset);
}

bool follows(const Lane& lane, const Lane& previous, int bits) {
  return ir::same(lane.word, previous.word) && lane.offset == previous.offset + bits;
}

bool is_constant(const Value& value) {
  return std::ranges::all_of(value.lanes, [](const Lane& l) { return l.word->op == Op::Const; });
}

bool is_packed(const Value& value) {
  const int bits = value.type.bits();
  for (std::size_t at = 0; at < value.lanes.size(); ++at) {
    const bool starts_word = at * bits % kWordBits == 0;
    if (!starts_word && !follows(value.lanes[at], value.lanes[at - 1], bits)) return false;
  }
  return true;
}

}  // namespace

Expr scalar_of(DType type, const Lane& lane) {
  if (!is_field(type)) return lane.word;
  const int bits = type.bits();
  if (!type.is_signed_integer()) return lane.extended ? lane.word : place(lane, bits, 0);
  if (lane.extended) return as_signed(lane.word);
  return as_signed(moved(lane, kWordBits - bits)) >> (kWordBits - bits);
}

std::vector<Expr> scalars_of(const Value& value) {
  std::vector<Expr> scalars;
  scalars.reserve(value.lanes.size());
  for (const Lane& lane : value.lanes) scalars.push_back(scalar_of(value.type, lane));
  return scalars;
}

Lane lane_of(DType type, const Expr& scalar, bool extended) {
  if (is_field(type)) return {as_unsigned(scalar), 0, extended};
  return {ir::make(Op::Reinterpret, type, scalar)};
}

Value value_of(DType type, const std::vector<Expr>& scalars, bool extended) {
  Value value = {type, {}};
  value.lanes.reserve(scalars.size());
  for (const Expr& scalar : scalars) value.lanes.push_back(lane_of(type, scalar, extended));
  return value;
}

Expr place(const Lane& lane, int bits, int destination) {
  return moved(lane, destination) & (ones(bits) << destination);
}

Expr pack(const Value& value, std::size_t first, std::size_t count) {
  const int bits = value.type.bits();
  const auto lanes =
      std::span(value.lanes).subspan(first, std::min(count, value.lanes.size() - first));
  Expr word;
  const auto join = [&](Op op, const Expr& run) {
    word = word.defined() ? ir::make(op, {word, run}) : run;
  };
  for (std::size_t begin = 0, end = 1; begin < lanes.size(); begin = end++) {
    while (end < lanes.size() && follows(lanes[end], lanes[end - 1], bits)) ++end;
    const Lane& lane = lanes[begin];
    const int destination = static_cast<int>(begin) * bits;
    if (lane.extended && !value.type.is_signed_integer()) {
      join(Op::Add, moved(lane, destination));  // A shift and a sum are one instruction.
    } else if (end < lanes.size() || (begin > 0 && lane.offset > 0)) {
      join(Op::Or, place(lane, static_cast<int>(end - begin) * bits, destination));
    } else {
      join(Op::Or, moved(lane, destination));
    }
  }
  return word;
}

std::pair<Value, std::vector<std::size_t>> distinct_lanes(const Value& value) {
  Value distinct = {value.type, {}, value.range};
  std::vector<std::size_t> picks;
  for (const Lane& lane : value.lanes) {
    const auto found = std::ranges::find_if(distinct.lanes, [&](const Lane& other) {
      return ir::same(other.word, lane.word) && other.offset == lane.offset;
    });
    picks.push_back(found - distinct.lanes.begin());
    if (found == distinct.lanes.end()) distinct.lanes.push_back(lane);
  }
  return {std::move(distinct), std::move(picks)};
}

Words words_of(const Value& value) {
  Words words;
  if (is_field(value.type)) {
    const std::size_t each = kWordBits / value.type.bits();
    for (std::size_t at = 0; at < value.lanes.size(); at += each) {
      words.push_back(pack(value, at, each));
    }
    return words;
  }
  for (const Lane& lane : value.lanes) {
    const Expr bits = as_unsigned(lane.word);
    words.push_back(bits.astype(ir::uint32()));
    if (value.type.bits() == 64) words.push_back((bits >> kWordBits).astype(ir::uint32()));
  }
  return words;
}

Value from_words(const Words& words, DType type) {
  Value value = {type.element(), {}};
  value.lanes.reserve(type.lanes());
  for (int position = 0; position < type.total_bits(); position += type.bits()) {
    Expr word = words[position / kWordBits];
    if (type.bits() == 64) {
      word = (words[position / kWordBits + 1].astype(ir::uint64()) << kWordBits) |
             word.astype(ir::uint64());
    }
    value.lanes.push_back(is_field(type) ? Lane{word, position % kWordBits}
                                         : lane_of(value.type, word, false));
  }
  return value;
}

bool are_packed(std::span<const Value> values) {
  return std::ranges::all_of(values, [](const Value& value) {
    return is_field(value.type) && value.lanes.size() > 1 &&
           (is_constant(value) || is_packed(value));
  });
}

std::uint32_t replicate(std::uint64_t lane, int bits) {
  return static_cast<std::uint32_t>((lane & ones(bits)) * (ones(kWordBits) / ones(bits)));
}

}  // namespace lanewise::legalize
