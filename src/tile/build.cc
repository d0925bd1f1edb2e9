// Needs a completed schedule. Builds the root's tile, then the others from the last reader back, as
// each region follows from the loops of its readers. Refuses what the target cannot hold.
#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/sizes.h"
#include "lanewise/error.h"
#include "schedule/loops.h"
#include "schedule/reductions.h"
#include "schedule/shape.h"
#include "tile/cluster.h"
#include "tile/copies.h"
#include "tile/cutoffs.h"
#include "tile/fetch.h"
#include "tile/matrix.h"
#include "tile/region.h"
#include "tile/ring.h"
#include "tile/tile.h"

namespace lanewise::tile {
namespace {

using schedule::Stage;

/// A block's registers go to whole warpgroups, eight at a time to each thread.
constexpr std::int64_t kBlockRegisters = 1 << 16;
/// What ptxas wants beside the totals of a wgmma, and beside those for an operand in registers.
constexpr int kSpareRegisters = 26;
constexpr int kOperandRegisters = 4;

bool is_copied(Mark mark) { return mark == Mark::Unroll || schedule::is_lanes(mark); }

bool sinks(Mark mark) { return mark == Mark::Matrix || schedule::is_lanes(mark); }

/// How many copies of a body the first `depth` loops of `tile`, and those around it, make.
std::int64_t copies_inside(const Tile* tile, std::size_t depth) {
  std::int64_t copies = 1;
  for (; tile != nullptr; depth = tile->depth, tile = tile->host) {
    for (const Loop& loop : std::views::take(tile->loops, static_cast<std::ptrdiff_t>(depth))) {
      if (is_copied(loop.mark))
        copies = std::min(copies * *ir::as_int(loop.extent), schedule::kMaxUnrolledNodes);
    }
  }
  return copies;
}

/// A loop's own name, unless many steps have made it long: then its axes and its role.
std::string short_name(const Stage& stage, const schedule::Loop& loop) {
  if (std::ranges::count(loop.name, '.') < 2) return loop.name;
  std::string name;
  for (const Expr& axis : schedule::all_axes(stage)) {
    if ((stage.loops[schedule::loop_of(stage, axis)].axes & loop.axes) != 0)
      name += axis->variable->name + ".";
  }
  if (loop.mark != Mark::Block) return name + "step";
  return name + (loop.dimension == ir::kCluster ? "rank" : "block");
}

/// One wgmma needs all its totals in registers at once. Of the other units, they can spill.
void check_registers(const TileKernel& kernel) {
  const Tile& root = kernel.tiles.front();
  if (!root.matrix || root.matrix->unit != target::Unit::Wgmma) return;
  const ir::MatrixShape& shape = root.matrix->shape;
  const std::int64_t threads = kernel.thread_count() + kernel.producers;
  const std::int64_t available =
      kBlockRegisters / (ir::parts_of(threads, shape.threads) * shape.threads) / 8 * 8;
  const int needed = shape.rows * shape.columns / shape.threads + kSpareRegisters +
                     (root.matrix->is_shared[0] ? 0 : kOperandRegisters);
  if (needed <= available) return;
  refuse_tensorize(root,
                   fmt::format("{} columns need {} registers, but each of a block's {} threads "
                               "has {}. Take fewer columns, or bind fewer groups.",
                               shape.columns, needed, threads, available));
}

/// Tells the report of the instruction and the rings.
void describe(TileKernel& kernel) {
  for (const Tile& tile : kernel.tiles) {
    if (tile.matrix) {
      kernel.notes.push_back("instruction: " + mnemonic(tile.matrix->unit, tile.matrix->shape) +
                             (tile.matrix->promotes ? ", through partial totals" : ""));
    }
    if (!tile.ring_slot.defined()) continue;
    kernel.notes.push_back(
        fmt::format("{}: a ring of {} slots, {}", tile.stage.name(),
                    ir::print(tile.ring_slot->variable->extent),
                    tile.fetch && tile.fetch->is_shared ? "fetched by TMA, once for the cluster"
                    : tile.fetch                        ? "fetched by TMA"
                    : kernel.has_roles ? "computed by producer warps, as it is no aligned box of a "
                                         "tensor, or that may be empty"
                                       : "filled by all threads"));
  }
}

class Builder {
 public:
  Builder(const schedule::State& state, Bindings& bindings, const runtime::Capabilities& target)
      : state_(state), bindings_(bindings), target_(target) {}

