// Needs a tile kernel. Gives the logical code of one thread, with unrolled loops expanded and
// barriers around shared tiles. A stage with a reduction becomes
//
//   for each loop outside the reduction:
//     total[...] = identity
//     for each other loop: total[...] = total[...] + term
//     total[...] = total[...] summed over the threads that share the reduction
//     for each spatial loop inside the reduction: result[...] = body(total[...])
//
// A guard becomes a branch where it parts no threads that have to meet inside it, and no unrolled
// loop would repeat it. Otherwise it is left to the accesses, as their predicate or count.
#include <algorithm>
#include <numeric>
#include <span>

#include "ir/rewrite.h"
#include "schedule/reductions.h"
#include "tile/cluster.h"
#include "tile/gathering.h"
#include "tile/point.h"
#include "tile/products.h"
#include "tile/region.h"
#include "tile/ring.h"
#include "tile/terms.h"
#include "tile/threads.h"

namespace lanewise::tile {
namespace {

using Guards = std::vector<Guard>;

/// An accumulator up to this size is only ever indexed by constants, so it can stay in registers.
constexpr std::int64_t kMostRegisters = 256;
/// The results that threads exchange in one step.
constexpr std::int64_t kMostExchanged = 16;

/// Whether every thread has to come here, whatever the guards of the host say.
bool needs_all_threads(const Tile* tile) {
  return tile->space() == ir::Space::Shared || tile->published ||
         std::ranges::any_of(tile->loops, &Loop::shares_reduction) ||
         std::ranges::any_of(tile->guests, needs_all_threads);
}

bool reads_any(const Tile& tile, const std::vector<Tensor>& tensors) {
  const auto is_listed = [&](const Tensor& input) {
    return std::ranges::count(tensors, input) > 0;
  };
  return std::ranges::any_of(inputs_of(tile.stage), is_listed) ||
         std::ranges::any_of(tile.guests,
                             [&](const Tile* guest) { return reads_any(*guest, tensors); });
}

bool is_repeated(const Tile* host, std::size_t depth) {
  if (host == nullptr) return false;
  const std::span<const Loop> around(host->loops.data(), depth);
  return !std::ranges::all_of(around, schedule::is_bound, &Loop::mark) ||
         is_repeated(host->host, host->depth);
}

/// Some of a tile's loops, and what happens inside them.
struct Nest {
  const Tile& tile;
  std::vector<const Loop*> loops;
  /// The loop that becomes lanes, which is not among the others.
  const Loop* lanes = nullptr;
  /// The depth of its outside, and the least depth of a guest that belongs to it.
  std::size_t depth = 0;
  std::size_t first_guest = 0;
  /// Whether its innermost part has a step that all threads take together.
  bool meets = false;
  /// Loops that open further in.
  std::span<const Loop> later = {};
  /// The kind of guard that may be tested here, beside Points.
  Guard::Kind kind = Guard::Kind::Points;
  std::function<void(const Loop* lanes, const Guards&, ir::Block&)> inside = {};
};

class Distributor {
 public:
  Distributor(const TileKernel& kernel, Bindings& bindings)
      : context_{kernel, bindings, {}}, threads_(kernel) {}

  ir::Kernel run() {
    const Tile& root = context_.kernel.tiles.front();
    ir::Kernel kernel;
    kernel.name = root.stage.name();
    kernel.thread = threads_.thread();
    kernel.threads = static_cast<int>(*ir::as_int(kernel.thread->variable->extent));
    kernel.fills_processor = context_.kernel.has_roles;
    kernel.starts_early = context_.kernel.has_roles;
    kernel.cluster = context_.kernel.cluster();
    kernel.grid.fill(ir::make_index(1));
    for (const Loop& loop : root.loops) {
      if (loop.mark != Mark::Block) continue;
      kernel.block[loop.dimension] = loop.var;
      if (loop.dimension != ir::kCluster) {
        kernel.grid[loop.dimension] = context_.bindings.on_host(loop.extent);
      } else if (loop.reduces) {
        shared_sum_.emplace(context_.kernel, kernel.thread);
      }
    }
    kernel.notes = context_.kernel.notes;
    kernel.body = threads_.name_axes();
    Point start(context_, root, nullptr, {}, facts_, kernel.body);
    for (const auto& [limit, value] : context_.kernel.limits) {
      kernel.body.emplace_back(ir::Let{limit, start.value(value)});
    }
    if (shared_sum_) shared_sum_->prepare(kernel.body);
    if (!context_.kernel.has_roles) {
      if (shared_sum_) publish_signals(context_.kernel, kernel.body);
      compute(root, kernel.body);
      return kernel;
    }
    // Both roles walk the same loops and branches, so they agree on every step of the ring.
    roles_.emplace(context_, kernel.thread);
    ir::Block consumer;
    compute(root, consumer);
    is_producing_ = true;
    ir::Block producer;
    compute(root, producer);
    is_hinting_ = true;
    ir::Block hints;
    compute(root, hints);
    roles_->run(hints, std::move(producer), std::move(consumer), kernel.body);
    return kernel;
  }

