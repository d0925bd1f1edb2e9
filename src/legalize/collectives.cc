// Needs a logical kernel. Guarantees that no AllReduce is left, and that every Shuffle moves one
// uint32 within a subgroup. Whatever crosses subgroups goes through shared memory:
//
//   y = all_reduce(add, x, 64)      becomes     x += shuffle(x, 1); ...; x += shuffle(x, 16)
//                                               if thread % 32 == 0: scratch[thread / 32] = x
//                                               barrier
//                                               y = scratch[0] + scratch[1]
//
// Exchanges alternate between two scratch buffers, so one barrier serves each: a thread that has
// passed it knows that all have finished reading the other buffer.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <bitset>
#include <numeric>
#include <utility>

#include "arith/analyzer.h"
#include "ir/sizes.h"
#include "legalize/legalize.h"
#include "legalize/words.h"

namespace lanewise::legalize {
namespace {

/// A value whose exchange would need a larger scratch buffer goes a few lanes at a time.
constexpr std::int64_t kScratchBytes = 4096;
/// Each thread reads this many partial results sooner than share the work with others.
constexpr int kFewPartials = 8;
/// Combining more words than this takes a loop.
constexpr int kUnrolledWords = 32;

using Scratches = std::bitset<2>;

/// What is known about the scratch buffers at a point in the program.
struct Hazards {
  /// Those that some thread may still be reading.
  Scratches in_use;
  /// Whether every path from the top of the enclosing loop has met a barrier, and the buffers that
  /// may have been written before one.
  bool fenced = false;
  Scratches written_unfenced;
};

/// The partial results of a reduction: `count` for each group, each held by `sharers` threads.
struct Partials {
  int count;
  int sharers;
};

std::int64_t free_shared_bytes(const ir::Kernel& kernel, const runtime::Capabilities& target) {
  std::int64_t bytes = target.limits.shared_bytes;
  for (const ir::Buffer& buffer : kernel.buffers) {
    if (buffer->space != ir::Space::Shared) continue;
    bytes -= ir::parts_of(buffer->size * buffer->type.total_bits(), 128) * 16;
  }
  return bytes;
}

class CollectiveLowering {
 public:
  CollectiveLowering(ir::Kernel& kernel, const runtime::Capabilities& target)
      : kernel_(kernel),
        subgroup_(target.has(runtime::Feature::Subgroups)
                      ? static_cast<int>(std::max<std::int64_t>(target.limits.subgroup_size, 1))
                      : 1),
        scratch_bytes_(std::min(kScratchBytes, free_shared_bytes(kernel, target) / 2)) {}

  void run() { kernel_.body = lower(std::move(kernel_.body)); }

 private:
  ir::Block lower(ir::Block block) {
    ir::Block out;
    for (ir::Stmt& stmt : block) {
      if (const auto* shuffle = std::get_if<ir::Shuffle>(&stmt)) {
        out.emplace_back(ir::Let{shuffle->var, lower_shuffle(*shuffle, out)});
      } else if (const auto* reduce = std::get_if<ir::AllReduce>(&stmt)) {
        out.emplace_back(ir::Let{reduce->var, lower_reduce(*reduce, out)});
      } else {
        if (auto* loop = std::get_if<ir::For>(&stmt)) lower_loop(*loop);
        if (auto* branch = std::get_if<ir::If>(&stmt)) lower_branch(*branch);
        if (std::holds_alternative<ir::Barrier>(stmt)) pass_barrier();
        out.push_back(std::move(stmt));
      }
    }
    return out;
  }

  void lower_loop(ir::For& loop) {
    const Hazards before = std::exchange(hazards_, {hazards_.in_use, false, {}});
    loop.body = lower(std::move(loop.body));
    if ((hazards_.in_use & hazards_.written_unfenced).any()) barrier(loop.body);
    if (before.fenced) hazards_.written_unfenced.reset();
    join(before);
    hazards_.fenced = before.fenced;
  }

  void lower_branch(ir::If& branch) {
    const Hazards before = hazards_;
    branch.then = lower(std::move(branch.then));
    const Hazards taken = std::exchange(hazards_, before);
    branch.otherwise = lower(std::move(branch.otherwise));
    join(taken);
  }

  void join(const Hazards& other) {
    hazards_.in_use |= other.in_use;
    hazards_.fenced = hazards_.fenced && other.fenced;
    hazards_.written_unfenced |= other.written_unfenced;
  }

  void pass_barrier() {
    hazards_.in_use.reset();
    hazards_.fenced = true;
  }

  void barrier(ir::Block& out) {
    out.emplace_back(ir::Barrier{});
    pass_barrier();
  }

