// A store writes the units that it fills plainly. It changes part of a unit by reading, blending
// and writing where the thread owns the unit, and otherwise by an atomic AND and an atomic OR.
#include <algorithm>
#include <utility>

#include "legalize/storage_lower.h"

namespace lanewise::legalize {
namespace {

Expr blend(const Expr& old, const Expr& word, const Expr& mask) {
  if (ir::is_int(mask, 0)) return old;
  if (!mask.dtype().is_bool()) return (old & ~mask) | (word & mask);
  return ir::is_int(mask, 1) ? word : where(mask, word, old);
}

class Storer {
 public:
  Storer(const ir::Store& store, BufferPlan& plan, arith::Analyzer& analyzer)
      : store_(store), plan_(plan), analyzer_(analyzer) {}

  ir::Block store(const Access& access) {
    Expr packed = pack_words(store_.value, plan_.word());
    const Cover touched = cover(access, plan_.store_units, 0, analyzer_);
    if (!access.count.defined()) return write(access, touched, lanes_of(packed));

    // Named here, so that the branches below do not each compute it.
    const Expr var = ir::make_value(packed.dtype(), plan_.logical->name + "_words");
    ir::Block out = {ir::Let{var, std::move(packed)}};
    const Words words = lanes_of(var);
    if (touched.is_compact() && touched.widest() <= access.granule) {
      append_if(out, {}, write(access, touched, words));
      return out;
    }
    Access full = access;
    full.count = {};
    const Expr is_full = analyzer_.simplify(access.lanes <= access.count);
    if (ir::is_int(is_full, 0)) {
      append_if(out, {}, write_partial(access, words));
    } else {
      ir::Block wide = write(full, touched, words);
      const std::set<int> reported = plan_.stores;
      append(out, ir::If{is_full, std::move(wide), write_partial(access, words)});
      plan_.stores = reported;
    }
    return out;
  }

 private:
  ir::Block write_partial(const Access& access, const Words& words) {
    const int narrowest = plan_.store_units.front();
    if (narrowest >= kWordBits && access.granule < narrowest) {
      return write(access, cover(access, {narrowest}, 0, analyzer_), words);
    }
    const Steps steps = steps_through(access, analyzer_);
    const std::size_t width = words_in(steps.access.bits());
    Words step;
    for (std::size_t part = 0; part < width; ++part) {
      Words candidates;
      for (std::size_t at = part; at < words.size(); at += width) candidates.push_back(words[at]);
      step.push_back(choose_word(candidates, steps.word));
    }
    if (steps.shift.defined()) step[0] = step[0] >> steps.shift;
    const Cover touched = cover(steps.access, plan_.store_units, 0, analyzer_);
    return {ir::For{steps.counter, steps.extent, write(steps.access, touched, step)}};
  }

  /// Writes each piece in which a lane takes part.
  ir::Block write(const Access& access, const Cover& cover, Words words) {
    const bool counted = access.count.defined();
    const auto fills = [&](const Piece& piece) {
      return piece.whole && (!counted || piece.unit <= access.granule);
    };
    const Expr count = counted ? access.count : ir::make_index(access.lanes);
    Words masks;
    if (!std::ranges::all_of(cover.pieces, fills)) masks = lane_masks(access, count, analyzer_);
    if (cover.skew.defined()) {
      const int spanned = words_in(cover.pieces.back().begin + cover.widest());
      words = shift_up(words, skew_bits(access, cover), spanned);
      masks = shift_up(masks, skew_bits(access, cover), spanned);
    }

    ir::Block out;
    for (const Piece& piece : cover.pieces) {
      plan_.stores.insert(piece.unit);
      const ir::Address to = unit_at(plan_.legal, index_of(access, piece, analyzer_));
      const Words part = slice_words(words, piece.begin, words_in(piece.unit));
      const bool certain = !counted && piece.begin < access.bits();
      append_if(out, certain ? Expr() : takes_part(access, cover, piece, count, analyzer_),
                fills(piece) ? write_whole(to, piece.unit, part)
                             : write_masked(to, piece.unit, part,
                                            slice_words(masks, piece.begin, words_in(piece.unit))));
    }
    return out;
  }

  ir::Block write_whole(const ir::Address& to, int unit, const Words& words) {
    if (plan_.element_bits < kWordBits) {
      plan_.methods.insert(unit < kWordBits ? "native narrow stores" : "whole words");
    }
    return {plain_store(to, unit, words)};
  }

  ir::Block write_masked(const ir::Address& to, int unit, Words words, const Words& masks) {
    if (!plan_.may_rewrite(store_, unit)) {
      plan_.methods.insert("atomic AND, then OR, because " + failed_proof(unit));
      return {ir::Atomic{ir::Op::And, to, ~masks[0]},
              ir::Atomic{ir::Op::Or, to, words[0] & masks[0]}};
    }
    plan_.methods.insert("read, modify and write where one thread owns more than it writes");
    const Expr var = ir::make_value(plan_.type_of(unit), plan_.logical->name + "_old");
    const Words old = lanes_of(unit < kWordBits ? ir::make(ir::Op::Cast, ir::uint32(), var) : var);
    for (std::size_t at = 0; at < words.size(); ++at) {
      words[at] = blend(old[at], words[at], masks[at]);
    }
    return {ir::Load{var, to}, plain_store(to, unit, words)};
  }

  ir::Store plain_store(const ir::Address& to, int unit, const Words& words) const {
    const Expr value = vector_of(words);
    return {
        to, unit < kWordBits ? ir::make(ir::Op::Cast, plan_.type_of(unit), value) : value, 1, {}};
  }

  std::string failed_proof(int unit) const {
    if (plan_.owned_by(store_) >= unit) return "the last word may pass the end of the tensor";
    return store_.limit.empty() ? "no thread is proved to own a whole word" : store_.limit;
  }

  const ir::Store& store_;
  BufferPlan& plan_;
  arith::Analyzer& analyzer_;
};

}  // namespace

void lower_store(const ir::Store& store, BufferPlan& plan, arith::Analyzer& analyzer,
                 ir::Block& out) {
  const Access access =
      describe(store.to, plan.element_bits, store.value.dtype().lanes(), analyzer);
  append_if(out, access.predicate, Storer(store, plan, analyzer).store(access));
}

}  // namespace lanewise::legalize
