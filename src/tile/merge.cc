// A kernel joins the earliest launch that it can reach without passing one that it depends on. The
// blocks of each part follow those of the part before, and use the same shared memory:
//
//   q: 512 blocks            becomes     768 blocks
//   k: 256 blocks                        if block < 512: q(block) else: k(block - 512)
#include "tile/merge.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/instruction.h"
#include "ir/rewrite.h"
#include "tile/bindings.h"

namespace lanewise::tile {
namespace {

/// These keep a launch far below what any target allows, and the time to compile it linear.
constexpr std::size_t kMostParts = 4;
constexpr std::size_t kMostParameters = 8;
constexpr std::int64_t kMostLocalBytes = 4096;
constexpr std::size_t kLongestMove = 8;

using Buffers = std::unordered_set<ir::Buffer>;

bool meet(const Buffers& a, const Buffers& b) {
  return std::ranges::any_of(a, [&](const ir::Buffer& buffer) { return b.contains(buffer); });
}

std::int64_t bytes_in(const std::vector<ir::Buffer>& buffers, ir::Space space) {
  std::int64_t bytes = 0;
  for (const ir::Buffer& buffer : buffers) {
    if (buffer->space == space) bytes += (buffer->size * buffer->type.total_bits() + 7) / 8;
  }
  return bytes;
}

/// Whether its blocks are a constant number along one axis, and issue nothing but hints.
bool is_plain(const ir::Kernel& kernel) {
  const auto has_effect = [](const ir::Stmt& stmt) {
    const auto* issue = std::get_if<ir::Issue>(&stmt);
    return issue != nullptr && issue->instruction->effect != ir::Effect::None;
  };
  return ir::as_int(kernel.grid[0]).has_value() &&
         std::none_of(kernel.block.begin() + 1, kernel.block.end(),
                      [](const Expr& block) { return block.defined(); }) &&
         !ir::contains(kernel.body, has_effect);
}

/// Makes `buffers` serve the part as well, and returns the one that stands for each of its own. The
/// n-th shared buffers of a type are one, which is the largest of them.
std::unordered_map<ir::Buffer, ir::Buffer> add_buffers(const ir::Kernel& part,
                                                       std::vector<ir::Buffer>& buffers) {
  std::unordered_map<ir::Buffer, ir::Buffer> stand_ins;
  Buffers taken;
  for (const ir::Buffer& own : part.buffers) {
    auto found = std::ranges::find_if(buffers, [&](const ir::Buffer& it) {
      if (own->space != ir::Space::Shared) return it == own;
      return it->space == own->space && it->type == own->type && !taken.contains(it);
    });
    if (found == buffers.end()) found = buffers.insert(found, own);
    if ((*found)->size < own->size) *found = own;
    taken.insert(stand_ins[own] = *found);
  }
  return stand_ins;
}

/// The kernels of one launch.
class Group {
 public:
  explicit Group(Launch launch) : is_open_(launch.may_merge && is_plain(launch.kernel)) {
    ir::visit(launch.kernel.body, [&](const ir::Stmt& stmt) {
      if (const ir::Address* to = ir::written_by(stmt)) written_.insert(to->buffer);
    });
    used_.insert(launch.kernel.buffers.begin(), launch.kernel.buffers.end());
    whole_ = std::move(launch.kernel);
  }

  bool depends_on(const Group& other) const {
    return meet(used_, other.written_) || meet(written_, other.used_);
  }

  /// Takes in a group of one kernel, if that fits.
  bool absorb(Group& other, const runtime::Capabilities& target) {
    ir::Kernel& part = other.whole_;
    if (!is_open_ || !other.is_open_ || part.threads != whole_.threads ||
        part.starts_early != whole_.starts_early || parts_.size() == kMostParts) {
      return false;
    }
    std::vector<ir::Buffer> buffers = whole_.buffers;
    add_buffers(part, buffers);
    std::vector<ir::Parameter> parameters = whole_.parameters;
    for (const ir::Parameter& parameter : part.parameters) {
      const auto is_it = [&](const ir::Parameter& it) { return ir::same(it.var, parameter.var); };
      if (std::ranges::none_of(parameters, is_it)) parameters.push_back(parameter);
    }
    const auto shared = [](const auto& list) { return bytes_in(list, ir::Space::Shared); };
    if (std::ranges::count(buffers, ir::Space::Global, &ir::BufferNode::space) >
            target.limits.buffers ||
        shared(buffers) > std::max(shared(whole_.buffers), shared(part.buffers)) ||
        bytes_in(buffers, ir::Space::Local) > kMostLocalBytes ||
        parameters.size() > kMostParameters) {
      return false;
    }
    if (parts_.empty()) parts_.push_back(whole_);
    whole_.buffers = std::move(buffers);
    whole_.parameters = std::move(parameters);
    used_.merge(other.used_);
    written_.merge(other.written_);
    parts_.push_back(std::move(part));
    return true;
  }

  ir::Kernel finish() && {
    if (parts_.empty()) return std::move(whole_);
    std::int64_t end = 0;
    for (const ir::Kernel& part : parts_) end += *ir::as_int(part.grid[0]);
    whole_.grid[0] = ir::make_index(end);
    whole_.block[0] = ir::make_counter("block", whole_.grid[0]);
    whole_.body.clear();
    for (auto part = parts_.rbegin(); part != parts_.rend(); ++part) {
      const std::int64_t first = end - *ir::as_int(part->grid[0]);
      ir::Block body = with_buffers(ir::substitute(part->body, {{part->thread, whole_.thread}}),
                                    add_buffers(*part, whole_.buffers));
      if (part->block[0].defined()) {
        body.insert(body.begin(), ir::Let{part->block[0], whole_.block[0] - first});
      }
      if (part != parts_.rbegin()) {
        body = {ir::If{whole_.block[0] < end, std::move(body), std::move(whole_.body)}};
      }
      whole_.body = std::move(body);
      end = first;
    }
    for (auto part = parts_.begin() + 1; part != parts_.end(); ++part) {
      whole_.loads_ahead = whole_.loads_ahead || part->loads_ahead;
      whole_.notes.push_back(
          fmt::format("{} of its blocks compute {}", *ir::as_int(part->grid[0]), part->name));
      std::ranges::copy(part->notes, std::back_inserter(whole_.notes));
    }
    return std::move(whole_);
  }

 private:
  bool is_open_;
  /// The first kernel, with the buffers and parameters of all.
  ir::Kernel whole_;
  /// None until a second has joined.
  std::vector<ir::Kernel> parts_;
  Buffers used_;
  Buffers written_;
};

}  // namespace

std::vector<ir::Kernel> merge_launches(std::vector<Launch> launches,
                                       const runtime::Capabilities& target) {
  std::vector<Group> groups;
  for (Launch& launch : launches) {
    Group next(std::move(launch));
    std::size_t at = groups.size();
    while (at > 0 && groups.size() - at < kLongestMove && !next.depends_on(groups[at - 1])) --at;
    while (at < groups.size() && !groups[at].absorb(next, target)) ++at;
    if (at == groups.size()) groups.push_back(std::move(next));
  }
  std::vector<ir::Kernel> kernels;
  kernels.reserve(groups.size());
  for (Group& group : groups) kernels.push_back(std::move(group).finish());
  return kernels;
}

}  // namespace lanewise::tile