  TileKernel build(const Stage& root, const schedule::TensorMap<std::vector<Stage*>>& readers) {
    const std::vector<const Stage*> stages = stages_in_kernel(state_, root);
    for (const Stage* stage : stages) {
      if (stage->site) hosts_[stage->site->stage] = true;
    }
    Tile& tile = add(root);
    tile.buffer = bindings_.buffer_of(root.tensor);
    make_loops(tile);
    if (root.unit) {
      choose_instruction(tile, state_, target_, analyzer_);
      take_threads(tile);
    }
    check_cluster(kernel_, target_);
    kernel_.has_async_copies = target_.has(runtime::Feature::AsyncCopy);
    kernel_.has_roles = suits_roles(tile, stages);
    for (const Stage* stage : std::views::reverse(std::views::drop(stages, 1))) {
      const auto found = readers.find(stage->tensor);
      add_guest(*stage, found == readers.end() ? std::vector<Stage*>() : found->second);
    }
    if (kernel_.has_roles) kernel_.producers = count_producers(kernel_);
    kernel_.fills_shared = 2 * shared_bytes_ > target_.limits.shared_bytes;
    check_threads(root);
    check_registers(kernel_);
    guard_cutoffs(kernel_, target_.limits.buffers - count_bindings(stages), analyzer_);
    describe(kernel_);
    const bool is_spread = std::ranges::any_of(tile.loops, schedule::is_bound, &Loop::mark);
    if (!is_spread && !std::ranges::all_of(tile.loops, is_copied, &Loop::mark)) {
      kernel_.notes.push_back(
          fmt::format("{} runs on one thread: none of its axes is bound", root.name()));
    }
    return std::move(kernel_);
  }

 private:
  Tile& add(const Stage& stage) {
    Tile& tile = kernel_.tiles.emplace_back();
    tile.stage = stage;
    built_[stage.tensor] = &tile;
    return tile;
  }

  /// The threads of one instruction are threadIdx.x.
  void take_threads(Tile& tile) {
    const int threads = tile.matrix->shape.threads;
    tile.loops.push_back({tile.stage.name() + ".member", thread_var(0, threads),
                          ir::make_index(threads), 0, Mark::Thread, 0, false});
  }

  /// Whether the root has one ring, inside its reduction, whose tiles are all else that the kernel
  /// holds and need nothing of the root's threads.
  bool suits_roles(const Tile& root, const std::vector<const Stage*>& stages) const {
    const std::int64_t threads = kernel_.thread_count();
    const auto ring = std::ranges::find(root.loops, Mark::Pipeline, &Loop::mark);
    const std::size_t depth = ring - root.loops.begin() + 1;
    const auto is_member = [&](const Stage* stage) {
      const auto is_bound = [&](int loop) { return schedule::is_bound(stage->loops[loop].mark); };
      return stage->space == ir::Space::Shared && stage->site->stage == root.stage.tensor &&
             stage->site->loop && depths_.at(root.stage.tensor)[*stage->site->loop] == depth &&
             !stage->reducer && std::ranges::none_of(stage->order, is_bound);
    };
    return target_.has(runtime::Feature::Tma) &&
           threads % (root.matrix ? root.matrix->shape.threads : kProducers) == 0 &&
           threads + kProducers <= target_.limits.threads && stages.size() > 1 &&
           std::ranges::count(root.loops, Mark::Pipeline, &Loop::mark) == 1 &&
           depth > root.first_reduce &&
           (root.matrix || std::ranges::none_of(root.loops, &Loop::shares_reduction)) &&
           std::ranges::all_of(std::views::drop(stages, 1), is_member);
  }

  void add_guest(const Stage& stage, const std::vector<Stage*>& readers) {
    std::vector<const Tile*> inside;
    for (const Stage* reader : readers) {
      if (built_.contains(reader->tensor)) inside.push_back(built_.at(reader->tensor));
    }
    if (!built_.contains(stage.site->stage)) {
      throw ScheduleError(fmt::format("{}: {} does not use it. Place it at a stage that does.",
                                      stage.step, stage.site->stage->name));
    }
    Tile& host = *built_.at(stage.site->stage);
    Tile& tile = add(stage);
    tile.host = &host;
    tile.depth = stage.site->loop ? depths_.at(host.stage.tensor)[*stage.site->loop] : 0;
    host.guests.insert(host.guests.begin(), &tile);
    place(tile, inside, inside.size() < readers.size() || state_.is_output(stage.tensor), kernel_,
          bindings_, analyzer_);
    check_memory(tile);
    if (!hosts_.contains(stage.tensor)) {
      shape_guest(tile, kernel_.has_roles ? kProducers : kernel_.thread_count(),
                  copies_inside(&host, tile.depth));
    }
    if (kernel_.has_roles) tile.fetch = find_fetch(tile, kernel_, bindings_, analyzer_);
    make_loops(tile);
    if (tile.stage.unit) refuse_tensorize(tile, "the stage must not be placed inside another.");
  }

