// A region is the footprint of all reads over the loops inside the site. Blocks never share, so
// their variables are fixed wherever their loops stand. Threads are fixed in a local region, and
// free in a shared one.
#include "tile/region.h"

#include <fmt/format.h>

#include <algorithm>

#include "define/operand.h"
#include "ir/rewrite.h"
#include "ir/sizes.h"
#include "lanewise/error.h"
#include "schedule/shape.h"
#include "schedule/widths.h"
#include "tile/matrix.h"

namespace lanewise::tile {
namespace {

using layout::Footprint;

/// A footprint past this size comes from the range of a run-time extent.
constexpr std::int64_t kLargestRegion = 1 << 24;

[[noreturn]] void refuse(const Tile& tile, const std::string& problem) {
  throw ScheduleError(fmt::format("{}: {}", tile.stage.step, problem));
}

bool reads(const Expr& expr, const Tensor& tensor) {
  return ir::contains(
      expr, [&](const Expr& node) { return node->op == ir::Op::Read && node->tensor == tensor; });
}

bool is_inside_site(const Tile& reader, const Tile& tile) {
  if (&reader == tile.host) {
    const auto reads_tile = [&](const Expr& expr) { return reads(expr, tile.stage.tensor); };
    return tile.depth <= reader.first_reduce ||
           (!reads_tile(reader.stage.body) && std::ranges::none_of(reader.stage.index, reads_tile));
  }
  const Tile* inner = &reader;
  while (inner != nullptr && inner->host != tile.host) inner = inner->host;
  // A tile in a ring is filled steps ahead, before the others at its loop are there.
  return inner != nullptr && inner->depth >= tile.depth + (inner->ring_slot.defined() ? 1 : 0);
}

class Placer {
 public:
  Placer(Tile& tile, const std::vector<const Tile*>& readers, const TileKernel& kernel,
         const Bindings& bindings, arith::Analyzer& analyzer)
      : tile_(tile), kernel_(kernel), analyzer_(analyzer) {
    for (const ir::Parameter& parameter : bindings.parameters()) fixed_.insert(parameter.var);
    for (const Tile* inner = &tile; inner->host != nullptr; inner = inner->host) {
      for (std::size_t at = 0; at < inner->host->loops.size(); ++at) {
        const Loop& loop = inner->host->loops[at];
        if (loop.mark == Mark::Block || at < inner->depth) {
          (loop.mark == Mark::Thread ? enclosing_threads_ : fixed_).insert(loop.var);
        }
      }
    }
    for (const Tile* reader : readers) collect_reads(*reader);
  }

  /// Unless a step chose, a stage is shared if its threads, or those inside its site, divide it.
  ir::Space choose_space() {
    const bool divided = std::ranges::any_of(tile_.stage.order, [&](int id) {
      return tile_.stage.loops[id].mark == Mark::Thread && !tile_.stage.loops[id].reduces();
    });
    if (tile_.stage.space == ir::Space::Shared ||
        (!tile_.stage.space && (divided || is_operand(tile_)))) {
      return ir::Space::Shared;
    }
    if (divided)
      refuse(tile_, "each thread has its own copy, so its axes cannot be bound to threads.");
    std::vector<ThreadAxis> deciding = kernel_.thread_axes;
    std::erase_if(deciding, [&](const ThreadAxis& axis) {
      return std::ranges::none_of(indices_, [&](const std::vector<Expr>& index) {
        return std::ranges::any_of(index, [&](const Expr& e) { return ir::uses(e, axis.var); });
      });
    });
    const bool clashes = std::ranges::any_of(
        deciding, [&](const ThreadAxis& axis) { return reduces_across(axis.dimension); });
    if (clashes && tile_.stage.space) {
      refuse(tile_,
             "the threads that share its reduction need different elements of it. Make it "
             "\"shared\", or bind the reduction to another dimension.");
    }
    const bool spread = std::ranges::any_of(
        deciding, [&](const ThreadAxis& axis) { return !enclosing_threads_.contains(axis.var); });
    return !tile_.stage.space && (clashes || spread) ? ir::Space::Shared : ir::Space::Local;
  }