  Expr lower_shuffle(const ir::Shuffle& shuffle, ir::Block& out) {
    if (shuffle.mask == 0) return shuffle.value;
    if (shuffle.mask < subgroup_) return shuffled(shuffle.value, shuffle.mask, out);
    note(fmt::format("a shuffle across {} threads", shuffle.width));
    const Expr thread = ir::make(ir::Op::Cast, ir::int32(), kernel_.thread);
    const Expr partner = ir::make(ir::Op::Cast, ir::index_type(), thread ^ shuffle.mask);
    return in_chunks(shuffle.value, kernel_.threads, [&](const Expr& value) {
      const int scratch = claim(kernel_.threads, value.dtype(), out);
      out.push_back(write(scratch, kernel_.thread, value));
      publish(scratch, out);
      return read(scratch, partner, 1, value.dtype(), out)[0];
    });
  }

  Expr lower_reduce(const ir::AllReduce& reduce, ir::Block& out) {
    const bool within_subgroup = subgroup_ % reduce.stride == 0;
    const int sharers = within_subgroup ? std::gcd(reduce.width, subgroup_ / reduce.stride) : 1;
    const Partials partials = {reduce.width / sharers, sharers};
    Expr partial = butterfly(reduce, reduce.value, sharers, partials.count == 1, out);
    if (partials.count == 1) return partial;
    note(fmt::format("a reduction across {} threads", reduce.width));
    return in_chunks(partial, kernel_.threads / sharers,
                     [&](const Expr& value) { return exchange(reduce, partials, value, out); });
  }

  /// Combines the partial results of each group through shared memory.
  Expr exchange(const ir::AllReduce& reduce, Partials partials, const Expr& value, ir::Block& out) {
    const DType type = value.dtype();
    const Expr& thread = kernel_.thread;
    const Expr member = floordiv(thread, reduce.stride) % reduce.width;
    const Expr group =
        floordiv(thread, reduce.stride * reduce.width) * reduce.stride + thread % reduce.stride;
    const Expr first = group * partials.count;

    const int scratch = claim(kernel_.threads / partials.sharers, type, out);
    when(member % partials.sharers == 0,
         {write(scratch, first + floordiv(member, partials.sharers), value)}, out);
    publish(scratch, out);

    int count = partials.count;
    if (count > 2 * kFewPartials * partials.sharers) {
      // Too many for every thread to read: a few threads first fold them into the lowest slots.
      int kept = kFewPartials;
      while (count % kept != 0) --kept;
      ir::Block body;
      const Expr folded = fold(reduce.op, scratch, first + member, count / kept, kept, type, body);
      body.push_back(write(scratch, first + member, folded));
      when(member < kept, std::move(body), out);
      publish(scratch, out);
      count = kept;
    }
    const int readers = count > kFewPartials ? std::gcd(count, partials.sharers) : 1;
    const int each = count / readers;
    const Expr part = fold(reduce.op, scratch, first + member % readers * each, each, 1, type, out);
    return butterfly(reduce, part, readers, true, out);
  }

  /// Combines the values of `width` neighbouring members of a group within a subgroup. If `alike`,
  /// partners order their operands alike, since the extremum of two zeros does not commute.
  Expr butterfly(const ir::AllReduce& reduce, Expr value, int width, bool alike, ir::Block& out) {
    for (int mask = reduce.stride; mask < width * reduce.stride; mask *= 2) {
      value = named(value, out);
      const Expr other = shuffled(value, mask, out);
      if (alike && value.dtype().is_float() && reduce.op != ir::Op::Add) {
        const Expr lower = analyzer_.simplify(kernel_.thread % (2 * mask) < mask);
        value = ir::make(reduce.op, {where(lower, value, other), where(lower, other, value)});
      } else {
        value = ir::make(reduce.op, {value, other});
      }
    }
    return value;
  }

  static Expr shuffled(const Expr& value, int mask, ir::Block& out) {
    const int width = 2 * static_cast<int>(std::bit_floor(static_cast<unsigned>(mask)));
    Words words = lanes_of(pack_words(value, ir::uint32()));
    for (Expr& word : words) {
      const Expr var = ir::make_value(ir::uint32(), "other");
      out.emplace_back(ir::Shuffle{var, word, mask, width});
      word = var;
    }
    return unpack_words(words, value.dtype());
  }

  /// Combines `count` slots that lie `step` apart.
  Expr fold(ir::Op op, int scratch, const Expr& first, int count, int step, DType type,
            ir::Block& out) {
    if (count > 2 && count * words_in(type.total_bits()) > kUnrolledWords) {
      return fold_in_loop(op, scratch, first, count, step, type, out);
    }
    std::vector<Expr> values;
    const int run = step == 1 ? count : 1;
    for (int at = 0; at < count; at += run) {
      std::ranges::move(read(scratch, first + at * step, run, type, out),
                        std::back_inserter(values));
    }
    for (int distance = 1; distance < count; distance *= 2) {
      for (int at = 0; at + distance < count; at += 2 * distance) {
        values[at] = ir::make(op, {values[at], values[at + distance]});
      }
    }
    return values[0];
  }

