#include "legalize/value_signs.h"

#include "ir/rewrite.h"

namespace lanewise::legalize {

SignTracker::SignTracker(const ir::Block& body) {
  ir::visit(body, [&](const ir::Stmt& stmt) {
    if (const ir::Address* to = ir::written_by(stmt)) ++buffers_[to->buffer].doubtful;
    if (const auto* issue = std::get_if<ir::Issue>(&stmt)) {
      for (const ir::Place& place : issue->places) buffers_[place.buffer].is_issued = true;
    }
  });
}

void SignTracker::store(const ir::Address& to, bool clear) {
  Writes& writes = buffers_.at(to.buffer);
  if (clear) --writes.doubtful;
  if (to.buffer->space != ir::Space::Local) return;
  const std::optional<std::int64_t> word = ir::as_int(to.index);
  if (word && clear) writes.clear_now.insert(*word);
  if (word && !clear) writes.clear_now.erase(*word);
  if (!word && !clear) writes.clear_now.clear();
}

void SignTracker::cross(const ir::Block& block) {
  ir::visit(block, [&](const ir::Stmt& stmt) {
    if (const ir::Address* to = ir::written_by(stmt)) buffers_.at(to->buffer).clear_now.clear();
  });
}

bool SignTracker::is_clear(const ir::Address& from) const {
  const auto found = buffers_.find(from.buffer);
  if (found == buffers_.end() || from.buffer->space == ir::Space::Global) return false;
  if (found->second.is_issued) return false;
  const std::optional<std::int64_t> word = ir::as_int(from.index);
  return found->second.doubtful == 0 || (word && found->second.clear_now.contains(*word));
}

}  // namespace lanewise::legalize
