#include "reference/launch.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "ir/definition.h"
#include "ir/instruction.h"
#include "ir/rewrite.h"
#include "ir/sizes.h"
#include "lanewise/error.h"
#include "reference/host.h"

namespace lanewise::reference {
namespace {

using ir::Op;
using ir::Space;

/// No store is wider, so nothing relies on owning more.
constexpr std::int64_t kWidestStore = 128;
using ir::kWordBits;

constexpr auto kSpaces = std::to_array<std::string_view>({"global", "shared", "local"});

struct Usage {
  int narrowest = kWidestStore;
  bool is_written = false;
  bool is_read = false;
  bool has_bitwise_atomics = false;
  bool is_issued = false;
  bool is_opaque = false;
};

std::unordered_map<const ir::BufferNode*, Usage> usage_of(const ir::Block& body) {
  std::unordered_map<const ir::BufferNode*, Usage> usages;
  ir::visit(body, [&](const ir::Stmt& stmt) {
    if (const auto* issue = std::get_if<ir::Issue>(&stmt)) {
      for (const ir::Place& place : issue->places) {
        Usage& usage = usages[place.buffer.get()];
        usage.is_issued = true;
        usage.narrowest = std::min(usage.narrowest, 8 * (place.unit & -place.unit));
      }
      const std::optional<ir::MatrixShape>& shape = issue->instruction->matrix;
      if (shape && shape->total.fragment.threads.empty()) {
        usages[issue->places[0].buffer.get()].is_opaque = true;
      }
    }
    const ir::Address* address = ir::address_of(stmt);
    if (address == nullptr) return;
    Usage& usage = usages[address->buffer.get()];
    const auto* load = std::get_if<ir::Load>(&stmt);
    const auto* atomic = std::get_if<ir::Atomic>(&stmt);
    const Expr& value = load != nullptr     ? load->var
                        : atomic != nullptr ? atomic->value
                                            : std::get<ir::Store>(stmt).value;
    const int bits = address->buffer->legal ? value->type.total_bits() : value->type.bits();
    usage.narrowest = std::min(usage.narrowest, bits & -bits);
    (load != nullptr ? usage.is_read : usage.is_written) = true;
    usage.has_bitwise_atomics |= atomic != nullptr && atomic->op != Op::Add;
  });
  return usages;
}

/// The unit in which a buffer's places are named: legalization hides the type of its elements,
/// unless it holds a tensor, and may give each element of a local buffer a word.
std::pair<std::string_view, int> unit_of(const ir::BufferNode& buffer) {
  if (!buffer.legal) return {"element", buffer.type.bits()};
  if (!buffer.tensor.defined() || buffer.space == Space::Local) return {"word", kWordBits};
  return {"element", buffer.tensor->type.bits()};
}

}  // namespace

Launch::Launch(const ir::Kernel& kernel, const std::vector<std::span<std::byte>>& globals,
               const Symbols& symbols, bool strict)
    : kernel_(kernel), strict_(strict), order_(threads()) {
  bool meets_without_barriers = has_issues_ = kernel.cluster > 1;
  ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
    const auto* issue = std::get_if<ir::Issue>(&stmt);
    if (issue == nullptr) return;
    const ir::Effect effect = issue->instruction->effect;
    has_issues_ = true;
    meets_without_barriers |= effect == ir::Effect::Wait || effect == ir::Effect::Converge;
  });
  for (std::size_t axis = 0; axis < grid_.size(); ++axis) {
    grid_[axis] = host_value(kernel.grid[axis], symbols);
  }
  std::unordered_map<const ir::BufferNode*, Usage> usages = usage_of(kernel.body);
  auto global = globals.begin();
  for (const ir::Buffer& node : kernel.buffers) {
    positions_[node.get()] = static_cast<int>(buffers_.size());
    Buffer& buffer = buffers_.emplace_back();
    buffer.node = node.get();
    buffer.bits = node->size * node->type.total_bits();
    const Usage& usage = usages[node.get()];
    if (node->space == Space::Global) {
      if (global == globals.end()) throw InternalError(node->name + " was given no memory.");
      buffer.storage = Storage(*global);
      buffer.bits = static_cast<std::int64_t>(global->size()) * 8;
      ++global;
    }
    const bool is_local = node->space == Space::Local;
    const int alignment = is_local ? 8 : kWidestStore;
    const std::int64_t stride = ir::parts_of(buffer.bits, alignment) * alignment;
    buffer.starts.resize(threads());
    if (node->space != Space::Global) {
      for (int thread = 0; thread < threads(); ++thread) {
        buffer.starts[thread] = stride * (is_local ? thread : thread / kernel.threads);
      }
      buffer.storage = Storage(buffer.starts.back() + stride);
    }
    buffer.is_opaque = usage.is_opaque;
    // A write to one component of a declared vector may write all of them.
    const int grain = node->type.is_vector() ? node->type.total_bits() : usage.narrowest;
    if (node->space == Space::Shared && (usage.is_issued || meets_without_barriers)) {
      buffer.history.emplace(buffer.starts.back() + buffer.bits, grain & -grain);
    } else if (strict && usage.is_written && node->space != Space::Local) {
      buffer.races.emplace(buffer.bits, grain & -grain, node->space == Space::Shared);
    }
  }
  const bool may_rewind = strict && std::ranges::any_of(usages, [](const auto& entry) {
                            return entry.second.is_read && entry.second.has_bitwise_atomics;
                          });
  for (Buffer& buffer : buffers_) {
    if (!may_rewind || !buffer.races || buffer.node->space != Space::Global) continue;
    buffer.original.assign(buffer.storage.bytes().begin(), buffer.storage.bytes().end());
  }
}

