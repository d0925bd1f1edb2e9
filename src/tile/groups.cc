// Needs lanes that are aligned neighbours along the sum. Scales and offsets leave each group of
// terms, and codes are taken from their words by masks, with no conversion:
//
//   total += x[k] * (d * (q[k] - 8) + m)
//
// becomes
//
//   w[1] = float_of_bits(word & 0xf0 | bits_of(2^19)) - (2^19 + 8)
//   total += d * sum(x[k] * w[k]) + m * sum(x[k])
//
// Each w is exact. If the x are bytes, the first sum is of four-way dot products.
#include "tile/groups.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "format/bits.h"
#include "schedule/decoded.h"
#include "schedule/products.h"
#include "schedule/widths.h"

namespace lanewise::tile {
namespace {

using format::ones;
using schedule::Codes;
using schedule::Decoded;
using schedule::kWordBits;
using schedule::times;

constexpr int kByteBits = 8;

/// `pattern` every `stride` bits.
std::uint64_t repeated(std::uint64_t pattern, int stride) {
  return pattern * (ones(kWordBits) / ones(stride));
}

/// Moves the pieces of `bits` bits at the bottom of a word to every `stride` bits.
Expr spread(Expr word, int bits, int stride) {
  for (int half = kWordBits / stride / 2; half > 0 && bits < stride; half /= 2) {
    word = (word | word << half * (stride - bits)) & repeated(ones(half * bits), half * stride);
  }
  return word;
}

/// Codes `width` bits apart: those of the steps `first`, `first + stride` and so on.
struct Word {
  Expr bits;
  int first;
  int stride;
};

class Group {
 public:
  Group(const Decoded& parts, Point& point, int first, int count)
      : parts_(parts), point_(point), first_(first), count_(count) {}

  Expr add_to(Expr sum) {
    const Expr bytes = schedule::as_byte(parts_.other);
    const bool dots =
        bytes.defined() && (parts_.codes || schedule::as_byte(parts_.weight).defined());
    const int lift = dots ? lift_of_codes() : 0;
    const Expr products = dots ? dot_products(bytes, lift).astype(ir::float32()) : float_products();
    const Expr unlift = lift > 0 ? constant(std::ldexp(1, -lift), ir::float32()) : Expr();
    Expr factor = unlift;
    if (const Expr scale = times(parts_.scale, parts_.common); scale.defined()) {
      for (const Expr& part : schedule::factors_of(scale)) factor = times(factor, shared(part));
    }
    sum = factor.defined() ? fma(factor, products, sum) : sum + products;
    if (!parts_.offset.defined()) return sum;
    const Expr others = dots ? byte_sum(bytes).astype(ir::float32()) : float_sum();
    return fma(shared(parts_.offset), times(shared(parts_.common), others), sum);
  }

 private:
  Expr shared(const Expr& node) { return node.defined() ? point_.at(node, first_) : node; }
  Expr lane(const Expr& node, int step) { return ir::make_lane(point_.value(node), step); }

  bool is_signed() const { return parts_.codes->fields.back().read->type.is_signed_integer(); }

  /// Codes that are centred on zero are signed bytes once they lie at the top, this many bits up.
  int lift_of_codes() const {
    if (!parts_.codes) return 0;
    const int bits = parts_.codes->bits;
    return ir::is_int(parts_.codes->zero, is_signed() ? 0 : 1 << (bits - 1)) ? kByteBits - bits : 0;
  }

  /// If `flips`, the top bit of each code is inverted: a signed one grows by that bit's value, and
  /// an unsigned byte, read as signed, shrinks by it.
  std::vector<Word> words_of(int width, bool flips, int lift = 0) {
    const Codes& codes = *parts_.codes;
    const int phases = codes.phases(width, count_);
    const int span = phases * kWordBits / width;
    std::vector<Word> words;
    for (int step = first_; step < first_ + count_; step += span) {
      for (int phase = 0; phase < phases; ++phase) {
        Expr word = ir::make_bits(ir::uint32(), 0);
        for (const auto& [read, place] : codes.fields) {
          const int shift = place + lift;
          const int bits = read->type.bits();
          const DType pieces = ir::integer(span * bits, false);
          const Expr all =
              point_.value(read).reinterpret(pieces.with_lanes(point_.lanes().count() / span));
          Expr part = ir::make_lane(all, step / span).astype(ir::uint32());
          if (bits == 1 && phases <= 2 && width == kByteBits && shift >= phase) {
            // Copies that lie this far apart carry into no bit that is kept.
            const std::uint64_t copies = ones(4 * (width - phases)) / ones(width - phases);
            part = (part & (ones(span) / ones(phases) << phase)) * (copies << (shift - phase));
          } else {
            part = spread(part, phases * bits, width);
            part = shift >= phase * bits ? part << (shift - phase * bits)
                                         : part >> (phase * bits - shift);
          }
          word = word | (part & repeated(ones(bits) << shift, width));
        }
        if (flips) word = word ^ repeated(1U << (codes.bits + lift - 1), width);
        words.push_back({word, step + phase, phases});
      }
    }
    return words;
  }

