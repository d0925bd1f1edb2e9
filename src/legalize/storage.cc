// Needs a simplified logical kernel. Guarantees that every buffer is declared in a unit that the
// target has, and that every access moves one whole unit, with no predicate or count.
//
//   x: int8x8 = X[i * 8]      becomes     words: uint32x2 = X[i]
//                                         x = reinterpret<int8x8>(words)
//
// No access touches a unit that holds none of its lanes, but for a guarded load of padded memory
// that nothing writes, which reads unit 0 in place of a branch. On a target with no padding, the
// only bytes outside a tensor that are ever touched share a word with its last element, by an
// atomic that leaves them as they are: no narrower atomic exists.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/instruction.h"
#include "ir/rewrite.h"
#include "legalize/legalize.h"
#include "legalize/storage_lower.h"

namespace lanewise::legalize {
namespace {

/// A store that only the end of its buffer cuts short owns all of its vector: no other thread can
/// touch the lanes that it leaves out.
void claim_tails(ir::Block& block, arith::Analyzer& analyzer) {
  for (ir::Stmt& stmt : block) {
    ir::for_each_block(stmt, [&](ir::Block& inner) { claim_tails(inner, analyzer); });
    auto* store = std::get_if<ir::Store>(&stmt);
    if (store == nullptr || !store->to.count.defined()) continue;
    const int lanes = store->value.dtype().lanes();
    const std::int64_t run = analyzer.alignment(store->to.index, lanes & -lanes);
    if (run <= store->owned) continue;
    const ir::BufferNode& buffer = *store->to.buffer;
    const Expr length =
        buffer.space == ir::Space::Global ? buffer.length : ir::make_index(buffer.size);
    if (length.defined() && analyzer.proves(length <= store->to.index + store->to.count)) {
      store->owned = run;
    }
  }
}

/// No legal access crosses 16 bytes, so each moves as a whole.
void swizzle(ir::Address& address, DType type, arith::Analyzer& analyzer) {
  const int chunks = address.buffer->swizzle_bytes / 16;
  if (chunks == 0) return;
  const int each = kWidestUnit / type.total_bits();
  const Expr index = address.index.astype(ir::index_type());
  const Expr chunk = analyzer.simplify(floordiv(index, each) % chunks);
  const Expr line = analyzer.simplify(floordiv(index, 8 * each) % chunks);
  address.index = (chunk ^ line) * each + analyzer.simplify(index - chunk * each);
}

void apply_swizzles(ir::Block& block, arith::Analyzer& analyzer) {
  for (ir::Stmt& stmt : block) {
    ir::for_each_block(stmt, [&](ir::Block& inner) { apply_swizzles(inner, analyzer); });
    if (auto* load = std::get_if<ir::Load>(&stmt)) swizzle(load->from, load->var->type, analyzer);
    if (auto* store = std::get_if<ir::Store>(&stmt))
      swizzle(store->to, store->value->type, analyzer);
    if (auto* atomic = std::get_if<ir::Atomic>(&stmt))
      swizzle(atomic->at, atomic->value->type, analyzer);
    auto* issue = std::get_if<ir::Issue>(&stmt);
    if (issue == nullptr || issue->instruction->effect != ir::Effect::Copy) continue;
    ir::Address chunk = {issue->places[0].buffer, issue->places[0].index, {}, {}};
    swizzle(chunk, ir::uint32().with_lanes(4), analyzer);
    issue->places[0].index = chunk.index;
  }
}

class StorageLegalizer {
 public:
  StorageLegalizer(ir::Kernel& kernel, const runtime::Capabilities& target) : kernel_(kernel) {
    claim_tails(kernel.body, analyzer_);
    plans_ = plan_buffers(kernel, target, analyzer_);
    for (BufferPlan& plan : plans_) plan_of_[plan.logical.get()] = &plan;
  }

  void run() {
    kernel_.buffers.clear();
    for (const BufferPlan& plan : plans_) kernel_.buffers.push_back(plan.legal);
    kernel_.body = lower(std::move(kernel_.body));
    apply_swizzles(kernel_.body, analyzer_);
    for (const BufferPlan& plan : plans_) {
      std::string note = plan.note();
      if (!note.empty() && std::ranges::count(kernel_.notes, note) == 0) {
        kernel_.notes.push_back(std::move(note));
      }
    }
  }

 private:
  BufferPlan& plan_of(const ir::Address& address) { return *plan_of_.at(address.buffer.get()); }

  ir::Block lower(ir::Block block) {
    ir::Block out;
    LoadGroup group;
    ir::ExprSet loading;
    for (ir::Stmt& stmt : block) {
      const auto* load = std::get_if<ir::Load>(&stmt);
      if (!loading.empty() && (load == nullptr || needs_any(stmt, loading))) {
        flush(std::exchange(group, {}), out);
        loading.clear();
      }
      if (load != nullptr) {
        lower_load(*load, plan_of(load->from), analyzer_, group);
        loading.insert(load->var);
      } else if (const auto* store = std::get_if<ir::Store>(&stmt)) {
        lower_store(*store, plan_of(store->to), analyzer_, out);
      } else if (const auto* atomic = std::get_if<ir::Atomic>(&stmt)) {
        lower_atomic(*atomic, out);
      } else if (auto* issue = std::get_if<ir::Issue>(&stmt)) {
        for (ir::Place& place : issue->places)
          place.buffer = plan_of_.at(place.buffer.get())->legal;
        out.push_back(std::move(stmt));
      } else {
        ir::for_each_block(stmt, [&](ir::Block& inner) { inner = lower(std::move(inner)); });
        append(out, std::move(stmt));
      }
    }
    flush(std::move(group), out);
    return out;
  }

  bool needs_any(const ir::Stmt& stmt, const ir::ExprSet& vars) {
    bool found = false;
    ir::for_each_operand(
        stmt, [&](const Expr& operand) { found = found || ir::uses_any(operand, vars, loaded_); });
    return found;
  }

  void flush(LoadGroup group, ir::Block& out) {
    for (ir::Block* phase : {&group.prepare, &group.issue, &group.finish}) {
      append_if(out, {}, std::move(*phase));
    }
    for (ir::Buffer& buffer : group.temporaries) kernel_.buffers.push_back(std::move(buffer));
  }

  void lower_atomic(const ir::Atomic& atomic, ir::Block& out) {
    BufferPlan& plan = plan_of(atomic.at);
    plan.methods.insert("atomic updates of 4 bytes");
    const Access access = describe(atomic.at, kWordBits, 1, analyzer_);
    append_if(out, access.predicate,
              {ir::Atomic{atomic.op, unit_at(plan.legal, access.index),
                          pack_words(atomic.value, plan.word())}});
  }

  ir::Kernel& kernel_;
  arith::Analyzer analyzer_;
  /// Expressions that wait for no load.
  ir::ExprSet loaded_;
  std::vector<BufferPlan> plans_;
  std::unordered_map<const ir::BufferNode*, BufferPlan*> plan_of_;
};

}  // namespace

void legalize_storage(ir::Kernel& kernel, const runtime::Capabilities& target) {
  StorageLegalizer(kernel, target).run();
}

}  // namespace lanewise::legalize
