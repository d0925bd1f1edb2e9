// The memory of a running kernel, and the faults that its threads can commit there.
//
// The blocks of a cluster run as one, whose threads are numbered through all of them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reference/code.h"
#include "reference/order.h"
#include "reference/races.h"
#include "reference/reference.h"
#include "reference/storage.h"

namespace lanewise::reference {

/// What is the same each time that a load, a store or an atomic runs.
struct Access {
  int buffer = 0;  ///< Its position in the kernel.
  int lanes = 1;
  int width = 0;           ///< The bits of a lane.
  int stride = 0;          ///< The bits from one index to the next.
  std::int64_t owned = 1;  ///< The bits in the aligned runs that a store claims.
  bool is_bool = false;
};

/// The threads that a Converge joins.
inline constexpr int kSubgroup = 32;

class Launch {
 public:
  struct Buffer {
    const ir::BufferNode* node = nullptr;
    Storage storage;
    std::int64_t bits = 0;
    /// For each thread, the bit at which its own copy starts, or its block's.
    std::vector<std::int64_t> starts;
    std::optional<RaceDetector> races;
    std::vector<std::byte> original;  ///< Of a global buffer, if `rewind` may need it.
    /// Takes the place of `races` where more than barriers order the accesses.
    std::optional<History> history;
    // Of totals: whether only instructions may touch them, and for each thread whether one does
    // now.
    bool is_opaque = false;
    std::vector<bool> is_lent;
  };

  /// Unless `strict`, nothing is a fault: stray loads give zero, and stray stores are dropped.
  Launch(const ir::Kernel& kernel, const std::vector<std::span<std::byte>>& globals,
         const Symbols& symbols, bool strict);

  const std::array<std::int64_t, 3>& grid() const { return grid_; }
  Access describe(const ir::Address& address, DType type, std::int64_t owned = 1) const;

  void start_block();
  /// In each block that has threads among these.
  void barrier(Threads threads, bool global);
  /// Whether the launch must run again to find all races. If so, memory is as it was at first.
  bool rewind();

  // The operands are the index, the number of lanes that take part (both int64), and any values.
  void load(const Access& access, Threads threads, Rows operands, Rows results);
  void store(const Access& access, Threads threads, Rows operands);
  void update(const Access& access, const ir::LaneOp& op, Threads threads, Rows operands);

  /// Raises unless `threads` are whole blocks.
  void require_all(Threads threads, std::string_view construct) const;
  /// Raises unless `threads` are whole aligned groups of `size`; the block's end may cut the last.
  void require_groups(Threads threads, int size, std::string_view construct) const;
  void require(const Value& condition, int thread, std::string_view message) const;
  [[noreturn]] void report_undefined(const Value& value, int thread, std::string_view sink) const;

  // For instructions. Offsets and lengths are in bytes.
  bool has_issues() const { return has_issues_; }
  int threads() const { return kernel_.threads * kernel_.cluster; }
  int block_threads() const { return kernel_.threads; }
  /// The first thread of the block of that rank.
  int leader(int rank, int thread) const;
  Order& order() { return order_; }
  Buffer& buffer(const ir::Buffer& node) { return buffers_[positions_.at(node.get())]; }
  /// One that `thread` does itself, now.
  Deed deed(Touch touch, int thread) const {
    return {.event = order_.now(), .thread = static_cast<std::uint16_t>(thread), .touch = touch};
  }
  void require_inside(const Buffer& buffer, Touch touch, int thread, std::int64_t offset,
                      std::int64_t bytes) const;
  /// Checks an access. If several threads make it, `known` is what they all know. It goes to the
  /// memory of the block of `owner`, or else to that of their own.
  void touch(Buffer& buffer, const Deed& deed, std::int64_t offset, std::int64_t bytes,
             const Knowledge* known = nullptr, std::optional<int> owner = {});
  /// Checks nothing. `place` and `width` are in bits.
  void read(const Buffer& from, int thread, std::int64_t place, int width, Value& value) const;
  std::string name_thread(int thread) const { return name_thread(thread, blocks_started_ - 1); }
  [[noreturn]] void report(std::string_view fault, std::string_view details) const;

 private:
  /// The lanes that take part, from bit `place` of the buffer.
  struct Reach {
    std::int64_t place = 0;
    int lanes = 0;
  };

  Reach reach(const Access& access, Touch touch, int thread, Rows operands, int spare = 0) const;
  Visit visit_of(const Buffer& buffer, Touch touch, int thread) const;
  void note(Buffer& buffer, Touch touch, int thread, std::int64_t begin, std::int64_t end);
  void record(Buffer& buffer, const Deed& deed, std::int64_t begin, std::int64_t end,
              const Knowledge& known, int owner);
  void blur_contested(const Access& access, int thread, std::int64_t place, Value& value) const;
  void require_storable(const Buffer& buffer, std::int64_t place, const Value& value,
                        int thread) const;

  std::string name_thread(int thread, std::uint32_t block) const;
  std::string name_place(const Buffer& buffer, std::int64_t place) const;
  [[noreturn]] void report_race(const Buffer& buffer, std::int64_t place, const Visit& earlier,
                                const Visit& later) const;
  [[noreturn]] void report_stray(const Buffer& buffer, Touch touch, int thread,
                                 std::int64_t place) const;
  [[noreturn]] void report_total(const Buffer& buffer, Touch touch, int thread,
                                 std::int64_t place) const;

  const ir::Kernel& kernel_;
  bool strict_;
  bool has_issues_ = false;
  Order order_;
  std::array<std::int64_t, 3> grid_{};
  std::vector<Buffer> buffers_;
  std::unordered_map<const ir::BufferNode*, int> positions_;
  std::uint32_t blocks_started_ = 0;
  std::uint32_t shared_epoch_ = 0;
  std::uint32_t global_epoch_ = 0;
};

/// `simulate` if `strict`.
void execute(const ir::Kernel& kernel, const std::vector<std::span<std::byte>>& globals,
             const Symbols& symbols, bool strict);

}  // namespace lanewise::reference
