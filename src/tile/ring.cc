// Without roles, and with S slots:
//
//   fill steps 0 to S - 2
//   for each step: wait for its tiles; barrier
//                  start the loads of the step S - 1 on; body; store what they gave
//
// With one slot, the next step's loads wait in registers for a second barrier. A stage that
// `loads_sooner` starts them yet another step ahead.
// Past the end, the last step is filled again, into a slot that nothing will read.
#include "tile/ring.h"

#include <algorithm>
#include <utility>

#include "arith/analyzer.h"
#include "arith/simplify_block.h"
#include "ir/rewrite.h"
#include "target/transfers.h"
#include "tile/cluster.h"
#include "tile/fetch.h"

namespace lanewise::tile {
namespace {

constexpr int kWarp = 32;
/// What a block of three warpgroups can give to two of them, if the third only fetches.
constexpr int kProducerRegisters = 40;
constexpr int kConsumerRegisters = 232;
/// Prefetching further only delays the first fetches.
constexpr int kHintedSteps = 4;
constexpr int kManyTotals = 128;

/// The place of an access that moves one aligned 16 bytes whole.
std::optional<ir::Place> chunk_at(const ir::Address& address, DType type,
                                  arith::Analyzer& analyzer) {
  const int lanes = type.lanes();
  if (type.total_bits() != 128 || type.is_bool() || address.count.defined() ||
      analyzer.alignment(address.index, lanes) != lanes) {
    return std::nullopt;
  }
  return ir::Place{address.buffer, floordiv(address.index, lanes), 16};
}

struct Halves {
  /// Loads from global memory, and background copies.
  ir::Block start;
  ir::Block rest;
};

/// Gives the accesses of a plain branch its condition as their predicate, so that they can part.
ir::Block without_branches(ir::Block fill) {
  const auto is_plain = [](const ir::Stmt& stmt) {
    return std::holds_alternative<ir::Load>(stmt) || std::holds_alternative<ir::Store>(stmt);
  };
  ir::Block out;
  for (ir::Stmt& stmt : fill) {
    auto* branch = std::get_if<ir::If>(&stmt);
    if (branch == nullptr || !branch->otherwise.empty() ||
        !std::ranges::all_of(branch->then, is_plain)) {
      out.push_back(std::move(stmt));
      continue;
    }
    for (ir::Stmt& inner : branch->then) {
      auto* load = std::get_if<ir::Load>(&inner);
      Expr& predicate = (load != nullptr ? load->from : std::get<ir::Store>(inner).to).predicate;
      predicate = predicate.defined() ? branch->condition & predicate : branch->condition;
      out.push_back(std::move(inner));
    }
  }
  return out;
}

/// Splits the code that fills a slot. A load whose only use became a copy is dropped later.
Halves split(const ir::Block& fill, bool copies, arith::Analyzer& analyzer) {
  Halves halves;
  ir::ExprSet late;
  ir::ExprMap<ir::Address> sources;
  for (ir::Stmt& stmt : without_branches(arith::simplify(fill))) {
    bool is_ready = true;
    ir::for_each_operand(std::as_const(stmt), [&](const Expr& operand) {
      is_ready =
          is_ready && !ir::contains(operand, [&](const Expr& e) { return late.contains(e); });
    });
    const auto* load = std::get_if<ir::Load>(&stmt);
    if (is_ready && load != nullptr && load->from.buffer->space == ir::Space::Global) {
      sources.emplace(load->var, load->from);
      halves.start.push_back(std::move(stmt));
      continue;
    }
    const auto* store = std::get_if<ir::Store>(&stmt);
    if (copies && is_ready && store != nullptr && sources.contains(store->value) &&
        store->to.buffer->space == ir::Space::Shared && !store->to.predicate.defined()) {
      const ir::Address& source = sources.at(store->value);
      const auto to = chunk_at(store->to, store->value->type, analyzer);
      auto from = chunk_at(source, store->value->type, analyzer);
      if (to && from) {
        const Expr wanted = source.predicate.defined() ? source.predicate : ir::make_bool(true);
        from->index = where(wanted, from->index, 0);
        halves.start.emplace_back(
            ir::Issue{target::copy_async(), {*to, *from}, {where(wanted, 16, 0)}});
        continue;
      }
    }
    if (const Expr* var = ir::named_by(stmt)) late.insert(*var);
    halves.rest.push_back(std::move(stmt));
  }
  return halves;
}

/// Starts the loads of a fill one step sooner, so that they also overlap the rest of the fill
/// before. They wait in registers, and those for the first step go to `before`.
void load_sooner(Halves& fill, const Expr& step, ir::Block& before) {
  const ir::Block first = ir::substitute(fill.start, {{step, ir::make_index(0)}});
  const ir::Block next = ir::substitute(fill.start, {{step, step + 1}});
  append(before, first);
  for (std::size_t at = 0; at < next.size(); ++at) {
    const Expr& value = std::get<ir::Load>(fill.start[at]).var;
    const ir::Buffer held = ir::make_buffer(value->variable->name + ".held", ir::Space::Local,
                                            value->type.element(), value->type.lanes());
    store_owned(held, 0, std::get<ir::Load>(first[at]).var, before);
    fill.rest.insert(fill.rest.begin(), ir::Load{value, {held, ir::make_index(0), {}, {}}});
    store_owned(held, 0, std::get<ir::Load>(next[at]).var, fill.rest);
  }
  fill.start = next;
}

ir::Address variable(std::string name) {
  const ir::Buffer word = ir::make_buffer(std::move(name), ir::Space::Local, ir::uint32(), 1);
  return {word, ir::make_index(0), {}, {}};
}

ir::Issue signal(target::Row row, const ir::Place& place) { return {std::move(row), {place}}; }

/// Puts `more` at the end of `block`, but before any last statements that use only registers.
void insert_early(const ir::Block& more, ir::Block& block) {
  auto end = block.end();
  for (; end != block.begin(); --end) {
    auto* branch = std::get_if<ir::If>(&end[-1]);
    if (branch != nullptr && ir::is_int(branch->condition, 1)) {
      return insert_early(more, branch->then);
    }
    const ir::Address* address = ir::address_of(end[-1]);
    if (address == nullptr || address->buffer->space != ir::Space::Local) break;
  }
  block.insert(end, more.begin(), more.end());
}

/// Whether the consumers hold so many totals that they need the registers of a third warpgroup.
bool trades_registers(const TileKernel& kernel) {
  const std::optional<Matrix>& matrix = kernel.tiles.front().matrix;
  if (!matrix || kernel.thread_count() != 2 * kProducers) return false;
  const int totals = matrix->extents[0] * matrix->extents[1] / matrix->shape.threads;
  return totals * (matrix->promotes ? 2 : 1) >= kManyTotals;
}

}  // namespace

int count_producers(const TileKernel& kernel) {
  const bool only_fetch = std::ranges::all_of(
      kernel.tiles.front().guests, [](const Tile* guest) { return guest->fetch.has_value(); });
  return only_fetch && !trades_registers(kernel) ? kWarp : kProducers;
}

void synchronize(const TileKernel& kernel, ir::Block& out) {
  const std::optional<Matrix>& matrix = kernel.tiles.front().matrix;
  if (matrix && matrix->shape.late) out.emplace_back(ir::Issue{target::publish_stores()});
  out.emplace_back(ir::Barrier{});
}

void overlap_steps(Context& context, const Tile& host, const Loop& loop, const Fill& fill,
                   ir::Block body, ir::Block& out) {
  const int slots = loop.dimension;
  const int lead = std::max(slots - 1, 1);
  const bool copies = context.kernel.has_async_copies && slots > 1;
  ir::Block all;
  for (const Tile* guest : host.guests) {
    if (ir::same(guest->ring_slot, loop.slot)) fill(*guest, all);
  }
  const auto fill_step = [&](const Expr& step) {
    return split(ir::substitute(
                     all, {{loop.var, minimum(step, loop.extent - 1)}, {loop.slot, step % slots}}),
                 copies, context.analyzer);
  };
  const auto issue = [&](const target::Row& row, ir::Block& block) {
    if (copies) block.emplace_back(ir::Issue{row});
  };

  ir::Block steps;
  for (int step = 0; step < lead; ++step) {
    Halves first = fill_step(ir::make_index(step));
    append(steps, std::move(first.start));
    issue(target::commit_copies(), steps);
    append(steps, std::move(first.rest));
  }
  ir::Block step = {ir::Let{loop.slot, loop.var % slots}};
  issue(target::await_copies(slots - 2), step);
  synchronize(context.kernel, step);
  Halves ahead = fill_step(loop.var + lead);
  if (!copies && host.stage.loads_sooner) load_sooner(ahead, loop.var, steps);
  append(step, std::move(ahead.start));
  issue(target::commit_copies(), step);
  append(step, std::move(body));
  if (slots == 1) step.emplace_back(ir::Barrier{});
  append(step, std::move(ahead.rest));
  steps.emplace_back(ir::For{loop.var, loop.extent, std::move(step)});
  issue(target::await_copies(0), steps);
  // Whatever comes next may start the ring again.
  steps.emplace_back(ir::Barrier{});
  out.emplace_back(ir::If{0 < loop.extent, std::move(steps), {}});
}

Roles::Roles(Context& context, const Expr& thread)
    : context_(context),
      thread_(thread),
      consumers_(static_cast<int>(context.kernel.thread_count())) {
  const Tile& root = context.kernel.tiles.front();
  const Loop& loop = *std::ranges::find(root.loops, Mark::Pipeline, &Loop::mark);
  slots_ = loop.dimension;
  step_ = loop.var;
  slot_ = loop.slot;
  for (const Tile* guest : root.guests) (guest->fetch ? fetched_ : computed_).push_back(guest);
  signals_ = ir::make_buffer("signals", ir::Space::Shared, ir::uint32(), 4 * slots_);
  next_slot_ = variable("next_slot");
  next_parity_ = variable("next_parity");
}

void Roles::run(const ir::Block& hints, ir::Block producer, ir::Block consumer,
                ir::Block& out) const {
  const int fillers = (fetched_.empty() ? 0 : 1) + (computed_.empty() ? 0 : kProducers);
  const int blocks = context_.kernel.shares_ring() ? context_.kernel.cluster() : 1;
  ir::Block setup;
  for (int slot = 0; slot < slots_; ++slot) {
    setup.emplace_back(signal(target::init_signal(fillers), full(ir::make_index(slot))));
    setup.emplace_back(
        signal(target::init_signal(blocks * consumers_ / kWarp), empty(ir::make_index(slot))));
  }
  setup.emplace_back(ir::Issue{target::publish_stores()});
  out.emplace_back(ir::If{thread_ == 0, std::move(setup), {}});
  const ir::Block first_round = ir::rewrite(hints, [&](ir::Stmt stmt, ir::Block& block) {
    if (auto* loop = std::get_if<ir::For>(&stmt)) {
      loop->extent =
          minimum(loop->extent, ir::same(loop->var, step_) ? std::min(slots_, kHintedSteps) : 1);
    }
    block.push_back(std::move(stmt));
  });
  out.emplace_back(ir::If{thread_ == consumers_, ir::substitute(first_round, {}), {}});
  publish_signals(context_.kernel, out);
  out.emplace_back(ir::Issue{target::await_launch()});
  // If a processor has room for two blocks, those of later kernels would pile up on the processors
  // that free first. Then they are held back until the last fetch.
  (context_.kernel.fills_shared ? out : producer).emplace_back(ir::Issue{target::allow_launch()});
  if (blocks > 1) {
    // A block must not end while others may yet signal to it.
    ir::Block drain;
    const Expr parity = advance(drain);
    drain.emplace_back(ir::Issue{target::wait_for_signal(), {empty(slot_)}, {parity ^ 1}});
    repeat(ir::make_counter("last", ir::make_index(slots_)), false, ir::substitute(drain, {}),
           producer);
  }
  for (const ir::Address& cursor : {next_slot_, next_parity_}) {
    out.emplace_back(ir::Store{cursor, ir::make_bits(ir::uint32(), 0), kOwnsAll, {}});
  }
  if (computed_.empty()) {
    ir::If alone = {thread_ == consumers_, std::move(producer), {}};
    producer = {std::move(alone)};
    if (trades_registers(context_.kernel)) {
      producer.insert(producer.begin(),
                      ir::Issue{target::set_registers(kProducerRegisters, false)});
      consumer.insert(consumer.begin(), ir::Issue{target::set_registers(kConsumerRegisters, true)});
    }
  }
  // Both roles run the same loops, and each needs its own variables for them.
  out.emplace_back(
      ir::If{thread_ >= consumers_, ir::substitute(producer, {}), std::move(consumer)});
}

Expr Roles::advance(ir::Block& out) const {
  const Expr slot = ir::make_value(ir::uint32(), "slot");
  const Expr parity = ir::make_value(ir::uint32(), "parity");
  out.emplace_back(ir::Load{slot, next_slot_});
  out.emplace_back(ir::Load{parity, next_parity_});
  const Expr wraps = slot == slots_ - 1;
  out.emplace_back(ir::Store{next_slot_, where(wraps, 0, slot + 1), kOwnsAll, {}});
  out.emplace_back(ir::Store{next_parity_, where(wraps, parity ^ 1, parity), kOwnsAll, {}});
  out.emplace_back(ir::Let{slot_, slot.astype(ir::index_type())});
  return parity;
}

void Roles::hint(ir::Block& out) const {
  out.emplace_back(ir::Let{slot_, ir::make_index(0)});
  for (const Tile* tile : fetched_) {
    issue_fetches(context_.kernel, *tile, full(slot_), true, context_.bindings, out);
  }
}

void Roles::produce(const Fill& fill, ir::Block& out) const {
  const Expr parity = advance(out);
  ir::Block computing;
  for (const Tile* tile : computed_) fill(*tile, computing);
  Halves halves = split(computing, false, context_.analyzer);
  append(out, std::move(halves.start));
  out.emplace_back(ir::Issue{target::wait_for_signal(), {empty(slot_)}, {parity ^ 1}});
  if (!fetched_.empty()) {
    int bytes = 0;
    for (const Tile* tile : fetched_) bytes += static_cast<int>(tile->fetch->bytes);
    ir::Block fetches = {signal(target::arrive(bytes), full(slot_))};
    for (const Tile* tile : fetched_) {
      issue_fetches(context_.kernel, *tile, full(slot_), false, context_.bindings, fetches);
    }
    out.emplace_back(ir::If{thread_ == consumers_, std::move(fetches), {}});
  }
  if (computed_.empty()) return;
  append(out, std::move(halves.rest));
  out.emplace_back(ir::Issue{target::publish_stores()});
  out.emplace_back(signal(target::arrive(), full(slot_)));
}

void Roles::acquire(ir::Block& out) const {
  const Expr parity = advance(out);
  out.emplace_back(ir::Issue{target::wait_for_signal(), {full(slot_)}, {parity}});
  // Threads may leave the wait apart, and a matrix instruction needs them together.
  out.emplace_back(ir::Issue{target::converge()});
}

void Roles::release(ir::Block& out) const {
  const Expr lane = thread_ % kWarp;
  ir::If arrive = {lane == 0, {signal(target::arrive(), empty(slot_))}, {}};
  if (context_.kernel.shares_ring()) {
    arrive = {lane < context_.kernel.cluster(),
              {ir::Issue{target::arrive_at_block(), {empty(slot_)}, {lane.astype(ir::int32())}}},
              {}};
  }
  ir::Block leave = {ir::Issue{target::converge()}, std::move(arrive)};
  // A signal does not wait for the loads before it, and nothing else orders those before the fetch
  // unit's next write to the slot.
  const std::optional<Matrix>& matrix = context_.kernel.tiles.front().matrix;
  bool loads = !fetched_.empty() && !(matrix && matrix->shape.late);
  ir::visit(out, [&](const ir::Stmt& stmt) {
    const auto* load = std::get_if<ir::Load>(&stmt);
    loads = loads ||
            (load != nullptr && std::ranges::count(fetched_, load->from.buffer, &Tile::buffer) > 0);
  });
  if (loads) leave.insert(leave.begin(), ir::Issue{target::publish_stores()});
  insert_early(leave, out);
}

}  // namespace lanewise::tile
