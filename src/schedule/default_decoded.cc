// The default for a matrix of narrow codes times a few vectors, on plain threads. A thread takes
// 16 bytes of codes from each of a few rows, and uses each element of the vectors for them all.
//
// Those elements are wider than the codes, so neighbouring threads would read them from different
// cache lines. They come through shared memory instead, in padded rows of one thread's share. So
// does a table of the weights, if they are no whole numbers but have few values.
#include <algorithm>

#include "ir/rewrite.h"
#include "ir/sizes.h"
#include "schedule/decoded.h"
#include "schedule/defaults.h"
#include "schedule/loops.h"
#include "schedule/stages.h"
#include "schedule/tables.h"

namespace lanewise::schedule {
namespace {

using ir::Op;

constexpr std::int64_t kAccessBytes = kAccessBits / 8;
constexpr std::int64_t kFewestRows = 16;
/// From here on, tiles of floats decode each weight fewer times.
constexpr std::int64_t kManyVectors = 64;
/// With this many threads for each processor, enough loads are in flight.
constexpr std::int64_t kBusyThreads = 768;
/// Leaves several blocks room on one processor.
constexpr std::int64_t kMostSharedBytes = 40 << 10;
/// For the table, and for threads to exchange totals.
constexpr std::int64_t kOtherSharedBytes = 2560;

struct Sizes {
  // What one thread takes at once.
  std::int64_t lanes = 0;
  std::int64_t own_rows = 1;
  std::int64_t own_vectors = 1;
  std::int64_t repeats = 1;
  /// The threads along a row, and how many such sets a block has.
  std::int64_t threads = 1;
  std::int64_t sets = 1;
  /// The rounds for which shared memory holds the vectors; 0 if they stay out of it.
  std::int64_t rounds = 0;
  /// If not 0, the weights' tensors join them there, in a ring of this many slots.
  std::int64_t slots = 0;
};

struct Plan : Sizes {
  Decoded parts;
  std::optional<Table> table = {};
  /// Unless 0, the table holds whole numbers, this many times too large.
  int table_factor = 0;
  /// The elements of the vectors, as they are kept in shared memory.
  Expr element = {};
  bool dots = false;
  /// The long axes that the weight has, and those that it lacks.
  std::vector<Expr> rows = {};
  std::vector<Expr> vectors = {};