 private:
  static Nest nest_of(const Tile& tile, std::span<const Loop> loops,
                      bool unrolled_as_lanes = false) {
    Nest nest = {tile, {}};
    for (const Loop& loop : loops) nest.loops.push_back(&loop);
    if (!loops.empty() && (schedule::is_lanes(loops.back().mark) ||
                           (unrolled_as_lanes && loops.back().mark == Mark::Unroll &&
                            *ir::as_int(loops.back().extent) <= ir::kMaxLanes))) {
      nest.lanes = nest.loops.back();
      nest.loops.pop_back();
    }
    return nest;
  }

  void compute(const Tile& tile, ir::Block& out) {
    Guards guards = tile.guards;
    std::ranges::copy(threads_.idle_guards(tile), std::back_inserter(guards));
    const std::span<const Loop> loops = tile.loops;
    Nest nest = nest_of(tile, loops.first(tile.first_reduce));
    nest.later = loops.subspan(tile.first_reduce);
    nest.meets = tile.matrix || std::ranges::any_of(loops, &Loop::shares_reduction);
    nest.inside = [&](const Loop* lanes, const Guards& open, ir::Block& block) {
      if (tile.matrix) {
        multiply(tile, open, block);
      } else if (tile.stage.reducer) {
        reduce(tile, open, block);
      } else {
        Point point(context_, tile, lanes, open, facts_, block);
        finish(tile, point);
      }
    };
    descend(nest, 0, std::move(guards), out);
  }

  void finish(const Tile& tile, Point& point) {
    if (tile.stage.needed) point.check(tile.stage.body);
    const Expr& body = tile.stage.body;
    const Expr value = point.value(body);
    // A load outside its guards gives zeros by itself.
    const bool is_copy =
        body->op == ir::Op::Read && context_.kernel.find(body->tensor) == nullptr &&
        std::ranges::all_of(tile.stage.axes, [&](const Expr& e) { return ir::uses(body, e); });
    point.store_result(tile.is_zeroed && !is_copy ? point.zeroed(value, Guard::Kind::Tensor)
                                                  : value);
  }

  static Nest terms_of(const Tile& tile, std::span<const Loop> loops) {
    Nest terms = nest_of(tile, loops);
    terms.depth = tile.first_reduce;
    terms.first_guest = tile.first_reduce + 1;
    terms.kind = Guard::Kind::Terms;
    return terms;
  }

  void multiply(const Tile& tile, const Guards& guards, ir::Block& out) {
    arith::Analyzer term_facts = facts_.assuming(schedule::all_hold(tile.stage.reducer->within));
    Products products(context_, threads_.thread());
    const std::span<const Loop> inner = std::span(tile.loops).subspan(tile.first_reduce);
    const std::size_t opened = std::ranges::find(inner, Mark::Matrix, &Loop::mark) - inner.begin();
    Nest terms = terms_of(tile, inner.first(opened));
    terms.later = inner.subspan(opened);
    terms.meets = true;
    terms.inside = [&](const Loop* /*lanes*/, const Guards& open, ir::Block& block) {
      products.multiply(open, term_facts, block);
    };
    if (!is_producing_) products.clear(out);
    descend(terms, 0, guards, out);
    if (is_producing_) return;
    const Held totals = products.finish(out);
    ir::Block epilogue;
    const auto store = [&](Held held, ir::Block& block) {
      store_results(context_, std::move(held), without(guards, Guard::Kind::Terms), facts_, block);
    };
    shared_sum_ ? shared_sum_->combine(totals, store, epilogue) : store(totals, epilogue);
    gather_totals(context_.kernel, threads_.thread(), totals.buffer, std::move(epilogue), out);
  }

