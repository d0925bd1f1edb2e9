// Calls from end to end, on the mock driver.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <optional>

#include "lanewise/recording.h"
#include "mock_cuda/mock_cuda.h"
#include "runtime/executable.h"
#include "runtime/plans.h"

namespace lanewise::runtime {
namespace {

using mock_cuda::counts;

Plan add_plan() {
  return {.signature = add_signature(),
          .workspaces = {},
          .variants = {{{}, {add_launch(0, 2)}}},
          .capabilities = cuda_capabilities(90, true),
          .code = "cubin"};
}

/// Y = X + k + k, through a workspace.
Plan add_twice_plan() {
  Plan plan = add_plan();
  plan.workspaces = {tensor("T", {symbol(0)}, Access::Write)};
  plan.variants[0].launches = {add_launch(0, 3), add_launch(3, 2)};
  return plan;
}

Array add(const Executable& kernel, const Array& x, int k, Stream stream = {}) {
  return std::get<Array>(kernel.run({x, k}, stream).back());
}

CUstream new_stream() {
  CUstream stream = nullptr;
  cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

class Cuda : public testing::Test {
 protected:
  void TearDown() override {
    device.synchronize();
    EXPECT_EQ(counts().faults, 0);
    CUcontext current = nullptr;
    cuCtxGetCurrent(&current);
    EXPECT_EQ(current, nullptr) << "the caller's context was not restored";
  }

  Array wrap(std::int32_t* data, std::int64_t count) const {
    return Array::wrap(data, "int32", {count}, device);
  }

  const Device device{"cuda"};
};

TEST_F(Cuda, DescribesTheDevice) {
  EXPECT_EQ(device.name(), "Mock GPU");
  EXPECT_EQ(Device::best(), device);
  EXPECT_EQ(capabilities_of(device).architecture, 90);
  EXPECT_EQ(capabilities_of(device).limits.shared_bytes, 227 << 10);
  EXPECT_THAT([] { Device("cuda:1"); }, Refuses<DeviceError>("last of its kind here is cuda:0"));
}

TEST_F(Cuda, OutputsAreWhereTheFirstArrayIs) {
  const Executable kernel(add_twice_plan());
  for (const Device place : {Device::host(), device}) {
    const Array y = add(kernel, array_of({1, 2, 3}, place), 5);
    EXPECT_EQ(y.device(), place);
    EXPECT_EQ(values_of(y), Values({11, 12, 13}));
  }
}

TEST_F(Cuda, AnEmptyGridIsNotLaunched) {
  EXPECT_EQ(add(Executable(add_plan()), array_of({}, device), 1).shape(), Array::Shape({0}));
}

TEST_F(Cuda, RepeatedCallsNeitherWaitNorAllocate) {
  const Executable kernel(add_twice_plan());
  Array x = array_of({0}, device);
  for (int i = 0; i < 2; ++i) x = add(kernel, x, 1);
  const mock_cuda::Counts before = counts();
  for (int i = 0; i < 98; ++i) x = add(kernel, x, 1);
  EXPECT_EQ(counts().allocations, before.allocations);
  EXPECT_EQ(counts().waits, before.waits);
  EXPECT_EQ(counts().events, before.events);
  EXPECT_EQ(values_of(x), Values({200}));
}

TEST_F(Cuda, WrappedMemoryIsUsedInPlaceOnTheCallersStream) {
  alignas(16) std::array<std::int32_t, 2> memory = {1, 2};
  CUstream stream = new_stream();
  const mock_cuda::Counts before = counts();
  Executable(add_plan()).run({wrap(memory.data(), 2), 3, wrap(memory.data(), 2)}, {stream});
  EXPECT_EQ(counts().last_launch, stream);
  EXPECT_EQ(counts().allocations, before.allocations);
  EXPECT_EQ(counts().events, before.events);
  cuStreamSynchronize(stream);
  EXPECT_THAT(memory, testing::ElementsAre(4, 5));
}

TEST_F(Cuda, MisalignedPointersGoThroughATemporary) {
  alignas(16) std::array<std::int32_t, 8> memory = {-1, 1, 2, -1, -1, -1, -1, -1};
  CUstream stream = new_stream();
  Executable(add_plan()).run({wrap(&memory[1], 2), 10, wrap(&memory[5], 2)}, {stream});
  cuStreamSynchronize(stream);
  EXPECT_THAT(memory, testing::ElementsAre(-1, 1, 2, -1, -1, 11, 12, -1));
}

TEST_F(Cuda, ArraysStayInOrderAcrossStreams) {
  const Executable kernel(add_twice_plan());
  Array x = array_of({0}, device);
  for (CUstream stream : {new_stream(), CUstream{}, new_stream(), new_stream(), CUstream{}}) {
    x = add(kernel, x, 1, {stream});
  }
  EXPECT_EQ(values_of(x), Values({10}));
}

TEST_F(Cuda, SharingMakesTheOtherStreamWait) {
  const Array y = add(Executable(add_plan()), array_of({1}, device), 2);
  CUstream stream = new_stream();
  y.share_with({stream});
  cuStreamSynchronize(stream);
  EXPECT_EQ(*static_cast<std::int32_t*>(y.data()), 3);
}

TEST_F(Cuda, AFirstCallIsCapturedAndTheGraphKeepsItsCodeAndMemory) {
  const Array x = array_of({1, 2}, device);
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  std::optional<Array> y;
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  {
    const Executable kernel(add_twice_plan());
    y = add(kernel, add(kernel, x, 1, {stream}), 10, {stream});
  }
  cuStreamEndCapture(stream, &graph);

  const std::vector<Array> bystanders = {Array::zeros("int32", {2}, device, {stream}),
                                         Array::zeros("int32", {2}, device, {stream})};
  x.write(std::as_bytes(std::span<const std::int32_t>(Values({100, 200}))));
  mock_cuda::replay(graph, stream);
  EXPECT_EQ(values_of(*y), Values({122, 222}));
  for (const Array& bystander : bystanders) EXPECT_EQ(values_of(bystander), Values({0, 0}));
  EXPECT_EQ(counts().modules, 1);
  cuGraphDestroy(graph);
  device.synchronize();
  EXPECT_EQ(counts().modules, 0);
}

TEST_F(Cuda, ARecordingOutlivesItsKernelAndIsOrderedAcrossStreams) {
  const Array x = array_of({1, 2}, device);
  const Executable kernel(add_plan());
  std::optional<Array> y;
  const Recording recording = record([&] { y = add(Executable(add_twice_plan()), x, 10); });
  device.synchronize();
  for (const int total : {100, 200}) {
    kernel.run({x, 100, x}, {new_stream()});
    recording.replay({new_stream()});
    EXPECT_EQ(values_of(add(kernel, *y, 0, {new_stream()})), Values({total + 21, total + 22}));
  }
}

TEST_F(Cuda, ARecordingReusesTheMemoryOfWhatItDrops) {
  const Executable kernel(add_plan());
  Array x = Array::zeros("int32", {12345}, device);
  const int allocations = counts().allocations;
  const Recording recording = record([&] {
    for (int i = 0; i < 9; ++i) x = add(kernel, x, 1);
  });
  EXPECT_EQ(counts().allocations - allocations, 2);
  recording.replay();
  EXPECT_EQ(values_of(x), Values(12345, 9));
}

TEST_F(Cuda, AReplayCanBeCaptured) {
  const Array x = array_of({1}, device);
  const Recording recording = record([&] { Executable(add_plan()).run({x, 5, x}); });
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  recording.replay({stream});
  cuStreamEndCapture(stream, &graph);
  mock_cuda::replay(graph, stream);
  EXPECT_EQ(values_of(x), Values({6}));
  cuGraphDestroy(graph);
}

TEST_F(Cuda, HostArraysCannotBeCaptured) {
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_THAT([&] { add(Executable(add_plan()), array_of({1}), 1, {stream}); },
              Refuses<DeviceError>("cannot be captured"));
  cuStreamEndCapture(stream, &graph);
  cuGraphDestroy(graph);
}

TEST_F(Cuda, LargeSharedMemoryIsOptedInto) {
  Plan plan = add_plan();
  plan.variants[0].launches[0].shared_bytes = 200 << 10;
  EXPECT_EQ(values_of(add(Executable(plan), array_of({1}), 1)), Values({2}));
  plan.variants[0].launches[0].shared_bytes = 300 << 10;
  EXPECT_THAT([&] { add(Executable(plan), array_of({1}), 1); },
              Refuses<TargetError>("307200 bytes of shared memory"));
}

TEST_F(Cuda, CodeForAnotherArchitectureIsRefused) {
  Plan plan = add_plan();
  plan.capabilities = cuda_capabilities(80, false);
  EXPECT_THAT([&] { add(Executable(plan), array_of({1}), 1); },
              Refuses<TargetError>("needs sm_80; cuda:0 (Mock GPU) is sm_90"));
}

TEST_F(Cuda, DamagedCodeIsADeviceError) {
  Plan plan = add_plan();
  plan.code = "text";
  EXPECT_THAT([&] { add(Executable(plan), array_of({1}), 1); },
              Refuses<DeviceError>("could not load a kernel"));
}

TEST_F(Cuda, AnArrayOfAnotherApiIsRefused) {
  Plan plan = add_plan();
  plan.capabilities.api = Api::Vulkan;
  EXPECT_THAT([&] { add(Executable(plan), array_of({1}, device), 1); },
              Refuses("X is on cuda:0, and this kernel was built for vulkan"));
}

TEST_F(Cuda, ATensorBeyondTheBindingLimitIsRefused) {
  Plan plan = add_plan();
  plan.capabilities.limits.buffer_bytes = 8;
  EXPECT_THAT([&] { add(Executable(plan), array_of({1, 2, 3}), 1); },
              Refuses("X takes 12 bytes, and the target binds at most 8"));
}

TEST_F(Cuda, AFailedAllocationLeavesArgumentsAndDeviceAsTheyWere) {
  Plan plan = add_twice_plan();
  plan.workspaces[0].shape = {constant(mock_cuda::kMemoryBytes)};
  plan.variants[0].launches.insert(plan.variants[0].launches.begin(), add_launch(0, 2));
  const Array y = array_of({7}, device);
  EXPECT_THAT([&] { Executable(plan).run({array_of({1}, device), 1, y}); },
              Refuses<DeviceError>("Cannot allocate"));
  EXPECT_EQ(values_of(add(Executable(add_plan()), y, 1)), Values({8}));
}

TEST_F(Cuda, IdleMemoryIsGivenBackBeforeAnAllocationFails) {
  for (const std::int64_t mebibytes : {40, 50, 60}) {
    EXPECT_EQ(Array::zeros("uint8", {mebibytes << 20}, device).nbytes(), mebibytes << 20);
  }
}

TEST_F(Cuda, APartlyWrittenOutputKeepsItsValuesOrStartsAsZeros) {
  Plan plan = add_plan();
  plan.signature.arguments[2].access = Access::PartialWrite;
  plan.variants[0].launches[0].words[0] = {constant(1)};
  const Executable kernel(plan);
  for (const Device place : {Device::host(), device}) {
    const Array y = array_of({7, 8}, place);
    kernel.run({array_of({1, 2}, place), 1, y});
    EXPECT_EQ(values_of(y), Values({2, 8}));
    EXPECT_EQ(values_of(add(kernel, y, 1)), Values({3, 0}));
  }
}

TEST_F(Cuda, APartlyWrittenWorkspaceStartsAsZeros) {
  Plan plan = add_twice_plan();
  plan.workspaces[0].access = Access::PartialWrite;
  plan.variants[0].launches[0].words[0] = {constant(1)};
  EXPECT_EQ(values_of(add(Executable(plan), array_of({5, 5}), 1)), Values({7, 1}));
}

TEST_F(Cuda, TheUnusedBitsOfALastByteAreZero) {
  EXPECT_EQ(Array::empty("int4", {9}, device).tobytes().back(), std::byte{0});
}

}  // namespace
}  // namespace lanewise::runtime