  void find_region(ir::Space space) {
    if (space == ir::Space::Local) {
      for (const ThreadAxis& axis : kernel_.thread_axes) fixed_.insert(axis.var);
    }
    for (std::size_t axis = 0; axis < tile_.stage.axes.size(); ++axis) {
      std::optional<Footprint> all = layout::footprint_of(indices_[0][axis], fixed_, analyzer_);
      for (std::size_t read = 1; all && read < indices_.size(); ++read) {
        const auto next = layout::footprint_of(indices_[read][axis], fixed_, analyzer_);
        all = next ? layout::unite(*all, *next, analyzer_) : std::nullopt;
      }
      tile_.region.push_back(or_whole_axis(all, axis));
    }
    if (space == ir::Space::Shared && !tile_.region.empty()) pad_to_words(tile_.region.back());
  }

  /// Takes the element of the host's row, which must be the only one that is read.
  void find_row() {
    const Tile& host = *tile_.host;
    const std::vector<Expr> own = schedule::long_axes(tile_.stage);
    std::vector<Expr> rows = schedule::long_axes(host.stage);
    rows.resize(std::min(rows.size(), own.size()));
    const auto extent = [](const Expr& axis) { return axis->variable->extent; };
    bool fits = host.host == nullptr && !host.stage.is_update() &&
                tile_.depth <= host.first_reduce &&
                std::ranges::equal(own, rows, ir::same, extent, extent) && runs_once_a_row() &&
                choose_space() == ir::Space::Local;
    auto row = rows.begin();
    for (std::size_t axis = 0; fits && axis < tile_.stage.axes.size(); ++axis) {
      const Expr index = schedule::is_long(tile_.stage.axes[axis])
                             ? host.values.at(schedule::position_of(*row++))
                             : ir::make_index(0);
      fits = std::ranges::all_of(indices_, [&](const std::vector<Expr>& read) {
        return ir::is_int(analyzer_.simplify(read[axis] - index), 0);
      });
      tile_.region.push_back(layout::dense(index, 1));
    }
    if (!fits) {
      refuse(tile_,
             "it is an output, or is read outside that loop, so each element must be "
             "computed exactly once. Leave it unplaced, or place it where a stage of the same "
             "leading axes starts a row.");
    }
  }

 private:
  void collect_reads(const Tile& reader) {
    for (const Expr& read : schedule::reads_in(reader.stage)) {
      if (read->tensor != tile_.stage.tensor) continue;
      ir::ExprMap<Expr> values = reader.values;
      // The axes of a reduction that runs as a plain loop.
      ir::visit(read, [&](const Expr& node) {
        if (!define::has_role(node, ir::Role::ReduceAxis) || values.contains(node)) return;
        const Expr steps = ir::substitute(schedule::extent_of(node), reader.values);
        const Expr first = ir::substitute(schedule::start_of(node), reader.values);
        values.merge(schedule::bind_axes({node}, {first + ir::make_counter("step", steps)}));
      });
      std::vector<Expr>& index = indices_.emplace_back(read->operands);
      for (Expr& position : index) position = analyzer_.simplify(ir::substitute(position, values));
    }
  }

  bool reduces_across(int dimension) const {
    return std::ranges::any_of(tile_.stage.order, [&](int id) {
      const schedule::Loop& loop = tile_.stage.loops[id];
      return loop.mark == Mark::Thread &&
             (dimension == loop.dimension || dimension == schedule::kAllThreads);
    });
  }

  bool runs_once_a_row() const {
    const Tile& host = *tile_.host;
    const schedule::AxisSet rows = rows_of(tile_);
    for (std::size_t at = 0; at < host.loops.size(); ++at) {
      const Loop& loop = host.loops[at];
      const bool is_row = (loop.axes & ~rows) == 0;
      const bool encloses = loop.mark == Mark::Block || at < tile_.depth;
      if (!is_row && (loop.axes & rows & ~short_axes()) != 0) return false;
      if (loop.mark != Mark::Thread && is_row != encloses) return false;
    }
    return true;
  }

  schedule::AxisSet short_axes() const {
    schedule::AxisSet set = 0;
    const std::vector<Expr>& axes = tile_.host->stage.axes;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      if (!schedule::is_long(axes[axis])) set |= schedule::AxisSet{1} << axis;
    }
    return set;
  }