  Expr thread_var(int dimension, std::int64_t extent) {
    for (const ThreadAxis& axis : kernel_.thread_axes) {
      if (axis.dimension == dimension && axis.extent == extent) return axis.var;
    }
    if (dimension != schedule::kAllThreads) {
      kernel_.threads[dimension] = std::max(kernel_.threads[dimension], extent);
    }
    const Expr var =
        ir::make_counter(schedule::thread_name(Mark::Thread, dimension), ir::make_index(extent));
    return kernel_.thread_axes.emplace_back(var, dimension, extent).var;
  }

  /// The loop's value. One of a single step is left out of the tile.
  Expr add_loop(Tile& tile, int id, const Expr& extent) {
    const schedule::Loop& loop = tile.stage.loops[id];
    check_extent(tile.stage, id, loop.mark, loop.dimension, extent);
    if (loop.mark == Mark::Block && tile.host != nullptr) {
      throw ScheduleError(fmt::format("{}: after {}, the stage lives within one block.",
                                      step_of(tile.stage, id, loop.mark, loop.dimension),
                                      tile.stage.step));
    }
    if (loop.mark == Mark::Dot4 && !dot_operands(*tile.stage.reducer)) {
      throw not_a_dot_product(tile.stage);
    }
    if (ir::is_int(extent, 1)) return ir::make_index(0);
    const Expr var = loop.mark == Mark::Thread
                         ? thread_var(loop.dimension, *ir::as_int(extent))
                         : ir::make_counter(short_name(tile.stage, loop), extent);
    tile.loops.push_back({schedule::name_of(tile.stage, id), var, extent, loop.axes, loop.mark,
                          loop.dimension, loop.reduces()});
    if (loop.mark == Mark::Pipeline) {
      tile.loops.back().slot = ir::make_counter("slot", ir::make_index(loop.dimension));
    }
    return var;
  }

  void make_loops(Tile& tile) {
    const Stage& stage = tile.stage;
    std::vector<Expr> axis_extents = schedule::axis_extents(stage);
    for (Expr& extent : axis_extents) extent = ir::substitute(extent, bindings_.symbols());
    for (std::size_t axis = 0; axis < tile.region.size(); ++axis) {
      axis_extents[axis] = ir::make_index(tile.region[axis].size());
    }
    const std::vector<Expr> extents = loop_extents(stage, axis_extents, analyzer_);
    std::vector<Expr> values(stage.loops.size());
    std::vector<std::size_t>& depths = depths_[stage.tensor];
    depths.resize(stage.loops.size());
    // Stages are pure, so loops that become lanes can move inside all the others.
    for (const int id : stage.order) {
      if (!sinks(stage.loops[id].mark)) values[id] = add_loop(tile, id, extents[id]);
      depths[id] = tile.loops.size();
    }
    for (const Mark mark : {Mark::Vector, Mark::Dot4, Mark::Matrix}) {
      for (const int id : stage.order) {
        if (stage.loops[id].mark == mark) values[id] = add_loop(tile, id, extents[id]);
      }
    }
    const auto starts_sum = [&](const Loop& loop) {
      return stage.reducer && (loop.reduces || sinks(loop.mark));
    };
    tile.first_reduce = std::ranges::find_if(tile.loops, starts_sum) - tile.loops.begin();
    check_unrolling(tile);

    for (const schedule::Tail& tail : unfold(stage, extents, values, analyzer_)) {
      const bool reduces = tail.axes >> schedule::kFirstReduceBit != 0;
      tile.guards.push_back(
          {reduces ? Guard::Kind::Terms : Guard::Kind::Points, tail.bound, tail.axes});
    }
    bind_axes(tile, values, axis_extents);
  }