  Expr fold_in_loop(ir::Op op, int scratch, const Expr& first, int count, int step, DType type,
                    ir::Block& out) {
    const auto buffer = ir::make_buffer("total", ir::Space::Local, type.element(), type.lanes());
    kernel_.buffers.push_back(buffer);
    const ir::Address total = {buffer, ir::make_index(0), {}, {}};
    const auto load_total = [&](ir::Block& block) {
      Expr var = ir::make_value(type, "total");
      block.emplace_back(ir::Load{var, total});
      return var;
    };
    out.emplace_back(ir::Store{total, read(scratch, first, 1, type, out)[0], 1, {}});
    const Expr extent = ir::make_index(count - 1);
    ir::For loop = {ir::make_counter("slot", extent), extent, {}};
    const Expr next = read(scratch, first + (loop.var + 1) * step, 1, type, loop.body)[0];
    loop.body.emplace_back(ir::Store{total, ir::make(op, {load_total(loop.body), next}), 1, {}});
    out.emplace_back(std::move(loop));
    return load_total(out);
  }

  /// Applies `pass` to as many lanes at a time as `slots` values of the scratch buffer can hold.
  Expr in_chunks(const Expr& value, int slots, const std::function<Expr(const Expr&)>& pass) const {
    const DType type = value.dtype();
    const std::int64_t words = std::max<std::int64_t>(scratch_bytes_ / 4 / slots, 1);
    const int most = static_cast<int>(std::max<std::int64_t>(words * kWordBits / type.bits(), 1));
    if (type.lanes() <= most) return pass(value);
    const std::vector<Expr> lanes = lanes_of(value);
    std::vector<Expr> results;
    for (int at = 0; at < type.lanes(); at += most) {
      const Expr chunk =
          vector_of({lanes.begin() + at, lanes.begin() + std::min(at + most, type.lanes())});
      std::ranges::move(lanes_of(pass(chunk)), std::back_inserter(results));
    }
    return vector_of(results);
  }

  /// A scratch buffer that nobody still reads, with room for `slots` values.
  int claim(int slots, DType type, ir::Block& out) {
    if (hazards_.in_use.all()) barrier(out);
    const int scratch = hazards_.in_use[0] ? 1 : 0;
    if (!hazards_.fenced) hazards_.written_unfenced.set(scratch);
    std::shared_ptr<ir::BufferNode>& buffer = scratches_[scratch];
    if (buffer == nullptr) {
      buffer = std::make_shared<ir::BufferNode>(ir::BufferNode{
          fmt::format("exchange{}", scratch), ir::Space::Shared, ir::uint32(), 0, {}});
      kernel_.buffers.push_back(buffer);
    }
    buffer->size = std::max(buffer->size, std::int64_t{slots} * words_in(type.total_bits()));
    return scratch;
  }

  void publish(int scratch, ir::Block& out) {
    barrier(out);
    hazards_.in_use.set(scratch);
  }

  ir::Address address(int scratch, const Expr& slot, DType type) {
    return {scratches_[scratch], analyzer_.simplify(slot * words_in(type.total_bits())), {}, {}};
  }

  ir::Stmt write(int scratch, const Expr& slot, const Expr& value) {
    return ir::Store{address(scratch, slot, value.dtype()), pack_words(value, ir::uint32()), 1, {}};
  }

  /// The values in `count` consecutive slots.
  std::vector<Expr> read(int scratch, const Expr& slot, int count, DType type, ir::Block& out) {
    const int words = words_in(type.total_bits());
    const Expr var = ir::make_value(ir::uint32().with_lanes(count * words), "exchanged");
    out.emplace_back(ir::Load{var, address(scratch, slot, type)});
    const Words all = lanes_of(var);
    std::vector<Expr> values;
    values.reserve(count);
    for (int at = 0; at < count; ++at) {
      values.push_back(unpack_words(slice_words(all, at * words * kWordBits, words), type));
    }
    return values;
  }

  static Expr named(const Expr& value, ir::Block& out) {
    Expr var = ir::make_value(value.dtype(), "partial");
    out.emplace_back(ir::Let{var, value});
    return var;
  }

  void when(const Expr& condition, ir::Block body, ir::Block& out) {
    const Expr simplified = analyzer_.simplify(condition);
    if (ir::is_int(simplified, 1)) {
      std::ranges::move(body, std::back_inserter(out));
    } else {
      out.emplace_back(ir::If{simplified, std::move(body), {}});
    }
  }

  void note(const std::string& what) {
    std::string line = fmt::format(
        "{} goes through shared memory: {}", what,
        subgroup_ == 1 ? "the target has no subgroups of a known size"
                       : fmt::format("shuffles within subgroups of {} do not reach", subgroup_));
    if (std::ranges::count(kernel_.notes, line) == 0) kernel_.notes.push_back(std::move(line));
  }

  ir::Kernel& kernel_;
  /// 1 if the target cannot shuffle.
  int subgroup_;
  std::int64_t scratch_bytes_;
  std::array<std::shared_ptr<ir::BufferNode>, 2> scratches_;
  Hazards hazards_;
  arith::Analyzer analyzer_;
};

}  // namespace

void lower_collectives(ir::Kernel& kernel, const runtime::Capabilities& target) {
  CollectiveLowering(kernel, target).run();
}

}  // namespace lanewise::legalize
