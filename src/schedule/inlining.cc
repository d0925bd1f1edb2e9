// Elementwise stages dissolve into their readers, and a reduction into the one stage that finishes
// it:
//
//   E[i, j] = exp(X[i, j])
//   S[i] = sum(E[i, k])           become       Y[i] = log(sum(exp(X[i, k])))
//   Y[i] = log(S[i])
#include <algorithm>
#include <array>

#include "ir/rewrite.h"
#include "schedule/fusion.h"
#include "schedule/shape.h"
#include "schedule/stages.h"

namespace lanewise::schedule {
namespace {

using ir::Op;

/// Inlining copies a body, so a bound on its size keeps the time for a long chain linear.
constexpr std::int64_t kLargestInlined = 192;
/// A body that is worth computing again at each of several reads.
constexpr std::int64_t kLargestRepeated = 12;
/// A body with more loads is not worth computing again for this many uses.
constexpr std::size_t kFewLoads = 3;
constexpr std::int64_t kManyUses = 64;

bool is_slow(const Expr& node) {
  static constexpr std::array kSlow = {Op::Div, Op::DivRn, Op::Sqrt, Op::Rsqrt, Op::Exp,
                                       Op::Log, Op::Tanh,  Op::Erf,  Op::Sin,   Op::Cos};
  return std::ranges::count(kSlow, node->op) > 0;
}

bool is_exact(const Expr& node) { return node->op == Op::AddRn || node->op == Op::MulRn; }

std::vector<Expr> reads_of(const Stage& reader, const Tensor& tensor) {
  std::vector<Expr> reads = reads_in(reader);
  std::erase_if(reads, [&](const Expr& read) { return read->tensor != tensor; });
  return reads;
}

/// Whether many points of `reader` share the element that it reads.
bool is_broadcast(const Expr& read, const Stage& reader) {
  return std::ranges::any_of(
      all_axes(reader), [&](const Expr& axis) { return is_long(axis) && !ir::uses(read, axis); });
}

/// Whether a reduction, with no tile to keep them in, would compute each element many times.
bool is_reused(const Stage& stage, const Stage& reader) {
  return reader.reducer && estimate(all_axes(reader)) >= kManyUses * estimate(stage.axes) &&
         !find_contraction(reader);
}

bool pays_to_inline(const Stage& stage, const std::vector<Stage*>& readers) {
  const std::int64_t size = size_of(stage);
  if (size > kLargestInlined || has_plain_reduction(stage)) return false;
  const bool slow = ir::contains(stage.body, is_slow);
  const std::vector<Expr> loads = reads_in(stage);
  if (!slow && size <= kLargestRepeated && loads.size() <= 1) return true;
  for (const Stage* reader : readers) {
    const std::vector<Expr> reads = reads_of(*reader, stage.tensor);
    if (reads.size() > 1 || (slow && is_broadcast(reads.front(), *reader))) return false;
    if (loads.size() > kFewLoads && is_reused(stage, *reader)) return false;
    // A thread writes 32 single bits, and drivers take seconds over that many exact operations.
    if (reader->tensor->type.total_bits() == 1 && ir::contains(stage.body, is_exact)) return false;
  }
  // Passes over memory: each reader's over the inputs, against one, a write and each reader's.
  const auto full =
      std::ranges::count_if(loads, [&](const Expr& read) { return !is_broadcast(read, stage); });
  return full * std::ssize(readers) <= full + 1 + std::ssize(readers);
}

/// Whether the one reader uses each element once, for certain, and has no reduction yet.
bool finishes_reduction(const Stage& stage, const std::vector<Stage*>& readers) {
  const Stage& reader = *readers.front();
  if (readers.size() > 1 || reader.reducer || !reader.is_free() || reader.is_update()) return false;
  const std::vector<Expr> reads = reads_of(reader, stage.tensor);
  const Expr& read = reads.front();
  const auto is_certain = [&](const Use& use) {
    return ir::same(use.node, read) && ir::is_int(use.when, 1);
  };
  const auto is_plain = [&](const Expr& index) {
    return index->op == Op::Const || std::ranges::any_of(reader.axes, [&](const Expr& axis) {
             return ir::same(index, position_of(axis));
           });
  };
  arith::Analyzer analyzer;
  return reads.size() == 1 && size_of(stage) <= kLargestInlined && !is_broadcast(read, reader) &&
         std::ranges::all_of(read->operands, is_plain) &&
         std::ranges::any_of(uses_in(reader.body), is_certain) &&
         unproved_bounds(read->operands, stage.tensor->shape, analyzer).empty();
}

bool keeps_bindings(const State& state, const Stage& stage, const Stage& reader,
                    std::int64_t buffers) {
  std::vector<const Stage*> kernel = {&reader};
  if (!reader.is_free()) kernel = stages_in_kernel(state, state.root_of(reader));
  const std::int64_t before = count_bindings(kernel);
  kernel.push_back(&stage);
  return count_bindings(kernel) <= std::max(before, buffers);
}

bool should_inline(const State& state, const Stage& stage, const std::vector<Stage*>& readers,
                   std::int64_t buffers) {
  if (!stage.is_free() || stage.is_extern() || stage.is_update()) return false;
  // A cache with no site goes to the kernel of its reader, and there can be only one.
  const auto is_loose_cache = [&](const Tensor& input) {
    const Stage* cache = state.find(input);
    return cache != nullptr && cache->space && !cache->site;
  };
  if (readers.size() > 1 && std::ranges::any_of(inputs_of(stage), is_loose_cache)) return false;
  const bool pays =
      stage.reducer ? finishes_reduction(stage, readers) : pays_to_inline(stage, readers);
  return pays && std::ranges::all_of(readers, [&](const Stage* reader) {
           return keeps_bindings(state, stage, *reader, buffers);
         });
}

/// Simplifying an index can remove the last read of a stage.
void drop_unread(State& state) {
  TensorMap<bool> needed;
  for (const Tensor& output : state.outputs) needed[output] = true;
  std::vector<const Stage*> unread;
  for (auto stage = state.stages().rbegin(); stage != state.stages().rend(); ++stage) {
    if (!needed.contains(stage->tensor)) {
      unread.push_back(&*stage);
      continue;
    }
    for (const Tensor& input : inputs_of(*stage)) needed[input] = true;
  }
  for (const Stage* stage : unread) state.remove(*stage);
  for (Stage& stage : state.stages()) {
    if (stage.site && state.find(stage.site->stage) == nullptr) stage.site.reset();
  }
}

/// Comes first, so that the others see all the buffers that their readers bind.
void inline_decoding(State& state) {
  auto readers = find_readers(state);
  for (auto next = state.stages().begin(); next != state.stages().end();) {
    const Stage& stage = *next++;
    const bool is_placed = stage.shaped || stage.site || state.is_output(stage.tensor);
    if (ir::decoding_of(stage.tensor) == nullptr || is_placed) continue;
    for (Stage* reader : readers[stage.tensor]) inline_into(*reader, stage);
    state.remove(stage);
  }
}

/// A decoder's correctly rounded operations as plain ones.
Expr relaxed(const Expr& expr) {
  return ir::rewrite(expr, [](const Expr& node) {
    if (node->op == Op::MulRn) return ir::make(Op::Mul, node->operands);
    if (node->op != Op::AddRn) return node;
    const Expr& second = node->operands[1];
    return second->op == Op::Neg ? node->operands[0] - second->operands[0]
                                 : node->operands[0] + second;
  });
}

}  // namespace

void relax_sums(State& state) {
  for (Stage& stage : state.stages()) {
    if (stage.reducer && stage.reducer->op == Op::Add && stage.reducer->total->type.is_float()) {
      stage.reducer->term = relaxed(stage.reducer->term);
    }
  }
}

void inline_stages(State& state, std::int64_t buffers) {
  inline_decoding(state);
  auto readers = find_readers(state);
  for (auto next = state.stages().begin(); next != state.stages().end();) {
    const Stage& stage = *next++;
    std::vector<Stage*>& users = readers[stage.tensor];
    std::erase_if(users, [&](const Stage* user) { return reads_of(*user, stage.tensor).empty(); });
    if (state.is_output(stage.tensor)) continue;
    if (!stage.inlined && (users.empty() || !should_inline(state, stage, users, buffers))) continue;
    for (Stage* user : users) inline_into(*user, stage);
    state.remove(stage);
  }
  drop_unread(state);
}

}  // namespace lanewise::schedule
