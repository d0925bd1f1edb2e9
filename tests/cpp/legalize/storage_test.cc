#include <gmock/gmock.h>

#include <algorithm>

#include "ir/print.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"
#include "legalize/legal_run.h"

namespace lanewise::legalize {
namespace {

using ir::Space;
using testing::ElementsAre;
using testing::HasSubstr;

Expr index(const Expr& value) { return value.astype(ir::index_type()); }

/// Threads copy vectors from X to Y, perhaps through shared or local memory. Each has a slot in
/// each buffer, and its vector lies anywhere in that slot.
class RandomCopy {
 public:
  explicit RandomCopy(int seed)
      : dice_(seed),
        target(random_target(dice_)),
        type_(DType(dice_.pick({"bool", "uint2", "int4", "float4_e2m1fn", "int8", "uint8",
                                "bfloat16", "uint16", "int32", "float32", "int64"}))
                  .with_lanes(dice_.pick({1, 1, 2, 3, 4, 4, 5, 7, 8, 8, 16, 16, 32, 64}))) {
    const Expr id = add_grid_axis(kernel, 0, ir::make_index(kBlocks)) * kThreads + kernel.thread;
    Expr value = load(global_slot("X", id).address);
    if (dice_.one_in(2)) value = stage(value, dice_.one_in(2) ? Space::Shared : Space::Local);
    Slot to = global_slot("Y", id);
    // What a thread reads of an output must not race with its neighbours' stores.
    if (dice_.one_in(6)) value = where(kernel.thread < 2, value, load(to.address));
    kernel.body.emplace_back(ir::Store{to.address, value, to.owned, ""});
  }

 private:
  static constexpr int kThreads = 4;
  static constexpr int kBlocks = 2;

  struct Slot {
    int size = 0;
    /// Of the vector in its slot.
    Expr offset;
    int owned = 1;
    ir::Address address;
  };

  /// A value that only the run knows, in [0, limit).
  Expr unknown(int limit) {
    const Expr symbol = var("s");
    symbols[symbol] = dice_.below(100);
    return (index(symbol) + kernel.thread * dice_.below(3)) % limit;
  }

  Slot slot() {
    const int step = dice_.pick({1, 1, 2, 4, 8, 16, 32});
    const int spare = dice_.pick({0, 0, 1, 3});
    Slot result;
    result.size = ((type_.lanes() + step - 1) / step + spare) * step;
    const int room = result.size - type_.lanes();
    result.offset = dice_.pick({ir::make_index(0), ir::make_index(dice_.below(room + 1)),
                                unknown(spare + 1) * step, unknown(room + 1)});
    result.owned = dice_.one_in(2) ? 1 : result.size & -result.size;
    return result;
  }

  void restrict_lanes(ir::Address& address) {
    if (dice_.one_in(3)) {
      address.predicate = unknown(3) != 0;
      if (dice_.one_in(2)) address.index = where(address.predicate, address.index, -(1 << 20));
    }
    if (!address.count.defined() && dice_.one_in(4)) {
      address.count = dice_.pick({(unknown(type_.lanes() + 3) - 1) * dice_.pick({1, 2, 4}),
                                  ir::make_index(dice_.below(type_.lanes() + 1))});
    }
  }

  Slot global_slot(const std::string& name, const Expr& id) {
    Slot result = slot();
    result.address.index = id * result.size + result.offset;
    int length = kBlocks * kThreads * result.size;
    const int multiple = dice_.pick({1, 1, 2, 4, 16});
    const Expr symbol = var("n", multiple);
    Expr extent = symbol;
    if (dice_.one_in(2)) {
      length = dice_.below(length + 1) / multiple * multiple;
      result.address.count = index(symbol) - result.address.index;
    } else {
      extent = ir::make_int(ir::int32(), length += dice_.below(3));
    }
    symbols[symbol] = length;
    const DType element = type_.element();
    result.address.buffer = add_buffer(kernel, name, Space::Global, element, 0, index(extent));
    restrict_lanes(result.address);
    const int padding = target.padding_bytes;
    const int bytes = ((length * element.bits() + 7) / 8 + padding - 1) / padding * padding;
    globals.push_back(dice_.bytes(padding > 1 ? std::max(bytes, padding) : bytes));
    return result;
  }

  Expr load(const ir::Address& from) {
    Expr value = ir::make_value(type_, "value");
    kernel.body.emplace_back(ir::Load{value, from});
    return value;
  }

