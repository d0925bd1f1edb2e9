#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "runtime/plans.h"
#include "runtime/pool.h"

namespace lanewise::runtime {
namespace {

TEST(Array, PacksNarrowTypesWithNoGapBetweenRows) {
  EXPECT_EQ(Array::zeros("int4", {3, 3}, Device::host()).nbytes(), 5);
  EXPECT_EQ(Array::zeros("uint2", {5}, Device::host()).nbytes(), 2);
  EXPECT_EQ(Array::zeros("bool", {5}, Device::host()).nbytes(), 5);
  EXPECT_EQ(Array::zeros("float64", {}, Device::host()).nbytes(), 8);
}

TEST(Array, AViewSharesItsBytesAndACopyDoesNot) {
  const Array array = array_of({1});
  const Array copy = array.to(Device::host());
  const std::vector<std::byte> bytes = {std::byte{2}, std::byte{1}, std::byte{0}, std::byte{0}};
  array.view("uint4", {2, 4}).write(bytes);
  EXPECT_EQ(values_of(array), Values({258}));
  EXPECT_EQ(values_of(copy), Values({1}));
}

TEST(Array, HoldsTheOwnerOfWrappedMemory) {
  auto owner = std::make_shared<std::int32_t>(42);
  const Array array = Array::wrap(owner.get(), "int32", {1}, Device::host(), owner);
  const std::weak_ptr<std::int32_t> watch = std::exchange(owner, nullptr);
  EXPECT_FALSE(watch.expired());
  EXPECT_EQ(values_of(array), Values({42}));
}

TEST(Array, RefusesWhatDoesNotAddUp) {
  const Device host = Device::host();
  EXPECT_THAT([&] { array_of({1}).view("int8", {5}); }, Refuses("5 bytes, and this array has 4"));
  EXPECT_THAT([&] { Array::from(Values{1}, "int32", {2}, host); }, Refuses("8 bytes, not 4"));
  EXPECT_THAT([&] { Array::empty("int8", {2, -1}, host); }, Refuses("negative extent"));
  EXPECT_THAT([&] { Array::empty("int8", {1L << 40, 1L << 40}, host); }, Refuses("too many"));
  EXPECT_THAT([&] { Array::empty("int8x4", {1}, host); }, Refuses("no built-in element type"));
  EXPECT_THAT([&] { Array::wrap(nullptr, "int8", {1}, host); }, Refuses("null pointer"));
}

TEST(Device, RefusesNamesThatMeanNothing) {
  EXPECT_TRUE(Device("reference").is_host());
  for (const char* name : {"", "metal", "cuda:", "cuda:-1", "cuda:0x", "vulkan:baseline"}) {
    EXPECT_THAT([&] { Device{name}; }, Refuses("There is no device")) << name;
  }
}

TEST(Pool, CapacitiesAreAlignedAndWasteLittle) {
  for (std::size_t bytes = 0; bytes < std::size_t{1} << 40; bytes = bytes * 3 / 2 + 1) {
    const std::size_t capacity = Pool::capacity_for(bytes);
    EXPECT_EQ(capacity % 256, 0);
    EXPECT_GE(capacity, std::max<std::size_t>(bytes, 1));
    EXPECT_LE(capacity - bytes, std::clamp<std::size_t>(bytes / 8, 256, 2 << 20));
  }
}

TEST(Pool, HandsOutTheLongestIdleBlockOfACapacity) {
  Pool pool;
  for (const std::uintptr_t address : {1, 2, 3, 4}) {
    auto block = std::make_unique<Block>();
    block->capacity = address == 2 ? 512 : 256;
    block->address = address;
    pool.give(std::move(block));
  }
  EXPECT_EQ(pool.count(256, 2), 2);
  EXPECT_EQ(pool.count(256, 9), 3);
  for (const std::uintptr_t address : {1, 3, 4}) EXPECT_EQ(pool.take(256)->address, address);
  EXPECT_EQ(pool.count(256, 9), 0);
}

}  // namespace
}  // namespace lanewise::runtime
