#include "target/transfers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

namespace lanewise::target {
namespace {

using ir::Effect;
using Kind = ir::Passing::Kind;

Row make(std::string name, Effect effect, std::string ptx, const std::vector<Kind>& places = {},
         int count = 0, std::vector<int> box = {}) {
  ir::Instruction row = {std::move(name), effect, count, {}, std::move(box), std::move(ptx)};
  for (const Kind kind : places) row.passing.push_back({kind});
  return std::make_shared<const ir::Instruction>(std::move(row));
}

/// A tensor map and the origin of a box, whose innermost coordinate PTX wants first.
std::string box_at(std::size_t rank) {
  std::vector<std::string> origin;
  for (std::size_t axis = rank; axis-- > 0;) origin.push_back(fmt::format("%{}", 3 + axis));
  return fmt::format("[%1, {{{}}}]", fmt::join(origin, ", "));
}

}  // namespace

Row copy_async() {
  return make("copy_async", Effect::Copy, "cp.async.cg.shared.global [%0], [%1], 16, %2;",
              {Kind::Shared, Kind::Global});
}

Row commit_copies() {
  return make("commit_copies", Effect::CommitCopies, "cp.async.commit_group;");
}

Row await_copies(int pending) {
  return make(fmt::format("await_copies_but_{}", pending), Effect::AwaitCopies,
              fmt::format("cp.async.wait_group {};", pending), {}, pending);
}

Row fetch(const std::vector<int>& box, int blocks) {
  const bool is_shared = blocks > 1;
  return make(
      fmt::format("fetch_{}{}", fmt::join(box, "x"),
                  is_shared ? fmt::format("_for_{}", blocks) : ""),
      Effect::Fetch,
      fmt::format("cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes{}\n"
                  "[%0], {}, [%2]{};",
                  box.size(), is_shared ? ".multicast::cluster" : "", box_at(box.size()),
                  is_shared ? fmt::format(", {}", (1 << blocks) - 1) : ""),
      {Kind::Shared, Kind::TensorMap, Kind::Shared}, is_shared ? blocks : 0, box);
}

Row prefetch(const std::vector<int>& box) {
  return make(fmt::format("prefetch_{}", fmt::join(box, "x")), Effect::None,
              fmt::format("cp.async.bulk.prefetch.tensor.{}d.L2.global {};", box.size(),
                          box_at(box.size())),
              {Kind::Shared, Kind::TensorMap, Kind::Shared}, 0, box);
}

Row prefetch_line(int unit) {
  return make(fmt::format("prefetch_line_by_{}", unit), Effect::None, "prefetch.global.L2 [%0];",
              {Kind::Global});
}

Row send(int words) {
  std::vector<std::string> lanes(words);
  for (int lane = 0; lane < words; ++lane) lanes[lane] = fmt::format("%{}", 3 + lane);
  return make(fmt::format("send_{}_words", words), Effect::Send,
              fmt::format("{{ .reg .u32 to, signal; mapa.shared::cluster.u32 to, %0, %2;\n"
                          "mapa.shared::cluster.u32 signal, %1, %2;\n"
                          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes{}.b32\n"
                          "[to], {{{}}}, [signal]; }}",
                          words > 1 ? fmt::format(".v{}", words) : "", fmt::join(lanes, ", ")),
              {Kind::Shared, Kind::Shared}, words);
}

Row init_signal(int arrivals) {
  return make(fmt::format("init_signal_{}", arrivals), Effect::InitSignal,
              fmt::format("mbarrier.init.shared::cta.b64 [%0], {};", arrivals), {Kind::Shared},
              arrivals);
}

Row arrive(int bytes) {
  if (bytes == 0) {
    return make("arrive", Effect::Arrive, "mbarrier.arrive.shared::cta.b64 _, [%0];",
                {Kind::Shared});
  }
  return make(fmt::format("arrive_expecting_{}", bytes), Effect::Arrive,
              fmt::format("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], {};", bytes),
              {Kind::Shared}, bytes);
}

Row arrive_at_block() {
  return make("arrive_at_block", Effect::Arrive,
              "{ .reg .u32 signal; mapa.shared::cluster.u32 signal, %0, %1;\n"
              "mbarrier.arrive.shared::cluster.b64 _, [signal]; }",
              {Kind::Shared});
}

Row meet_cluster() {
  return make("meet_cluster", Effect::Meet,
              "fence.mbarrier_init.release.cluster;\n"
              "barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;");
}

Row wait_for_signal() {
  // The polls are counted so that a fault ends in an error, and never in a device that hangs.
  return make("wait_for_signal", Effect::Wait,
              "{ .reg .pred done; .reg .u32 polls; mov.u32 polls, 0;\n"
              "POLL: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @done bra DONE;\n"
              "add.u32 polls, polls, 1; setp.lt.u32 done, polls, 0x4000000; @done bra POLL;\n"
              "trap; DONE: }",
              {Kind::Shared});
}

Row converge(int threads) {
  if (threads == 0) return make("converge", Effect::Converge, "bar.warp.sync 0xffffffff;");
  return make(fmt::format("converge_{}", threads), Effect::Converge,
              fmt::format("bar.sync 1, {};", threads), {}, threads);
}

Row publish_stores() {
  return make("publish_stores", Effect::Publish, "fence.proxy.async.shared::cta;");
}

Row await_launch() { return make("await_launch", Effect::None, "griddepcontrol.wait;"); }

Row allow_launch() {
  return make("allow_launch", Effect::None, "griddepcontrol.launch_dependents;");
}

Row set_registers(int count, bool takes) {
  return make(fmt::format("{}_registers_{}", takes ? "take" : "keep", count), Effect::None,
              fmt::format("setmaxnreg.{}.sync.aligned.u32 {};", takes ? "inc" : "dec", count));
}

}  // namespace lanewise::target
