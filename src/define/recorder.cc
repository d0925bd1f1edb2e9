#include "define/recorder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "define/extent.h"
#include "define/operand.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/sizes.h"
#include "lanewise/error.h"

namespace lanewise::define {
namespace {

constexpr std::array<std::string_view, 6> kCounters = {"blockIdx.x",  "blockIdx.y",  "blockIdx.z",
                                                       "threadIdx.x", "threadIdx.y", "threadIdx.z"};
constexpr std::size_t kGridAxes = 3;

/// Far past any device, so that the target's own limit is the one that users meet.
constexpr std::int64_t kMaxThreads = 1 << 20;
constexpr std::int64_t kMaxArraySize = std::int64_t{1} << 30;
/// Up to this many stores clear a local array without a loop, which keeps it in registers.
constexpr std::int64_t kMaxClearingStores = 128;

/// How many elements fill a word, or one.
int word_lanes(DType type) { return std::max(ir::kWordBits / type.bits(), 1); }

std::int64_t extent_of(const Expr& counter) { return *ir::as_int(counter->variable->extent); }

/// The lanes of a whole element of a vector-typed buffer, if `index` leaves out the lane; else 1.
int implied_lanes(const Memory& memory, const std::vector<Operand>& index) {
  return index.size() + 1 == memory.shape.size() ? memory.declared.lanes() : 1;
}

/// Makes each barrier order global memory too if an output may have been touched before it.
void order_outputs(ir::Block& block, const std::vector<ir::Buffer>& outputs, bool& touched) {
  const auto note = [&](const ir::Stmt& stmt) {
    const ir::Address* address = ir::address_of(stmt);
    touched = touched || (address != nullptr && std::ranges::count(outputs, address->buffer) > 0);
  };
  for (ir::Stmt& stmt : block) {
    note(stmt);
    if (const auto* loop = std::get_if<ir::For>(&stmt)) ir::visit(loop->body, note);
    if (auto* barrier = std::get_if<ir::Barrier>(&stmt)) barrier->global = touched;
    ir::for_each_block(stmt, [&](ir::Block& inner) { order_outputs(inner, outputs, touched); });
  }
}

}  // namespace

Scopes& Recorder::scopes() {
  if (closed_) {
    throw DefinitionError(fmt::format(
        "A builder or buffer of {} was used after its body returned. Use them inside it only.",
        name_));
  }
  return scopes_;
}

int Recorder::add(ir::BufferNode buffer, std::vector<Expr> shape, DType declared) {
  if (declared.is_vector()) shape.push_back(ir::make_int(ir::int32(), declared.lanes()));
  const auto node = std::make_shared<const ir::BufferNode>(std::move(buffer));
  result_.kernel.buffers.push_back(node);
  memory_.push_back({node, std::move(shape), declared});
  return static_cast<int>(memory_.size()) - 1;
}

int Recorder::add_input(const Tensor& tensor) {
  const std::string& name = tensor.name();
  const auto earlier = std::ranges::find(memory_, tensor, &Memory::input);
  if (earlier != memory_.end()) return static_cast<int>(earlier - memory_.begin());
  const bool decodes = ir::decoding_of(tensor) != nullptr;
  if (decodes) {
    for (const Tensor& stored : ir::inputs_of(tensor)) add_input(stored);
  }
  const int position = add({name, ir::Space::Global, tensor.dtype().element(), 0, {}},
                           tensor.shape(), tensor.dtype());
  memory_.back().writable = false;
  memory_.back().input = tensor;
  if (decodes) {
    result_.kernel.buffers.pop_back();
    return position;
  }
  result_.reads.push_back(tensor);
  result_.inputs.push_back(memory_.back().buffer);
  return position;
}

int Recorder::add_output(const Tensor& tensor) {
  const int position = add({tensor.name(), ir::Space::Global, tensor.dtype().element(), 0, {}},
                           tensor.shape(), tensor.dtype());
  result_.outputs.push_back(memory_.back().buffer);
  return position;
}

int Recorder::add_array(ir::Space space, const Shape& shape, DType type, const std::string& name) {
  const std::size_t block = scopes().current();
  const std::vector<Expr> extents = make_shape(shape, type, name);
  std::int64_t size = type.lanes();
  for (const Expr& extent : extents) size *= ir::as_int(extent).value_or(0);
  if (size < 1 || size > kMaxArraySize) {
    throw DefinitionError(
        fmt::format("In {}, the array {} has the shape {}. Give it constant extents, with 1 to {} "
                    "elements in all.",
                    name_, name, print_shape(extents), kMaxArraySize));
  }
  const bool is_local = space == ir::Space::Local;
  // Whole words are cleared without first reading memory that has no value.
  if (is_local) size = ir::parts_of(size, word_lanes(type)) * word_lanes(type);
  // The tensor lets messages count in elements after the buffer has become words.
  const int position =
      add({name, space, type.element(), size, placeholder(shape, type, name)}, extents, type);
  if (is_local) {
    memory_.back().block = block;
    fill_with_zeros(memory_.back().buffer);
  }
  return position;
}

void Recorder::fill_with_zeros(const ir::Buffer& local) {
  const int lanes = word_lanes(local->type);
  const std::int64_t words = local->size / lanes;
  const auto clear = [&](const Expr& index) {
    const Expr zeros = ir::make_bits(local->type.with_lanes(lanes), 0);
    return ir::Store{{local, index, {}, {}}, zeros, kMaxArraySize, ""};
  };
  if (words > kMaxClearingStores) {
    const Expr word = ir::make_counter("word", ir::make_index(words));
    scopes().append(ir::For{word, word->variable->extent, {clear(word * lanes)}});
    return;
  }
  for (std::int64_t word = 0; word < words; ++word) {
    scopes().append(clear(ir::make_index(word * lanes)));
  }
}

Recorder::Access Recorder::access(const Memory& memory, std::vector<Operand> index, int lanes,
                                  std::string_view verb) {
  const std::string& name = memory.buffer->name;
  if (!scopes().is_open(memory.block)) {
    throw DefinitionError(
        fmt::format("{} uses the local array {} outside the loop or condition that declares it. "
                    "Declare it before that block.",
                    name_, name));
  }
  if (implied_lanes(memory, index) > 1) index.emplace_back(0);
  if (memory.shape.empty() && lanes > 1) {
    throw DefinitionError(fmt::format("In {}, {} has one element, but {} lanes are {}. Use one.",
                                      name_, name, lanes, verb));
  }
  Access result{{memory.buffer, ir::make_index(0), {}, {}}, {}};
  ir::Address& address = result.address;
  result.bounds.indices = make_indices(index, memory.shape, name, lanes);
  std::vector<std::string> written;
  for (std::size_t axis = 0; axis < memory.shape.size(); ++axis) {
    const Expr& entry = result.bounds.indices[axis];
    result.varies = scopes().varies(entry) || result.varies;
    written.push_back(ir::print_briefly(entry));
    const Expr extent = host_index(memory.shape[axis]);
    const Expr inside = is_inside(entry, extent);
    const Expr step = entry.astype(ir::index_type());
    address.predicate = axis == 0 ? inside : address.predicate & inside;
    address.index = axis == 0 ? step : address.index * extent + step;
    if (lanes > 1) address.count = extent - step;
  }
  result.bounds.check = {
      lanes > 1 ? address.predicate & (lanes <= address.count) : address.predicate,
      fmt::format("{}[{}]{} is {} out of bounds of its shape {}", name, fmt::join(written, ", "),
                  lanes > 1 ? fmt::format(" with {} lanes", lanes) : "", verb,
                  print_shape(memory.shape))};
  return result;
}

Expr Recorder::load(int position, const std::vector<Operand>& index, int lanes) {
  const Memory& source = memory(position);
  const DType type =
      source.buffer->type.with_lanes(lanes == 1 ? implied_lanes(source, index) : lanes);
  check_lanes(type);
  Access read = access(source, index, type.lanes(), "read");
  Expr value = ir::make_value(type, source.buffer->name);
  if (source.input.defined() && ir::decoding_of(source.input) != nullptr) {
    const Expr decoded = decode(source, read, lanes);
    scopes().use(decoded);
    scopes().append(ir::Let{value, decoded});
  } else {
    scopes().append(ir::Load{value, read.address});
  }
  scopes().declare(value, scopes().current(), read.varies || source.writable,
                   std::move(read.bounds));
  return value;
}

Expr Recorder::decode(const Memory& source, const Access& read, int lanes) {
  const auto& stage = std::get<ir::Compute>(source.input->definition);
  std::vector<Operand> values;
  for (int lane = 0; lane < lanes; ++lane) {
    ir::ExprMap<Expr> position;
    for (const Expr& axis : stage.axes) {
      position.emplace(axis, read.bounds.indices[position.size()].astype(ir::int32()));
    }
    Expr inside = stage.axes.empty() ? ir::make_bool(true) : read.address.predicate;
    if (lane > 0) {
      position[stage.axes.back()] = position[stage.axes.back()] + lane;
      inside = inside & (lane < read.address.count);
    }
    const Expr value = ir::rewrite(ir::substitute(stage.body, position), [&](const Expr& node) {
      if (node->op != ir::Op::Read) return node;
      return load(add_input(node->tensor), {node->operands.begin(), node->operands.end()}, 1);
    });
    values.emplace_back(where(inside, value, ir::make_bits(value->type, 0)));
  }
  return lanes == 1 ? values[0].expr() : vector(values);
}

const Memory& Recorder::writable(int position) {
  const Memory& target = memory(position);
  if (!target.writable) {
    throw DefinitionError(
        fmt::format("{} writes to its input {}, which is read-only. Write to an output.", name_,
                    target.buffer->name));
  }
  return target;
}

ir::Address Recorder::address_to_write(const Memory& memory, const std::vector<Operand>& index,
                                       const Expr& value) {
  const Access write = access(memory, index, value->type.lanes(), "written");
  for (const Expr& entry : write.bounds.indices) scopes().use(entry);
  scopes().use(value);
  if (write.bounds.check.condition.defined()) scopes().append(write.bounds.check);
  return write.address;
}

void Recorder::store(int position, const std::vector<Operand>& index, const Operand& value) {
  const Memory& target = writable(position);
  const DType type = target.buffer->type.with_lanes(implied_lanes(target, index));
  const Expr stored = stored_value(value, type, target.buffer->name);
  ir::Store store{address_to_write(target, index, stored), stored, kMaxArraySize, ""};
  if (target.buffer->space != ir::Space::Local) {
    store.owned = 1;
    store.limit = "any thread may write the neighbouring elements";
  }
  scopes().append(std::move(store));
}

void Recorder::atomic_add(int position, const std::vector<Operand>& index, const Operand& value) {
  const Memory& target = writable(position);
  const DType type = target.buffer->type;
  const std::string& name = target.buffer->name;
  if (type != ir::int32() && type != ir::uint32()) {
    throw DefinitionError(fmt::format("In {}, atomic_add needs int32 or uint32, but {} holds {}.",
                                      name_, name, type.name()));
  }
  const Expr term = stored_value(value, type.with_lanes(implied_lanes(target, index)), name);
  if (term->type.is_vector()) {
    throw DefinitionError(fmt::format(
        "In {}, atomic_add to {} takes one element. Add each lane by itself.", name_, name));
  }
  if (target.buffer->space == ir::Space::Local) {
    store(position, index, load(position, index, 1) + term);
    return;
  }
  scopes().append(ir::Atomic{ir::Op::Add, address_to_write(target, index, term), term});
}

Expr Recorder::index(const std::string& thread, const Operand& extent) {
  Scopes& blocks = scopes();
  const std::size_t axis = std::ranges::find(kCounters, thread) - kCounters.begin();
  if (axis == kCounters.size()) {
    throw DefinitionError(fmt::format("In {}, there is no index \"{}\". Use one of {}.", name_,
                                      thread, fmt::join(kCounters, ", ")));
  }
  const bool in_block = axis >= kGridAxes;
  const std::string what = fmt::format("The extent of {} in {}", thread, name_);
  const Expr bound = make_bound(extent, what);
  const std::optional<std::int64_t> constant = ir::as_int(bound);
  if (in_block ? constant.value_or(0) < 1 : constant.value_or(0) < 0) {
    throw DefinitionError(fmt::format("{} is {}, but must be {}.", what, ir::print_briefly(bound),
                                      in_block ? "a constant of 1 or more" : "0 or more"));
  }
  const Expr steps = host_index(at_least_zero(bound));
  Expr& counter = counters_[axis];
  if (!counter.defined()) {
    if (in_block && threads_ * *constant > kMaxThreads) {
      throw DefinitionError(fmt::format("{} makes a block of {} threads. Use blockIdx for most.",
                                        what, threads_ * *constant));
    }
    if (in_block) threads_ *= static_cast<int>(*constant);
    counter = ir::make_counter(thread, steps);
    blocks.declare(counter, 0, in_block && *constant > 1);
  } else if (!ir::same(counter->variable->extent, steps)) {
    throw DefinitionError(fmt::format("{} is {}, but was another before. Keep the first result.",
                                      what, ir::print_briefly(bound)));
  }
  return counter.astype(ir::int32());
}

void Recorder::require_all_threads(std::string_view step, int width) {
  if (const ir::Stmt* header = scopes().divergence()) {
    const auto* loop = std::get_if<ir::For>(header);
    throw DefinitionError(fmt::format(
        "In {}, {} stands {} {}, which depends on the thread. Every thread of a block must reach "
        "it: move it out of that block, and mask its operands with where.",
        name_, step, loop != nullptr ? "in a loop of extent" : "under the condition",
        ir::print_briefly(loop != nullptr ? loop->extent : std::get<ir::If>(*header).condition)));
  }
  widest_group_ = std::max(widest_group_, width);
}

ir::ThreadKernel Recorder::finish() {
  ir::Block body = scopes().finish();
  if (threads_ % widest_group_ != 0) {
    throw DefinitionError(
        fmt::format("{} exchanges values among {} threads, but its block has {}. Use a width that "
                    "divides the block.",
                    name_, widest_group_, threads_));
  }
  ir::Kernel& kernel = result_.kernel;
  kernel.name = name_;
  kernel.threads = threads_;
  kernel.thread = ir::make_counter("thread", ir::make_index(threads_));
  ir::ExprMap<Expr> positions;
  std::int64_t stride = 1;
  for (std::size_t axis = 0; axis < kGridAxes; ++axis) {
    const Expr& block = kernel.block[axis] = counters_[axis];
    kernel.grid[axis] = block.defined() ? block->variable->extent : ir::make_index(1);
    const Expr& thread = counters_[kGridAxes + axis];
    if (!thread.defined()) continue;
    const Expr above = stride == 1 ? kernel.thread : floordiv(kernel.thread, stride);
    stride *= extent_of(thread);
    positions.emplace(thread, stride == threads_ ? above : above % extent_of(thread));
  }
  kernel.body = ir::substitute(body, std::move(positions));
  bool touched = false;
  order_outputs(kernel.body, result_.outputs, touched);
  return std::move(result_);
}

}  // namespace lanewise::define