  void bind_axes(Tile& tile, const std::vector<Expr>& values, const std::vector<Expr>& extents) {
    const Stage& stage = tile.stage;
    const std::vector<Expr> slots(values.begin(), values.begin() + std::ssize(stage.axes));
    if (!stage.is_update()) {
      tile.slot = analyzer_.simplify(tile.host != nullptr ? tile.element_at(slots)
                                                          : flatten(slots, extents));
    }
    std::vector<Expr> positions = slots;
    for (std::size_t axis = 0; axis < tile.region.size(); ++axis) {
      const Expr& index = positions[axis] =
          analyzer_.simplify(tile.region[axis].index_of(slots[axis]));
      const Expr extent = analyzer_.simplify(bindings_.on_device(stage.tensor->shape[axis]));
      for (const Bound& bound : {Bound{ir::make_index(-1), index}, Bound{index, extent}}) {
        if (analyzer_.proves(bound.holds())) continue;
        tile.guards.push_back({Guard::Kind::Tensor, bound, schedule::AxisSet{1} << axis});
      }
    }
    for (std::size_t axis = 0; axis < stage.reduce_loops.size(); ++axis) {
      const Expr start =
          ir::substitute(schedule::start_of(stage.reducer->axes[axis]), bindings_.symbols());
      positions.push_back(analyzer_.simplify(start + values[stage.reduce_loops[axis]]));
    }
    tile.values = schedule::bind_axes(schedule::all_axes(stage), positions);
    tile.values.insert(bindings_.symbols().begin(), bindings_.symbols().end());
    if (!stage.reducer) return;
    for (const Bound& bound : stage.reducer->within) {
      const auto here = [&](const Expr& e) {
        return analyzer_.simplify(ir::substitute(e, tile.values));
      };
      tile.guards.push_back(
          {Guard::Kind::Terms, {here(bound.value), here(bound.limit)}, Guard::kEveryRead});
    }
  }

  static void check_unrolling(const Tile& tile) {
    const std::int64_t copies = copies_inside(&tile, tile.loops.size());
    const std::int64_t nodes = schedule::size_of(tile.stage);
    if (copies > schedule::kMaxUnrolled ||
        (copies > 16 && copies * nodes > schedule::kMaxUnrolledNodes)) {
      throw ScheduleError(fmt::format(
          "unroll and vectorize make {} or more copies of the {} operations of {}; the "
          "limits are {} copies and {} operations. Unroll fewer or shorter axes.",
          copies, nodes, tile.stage.name(), schedule::kMaxUnrolled, schedule::kMaxUnrolledNodes));
    }
  }

  void check_memory(const Tile& tile) {
    const std::int64_t bytes = (tile.buffer->size * tile.buffer->type.bits() + 7) / 8;
    const bool shared = tile.space() == ir::Space::Shared;
    const std::int64_t limit = shared ? target_.limits.shared_bytes : kMaxLocalBytes;
    const std::int64_t others = shared ? shared_bytes_ : 0;
    if (shared) shared_bytes_ += bytes;
    if (others + bytes <= limit) return;
    const std::string& host = tile.host->stage.name();
    throw ScheduleError(fmt::format(
        "{} at {} needs {} bytes of {} memory{}; {} has {}. Split by smaller factors, or place it "
        "further in.",
        tile.stage.step, tile.depth == 0 ? host : tile.host->loops[tile.depth - 1].name, bytes,
        shared ? "shared" : "local",
        others > 0 ? fmt::format(" beside {} of other stages", others) : "",
        shared ? "the target" : "a thread", limit));
  }

  void check_threads(const Stage& root) const {
    const Tile& tile = kernel_.tiles.front();
    if (tile.matrix && kernel_.threads[0] != tile.matrix->shape.threads) {
      refuse_tensorize(
          tile, "another stage binds more steps to threadIdx.x than the instruction has threads.");
    }
    if (kernel_.thread_count() <= target_.limits.threads) return;
    throw ScheduleError(fmt::format(
        "bind gives the blocks of {} {} x {} x {} threads; the target has {}. Split by smaller "
        "factors.",
        root.name(), kernel_.threads[0], kernel_.threads[1], kernel_.threads[2],
        target_.limits.threads));
  }

  const schedule::State& state_;
  Bindings& bindings_;
  const runtime::Capabilities& target_;
  arith::Analyzer analyzer_;
  TileKernel kernel_;
  schedule::TensorMap<Tile*> built_;
  schedule::TensorMap<bool> hosts_;
  /// For each loop of a stage, the depth of a guest that is computed at it.
  schedule::TensorMap<std::vector<std::size_t>> depths_;
  std::int64_t shared_bytes_ = 0;
};

}  // namespace

TileKernel build_tiles(const schedule::State& state, const Stage& root,
                       const schedule::TensorMap<std::vector<Stage*>>& readers, Bindings& bindings,
                       const runtime::Capabilities& target) {
  return Builder(state, bindings, target).build(root, readers);
}

}  // namespace lanewise::tile