  Footprint or_whole_axis(const std::optional<Footprint>& found, std::size_t axis) {
    const std::optional<std::int64_t> extent = ir::as_int(tile_.stage.tensor->shape[axis]);
    // An instruction reads all of its tile, however small the tensor.
    const std::int64_t most = extent && !is_operand(tile_) ? 2 * *extent : kLargestRegion;
    if (found && found->size() < std::min(most, kLargestRegion)) {
      return *found;
    }
    if (!extent) {
      refuse(tile_,
             fmt::format("the part of axis {} that is read there has no constant size. Split "
                         "the reader's axis by a factor, and place it inside the outer loop.",
                         axis));
    }
    tile_.covers_reads = false;
    return layout::dense(ir::make_index(0), std::min(*extent, kLargestRegion));
  }

  /// Rows of whole words can be copied and read a word at a time.
  void pad_to_words(Footprint& row) const {
    const std::int64_t word = schedule::word_lanes(tile_.stage.tensor->type);
    const Tensor& tensor = tile_.stage.tensor;
    const std::int64_t access = schedule::access_lanes(tensor->type);
    if (kernel_.has_roles && ir::is_int(tensor->shape.back(), access) && !is_operand(tile_)) {
      row = layout::dense(ir::make_index(0), access);  // A fetch takes no less.
    }
    const std::int64_t size = row.size();
    if (size == row.run() && 2 * size > word)
      row = layout::dense(row.base, ir::parts_of(size, word) * word);
  }

  Tile& tile_;
  const TileKernel& kernel_;
  arith::Analyzer& analyzer_;
  ir::ExprSet fixed_;
  ir::ExprSet enclosing_threads_;
  /// Of each read, in terms of loops.
  std::vector<std::vector<Expr>> indices_;
};

}  // namespace

schedule::AxisSet rows_of(const Tile& published) {
  std::size_t wanted = schedule::long_axes(published.stage).size();
  schedule::AxisSet rows = 0;
  const std::vector<Expr>& axes = published.host->stage.axes;
  for (std::size_t axis = 0; axis < axes.size() && wanted > 0; ++axis) {
    rows |= schedule::AxisSet{1} << axis;
    if (schedule::is_long(axes[axis])) --wanted;
  }
  return rows;
}

void place(Tile& tile, const std::vector<const Tile*>& readers, bool is_needed_outside,
           const TileKernel& kernel, Bindings& bindings, arith::Analyzer& analyzer) {
  for (const Tile* reader : readers) {
    if (is_inside_site(*reader, tile)) continue;
    refuse(tile, fmt::format("{} reads it outside the loop where it is computed. Place it further "
                             "out, or that reader further in.",
                             reader->stage.name()));
  }
  Placer placer(tile, readers, kernel, bindings, analyzer);
  ir::Space space = ir::Space::Local;
  if (is_needed_outside) {
    placer.find_row();
    tile.published = bindings.buffer_of(tile.stage.tensor);
  } else {
    space = placer.choose_space();
    placer.find_region(space);
  }
  std::int64_t copies = 1;
  if (space == ir::Space::Shared) {
    if (is_operand(tile)) arrange_operand(tile, kernel.has_roles);
    if (tile.stage.padding != 0) tile.padding = tile.stage.padding;
    const Loop* loop = tile.depth > 0 ? &tile.host->loops[tile.depth - 1] : nullptr;
    if (loop != nullptr && loop->mark == Mark::Pipeline) {
      tile.ring_slot = loop->slot;
      copies = loop->dimension;
      // One slot is filled while another is read, so they must not share a word.
      const int bits = kernel.has_roles ? kFetchAlignment * 8 : 32;
      const std::int64_t unit = std::max(bits / tile.stage.tensor->type.bits(), 1);
      tile.gap = (unit - tile.slot_size() % unit) % unit;
    }
  }
  const DType type = tile.stage.tensor->type;
  tile.buffer = std::make_shared<const ir::BufferNode>(
      ir::BufferNode{tile.stage.name(),
                     space,
                     type.element(),
                     copies * (tile.slot_size() + tile.gap) * type.lanes(),
                     tile.stage.tensor,
                     false,
                     {},
                     tile.swizzle_bytes});
}

}  // namespace lanewise::tile