  std::int64_t share_bytes() const { return lanes * element->type.bits() / 8; }
  std::int64_t padding_bytes() const { return share_bytes() > kAccessBytes ? kAccessBytes : 0; }
};

/// The read that has most of the codes' bits; undefined unless it runs along the sum.
Expr find_codes(const Decoded& parts) {
  Expr widest;
  for (const Expr& read : reads_in(parts.weight)) {
    if (read->type.bits() > 8 || !steps_through(read, parts.depth)) continue;
    if (!widest.defined() || read->type.bits() > widest->type.bits()) widest = read;
  }
  return widest;
}

std::optional<Plan> make_plan(const Stage& stage) {
  const std::optional<Decoded> parts = find_decoded(stage);
  if (!parts || !stage.reducer->within.empty() || !find_codes(*parts).defined()) {
    return std::nullopt;
  }
  Plan plan = {{}, *parts};
  for (const Expr& axis : long_axes(stage)) {
    const bool is_row = ir::uses(parts->factor, axis);
    if (is_row && ir::uses(parts->other, axis)) return std::nullopt;
    (is_row ? plan.rows : plan.vectors).push_back(axis);
  }
  const Expr bytes = as_byte(parts->other);
  plan.dots = bytes.defined() && (parts->codes || as_byte(parts->weight).defined());
  if (!parts->codes) plan.table = find_table(parts->weight);
  if (plan.table && bytes.defined()) plan.table_factor = whole_factor(*plan.table);
  if (plan.table) plan.dots = plan.table_factor != 0;

  const Expr& other = parts->other;
  const bool widens = other->op == Op::Cast && other->operands[0]->type.bits() == 16;
  plan.element = plan.dots ? bytes : widens ? other->operands[0] : other;
  plan.lanes = arith::Analyzer().alignment(extent_of(parts->depth), ir::kMaxLanes);
  const bool is_thin = plan.dots || estimate(plan.vectors) < kManyVectors;
  if (!is_thin || plan.lanes < kSmallestGroup || estimate(plan.rows) < kFewestRows ||
      plan.vectors.size() + 2 > ir::kMaxRank) {
    return std::nullopt;
  }
  return plan;
}

/// The kernel has that many `products`, which each keep their own vectors.
void size_work(Plan& plan, const Stage& stage, int products, const runtime::Capabilities& target) {
  const std::int64_t vectors = plan.vectors.empty() ? 1 : estimate({plan.vectors.back()});
  // Lavapipe's subgroups are the vector lanes of a small processor, with few registers.
  const bool is_small = target.limits.subgroup_size > 0 && target.limits.subgroup_size < 16;
  const std::int64_t most = is_small ? 4 : 8;
  plan.own_vectors = choose(stage, "vectors", ir::parts_of(vectors, ir::parts_of(vectors, most)),
                            doublings(1, std::min<std::int64_t>(vectors, 16)));

  // Decoded floats wait in registers while each vector meets them.
  const std::int64_t fill = std::min<std::int64_t>(access_lanes(find_codes(plan.parts)->type), 32);
  const std::int64_t rows =
      estimate(plan.rows) * ir::parts_of(estimate(plan.vectors), plan.own_vectors);
  const std::int64_t busy = kBusyThreads * target.limits.processors;
  // With few rows, a thread takes half as much. Fewer lanes save more registers than fewer rows,
  // which leaves room for a kernel that starts early. So do fewer rows of each of two products.
  const bool starts_early = target.has(runtime::Feature::Tma);
  const bool has_few = rows * kSubgroup < 4 * busy;
  const bool narrows = has_few && !plan.dots && starts_early;
  const std::int64_t lanes = plan.dots ? 32 : vectors > 2 || narrows ? 16 : fill;
  plan.lanes =
      choose(stage, "lanes", std::min(lanes, plan.lanes), doublings(kSmallestGroup, plan.lanes));
  const bool is_light = is_small || (!narrows && (has_few || (products > 1 && starts_early)));
  // A table keeps shared memory busy, so more rows share each load of the vector from there.
  const bool looks_up =
      plan.table && !plan.dots && vectors == 1 && products == 1 && rows * kSubgroup >= 8 * busy;
  plan.own_rows = choose(stage, "rows", is_light ? 2 : looks_up ? 8 : 4, doublings(1, 16));

  const std::int64_t shares = ir::parts_of(estimate({plan.parts.depth}), plan.lanes);
  const std::int64_t wanted =
      power_of_two(ir::parts_of(busy * plan.own_rows, rows * plan.own_vectors));
  const std::int64_t longest = std::min(power_of_two(shares), block_threads(target));
  // Dot products are so quick that the time of the last blocks would show, so those are kept short.
  const bool is_quick = plan.dots && !plan.table && vectors == 1;
  const std::int64_t least = plan.own_vectors > 4 ? 8 : is_quick ? 4 * kSubgroup : kSubgroup;
  plan.threads =
      choose(stage, "threads", std::min(std::clamp(wanted, least, 4 * kSubgroup), longest),
             doublings(4, longest));
  // Small blocks spread more evenly over the processors, and wait less at their barriers.
  const std::int64_t own_block =
      std::min(4 * std::max(plan.threads, kSubgroup), block_threads(target));
  const std::int64_t block =
      choose(stage, "block", own_block, doublings(kSubgroup, block_threads(target)));
  plan.threads = std::min(plan.threads, block);

  const std::int64_t room =
      std::min(kMostSharedBytes, target.limits.shared_bytes - kOtherSharedBytes) /
      (products * plan.own_vectors * (plan.share_bytes() + plan.padding_bytes()));
  while (plan.threads > std::max<std::int64_t>(room, 4)) plan.threads /= 2;
  plan.sets = std::min(block / plan.threads,
                       power_of_two(ir::parts_of(estimate(plan.rows), plan.own_rows)));
  plan.repeats = choose(stage, "repeats", 1, {1, 2, 4});
  const std::int64_t rounds = ir::parts_of(shares, plan.threads * plan.repeats);
  const std::int64_t fitting = std::min(room / (plan.threads * plan.repeats), rounds);

  std::vector<std::int64_t> others = doublings(1, fitting);
  others.push_back(0);
  plan.rounds = choose(stage, "rounds", std::min<std::int64_t>(fitting, 1), others);
  plan.slots = choose(stage, "slots", 0, {1, 2, 3, 4});
}

/// Returns what stands for the vectors' element. Bytes lie in the order in which masks take the
/// codes out of a word, so that no thread has to move them.
Expr share_vectors(State& state, Stage& host, int loop, const Plan& plan) {
  const Decoded& parts = plan.parts;
  const int group = std::min(parts.group, static_cast<int>(plan.lanes));
  const int phases = plan.dots && parts.codes ? parts.codes->phases(8, group) : 1;
  const auto transposed = [](const Expr& step, int rows, int columns) {
    const Expr within = step % (rows * columns);
    return step - within + within % columns * rows + floordiv(within, columns);
  };

  std::vector<Expr> axes;
  std::vector<Expr> index = plan.vectors;
  ir::ExprMap<Expr> inside;
  for (const Expr& axis : host.axes) {
    if (!is_long(axis)) inside.emplace(axis, ir::make_int(axis->type, 0));
  }
  for (const Expr& axis : plan.vectors) {
    inside.emplace(axis, axes.emplace_back(make_axis(axis, ir::Role::Axis)));
  }
  arith::Analyzer analyzer;
  const auto add_axis = [&](const char* name, const Expr& extent) {
    const Expr steps = analyzer.simplify(extent.astype(ir::int32()));
    return position_of(
        axes.emplace_back(ir::make_var(ir::int32(), {name, ir::Role::Axis, Expr(), steps})));
  };
  const Expr share = add_axis("share", floordiv(extent_of(parts.depth), plan.lanes));
  const Expr slot = add_axis("slot", ir::make_index(plan.lanes));
  inside.merge(bind_axes({parts.depth}, {share * plan.lanes + transposed(slot, phases, 4)}));
  const Expr step = position_of(parts.depth);
  index.push_back(floordiv(step, plan.lanes));
  index.push_back(transposed(step % plan.lanes, 4, phases));

  const std::vector<Expr> reads = reads_in(plan.element);
  const std::string name = (reads.empty() ? host.name() : reads.back()->tensor->name) + ".shared";
  Stage& shared = add_shared(state, host, loop, name, axes, ir::substitute(plan.element, inside),
                             host.reducer->needed);
  shared.padding = plan.padding_bytes() * 8 / plan.element->type.bits();
  return ir::make_read(shared.tensor, index).astype(ir::float32());
}

/// The inputs of which a step of the sum reads just a box: all reads are like `T[row, k // 32]`.
std::vector<Tensor> boxes_of(const State& state, const Stage& stage, const Expr& depth) {
  const auto is_box = [&](const Expr& read) {
    if (read->operands.size() != 2) return false;
    const Expr& row = read->operands[0];
    const Expr& column = read->operands[1];
    const bool is_shared = column->op == Op::FloorDiv && ir::as_int(column->operands[1]) > 0;
    const auto is_row = [&](const Expr& axis) { return ir::same(row, position_of(axis)); };
    return ir::same(is_shared ? column->operands[0] : column, position_of(depth)) &&
           (row->op == Op::Const || std::ranges::any_of(stage.axes, is_row));
  };
  const std::vector<Expr> reads = reads_in(stage);
  std::vector<Tensor> boxes;
  for (const Expr& read : reads) {
    const Stage* source = state.find(read->tensor);
    if (is_box(read) && (source == nullptr || !source->space) &&
        std::ranges::count(reads, read->tensor, [](const Expr& e) { return e->tensor; }) == 1) {
      boxes.push_back(read->tensor);
    }
  }
  return boxes;
}

/// `outer` are the loops outside the sum, and `own` those over a thread's results.
void sweep(State& state, Stage& stage, Plan plan, std::vector<int> outer,
           const std::vector<int>& own) {
  int chunk = loop_of(stage, plan.parts.depth);
  const int lanes = peel(stage, chunk, plan.lanes, Mark::Vector);
  const int thread = peel(stage, chunk, plan.threads, Mark::Thread);
  const int repeat = peel(stage, chunk, plan.repeats, Mark::Unroll);
  const int round = peel(stage, chunk, std::max<std::int64_t>(plan.rounds, 1), Mark::Serial);
  const int table_site = outer.empty() ? chunk : outer.back();
  std::vector<int> order = std::move(outer);
  order.insert(order.end(), {chunk, round, thread, repeat});
  order.insert(order.end(), own.begin(), own.end());
  order.push_back(lanes);
  reorder(stage, order);

  Decoded& parts = plan.parts;
  if (plan.table) {
    const Expr weight = share_table(state, stage, table_site, *plan.table, plan.table_factor);
    parts.factor = ir::substitute(parts.factor, {{parts.weight, weight}});
  }
  if (plan.rounds > 0) parts.other = share_vectors(state, stage, chunk, plan);
  arith::Analyzer analyzer;
  stage.reducer->term = with_positions(times(parts.common, parts.other * parts.factor), analyzer);
  if (plan.slots == 0) return;
  mark(stage, chunk, Mark::Pipeline, static_cast<int>(plan.slots));
  for (const Tensor& box : boxes_of(state, stage, parts.depth)) {
    compute_at(state, cache_read(state, box, ir::Space::Shared, {&stage}), stage, chunk);
  }
}

/// Returns the loop over the sets of threads.
int schedule_kernel(State& state, Stage& stage, const Plan& plan) {
  std::vector<int> blocks = {fuse_outermost(stage, plan.rows)};
  std::vector<int> own = {peel(stage, blocks[0], plan.own_rows, Mark::Unroll)};
  const int set = peel(stage, blocks[0], plan.sets, Mark::Thread, 1);
  for (const Expr& axis : stage.axes) {
    const bool is_row = std::ranges::count(plan.rows, axis.get(), &Expr::get) > 0;
    if (is_row) continue;
    blocks.push_back(loop_of(stage, axis));
    if (plan.vectors.empty() || !ir::same(axis, plan.vectors.back())) continue;
    own.insert(own.begin(), peel(stage, blocks.back(), plan.own_vectors, Mark::Unroll));
  }
  const int block = fuse_outermost(stage, blocks);
  mark(stage, block, Mark::Block);
  stage.is_brief = true;
  sweep(state, stage, plan, {block, set}, own);
  return set;
}

/// Set for a matrix times one vector of a type that no matrix unit would take.
std::optional<Plan> plain_plan(const Stage& stage) {
  const std::optional<Plan> plan = make_plan(stage);
  const bool is_plain =
      plan && plan->vectors.empty() && plan->rows.size() == 1 && plan->element->type.bits() != 16;
  return is_plain ? plan : std::nullopt;
}

}  // namespace

bool schedule_decoded(State& state, Stage& stage, const runtime::Capabilities& target) {
  std::optional<Plan> plan = make_plan(stage);
  if (!plan) return false;
  size_work(*plan, stage, 1, target);
  schedule_kernel(state, stage, *plan);
  return true;
}

void schedule_twins(State& state, Stage& host, Stage& twin, const runtime::Capabilities& target) {
  std::optional<Plan> plan = plain_plan(host);
  std::optional<Plan> other = plain_plan(twin);
  if (!plan || !other || plan->lanes != other->lanes ||
      plan->element->type != other->element->type) {
    return;
  }
  size_work(*plan, host, 2, target);
  compute_at(state, twin, host, schedule_kernel(state, host, *plan));
  static_cast<Sizes&>(*other) = *plan;
  const std::vector<int> own = loops_of(twin, twin.axes);
  for (const int loop : own) mark(twin, loop, Mark::Unroll);
  sweep(state, twin, *other, {}, own);
}

}  // namespace lanewise::schedule