  void reduce(const Tile& tile, const Guards& guards, ir::Block& out) {
    const schedule::Reducer& reducer = *tile.stage.reducer;
    const std::span<const Loop> inner = std::span(tile.loops).subspan(tile.first_reduce);
    std::vector<Loop> results;
    std::ranges::copy_if(inner, std::back_inserter(results), [](const Loop& loop) {
      return !loop.reduces && !schedule::is_bound(loop.mark);
    });
    const Accumulator total = make_accumulator(tile, results);
    const DType type = reducer.total->type;
    const auto for_each_total = [&](std::int64_t chunk, const auto& body) {
      const Expr counter = ir::make_counter("part", ir::make_index(total.count / chunk));
      const DType wide = type.with_lanes(type.lanes() * static_cast<int>(chunk));
      repeat(counter, total.count <= kMostRegisters,
             body(ir::Address{total.buffer, counter * wide.lanes(), {}, {}}, wide), out);
    };
    if (!is_producing_) {
      for_each_total(1, [&](const ir::Address& address, DType wide) {
        return ir::Block{ir::Store{address, schedule::identity_of(reducer.op, wide), kOwnsAll, {}}};
      });
    }

    arith::Analyzer term_facts = facts_.assuming(schedule::all_hold(reducer.within));
    Nest terms = terms_of(tile, inner);
    terms.inside = [&](const Loop* lanes, const Guards& open, ir::Block& block) {
      Point point(context_, tile, lanes, open, term_facts, block);
      add_terms(tile, lanes, total, point);
    };
    descend(terms, 0, without(guards, Guard::Kind::Writers), out);
    if (is_producing_) return;

    for (const Loop& loop : inner) {
      if (!loop.shares_reduction()) continue;
      const std::int64_t chunk =
          std::gcd(total.count, std::max<std::int64_t>(kMostExchanged / type.lanes(), 1));
      for_each_total(chunk, [&](const ir::Address& address, DType wide) {
        const Expr own = ir::make_value(wide, "own");
        const Expr all = ir::make_value(wide, "all");
        return ir::Block{ir::Load{own, address},
                         threads_.combine(all, reducer.op, own, loop.dimension),
                         ir::Store{address, all, kOwnsAll, {}}};
      });
    }

    Nest stores = nest_of(tile, results, true);
    stores.first_guest = tile.loops.size() + 1;
    stores.kind = Guard::Kind::Writers;
    stores.inside = [&](const Loop* lanes, const Guards& open, ir::Block& block) {
      Point point(context_, tile, lanes, open, facts_, block);
      point.bind(reducer.total, point.load(total.buffer, type, total.slot));
      finish(tile, point);
    };
    ir::Block last;
    descend(stores, 0, without(guards, Guard::Kind::Terms), last);
    // Its loops have the variables of the terms' loops.
    append(out, ir::substitute(last, {}));
  }

  static Guards without(Guards guards, Guard::Kind kind) {
    std::erase_if(guards, [&](const Guard& guard) { return guard.kind == kind; });
    return guards;
  }

  /// The code inside the first `at` loops of the nest, from its guests on.
  void descend(const Nest& nest, std::size_t at, Guards guards, ir::Block& out) {
    const std::size_t depth = nest.depth + at;
    branch(nest, at, depth, guards, out, [&](ir::Block& guarded) {
      const bool has_guests = depth >= nest.first_guest;
      const bool is_step = roles_ && has_guests && nest.tile.host == nullptr && depth > 0 &&
                           nest.tile.loops[depth - 1].mark == Mark::Pipeline;
      if (is_step && is_producing_) {
        is_hinting_ ? roles_->hint(guarded) : roles_->produce(fill(), guarded);
        return;
      }
      if (is_step) roles_->acquire(guarded);
      if (has_guests) compute_guests(nest.tile, depth, guarded);
      branch(nest, at, depth + 1, guards, guarded,
             [&](ir::Block& block) { open(nest, at, guards, block); });
      if (is_step) roles_->release(guarded);
    });
  }

  /// The nest's next loop, or else what is inside them all.
  void open(const Nest& nest, std::size_t at, const Guards& guards, ir::Block& out) {
    if (at == nest.loops.size()) {
      nest.inside(nest.lanes, guards, out);
      return;
    }
    const Loop& loop = *nest.loops[at];
    ir::Block body;
    descend(nest, at + 1, guards, body);
    const auto is_in_ring = [&](const Tile* guest) {
      return ir::same(guest->ring_slot, loop.slot);
    };
    if (schedule::is_bound(loop.mark)) {
      append(out, std::move(body));
    } else if (loop.mark == Mark::Pipeline && !roles_ && nest.depth + at + 1 >= nest.first_guest &&
               std::ranges::any_of(nest.tile.guests, is_in_ring)) {
      overlap_steps(context_, nest.tile, loop, fill(), std::move(body), out);
    } else {
      repeat(loop.var, !schedule::is_sequence(loop.mark), std::move(body), out);
    }
  }

