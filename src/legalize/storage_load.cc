// A load fetches the units that hold its lanes, and cuts its bits out of them.
#include <algorithm>
#include <utility>

#include "legalize/storage_lower.h"

namespace lanewise::legalize {
namespace {

class Loader {
 public:
  Loader(std::string name, BufferPlan& plan, arith::Analyzer& analyzer, LoadGroup& group)
      : name_(std::move(name)), plan_(plan), analyzer_(analyzer), group_(group) {}

  /// The words of the value, with zeros for the lanes that take no part.
  Words load(const Access& access) {
    if (access.count.defined()) return load_counted(access);
    Words words = read_full(access, access.predicate);
    if (access.predicate.defined() && plan_.always_readable) {
      for (Expr& word : words) word = where(access.predicate, word, zero());
    }
    return words;
  }

 private:
  Expr zero() const { return ir::make_bits(plan_.word(), 0); }
  int reach() const {
    return std::max(std::min(plan_.padded, plan_.quiet), plan_.load_units.front());
  }

  /// Where alignment is poor, shifting words beats loading their bytes one by one.
  Cover cover_of(const Access& access, int reach) {
    const int narrowest = plan_.load_units.front();
    const bool by_words = narrowest < kWordBits && access.modulus < kWordBits &&
                          reach >= kWordBits &&
                          (access.modulus < narrowest ||
                           access.bits() / access.modulus > words_in(access.bits()) + 1);
    return cover(access, by_words ? std::vector{kWordBits} : plan_.load_units, reach, analyzer_);
  }

  /// Every lane, if `guard` holds.
  Words read_full(const Access& access, const Expr& guard) {
    // The last word of an unaligned vector may pass the end of the tensor. The words before it
    // cannot, so only what that one would hold is read in narrow units.
    const int tail_bits = kWordBits - access.granule;
    const bool split = reach() < kWordBits && plan_.quiet >= kWordBits &&
                       access.modulus < kWordBits && access.bits() >= 2 * kWordBits;
    if (!split) return read_cover(access, cover_of(access, reach()), guard);

    Access head = access;
    head.lanes -= tail_bits / access.element_bits;
    head.modulus = access.granule;
    head.remainder = 0;
    Access tail = head;
    tail.lanes = access.lanes - head.lanes;
    tail.index = analyzer_.simplify(access.index + head.lanes);

    Words words = read_cover(head, cover(head, {kWordBits}, kWordBits, analyzer_), guard);
    if (head.bits() % kWordBits != 0)
      words.back() = low_bits(words.back(), head.bits() % kWordBits);
    BitString bits;
    bits.append(words, head.bits());
    bits.append(read_cover(tail, cover_of(tail, reach()), guard), tail.bits());
    return bits.words();
  }

  Words read_cover(const Access& access, const Cover& cover, const Expr& guard) {
    std::vector<Words> fetched;
    for (const Piece& piece : cover.pieces) {
      Expr index = index_of(access, piece, analyzer_);
      // A piece that may hold no lane is replaced by the unit of the last lane.
      if (piece.begin >= access.bits()) {
        index = analyzer_.simplify(
            floordiv(access.index + (access.lanes - 1), piece.unit / access.element_bits));
      }
      fetched.push_back(fetch(piece.unit, index, guard));
    }
    return extract(access, cover, fetched);
  }

  Words load_counted(const Access& access) {
    const Cover touched = cover_of(access, reach());
    if (!touched.is_compact() || touched.widest() > std::max(reach(), access.granule)) {
      return load_full_or_stepwise(access);
    }
    std::vector<Words> fetched;
    for (const Piece& piece : touched.pieces) {
      const Expr live = takes_part(access, touched, piece, access.count, analyzer_);
      fetched.push_back(
          fetch(piece.unit, index_of(access, piece, analyzer_), both(access.predicate, live)));
    }
    Words words = extract(access, touched, fetched);
    const Expr count =
        access.predicate.defined() ? where(access.predicate, access.count, 0) : access.count;
    const Words masks = lane_masks(access, count, analyzer_);
    for (std::size_t at = 0; at < words.size(); ++at) {
      words[at] =
          masks[at].dtype().is_bool() ? where(masks[at], words[at], zero()) : words[at] & masks[at];
    }
    return words;
  }

  /// For memory that has no room around the last lane: a partial vector is read in a loop.
  Words load_full_or_stepwise(const Access& access) {
    const Expr is_full = analyzer_.simplify(access.lanes <= access.count);
    const Expr full = both(access.predicate, is_full);
    Words words = read_full(access, full);

    const int count = static_cast<int>(words.size());
    const ir::Buffer gathered = temporary(count, group_.finish);
    const Expr partial = both(access.predicate, analyzer_.simplify(~is_full));
    append_if(group_.finish, partial, {gather(access, gathered)});
    const Words rest = read_temporary(gathered, group_.finish);
    for (int at = 0; at < count; ++at) words[at] = where(full, words[at], rest[at]);
    return words;
  }

