// A load fetches the units that hold its lanes, and cuts its bits out of them.
#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

#include "ir/evaluate.h"
#include "legalize/storage_lower.h"

namespace lanewise::legalize {
namespace {

class Loader {
 public:
  Loader(std::string name, BufferPlan& plan, arith::Analyzer& analyzer, LoadGroup& group)
      : name_(std::move(name)), plan_(plan), analyzer_(analyzer), group_(group) {}

  /// The words of the value, with zeros for the lanes that take no part.
  Words load(const Access& access) {
    Words words = access.count.defined() ? load_counted(access) : load_full(access);
    for (const Held& held : held_) group_.finish.emplace_back(ir::Load{held.var, held.address()});
    return words;
  }

 private:
  /// A local that starts as zeros and carries a value out of a branch, and its name after that.
  struct Held {
    ir::Buffer buffer;
    Expr var;

    ir::Address address() const { return unit_at(buffer, ir::make_index(0)); }
    ir::Store store(const Expr& value) const { return {address(), value, 1, {}}; }
  };

  Expr zero() const { return ir::make_bits(plan_.word(), 0); }
  int reach() const {
    return std::max(std::min(plan_.padded, plan_.quiet), plan_.load_units.front());
  }

  Words load_full(const Access& access) {
    Words words = read_full(access, access.predicate);
    if (access.predicate.defined() && plan_.always_readable) {
      for (Expr& word : words) word = where(access.predicate, word, zero());
    }
    return words;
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
    const bool skips_whole_units = !plan_.always_readable && touched.widest() <= access.granule;
    if (skips_whole_units) return words;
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

    // If the value is just what was fetched, the loop can fill the same locals.
    const bool in_place = std::ranges::equal(words, held_words(), ir::same);
    const std::size_t first = in_place ? 0 : held_.size();
    for (std::size_t at = 0; !in_place && at < words.size(); ++at) {
      const Expr gathered = hold(plan_.word(), group_.finish).var;
      words[at] = where(full, words[at], gathered);
    }
    append_if(group_.finish, both(access.predicate, ir::fold(~is_full)), {gather(access, first)});
    return words;
  }

  /// Fills the locals from number `first`. Every word is updated at each step: a run-time index
  /// would move them out of registers.
  ir::For gather(const Access& access, std::size_t first) {
    const Steps steps = steps_through(access, analyzer_);
    BufferPlan unreported = plan_;
    LoadGroup inner;
    Words step = Loader(name_, unreported, analyzer_, inner).load(steps.access);
    if (steps.shift.defined()) step[0] = low_bits(step[0], steps.access.bits()) << steps.shift;

    ir::Block body = std::move(inner.issue);
    std::size_t at = 0;
    for (const Held& held : std::span(held_).subspan(first)) {
      const Expr before = ir::make_value(held.var.dtype(), name_ + "_before");
      Words words = lanes_of(before);
      for (Expr& word : words) {
        const Expr& part = step[at % step.size()];
        word =
            where(steps.word == at / step.size(), steps.shift.defined() ? word | part : part, word);
        ++at;
      }
      body.emplace_back(ir::Load{before, held.address()});
      body.emplace_back(held.store(vector_of(words)));
    }
    return {steps.counter, steps.extent, std::move(body)};
  }

  /// The words of one unit. Without `guard` they are zero, or anything if memory is always
  /// readable.
  Words fetch(int unit, const Expr& index, const Expr& guard) {
    plan_.loads.insert(unit);
    const Expr var = ir::make_value(plan_.type_of(unit), name_);
    const Expr value = unit < kWordBits ? ir::make(ir::Op::Cast, ir::uint32(), var) : var;
    const bool guarded = guard.defined() && !ir::is_int(guard, 1);
    if (!guarded || plan_.always_readable) {
      group_.issue.emplace_back(
          ir::Load{var, unit_at(plan_.legal, guarded ? where(guard, index, 0) : index)});
      return lanes_of(value);
    }
    const Held held = hold(value.dtype(), group_.prepare);
    append_if(group_.issue, guard, {ir::Load{var, unit_at(plan_.legal, index)}, held.store(value)});
    return lanes_of(held.var);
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

  /// A new local, which `out` sets to zeros.
  Held hold(DType type, ir::Block& out) {
    group_.temporaries.push_back(std::make_shared<const ir::BufferNode>(
        ir::BufferNode{name_ + "_held", ir::Space::Local, type, 1, {}, true}));
    held_.push_back({group_.temporaries.back(), ir::make_value(type, name_)});
    out.emplace_back(held_.back().store(ir::make_bits(type, 0)));
    return held_.back();
  }

  Words held_words() const {
    Words words;
    for (const Held& held : held_) std::ranges::move(lanes_of(held.var), std::back_inserter(words));
    return words;
  }

  std::string name_;
  BufferPlan& plan_;
  arith::Analyzer& analyzer_;
  LoadGroup& group_;
  std::vector<Held> held_;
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