  Expr zero(bool flips) {
    const int top = flips ? 1 << (parts_.codes->bits - 1) : 0;
    return shared(parts_.codes->zero) + (is_signed() ? top : -top);
  }

  /// By step.
  std::vector<Expr> float_codes() {
    const int bits = parts_.codes->bits;
    const int width =
        std::max(static_cast<int>(std::bit_ceil(static_cast<unsigned>(bits))), kWordBits / count_);
    const Expr less = zero(is_signed()).astype(ir::float32());
    std::vector<Expr> values(count_);
    for (const Word& word : words_of(width, is_signed())) {
      for (int slot = 0; slot < kWordBits / width; ++slot) {
        values[word.first + slot * word.stride - first_] =
            format::field_as_float(word.bits, slot * width, bits, less);
      }
    }
    return values;
  }

  Expr float_products() {
    const std::vector<Expr> codes = parts_.codes ? float_codes() : std::vector<Expr>();
    Expr total;
    for (int at = 0; at < count_; ++at) {
      const Expr weight = parts_.codes ? codes[at] : lane(parts_.weight, first_ + at);
      const Expr other = lane(parts_.other, first_ + at);
      total = at == 0 ? weight * other : fma(weight, other, total);
    }
    return total;
  }

  Expr float_sum() {
    Expr total = lane(parts_.other, first_);
    for (int at = 1; at < count_; ++at) total = total + lane(parts_.other, first_ + at);
    return total;
  }

  Expr four(const Expr& bytes, int first, int stride) {
    std::vector<Expr> lanes(4);
    for (int at = 0; at < 4; ++at) lanes[at] = lane(bytes, first + at * stride);
    return join(lanes);
  }

  /// It takes the bytes in the words that the products take them in.
  Expr byte_sum(const Expr& bytes) {
    const int phases = parts_.codes ? parts_.codes->phases(kByteBits, count_) : 1;
    Expr total = ir::make_int(ir::int32(), 0);
    for (int step = first_; step < first_ + count_; step += 4 * phases) {
      for (int phase = 0; phase < phases; ++phase) {
        total = dot4(ir::make_int(bytes->type.with_lanes(4), 1), four(bytes, step + phase, phases),
                     total);
      }
    }
    return total;
  }

  Expr dot_products(const Expr& bytes, int lift) {
    if (!parts_.codes) {
      const Expr weights = schedule::as_byte(parts_.weight);
      Expr total = ir::make_int(ir::int32(), 0);
      for (int step = first_; step < first_ + count_; step += 4) {
        total = dot4(four(weights, step, 1), four(bytes, step, 1), total);
      }
      return total;
    }
    // Every API multiplies signed bytes.
    const bool flips = is_signed() != (parts_.codes->bits + lift == kByteBits);
    Expr total = lift > 0 ? ir::make_int(ir::int32(), 0) : byte_sum(bytes) * -zero(flips);
    for (const Word& word : words_of(kByteBits, flips, lift)) {
      total = dot4(word.bits.reinterpret(ir::integer(kByteBits, true).with_lanes(4)),
                   four(bytes, word.first, word.stride), total);
    }
    return total;
  }

  const Decoded& parts_;
  Point& point_;
  int first_;
  int count_;
};

}  // namespace

Expr add_groups(const Tile& tile, Expr sum, Point& point) {
  const Lanes& lanes = point.lanes();
  const std::optional<Decoded> parts = schedule::find_decoded(tile.stage);
  if (!parts || lanes.count() % schedule::kSmallestGroup != 0) return {};
  const int count = std::min(parts->group, lanes.count() & -lanes.count());
  arith::Analyzer analyzer;
  const Expr position = tile.values.at(schedule::position_of(parts->depth));
  const Expr first = analyzer.simplify(lanes.at(position, 0));
  if (!ir::is_int(analyzer.simplify(position - first - lanes.var()), 0) ||
      analyzer.alignment(first, count) != count) {
    return {};
  }
  for (int step = 0; step < lanes.count(); step += count) {
    sum = Group(*parts, point, step, count).add_to(sum);
  }
  return sum;
}

}  // namespace lanewise::tile