Access Launch::describe(const ir::Address& address, DType type, std::int64_t owned) const {
  const bool legal = address.buffer->legal;
  return {.buffer = positions_.at(address.buffer.get()),
          .lanes = type.lanes(),
          .width = type.bits(),
          .stride = legal ? type.total_bits() : type.bits(),
          .owned = legal ? 1 : std::min(std::min(owned, kWidestStore) * type.bits(), kWidestStore),
          .is_bool = type.is_bool()};
}

void Launch::start_block() {
  ++blocks_started_;
  ++shared_epoch_;
  ++global_epoch_;
  if (has_issues_) order_.start_block();
  for (Buffer& buffer : buffers_) {
    if (buffer.node->space == Space::Global) continue;
    std::ranges::fill(buffer.storage.bytes(), std::byte{0});
    if (strict_) buffer.storage.forget(positions_[buffer.node]);
    if (buffer.history) buffer.history->clear();
  }
}

void Launch::barrier(Threads threads, bool global) {
  ++shared_epoch_;
  if (global) ++global_epoch_;
  for (std::size_t at = 0; has_issues_ && at < threads.size(); at += kernel_.threads) {
    order_.meet(threads[at] / kernel_.threads * kernel_.threads, kernel_.threads);
  }
}

bool Launch::rewind() {
  const auto is_late = [](const Buffer& each) {
    return each.races && each.races->has_late_claims();
  };
  if (std::ranges::none_of(buffers_, is_late)) return false;
  for (Buffer& buffer : buffers_) {
    std::ranges::copy(buffer.original, buffer.storage.bytes().begin());
    if (buffer.races) buffer.races->rewind();
  }
  blocks_started_ = shared_epoch_ = global_epoch_ = 0;
  return true;
}

// Accesses.

/// The last `spare` bits of the access may lie past the end.
Launch::Reach Launch::reach(const Access& access, Touch touch, int thread, Rows operands,
                            int spare) const {
  const Value& index = operands[0][thread];
  const Value& count = operands[1][thread];
  const Buffer& buffer = buffers_[access.buffer];
  if (count.undefined == 0 && static_cast<std::int64_t>(count.bits) <= 0) return {};
  if ((count.undefined | index.undefined) != 0) {
    report_undefined(count.undefined != 0 ? count : index, thread,
                     "an address in " + buffer.node->name);
  }
  const int lanes = static_cast<int>(std::min<Bits>(count.bits, access.lanes));
  constexpr std::int64_t kFar = std::int64_t{1} << 48;
  const std::int64_t place =
      std::clamp(static_cast<std::int64_t>(index.bits), -kFar, kFar) * access.stride;
  if (place >= 0 && place + lanes * access.width - spare <= buffer.bits) return {place, lanes};
  if (!strict_) return {};
  report_stray(buffer, touch, thread, place);
}

void Launch::report_stray(const Buffer& buffer, Touch touch, int thread, std::int64_t place) const {
  report("Access out of bounds",
         fmt::format("{} {} {}, which has room for {}. Guard the access, or correct its index.",
                     name_thread(thread, blocks_started_ - 1), verb_of(touch),
                     name_place(buffer, place < 0 ? place : std::max(place, buffer.bits)),
                     buffer.bits / unit_of(*buffer.node).second));
}

Visit Launch::visit_of(const Buffer& buffer, Touch touch, int thread) const {
  return {blocks_started_ - 1, buffer.node->space == Space::Shared ? shared_epoch_ : global_epoch_,
          static_cast<std::uint16_t>(thread), touch};
}

