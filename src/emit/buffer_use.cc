#include "emit/buffer_use.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/rewrite.h"
#include "runtime/backend.h"

namespace lanewise::emit {
namespace {

/// A call refuses every overlap but that of an output on an input of its own shape and type.
bool may_coincide(const ir::BufferNode& a, const ir::BufferNode& b) {
  if (!a.tensor.defined() || !b.tensor.defined()) return true;
  const auto may_be_equal = [](const Expr& x, const Expr& y) {
    return x->op != ir::Op::Const || y->op != ir::Op::Const || x->immediate == y->immediate;
  };
  return a.tensor.dtype() == b.tensor.dtype() &&
         std::ranges::equal(a.tensor.shape(), b.tensor.shape(), may_be_equal);
}

void mark_overlaps(std::vector<BufferUse>& uses) {
  for (BufferUse& output : uses) {
    if (output.buffer->space != ir::Space::Global || !output.written) continue;
    for (BufferUse& input : uses) {
      if (input.buffer->space == ir::Space::Global && !input.written &&
          may_coincide(*input.buffer, *output.buffer)) {
        input.may_overlap = output.may_overlap = true;
      }
    }
  }
}

}  // namespace

std::vector<BufferUse> buffer_uses(const ir::Kernel& kernel) {
  std::vector<BufferUse> uses;
  std::unordered_map<ir::Buffer, std::size_t> position;
  for (const ir::Space space : {ir::Space::Global, ir::Space::Shared, ir::Space::Local}) {
    for (const ir::Buffer& buffer : kernel.buffers) {
      if (buffer->space != space) continue;
      position[buffer] = uses.size();
      uses.push_back({.buffer = buffer, .types = {}, .is_pinned = kernel.loads_ahead});
    }
  }
  const auto record = [&](const ir::Address& address, const Expr& value) -> BufferUse& {
    BufferUse& use = uses[position.at(address.buffer)];
    if (std::ranges::count(use.types, value->type) == 0) use.types.push_back(value->type);
    return use;
  };
  ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
    if (const auto* load = std::get_if<ir::Load>(&stmt)) {
      record(load->from, load->var);
    } else if (const auto* store = std::get_if<ir::Store>(&stmt)) {
      record(store->to, store->value).written = true;
    } else if (const auto* atomic = std::get_if<ir::Atomic>(&stmt)) {
      BufferUse& use = record(atomic->at, atomic->value);
      use.written = use.atomic = true;
    }
  });
  for (BufferUse& use : uses) {
    if (use.types.empty()) use.types.push_back(use.buffer->type);
  }
  if (kernel.may_run_in_place) mark_overlaps(uses);
  return uses;
}

SharedLayout shared_layout(const ir::Kernel& kernel) {
  std::unordered_set<ir::Buffer> issued;
  ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
    if (const auto* issue = std::get_if<ir::Issue>(&stmt)) {
      for (const ir::Place& place : issue->places) issued.insert(place.buffer);
    }
  });
  const auto alignment = [&](const ir::Buffer& of) -> std::size_t {
    return of->swizzle_bytes != 0 ? 1024 : issued.contains(of) ? 128 : 16;
  };
  std::vector<ir::Buffer> order = kernel.buffers;
  std::ranges::stable_sort(order, std::greater(), alignment);
  SharedLayout layout;
  std::size_t offset = 0;
  for (const ir::Buffer& next : order) {
    if (next->space != ir::Space::Shared) continue;
    layout.offsets[next] = offset = runtime::round_up(offset, alignment(next));
    offset += std::max<std::int64_t>(next->size, 1) * next->type.total_bits() / 8;
  }
  layout.bytes = static_cast<std::int64_t>(runtime::round_up(offset, 16));
  return layout;
}

}  // namespace lanewise::emit
