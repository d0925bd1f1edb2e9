#include "legalize/storage_access.h"

#include <algorithm>
#include <utility>

namespace lanewise::legalize {
namespace {

int lowest_bit(int value) { return value & -value; }

Expr bit_position(const Expr& lanes, int element_bits) {
  return ir::make(ir::Op::Cast, ir::uint32(), lanes * element_bits);
}

Cover skewed_cover(const Access& access, int unit, arith::Analyzer& analyzer) {
  Cover result;
  result.skew = analyzer.simplify(access.index % (unit / access.element_bits));
  const int furthest = access.bits() + unit - access.alignment();
  for (int begin = 0; begin < furthest; begin += unit) {
    result.pieces.push_back(
        {unit, begin / unit, begin, begin > 0 && begin + unit <= access.bits()});
  }
  return result;
}

Piece piece_at(const Access& access, int unit, int position) {
  const int offset = access.remainder % unit + position;
  const int begin = position - offset % unit;
  return {unit, offset / unit, begin, begin == position && begin + unit <= access.bits()};
}

}  // namespace

int Access::alignment() const { return lowest_bit(modulus | remainder); }

Access describe(const ir::Address& address, int element_bits, int lanes,
                arith::Analyzer& analyzer) {
  Access access;
  access.element_bits = element_bits;
  access.lanes = lanes;
  access.index = address.index;
  access.predicate = address.predicate;

  const int most = kWidestUnit / element_bits;
  const arith::Congruence known = analyzer.congruence(address.index);
  const int modulus = lowest_bit(static_cast<int>(known.modulus & (most - 1)) | most);
  access.modulus = modulus * element_bits;
  access.remainder = static_cast<int>(known.remainder & (modulus - 1)) * element_bits;
  access.granule = lowest_bit(access.alignment() | access.bits());
  if (!address.count.defined()) return access;

  const arith::Congruence count = analyzer.congruence(address.count);
  if (count.modulus % lanes == 0 && count.remainder % lanes == 0) {
    access.predicate = both(access.predicate, analyzer.simplify(0 < address.count));
  } else {
    access.count = analyzer.simplify(maximum(minimum(address.count, lanes), 0));
    const int step = static_cast<int>(analyzer.alignment(address.count, most));
    access.granule = std::min(access.granule, step * element_bits);
  }
  return access;
}

int Cover::widest() const { return std::ranges::max(pieces, {}, &Piece::unit).unit; }

Cover cover(const Access& access, const std::vector<int>& units, int reach,
            arith::Analyzer& analyzer) {
  if (access.modulus < units.front()) return skewed_cover(access, units.front(), analyzer);
  const auto end_of = [&](const Piece& piece) {
    return std::min(piece.begin + piece.unit, access.bits());
  };
  Cover result;
  for (int position = 0; position < access.bits(); position = end_of(result.pieces.back())) {
    Piece best = piece_at(access, units.front(), position);
    for (const int unit : units) {
      if (unit > access.modulus) break;
      const Piece piece = piece_at(access, unit, position);
      if ((piece.whole || unit <= reach) && end_of(piece) > end_of(best)) best = piece;
    }
    result.pieces.push_back(best);
  }
  return result;
}

Expr index_of(const Access& access, const Piece& piece, arith::Analyzer& analyzer) {
  Expr first = access.index;
  if (piece.unit < access.element_bits) first = first * (access.element_bits / piece.unit);
  if (piece.unit > access.element_bits) first = floordiv(first, piece.unit / access.element_bits);
  first = analyzer.simplify(first);
  return piece.number == 0 ? first : analyzer.simplify(first + piece.number);
}

Expr takes_part(const Access& access, const Cover& cover, const Piece& piece, const Expr& count,
                arith::Analyzer& analyzer) {
  const int lane = std::max(piece.begin, 0) / access.element_bits;
  if (!cover.skew.defined() || lane == 0) return analyzer.simplify(lane < count);
  return analyzer.simplify((0 < count) & (lane < count + cover.skew));
}

Expr skew_bits(const Access& access, const Cover& cover) {
  const bool within_word = cover.widest() <= kWordBits;
  return bit_position(within_word ? cover.skew : cover.skew % (kWordBits / access.element_bits),
                      access.element_bits);
}

Words lane_masks(const Access& access, const Expr& count, arith::Analyzer& analyzer) {
  const Expr ones = ir::make_int(ir::uint32(), -1);
  Words masks;
  for (int word = 0; word < words_in(access.bits()); ++word) {
    const int lane = word * kWordBits / access.element_bits;
    if (access.element_bits >= kWordBits) {
      masks.push_back(analyzer.simplify(lane < count));
      continue;
    }
    const Expr live = maximum(count - lane, 0);
    masks.push_back(analyzer.simplify(~(ones << bit_position(live, access.element_bits))));
  }
  return masks;
}

Steps steps_through(const Access& access, arith::Analyzer& analyzer) {
  const int bits = std::max(access.element_bits, std::min(access.granule, kWordBits));
  const int lanes = bits / access.element_bits;
  Steps steps;
  steps.extent = analyzer.simplify(floordiv(access.count, lanes));
  steps.counter = ir::make_counter("step", steps.extent);
  steps.access.element_bits = access.element_bits;
  steps.access.lanes = lanes;
  steps.access.index = access.index + steps.counter * lanes;
  steps.access.modulus = bits;
  steps.access.granule = bits;
  steps.word = steps.counter;
  if (bits < kWordBits) {
    steps.word = floordiv(steps.counter, kWordBits / bits);
    steps.shift = bit_position(steps.counter % (kWordBits / bits), bits);
  }
  return steps;
}

Expr both(const Expr& a, const Expr& b) {
  if (!a.defined() || ir::is_int(a, 1)) return b;
  return !b.defined() || ir::is_int(b, 1) ? a : a & b;
}

void append(ir::Block& block, ir::Stmt stmt) {
  auto* last = block.empty() ? nullptr : std::get_if<ir::If>(&block.back());
  auto* next = std::get_if<ir::If>(&stmt);
  if (last == nullptr || next == nullptr || !ir::same(last->condition, next->condition)) {
    block.push_back(std::move(stmt));
    return;
  }
  for (ir::Stmt& inner : next->then) append(last->then, std::move(inner));
  for (ir::Stmt& inner : next->otherwise) append(last->otherwise, std::move(inner));
}

void append_if(ir::Block& block, const Expr& condition, ir::Block body) {
  if (!condition.defined() || ir::is_int(condition, 1)) {
    for (ir::Stmt& stmt : body) append(block, std::move(stmt));
  } else if (!ir::is_int(condition, 0) && !body.empty()) {
    append(block, ir::If{condition, std::move(body), {}});
  }
}

}  // namespace lanewise::legalize