void Launch::note(Buffer& buffer, Touch touch, int thread, std::int64_t begin, std::int64_t end) {
  if (buffer.is_opaque || (!buffer.is_lent.empty() && buffer.is_lent[thread])) {
    report_total(buffer, touch, thread, begin);
  }
  if (buffer.history)
    record(buffer, deed(touch, thread), begin, end, order_.known_to(thread), thread);
  if (!buffer.races) return;
  const Visit visit = visit_of(buffer, touch, thread);
  if (const auto rival = buffer.races->note(visit, begin, end)) {
    report_race(buffer, std::max(begin, rival->place), rival->visit, visit);
  }
}

void Launch::read(const Buffer& from, int thread, std::int64_t place, int width,
                  Value& value) const {
  if (from.storage.read(from.starts[thread] + place, width, value)) return;
  value.cause = {.number = place + std::countr_zero(value.undefined),
                 .subject = static_cast<std::uint32_t>(&from - buffers_.data()),
                 .thread = static_cast<std::uint32_t>(thread),
                 .is_in_order = true};
}

void Launch::blur_contested(const Access& access, int thread, std::int64_t place,
                            Value& value) const {
  const Buffer& buffer = buffers_[access.buffer];
  const Visit visit = visit_of(buffer, Touch::Read, thread);
  for (int low = 0; low < access.width; low += kWordBits) {
    const RaceDetector::Claim rival =
        buffer.races->contested(visit, (place + low) / kWordBits, ~0U);
    const Bits bits =
        Bits{rival.bits} >> place % kWordBits << low & ~Bits{0} >> (64 - access.width);
    if (bits == 0) continue;
    const bool has_earlier_cause = value.undefined != 0 && !value.cause.is_in_order;
    value.undefined |= bits;
    if (has_earlier_cause) continue;
    value.cause = {.number = place + std::countr_zero(value.undefined),
                   .detail = visit.epoch,
                   .subject = static_cast<std::uint32_t>(access.buffer),
                   .thread = visit.thread,
                   .kind = Cause::Raced,
                   .is_in_order = true};
  }
}

void Launch::require_storable(const Buffer& buffer, std::int64_t place, const Value& value,
                              int thread) const {
  if (value.undefined == 0 || buffer.node->space != Space::Global) return;
  report_undefined(value, thread, name_place(buffer, place + std::countr_zero(value.undefined)));
}

void Launch::load(const Access& access, Threads threads, Rows operands, Rows results) {
  Buffer& buffer = buffers_[access.buffer];
  const bool has_claims = buffer.races && buffer.races->has_claims();
  for (const int thread : threads) {
    const auto [first, lanes] = reach(access, Touch::Read, thread, operands);
    if (lanes > 0) note(buffer, Touch::Read, thread, first, first + lanes * access.width);
    for (int lane = 0; lane < access.lanes; ++lane) {
      Value& value = results[lane][thread];
      value = {};
      if (lane >= lanes) continue;
      const std::int64_t place = first + lane * access.width;
      read(buffer, thread, place, access.width, value);
      if (has_claims) blur_contested(access, thread, place, value);
      if (access.is_bool) normalize_bool(value);
    }
  }
}

void Launch::store(const Access& access, Threads threads, Rows operands) {
  Buffer& buffer = buffers_[access.buffer];
  for (const int thread : threads) {
    const auto [first, lanes] = reach(access, Touch::Write, thread, operands);
    if (lanes == 0) continue;
    note(buffer, Touch::Write, thread, first & -access.owned,
         (first + lanes * access.width + access.owned - 1) & -access.owned);
    for (int lane = 0; lane < lanes; ++lane) {
      const Value& value = operands[2 + lane][thread];
      const std::int64_t place = first + lane * access.width;
      require_storable(buffer, place, value, thread);
      buffer.storage.write(buffer.starts[thread] + place, access.width, value);
    }
  }
}

void Launch::update(const Access& access, const ir::LaneOp& op, Threads threads, Rows operands) {
  Buffer& buffer = buffers_[access.buffer];
  const Touch touch = op.op == Op::Add ? Touch::Add : op.op == Op::And ? Touch::And : Touch::Or;
  for (const int thread : threads) {
    const Value& operand = operands[2][thread];
    const auto changed = static_cast<std::uint32_t>(
        (touch == Touch::And ? ~operand.bits : operand.bits) | operand.undefined);
    // No atomic is narrower than a word, so one may pass the end with bytes that it leaves alone.
    const int spare = touch == Touch::Add ? 0 : std::min(std::countl_zero(changed) / 8 * 8, 24);
    const auto [place, lanes] = reach(access, touch, thread, operands, spare);
    if (lanes == 0) continue;
    note(buffer, touch, thread, place, place + kWordBits);
    if (buffer.races && touch != Touch::Add) {
      const Visit visit = visit_of(buffer, touch, thread);
      if (const auto rival = buffer.races->claim(visit, place / kWordBits, changed)) {
        report_race(buffer, place + std::countr_zero(rival->bits), rival->visit, visit);
      }
    }
    Value value;
    read(buffer, thread, place, kWordBits - spare, value);
    value = apply(op, Rules::Logical, operand, value, value);
    require_storable(buffer, place, value, thread);
    buffer.storage.write(buffer.starts[thread] + place, kWordBits - spare, value);
  }
}