  /// Every word is updated at each step: a run-time index would move `gathered` out of registers.
  ir::For gather(const Access& access, const ir::Buffer& gathered) {
    const Steps steps = steps_through(access, analyzer_);
    BufferPlan unreported = plan_;
    LoadGroup inner;
    Words step = Loader(name_, unreported, analyzer_, inner).load(steps.access);
    if (steps.shift.defined()) step[0] = low_bits(step[0], steps.access.bits()) << steps.shift;

    ir::Block body = std::move(inner.issue);
    const Words before = read_temporary(gathered, body);
    for (std::size_t at = 0; at < before.size(); ++at) {
      const Expr& part = step[at % step.size()];
      const Expr after = steps.shift.defined() ? before[at] | part : part;
      write_temporary(gathered, at, where(steps.word == at / step.size(), after, before[at]), body);
    }
    return {steps.counter, steps.extent, std::move(body)};
  }

  /// The words of one unit. Without `guard` they are zero, or anything if memory is always
  /// readable.
  Words fetch(int unit, const Expr& index, const Expr& guard) {
    plan_.loads.insert(unit);
    const Expr var = ir::make_value(plan_.type_of(unit), name_);
    Words words = lanes_of(unit < kWordBits ? ir::make(ir::Op::Cast, ir::uint32(), var) : var);
    const bool guarded = guard.defined() && !ir::is_int(guard, 1);
    if (!guarded || plan_.always_readable) {
      group_.issue.emplace_back(
          ir::Load{var, unit_at(plan_.legal, guarded ? where(guard, index, 0) : index)});
      return words;
    }
    const ir::Buffer held = temporary(words_in(unit), group_.prepare);
    ir::Block body = {ir::Load{var, unit_at(plan_.legal, index)}};
    for (std::size_t at = 0; at < words.size(); ++at) write_temporary(held, at, words[at], body);
    append_if(group_.issue, guard, std::move(body));
    return read_temporary(held, group_.finish);
  }

  /// The access's bits, from the words of each piece.
  Words extract(const Access& access, const Cover& cover, const std::vector<Words>& fetched) {
    BitString bits;
    int position = 0;
    for (std::size_t at = 0; at < fetched.size(); ++at) {
      const Piece& piece = cover.pieces[at];
      const int skipped = position - piece.begin;
      bits.append(slice_words(fetched[at], skipped, words_in(piece.unit - skipped)),
                  piece.unit - skipped);
      position = piece.begin + piece.unit;
    }
    const int count = words_in(access.bits());
    if (!cover.skew.defined()) return slice_words(bits.words(), 0, count);

    const int spanned = words_in(access.bits() + std::max(kWordBits - access.alignment(), 0));
    Words words = bits.words();
    if (cover.widest() > kWordBits) words = skip_words(access, cover, words, spanned);
    if (access.alignment() >= kWordBits) return words;
    return shift_down(words, skew_bits(access, cover), count);
  }

  /// `count` words from the one in which the access starts, in a unit of several.
  Words skip_words(const Access& access, const Cover& cover, const Words& words, int count) {
    const int stride = std::max(access.alignment(), kWordBits);
    const Expr position = analyzer_.simplify(floordiv(cover.skew, stride / access.element_bits));
    Words chosen;
    for (int at = 0; at < count; ++at) {
      Words candidates;
      for (int skipped = 0; skipped < cover.widest(); skipped += stride) {
        candidates.push_back(slice_words(words, at * kWordBits + skipped, 1)[0]);
      }
      chosen.push_back(choose_word(candidates, position));
    }
    return chosen;
  }

  /// A local buffer of words that `out` sets to zero.
  ir::Buffer temporary(int count, ir::Block& out) {
    auto buffer = std::make_shared<const ir::BufferNode>(
        ir::BufferNode{name_ + "_held", ir::Space::Local, plan_.word(), count, {}, true});
    group_.temporaries.push_back(buffer);
    for (int at = 0; at < count; ++at) write_temporary(buffer, at, zero(), out);
    return buffer;
  }

  static void write_temporary(const ir::Buffer& buffer, std::size_t at, const Expr& word,
                              ir::Block& out) {
    const Expr index = ir::make_index(static_cast<std::int64_t>(at));
    out.emplace_back(ir::Store{unit_at(buffer, index), word, 1, {}});
  }

  Words read_temporary(const ir::Buffer& buffer, ir::Block& out) const {
    Words words;
    for (int at = 0; at < buffer->size; ++at) {
      words.push_back(ir::make_value(buffer->type, name_));
      out.emplace_back(ir::Load{words.back(), unit_at(buffer, ir::make_index(at))});
    }
    return words;
  }

  std::string name_;
  BufferPlan& plan_;
  arith::Analyzer& analyzer_;
  LoadGroup& group_;
};

}  // namespace

void lower_load(const ir::Load& load, BufferPlan& plan, arith::Analyzer& analyzer,
                LoadGroup& group) {
  const DType type = load.var.dtype();
  const Access access = describe(load.from, plan.element_bits, type.lanes(), analyzer);
  const Words words = Loader(load.var->variable->name, plan, analyzer, group).load(access);
  group.finish.emplace_back(ir::Let{load.var, unpack_words(words, type)});
}

}  // namespace lanewise::legalize
