#include "target/transfers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "ir/rewrite.h"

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

Row fetch(const std::vector<int>& box) {
  // PTX wants the innermost coordinate first.
  std::vector<std::string> origin;
  for (std::size_t axis = box.size(); axis-- > 0;) origin.push_back(fmt::format("%{}", 3 + axis));
  return make(
      fmt::format("fetch_{}", fmt::join(box, "x")), Effect::Fetch,
      fmt::format("cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes\n"
                  "[%0], [%1, {{{}}}], [%2];",
                  box.size(), fmt::join(origin, ", ")),
      {Kind::Shared, Kind::TensorMap, Kind::Shared}, 0, box);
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
  return make("publish_stores", Effect::None, "fence.proxy.async.shared::cta;");
}

Row await_launch() {
  return make("await_launch", Effect::None,
              "griddepcontrol.launch_dependents;\ngriddepcontrol.wait;");
}

bool starts_early(const ir::Kernel& kernel) {
  const std::string name = await_launch()->name;
  bool found = false;
  ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
    const auto* issue = std::get_if<ir::Issue>(&stmt);
    found = found || (issue != nullptr && issue->instruction->name == name);
  });
  return found;
}

Row set_registers(int count, bool takes) {
  return make(fmt::format("{}_registers_{}", takes ? "take" : "keep", count), Effect::None,
              fmt::format("setmaxnreg.{}.sync.aligned.u32 {};", takes ? "inc" : "dec", count));
}

}  // namespace lanewise::target