  /// Through memory, which is first filled with other values if some lanes may be left out.
  Expr stage(const Expr& value, Space space) {
    const bool shared = space == Space::Shared;
    const Slot place = slot();
    const ir::Buffer buffer =
        add_buffer(kernel, "stage", space, type_.element(), place.size * (shared ? kThreads : 1));
    const Expr first = kernel.thread * (shared ? place.size : 0);
    ir::Address to = {buffer, first + place.offset, {}, {}};
    ir::Address from = to;
    restrict_lanes(to);
    if (to.predicate.defined() || to.count.defined() || dice_.one_in(2)) {
      const Expr filler = ir::make_bits(type_.with_lanes(place.size), 0x5555555555555555);
      kernel.body.emplace_back(ir::Store{{buffer, first, {}, {}}, filler, place.owned, ""});
      const Expr other = shared ? (kernel.thread + 1) % kThreads * place.size : first;
      from.index = other + dice_.pick({place.offset, unknown(place.size - type_.lanes() + 1)});
    }
    kernel.body.emplace_back(ir::Store{to, value, place.owned, ""});
    kernel.body.emplace_back(ir::Barrier{});
    restrict_lanes(from);
    return load(from);
  }

  Dice dice_;

 public:
  runtime::Capabilities target;
  ir::Kernel kernel = make_kernel(kThreads);
  std::vector<Bytes> globals;
  reference::Symbols symbols;

 private:
  DType type_;
};

TEST(Storage, LegalCopiesWriteTheSameBytesWithoutRaces) {
  for (int seed = 0; seed < scaled(800) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const RandomCopy copy(seed);
    const std::vector<Bytes> expected = run(copy.kernel, copy.globals, copy.symbols);
    const ir::Kernel legal = legalized(copy.kernel, copy.target);
    try {
      EXPECT_TRUE(run(legal, copy.globals, copy.symbols) == expected)
          << ir::print(copy.kernel) << ir::print(legal);
    } catch (const SimulationError& error) {
      FAIL() << error.what() << '\n' << ir::print(copy.kernel) << ir::print(legal);
    }
  }
}

/// Y[i] = X[i], `lanes` for each thread and `copies` times, up to a run-time extent.
ir::Kernel tailed_copy(DType type, int owned, int copies = 1, int multiple = 1) {
  ir::Kernel kernel = make_kernel(64);
  const Expr n = var("n", multiple);
  const auto global = [&](const char* name) {
    return add_buffer(kernel, name, Space::Global, type.element(), 0, index(n));
  };
  const ir::Buffer x = global("X");
  const ir::Buffer y = global("Y");
  ir::Block stores;
  for (int copy = 0; copy < copies; ++copy) {
    const Expr first = (kernel.thread + copy * kernel.threads) * type.lanes();
    const Expr value = ir::make_value(type, "value");
    kernel.body.emplace_back(ir::Load{value, {x, first, {}, index(n) - first}});
    stores.emplace_back(ir::Store{{y, first, {}, index(n) - first}, value, owned, "of a test"});
  }
  kernel.body.insert(kernel.body.end(), stores.begin(), stores.end());
  return kernel;
}

TEST(Storage, ASubWordStoreTakesTheFirstCaseThatIsProved) {
  const auto note = [](DType type, int owned, int multiple, const runtime::Capabilities& target) {
    return legalized(tailed_copy(type, owned, 1, multiple), target).notes.back();
  };
  EXPECT_THAT(note("int8x4", 1, 4, {}), HasSubstr("whole words"));
  EXPECT_THAT(note("int8", 1, 1, runtime::cuda_capabilities(75, false)), HasSubstr("native"));
  EXPECT_THAT(note("int8x4", 1, 1, {}), HasSubstr("read, modify and write"));
  EXPECT_THAT(note("int8x3", 4, 1, {}), HasSubstr("read, modify and write"));
  EXPECT_THAT(note("int8", 1, 1, {}), HasSubstr("atomic AND, then OR, because of a test"));
}

TEST(Storage, FullVectorsMoveSixteenBytesDespiteATail) {
  for (const auto& target : {runtime::cuda_capabilities(75, false), runtime::Capabilities()}) {
    EXPECT_THAT(legalized(tailed_copy("uint8x16", 1), target).notes,
                ElementsAre(HasSubstr("loads of 16"), HasSubstr("stores of 16")));
  }
}

TEST(Storage, GuardedLoadsAreAllIssuedBeforeAnyIsAwaited) {
  const ir::Kernel kernel =
      legalized(tailed_copy("uint8x16", 16, 4), runtime::cuda_capabilities(75, false));
  std::vector<int> bytes;
  ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
    const auto* load = std::get_if<ir::Load>(&stmt);
    if (load != nullptr && load->from.buffer->space == Space::Global) {
      bytes.push_back(load->var->type.total_bits() / 8);
    }
  });
  EXPECT_THAT(bytes, ElementsAre(16, 16, 16, 16, 1, 1, 1, 1));
}

}  // namespace
}  // namespace lanewise::legalize
