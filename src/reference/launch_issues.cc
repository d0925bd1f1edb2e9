// The accesses to buffers that instructions use, or whose threads meet without barriers.
#include <fmt/format.h>

#include "reference/launch.h"

namespace lanewise::reference {
namespace {

struct AgentText {
  std::string_view prefix;
  /// What orders a later access after this one.
  std::string_view advice;
};
constexpr std::array kAgents = {
    AgentText{"", "Put a barrier or a signal between them."},
    AgentText{"a copy by ", "Await the copy first; other threads need a barrier after that."},
    AgentText{"a fetch by ", "Wait for the fetch's signal first."},
    AgentText{"a multiplication by ",
              "Let all its threads await it and then reach a barrier or a signal first."},
};
constexpr std::string_view kFenceAdvice =
    "The first thread must publish its access before the barrier or signal between them.";

const AgentText& text_of(const Deed& deed) { return kAgents[static_cast<int>(deed.agent)]; }

}  // namespace

int Launch::leader(int rank, int thread) const {
  require({rank >= 0 && rank < kernel_.cluster ? 1U : 0U, 0, {}}, thread,
          "an instruction names a block outside the cluster");
  return rank * kernel_.threads;
}

void Launch::require_inside(const Buffer& buffer, Touch touch, int thread, std::int64_t offset,
                            std::int64_t bytes) const {
  if (offset < 0 || offset > buffer.bits / 8 - bytes)
    report_stray(buffer, touch, thread, offset * 8);
}

void Launch::touch(Buffer& buffer, const Deed& deed, std::int64_t offset, std::int64_t bytes,
                   const Knowledge* known, std::optional<int> owner) {
  require_inside(buffer, deed.touch, deed.thread, offset, bytes);
  if (buffer.history) {
    record(buffer, deed, offset * 8, (offset + bytes) * 8,
           known != nullptr ? *known : order().known_to(deed.thread), owner.value_or(deed.thread));
  } else {
    note(buffer, deed.touch, deed.thread, offset * 8, (offset + bytes) * 8);
  }
}

void Launch::record(Buffer& buffer, const Deed& deed, std::int64_t begin, std::int64_t end,
                    const Knowledge& known, int owner) {
  const std::int64_t start = buffer.starts[owner];
  const std::optional<History::Rival> rival =
      buffer.history->note(deed, start + begin, start + end, order(), known);
  if (!rival) return;
  const auto name = [&](const Deed& each) {
    return fmt::format("{}{} {}", text_of(each).prefix, name_thread(each.thread),
                       verb_of(each.touch));
  };
  const std::string_view advice = rival->lacks_fence ? kFenceAdvice : text_of(rival->deed).advice;
  report(
      rival->lacks_fence ? "Missing fence" : "Race",
      fmt::format("{} {}, and {} it. {}", name(rival->deed),
                  name_place(buffer, std::max(begin, rival->place - start)), name(deed), advice));
}

void Launch::report_total(const Buffer& buffer, Touch touch, int thread, std::int64_t place) const {
  report(
      buffer.is_opaque ? "Access to an opaque total" : "Unfinished multiplication",
      fmt::format("{} {} {}, {}.", name_thread(thread), verb_of(touch), name_place(buffer, place),
                  buffer.is_opaque ? "which only instructions may touch"
                                   : "before it has awaited the multiplication into it"));
}

}  // namespace lanewise::reference
