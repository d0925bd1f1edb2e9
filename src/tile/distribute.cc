// Needs a tile kernel. Gives the logical code of one thread, with unrolled loops expanded and
// barriers around shared tiles. A stage with a reduction becomes
//
//   for each loop outside the reduction:
//     total[...] = identity
//     for each other loop: total[...] = total[...] + term
//     total[...] = total[...] summed over the threads that share the reduction
//     for each spatial loop inside the reduction: result[...] = body(total[...])
//
// A guard becomes a branch where no thread has to meet the others inside it, and no unrolled loop
// would repeat it. Otherwise it is left to the accesses, as their predicate or count.
#include <algorithm>
#include <numeric>
#include <span>

#include "ir/rewrite.h"
#include "schedule/reductions.h"
#include "tile/point.h"
#include "tile/region.h"
#include "tile/terms.h"
#include "tile/threads.h"

namespace lanewise::tile {
namespace {

using Guards = std::vector<Guard>;

/// An accumulator up to this size is only ever indexed by constants, so it can stay in registers.
constexpr std::int64_t kMostRegisters = 256;
/// The results that threads exchange in one step.
constexpr std::int64_t kMostExchanged = 16;

bool shares_reduction(const Loop& loop) { return loop.reduces && loop.mark == Mark::Thread; }

/// Whether every thread has to come here, whatever the guards of the host say.
bool needs_all_threads(const Tile* tile) {
  return tile->space() == ir::Space::Shared || tile->published ||
         std::ranges::any_of(tile->loops, shares_reduction) ||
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

void append(ir::Block& out, ir::Block more) { std::ranges::move(more, std::back_inserter(out)); }

void repeat(const Expr& var, bool unroll, ir::Block body, ir::Block& out) {
  const Expr& extent = var->variable->extent;
  if (!unroll) {
    out.emplace_back(ir::For{var, extent, std::move(body)});
    return;
  }
  for (std::int64_t step = 0; step < *ir::as_int(extent); ++step) {
    append(out, ir::substitute(body, {{var, ir::make_index(step)}}));
  }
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
    kernel.threads = static_cast<int>(context_.kernel.thread_count());
    kernel.thread = threads_.thread();
    kernel.grid.fill(ir::make_index(1));
    for (const Loop& loop : root.loops) {
      if (loop.mark != Mark::Block) continue;
      kernel.block[loop.dimension] = loop.var;
      kernel.grid[loop.dimension] = context_.bindings.on_host(loop.extent);
    }
    kernel.notes = context_.kernel.notes;
    kernel.body = threads_.name_axes();
    compute(root, kernel.body);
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
    nest.meets = std::ranges::any_of(loops, shares_reduction);
    nest.inside = [&](const Loop* lanes, const Guards& open, ir::Block& block) {
      if (tile.stage.reducer) {
        reduce(tile, open, block);
      } else {
        Point point(context_, tile, lanes, open, facts_, block);
        finish(tile, point);
      }
    };
    descend(nest, 0, std::move(guards), out);
  }

  static void finish(const Tile& tile, Point& point) {
    if (tile.stage.needed) point.check(tile.stage.body);
    point.store_result(point.value(tile.stage.body));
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
    for_each_total(1, [&](const ir::Address& address, DType wide) {
      return ir::Block{ir::Store{address, schedule::identity_of(reducer.op, wide), kOwnsAll, {}}};
    });

    arith::Analyzer term_facts = facts_.assuming(schedule::all_hold(reducer.within));
    Nest terms = nest_of(tile, inner);
    terms.depth = tile.first_reduce;
    terms.first_guest = tile.first_reduce + 1;
    terms.kind = Guard::Kind::Terms;
    terms.inside = [&](const Loop* lanes, const Guards& open, ir::Block& block) {
      Point point(context_, tile, lanes, open, term_facts, block);
      add_terms(tile, lanes, total, point);
    };
    descend(terms, 0, without(guards, Guard::Kind::Writers), out);

    for (const Loop& loop : inner) {
      if (!shares_reduction(loop)) continue;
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
      if (depth >= nest.first_guest) compute_guests(nest.tile, depth, guarded);
      branch(nest, at, depth + 1, guards, guarded, [&](ir::Block& block) {
        if (at == nest.loops.size()) {
          nest.inside(nest.lanes, guards, block);
        } else if (const Loop& loop = *nest.loops[at]; schedule::is_bound(loop.mark)) {
          descend(nest, at + 1, guards, block);
        } else {
          ir::Block body;
          descend(nest, at + 1, guards, body);
          repeat(loop.var, loop.mark != Mark::Serial, std::move(body), block);
        }
      });
    });
  }

  /// Puts `body` under the guards that can be tested around the guests from `depth` on, and takes
  /// those out of `guards`.
  void branch(const Nest& nest, std::size_t at, std::size_t depth, Guards& guards, ir::Block& out,
              const std::function<void(ir::Block&)>& body) {
    const auto blocks = [&](const Tile* guest) {
      return guest->depth >= std::max(depth, nest.first_guest) && needs_all_threads(guest);
    };
    Expr condition;
    if (!nest.meets && std::ranges::none_of(nest.tile.guests, blocks)) {
      // Copies of a whole loop gain nothing from standing in one run of straight code.
      const auto is_serial = [](const Loop* loop) { return loop->mark == Mark::Serial; };
      const bool holds_loop = std::ranges::any_of(std::span(nest.loops).subspan(at), is_serial);
      ir::ExprSet unknown;
      for (std::size_t loop = 0; loop < nest.loops.size(); ++loop) {
        const Mark mark = nest.loops[loop]->mark;
        if (!schedule::is_bound(mark) && (loop >= at || (mark != Mark::Serial && !holds_loop))) {
          unknown.insert(nest.loops[loop]->var);
        }
      }
      for (const Loop& loop : nest.later) {
        if (!schedule::is_bound(loop.mark)) unknown.insert(loop.var);
      }
      if (nest.lanes != nullptr) unknown.insert(nest.lanes->var);
      std::erase_if(guards, [&](const Guard& guard) {
        if (guard.kind != Guard::Kind::Points && guard.kind != nest.kind) return false;
        const Expr holds = context_.analyzer.simplify(guard.bound.holds());
        if (ir::contains(holds, [&](const Expr& node) { return unknown.contains(node); }))
          return false;
        condition = condition.defined() ? condition & holds : holds;
        return true;
      });
    }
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
      if (guest->depth != depth) continue;
      const bool shared = guest->space() == ir::Space::Shared;
      if ((shared && is_being_read) || reads_any(*guest, unsettled)) {
        out.emplace_back(ir::Barrier{});
        is_being_read = false;
        unsettled.clear();
      }
      compute(*guest, out);
      if (shared) unsettled.push_back(guest->stage.tensor);
      if (guest->published) publish(*guest, out);
    }
    if (!unsettled.empty()) out.emplace_back(ir::Barrier{});
  }

  void publish(const Tile& tile, ir::Block& out) {
    const schedule::AxisSet rows = rows_of(tile);
    std::vector<Bound> bounds = threads_.one_for_each(*tile.host, rows);
    for (const Guard& guard : tile.host->guards) {
      if (guard.kind == Guard::Kind::Points && (guard.axes & ~rows) == 0)
        bounds.push_back(guard.bound);
    }
    std::vector<Expr> index;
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
  /// About the axes of definitions, rather than loops.
  arith::Analyzer facts_;
};

}  // namespace

ir::Kernel distribute(const TileKernel& tiles, Bindings& bindings) {
  return Distributor(tiles, bindings).run();
}

}  // namespace lanewise::tile
