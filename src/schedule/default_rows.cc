// Defaults whose threads lie along a row: row reductions, thin contractions, and reductions that
// share a kernel with their consumers.
#include <algorithm>
#include <numeric>

#include "ir/rewrite.h"
#include "ir/sizes.h"
#include "schedule/defaults.h"
#include "schedule/loops.h"
#include "schedule/reductions.h"
#include "schedule/stages.h"

namespace lanewise::schedule {
namespace {

/// The vectors that a thread loads before it uses the first.
constexpr std::int64_t kRepeats = 4;
/// The vectors of a row that a thread may keep in registers.
constexpr std::int64_t kMostKept = 8;
/// The nodes that lanes and repeats may multiply a body to.
constexpr std::int64_t kLargestBody = 4096;
/// The results that a thread may accumulate at once.
constexpr std::int64_t kMostResults = 8;
/// With this many rows, a device stays full when each thread takes two.
constexpr std::int64_t kManyRows = 4096;
/// Along this many rows, one block that is not full costs little.
constexpr std::int64_t kLongAxis = 512;

/// How the threads of one row cover it.
struct Sweep {
  std::int64_t lanes;
  std::int64_t threads;
  std::int64_t repeats;
};

/// Threads take `share` vectors each, unless that leaves a row less than a subgroup; or less than a
/// quarter of one, if each thread has many `results` to exchange.
Sweep choose_sweep(const Stage& stage, std::int64_t lanes, const std::vector<Expr>& columns,
                   std::int64_t share, std::int64_t results, std::int64_t body_size,
                   const runtime::Capabilities& target) {
  while (lanes > 1 && lanes * body_size > kMaxUnrolledNodes) lanes /= 2;
  const std::int64_t vectors = ir::parts_of(estimate(columns), lanes);
  const std::int64_t least = results == kMostResults ? kSubgroup / 4 : kSubgroup;
  const std::int64_t wanted = std::max(least, power_of_two(ir::parts_of(vectors, share)));
  const std::int64_t most = std::min(power_of_two(vectors), block_threads(target));
  const std::int64_t threads = choose(stage, "threads", std::min(wanted, most), doublings(4, most));
  const std::int64_t each = ir::parts_of(vectors, threads);
  const std::int64_t repeats = is_constant(columns) && each <= kMostKept ? each : kRepeats;
  return {lanes, threads,
          choose(stage, "repeats", repeats * lanes * body_size <= kLargestBody ? repeats : 1,
                 doublings(1, std::min(each, kMostKept)))};
}

/// Whole accesses of `type`, or fewer lanes if that keeps every row aligned to words.
std::int64_t lanes_along(DType type, const std::vector<Expr>& columns) {
  const std::int64_t lanes = std::min(access_lanes(type), power_of_two(estimate(columns)));
  const std::int64_t aligned = is_constant(columns) ? std::gcd(lanes, estimate(columns)) : lanes;
  return std::max(aligned, std::min(lanes, word_lanes(type)));
}

/// The axes that a reduction's threads run along: the one that steps through memory, with the
/// others if it is short. They come last among the loops.
std::vector<Expr> swept_axes(const Stage& stage) {
  std::vector<Expr> axes = stage.reducer->axes;
  if (const Expr read = largest_read(stage); read.defined()) {
    std::ranges::stable_partition(axes, [&](const Expr& e) { return !steps_through(read, e); });
  }
  const bool is_long_run = is_constant({axes.back()}) && estimate({axes.back()}) >= 1024;
  return is_long_run ? std::vector<Expr>{axes.back()} : axes;
}

std::int64_t reduction_lanes(const Stage& stage, const std::vector<Expr>& columns) {
  const Expr read = largest_read(stage);
  return read.defined() ? lanes_along(read->type, columns) : 1;
}

/// Returns the loop over the repeats.
int sweep_along(Stage& stage, const std::vector<Expr>& columns, const Sweep& sweep) {
  const std::vector<int> swept = loops_of(stage, columns);
  std::vector<int> order = stage.order;
  std::erase_if(order, [&](int loop) { return std::ranges::count(swept, loop) > 0; });
  order.insert(order.end(), swept.begin(), swept.end());
  reorder(stage, order);
  int rest = fuse(stage, swept);
  const bool dots = stage.reducer && sweep.lanes % 4 == 0 && dot_operands(*stage.reducer);
  peel(stage, rest, sweep.lanes, dots ? Mark::Dot4 : Mark::Vector);
  peel(stage, rest, sweep.threads, Mark::Thread);
  return peel(stage, rest, sweep.repeats, Mark::Unroll);
}

/// Gives each thread `each` neighbouring rows, and returns their loop if there are any rows.
std::optional<int> spread_rows(Stage& stage, const std::vector<Expr>& rows, std::int64_t each,
                               std::int64_t row_threads, const runtime::Capabilities& target) {
  if (rows.empty()) return std::nullopt;
  // A block stays within a long last axis, so that all of it may lie past a cutoff. Narrow results
  // need whole words instead.
  const bool stays = rows.size() > 1 && is_constant({rows.back()}) &&
                     estimate({rows.back()}) >= kLongAxis && word_lanes(stage.tensor->type) == 1;
  std::vector<int> blocks = loops_of(stage, rows);
  if (!stays) blocks = {fuse_outermost(stage, blocks)};
  int& rest = blocks.back();
  const int own = peel(stage, rest, each, Mark::Unroll);
  const std::int64_t groups = power_of_two(ir::parts_of(estimate(rows), each));
  peel(stage, rest, std::min(block_threads(target) / row_threads, groups), Mark::Thread, 1);
  mark(stage, fuse_outermost(stage, blocks), Mark::Block);
  return own;
}

bool stores_alone(DType type, const runtime::Capabilities& target) {
  const int bits = type.total_bits();
  return target.has(runtime::Feature::GlobalViews) &&
         ((bits % 8 == 0 && target.has(runtime::Feature::Storage8)) ||
          (bits % 16 == 0 && target.has(runtime::Feature::Storage16)));
}

/// Loads once, into registers, each row that several of the stages sweep.
void keep_rows(State& state, Stage& host, std::size_t rank, std::optional<int> site,
               const std::vector<std::pair<Stage*, std::vector<Expr>>>& sweeps) {
  std::vector<Tensor> tensors;
  TensorMap<std::vector<Stage*>> readers;
  for (const auto& [stage, columns] : sweeps) {
    // From another start, a thread would meet other elements.
    if (columns.size() != 1 || !ir::is_int(start_of(columns[0]), 0)) continue;
    const std::vector<Expr> reads = reads_in(*stage);
    for (const Tensor& input : inputs_of(*stage)) {
      const auto fits = [&](const Expr& read) {
        arith::Analyzer analyzer;
        return read->tensor != input ||
               (is_along_row(read, *stage, rank, columns) &&
                unproved_bounds(read->operands, input->shape, analyzer).empty());
      };
      if (!std::ranges::all_of(reads, fits)) continue;
      if (readers[input].empty()) tensors.push_back(input);
      readers[input].push_back(stage);
    }
  }
  int room = 2;
  for (const Tensor& tensor : tensors) {
    if (readers[tensor].size() < 2 || room-- <= 0) continue;
    compute_at(state, cache_read(state, tensor, ir::Space::Local, readers[tensor]), host, site);
  }
}

}  // namespace

void schedule_rows(Stage& stage, const runtime::Capabilities& target) {
  // A few results that share the largest operand go to one thread; so do a few of its rows, when
  // they share another operand or a word of the result.
  const Expr matrix = largest_read(stage);
  std::vector<Expr> rows = long_axes(stage);
  const auto sharing = std::ranges::stable_partition(
      rows, [&](const Expr& axis) { return !matrix.defined() || ir::uses(matrix, axis); });
  std::vector<Expr> batch(sharing.begin(), sharing.end());
  if (estimate(batch) > kMostResults) batch.clear();
  rows.resize(rows.size() - batch.size());
  const bool shares_operand =
      !rows.empty() && std::ranges::any_of(reads_in(stage.reducer->term), [&](const Expr& read) {
        return !ir::uses(read, rows.back());
      });
  std::int64_t each = shares_operand && estimate(rows) >= kManyRows ? 2 : 1;
  const DType type = stage.tensor->type;
  // For odd vectors, a whole word would multiply the code by more than an atomic store costs.
  const bool word_is_cheap = !type.is_vector() || word_lanes(type) * type.lanes() <= kMostResults;
  if (word_is_cheap && !stores_alone(type, target)) each = std::max(each, word_lanes(type));
  each = choose(stage, "rows", std::min(each, kMostResults),
                doublings(1, std::min(estimate(rows), kMostResults)));

  const std::vector<Expr> columns = swept_axes(stage);
  const std::int64_t results = each * estimate(batch);
  const std::int64_t lanes =
      std::min(reduction_lanes(stage, columns), kMaxUnrolled / 2 / power_of_two(results));
  const Sweep sweep =
      choose_sweep(stage, lanes, columns, std::max<std::int64_t>(kRepeats / each, 2), results,
                   results * size_of(stage), target);
  const int repeat = sweep_along(stage, columns, sweep);
  std::vector<int> inner = loops_of(stage, batch);
  for (const int loop : inner) mark(stage, loop, Mark::Unroll);
  if (const auto own = spread_rows(stage, rows, each, sweep.threads, target)) inner.push_back(*own);

  std::vector<int> order = stage.order;
  std::erase_if(order, [&](int loop) { return std::ranges::count(inner, loop) > 0; });
  order.insert(std::ranges::find(order, repeat) + 1, inner.begin(), inner.end());
  reorder(stage, order);
}

void schedule_row_group(State& state, Stage& host, const RowGroup& group,
                        const runtime::Capabilities& target) {
  const std::vector<Expr> axes = long_axes(host);
  const std::vector<Expr> rows(axes.begin(),
                               axes.begin() + static_cast<std::ptrdiff_t>(group.rank));
  std::vector<std::pair<Stage*, std::vector<Expr>>> sweeps;
  for (Stage* member : group.members) {
    if (member->reducer) sweeps.emplace_back(member, swept_axes(*member));
  }
  const std::vector<Expr> columns =
      host.reducer ? swept_axes(host)
                   : std::vector<Expr>(axes.begin() + std::ssize(rows), axes.end());
  std::int64_t lanes = reduction_lanes(*sweeps.front().first, sweeps.front().second);
  if (!host.reducer) lanes = std::max(lanes, word_lanes(host.tensor->type));
  sweeps.emplace_back(&host, columns);

  // One sweep serves them all, so that each thread meets the same elements in every stage.
  const auto length = [](const auto& entry) { return estimate(entry.second); };
  const std::vector<Expr> longest = std::ranges::max(sweeps, {}, length).second;
  std::int64_t size = 0;
  for (const auto& [stage, swept] : sweeps) size = std::max(size, size_of(*stage));
  // Every thread repeats the exchange and the row's own arithmetic, so there are few of them,
  // unless the device is idle anyway.
  const std::int64_t share = estimate(rows) < target.limits.processors ? kRepeats : kMostKept;
  const Sweep sweep = choose_sweep(host, lanes, longest, share, 1, size, target);
  for (const auto& [stage, swept] : sweeps) sweep_along(*stage, swept, sweep);
  const std::optional<int> site = spread_rows(host, rows, 1, sweep.threads, target);
  for (Stage* member : group.members) compute_at(state, *member, host, site);

  const bool one_pass = std::ranges::all_of(sweeps, [&](const auto& entry) {
    return is_constant(entry.second) &&
           length(entry) <= sweep.lanes * sweep.threads * sweep.repeats;
  });
  if (one_pass) keep_rows(state, host, group.rank, site, sweeps);
}

}  // namespace lanewise::schedule
