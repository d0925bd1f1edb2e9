// Each thread cuts its totals into one share for each block, and sends it to the thread of its own
// number there. The order of the additions is that of the blocks, whichever is first:
//
//   for each block b: inbox of b [rank] = totals[share b]
//   wait for the inbox
//   sum = inbox[0] + inbox[1] + ...
#include "tile/cluster.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "lanewise/error.h"
#include "layout/fragment.h"
#include "target/transfers.h"

namespace lanewise::tile {
namespace {

constexpr int kWordBytes = 4;
constexpr int kMostSentWords = 4;

/// A thread's number among those that hold totals, and how many they are. Of the groups that share
/// the sum within a block, only the first does.
std::pair<Expr, std::int64_t> number_holders(const TileKernel& kernel, const Expr& thread) {
  Expr number = ir::make_index(0);
  std::int64_t count = 1;
  std::int64_t stride = 1;
  for (int dimension = 0; dimension < schedule::kAllThreads; ++dimension) {
    const std::int64_t extent = kernel.threads.at(dimension);
    const auto shares_sum = [&](const Loop& loop) {
      return loop.shares_reduction() && loop.dimension == dimension;
    };
    if (std::ranges::none_of(kernel.tiles.front().loops, shares_sum)) {
      number = number + floordiv(thread, stride) % extent * count;
      count *= extent;
    }
    stride *= extent;
  }
  return {number, count};
}

}  // namespace

void check_cluster(const TileKernel& kernel, const runtime::Capabilities& target) {
  const Loop* cluster = kernel.cluster_loop();
  if (cluster == nullptr) return;
  const auto refuse = [&](const std::string& problem) {
    throw ScheduleError(fmt::format("bind({}, \"cluster\"): {}", cluster->name, problem));
  };
  if (!target.has(runtime::Feature::Tma)) {
    refuse("the target has no clusters, which come with \"tma\". Use blockIdx, or rfactor a sum.");
  }
  if (!cluster->reduces) return;
  const Tile& root = kernel.tiles.front();
  if (!root.matrix || root.matrix->is_opaque()) {
    refuse("blocks can share only a sum that \"mma\" or \"wgmma\" takes. Use rfactor.");
  }
  for (const Loop& loop : root.loops) {
    if (loop.reduces || loop.mark == Mark::Matrix || schedule::is_bound(loop.mark)) continue;
    refuse(fmt::format("blocks that share a sum take one tile each. Bind {} too.", loop.name));
  }
}

void publish_signals(const TileKernel& kernel, ir::Block& out) {
  out.emplace_back(ir::Barrier{});
  if (kernel.cluster() > 1) out.emplace_back(ir::Issue{target::meet_cluster()});
}

SharedSum::SharedSum(const TileKernel& kernel, Expr thread)
    : kernel_(kernel),
      thread_(std::move(thread)),
      signal_{ir::make_buffer("inbox_signal", ir::Space::Shared, ir::uint32(), 2),
              ir::make_index(0), 8} {}

void SharedSum::prepare(ir::Block& out) const {
  out.emplace_back(ir::If{thread_ == 0, {ir::Issue{target::init_signal(1), {signal_}}}, {}});
}

void SharedSum::combine(const Held& part, const std::function<void(Held, ir::Block&)>& use,
                        ir::Block& out) const {
  const int blocks = kernel_.cluster();
  const Expr& rank = kernel_.cluster_loop()->var;
  const auto [holder, threads] = number_holders(kernel_, thread_);
  const std::string& name = kernel_.tiles.front().stage.name();
  const DType type = part.buffer->type;

  Held whole = part;
  const layout::Digits shares = layout::take_highest(whole.fragment.elements, blocks);
  for (int axis = 0; axis < 2; ++axis) {
    whole.origin.at(axis) = part.origin.at(axis) + layout::position(shares, axis, rank);
  }
  const int each = layout::count(whole.fragment.elements);
  whole.buffer = ir::make_buffer(name + ".sum", ir::Space::Local, type, each);
  const ir::Buffer inbox =
      ir::make_buffer(name + ".inbox", ir::Space::Shared, type, blocks * each * threads);
  const int words = std::gcd(each, kMostSentWords);
  const auto piece_at = [&, &holder = holder, threads = threads](const Expr& sender, int first) {
    return (sender * (each / words) + first / words) * threads + holder;
  };

  for (int at = 0; at < part.buffer->size; at += words) {
    const Expr value = load_lanes(part.buffer, at, words, "part", out);
    out.emplace_back(ir::Issue{
        target::send(words),
        {{inbox, piece_at(rank, at % each), words * kWordBytes}, signal_},
        {ir::make_int(ir::int32(), at / each), value.reinterpret(ir::uint32().with_lanes(words))}});
  }

  const int bytes = static_cast<int>(inbox->size) * kWordBytes;
  ir::Block receive = {
      ir::If{thread_ == 0, {ir::Issue{target::arrive(bytes), {signal_}}}, {}},
      ir::Issue{target::wait_for_signal(), {signal_}, {ir::make_bits(ir::uint32(), 0)}},
      ir::Issue{target::converge()}};
  for (int at = 0; at < each; at += words) {
    Expr sum;
    for (int sender = 0; sender < blocks; ++sender) {
      const Expr index = piece_at(ir::make_index(sender), at) * words;
      const Expr term = load_lanes(inbox, index, words, "part", receive);
      sum = sender == 0 ? term : sum + term;
    }
    store_owned(whole.buffer, at, sum, receive);
  }
  use(std::move(whole), receive);
  out.emplace_back(ir::If{rank < layout::count(shares), std::move(receive), {}});
}

}  // namespace lanewise::tile