  Fill fill() {
    return [this](const Tile& tile, ir::Block& out) { compute(tile, out); };
  }

  /// Puts `body` under the guards that can be tested around the guests from `depth` on, and takes
  /// those out of `guards`.
  void branch(const Nest& nest, std::size_t at, std::size_t depth, Guards& guards, ir::Block& out,
              const std::function<void(ir::Block&)>& body) {
    bool meets = nest.meets;
    bool publishes = false;
    for (const Tile* guest : nest.tile.guests) {
      if (guest->depth < std::max(depth, nest.first_guest)) continue;
      meets = meets || needs_all_threads(guest);
      publishes = publishes || guest->published;
    }
    // Copies of a whole loop gain nothing from standing in one run of straight code.
    const bool holds_loop =
        std::ranges::any_of(std::span(nest.loops).subspan(at), schedule::is_sequence, &Loop::mark);
    ir::ExprSet unknown;
    for (std::size_t loop = 0; loop < nest.loops.size(); ++loop) {
      const Mark mark = nest.loops[loop]->mark;
      if (!schedule::is_bound(mark) &&
          (loop >= at || (!schedule::is_sequence(mark) && !holds_loop))) {
        unknown.insert(nest.loops[loop]->var);
      }
    }
    for (const Loop& loop : nest.later) {
      if (!schedule::is_bound(loop.mark)) unknown.insert(loop.var);
    }
    if (nest.lanes != nullptr) unknown.insert(nest.lanes->var);
    Expr condition;
    std::erase_if(guards, [&](const Guard& guard) {
      if (publishes || (guard.kind != Guard::Kind::Points && guard.kind != nest.kind)) return false;
      const Expr holds = context_.analyzer.simplify(guard.bound.holds());
      const auto is_unknown = [&](const Expr& node) { return unknown.contains(node); };
      if (ir::contains(holds, is_unknown) || (meets && threads_.divide(holds))) return false;
      condition = condition.defined() ? condition & holds : holds;
      return true;
    });
    if (!condition.defined()) {
      body(out);
      return;
    }
    ir::Block inside;
    body(inside);
    out.emplace_back(ir::If{condition, std::move(inside), {}});
  }

  void compute_guests(const Tile& host, std::size_t depth, ir::Block& out) {
    // Readers of the last round must be done before a shared tile is written again.
    bool is_being_read = is_repeated(&host, depth);
    std::vector<Tensor> unsettled;
    for (const Tile* guest : host.guests) {
      if (guest->depth != depth || guest->ring_slot.defined()) continue;
      const bool shared = guest->space() == ir::Space::Shared;
      if ((shared && is_being_read) || reads_any(*guest, unsettled)) {
        synchronize(context_.kernel, out);
        is_being_read = false;
        unsettled.clear();
      }
      compute(*guest, out);
      if (shared) unsettled.push_back(guest->stage.tensor);
      if (guest->published) publish(*guest, out);
    }
    if (!unsettled.empty()) synchronize(context_.kernel, out);
  }

  void publish(const Tile& tile, ir::Block& out) {
    const schedule::AxisSet rows = rows_of(tile);
    std::vector<Bound> bounds = threads_.one_for_each(*tile.host, rows);
    for (const Guard& guard : tile.host->guards) {
      if (guard.kind == Guard::Kind::Points && (guard.axes & ~rows) == 0)
        bounds.push_back(guard.bound);
    }
    std::vector<Expr> index;
    index.reserve(tile.region.size());
    for (const layout::Footprint& footprint : tile.region) index.push_back(footprint.base);
    const DType type = tile.stage.tensor->type;
    const Expr slot = flatten(index, context_.bindings.shape_of(tile.stage.tensor));
    const Expr value = ir::make_value(type, tile.stage.name() + "_value");
    out.emplace_back(ir::If{schedule::all_hold(bounds),
                            {ir::Load{value, {tile.buffer, ir::make_index(0), {}, {}}},
                             ir::Store{{tile.published, slot * type.lanes(), {}, {}},
                                       value,
                                       1,
                                       "each row's threads write one element of it"}},
                            {}});
  }

  Context context_;
  Threads threads_;
  std::optional<Roles> roles_;
  std::optional<SharedSum> shared_sum_;
  bool is_producing_ = false;
  bool is_hinting_ = false;
  /// About the axes of definitions, rather than loops.
  arith::Analyzer facts_;
};

}  // namespace

ir::Kernel distribute(const TileKernel& tiles, Bindings& bindings) {
  return Distributor(tiles, bindings).run();
}

}  // namespace lanewise::tile