// Reports.

void Launch::require_all(Threads threads, std::string_view construct) const {
  require_groups(threads, kernel_.threads, construct);
}

void Launch::require_groups(Threads threads, int size, std::string_view construct) const {
  if (!strict_ || std::ssize(threads) == this->threads()) return;
  int missing = 0;
  while (!threads.empty()) {
    const int first = threads[0] - threads[0] % kernel_.threads % size;
    const int count = std::min(size, kernel_.threads - first % kernel_.threads);
    int present = 0;
    while (present < count && present < std::ssize(threads) &&
           threads[present] == first + present) {
      ++present;
    }
    missing = first + present;
    if (present < count) break;
    threads = threads.subspan(count);
  }
  if (threads.empty()) return;
  report(fmt::format("Divergent {}", construct),
         fmt::format("{} reaches a {} that thread {} does not. Move it out of the condition or "
                     "the loop in which threads differ.",
                     name_thread(threads[0], blocks_started_ - 1), construct,
                     missing % kernel_.threads));
}

void Launch::require(const Value& condition, int thread, std::string_view message) const {
  if (condition.undefined != 0) report_undefined(condition, thread, "an index");
  if (condition.bits != 0) return;
  report("Failed check",
         fmt::format("{}, in {}.", message.substr(0, message.find_last_not_of('.') + 1),
                     name_thread(thread, blocks_started_ - 1)));
}

std::string Launch::name_thread(int thread, std::uint32_t block) const {
  const std::string point =
      grid_[1] == 1 && grid_[2] == 1
          ? fmt::to_string(block)
          : fmt::format("({}, {}, {})", block % grid_[0], block / grid_[0] % grid_[1],
                        block / grid_[0] / grid_[1]);
  if (kernel_.cluster == 1) return fmt::format("thread {} of block {}", thread, point);
  return fmt::format("thread {} of block {} of cluster {}", thread % kernel_.threads,
                     thread / kernel_.threads, point);
}

std::string Launch::name_place(const Buffer& buffer, std::int64_t place) const {
  const auto [unit, bits] = unit_of(*buffer.node);
  return fmt::format("{} {} of the {} buffer {}", unit,
                     place >> std::countr_zero(static_cast<unsigned>(bits)),
                     kSpaces[static_cast<int>(buffer.node->space)], buffer.node->name);
}

void Launch::report_undefined(const Value& value, int thread, std::string_view sink) const {
  const Cause& cause = value.cause;
  const std::uint32_t block = blocks_started_ - 1;
  const std::string effect =
      fmt::format("The result reaches {}, in {}.", sink, name_thread(thread, block));
  if (cause.kind == Cause::Contract) {
    report("Undefined operation", fmt::format("`{}` gets operands on which devices differ. {}",
                                              ir::name_of(static_cast<Op>(cause.subject)), effect));
  }
  const Buffer& buffer = buffers_[cause.subject];
  const Visit reader = {block, cause.detail, static_cast<std::uint16_t>(cause.thread), Touch::Read};
  if (cause.kind == Cause::Raced) {
    const RaceDetector::Claim rival =
        buffer.races->contested(reader, cause.number / kWordBits, 1U << (cause.number & 31));
    if (rival.bits != 0) report_race(buffer, cause.number, rival.visit, reader);
  }
  report("Read of unwritten memory",
         fmt::format("{} reads {}, which nothing has written. {}",
                     name_thread(reader.thread, block), name_place(buffer, cause.number), effect));
}

void Launch::report_race(const Buffer& buffer, std::int64_t place, const Visit& earlier,
                         const Visit& later) const {
  report("Race",
         fmt::format("{} {} {}, and {} {} it. {}", name_thread(earlier.thread, earlier.block),
                     verb_of(earlier.touch), name_place(buffer, place),
                     name_thread(later.thread, later.block), verb_of(later.touch),
                     earlier.block == later.block
                         ? "Put a barrier between them, or leave it to one thread."
                         : "Nothing orders blocks: leave it to one of them."));
}

void Launch::report(std::string_view fault, std::string_view details) const {
  throw SimulationError(fmt::format("{} in {}: {}", fault, kernel_.name, details));
}

}  // namespace lanewise::reference
