// Runs a logical kernel and its legal form in the simulator, for tests that compare the two.
#pragma once

#include <cstddef>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "arith/simplify_block.h"
#include "fuzz.h"
#include "ir/verify.h"
#include "legalize/legalize.h"
#include "legalize/verify_legal.h"
#include "reference/reference.h"

namespace lanewise::legalize {

using Bytes = std::vector<std::byte>;

class Dice {
 public:
  explicit Dice(int seed) : random_(seed) {}

  int below(int limit) { return static_cast<int>(random_() % limit); }
  bool one_in(int chances) { return below(chances) == 0; }
  template <typename T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[below(static_cast<int>(options.size()))];
  }
  Bytes bytes(std::size_t count) {
    Bytes result(count);
    for (std::byte& byte : result) byte = static_cast<std::byte>(one_in(8) ? 0 : random_());
    return result;
  }

 private:
  std::mt19937 random_;
};

/// CUDA, a target with nothing optional, or any mixture.
inline runtime::Capabilities random_target(Dice& dice) {
  using runtime::Feature;
  if (dice.one_in(3)) return runtime::cuda_capabilities(90, false);
  runtime::Capabilities target;
  if (dice.one_in(2)) return target;
  if (dice.one_in(3)) target.padding_bytes = 1;
  for (const Feature feature : {Feature::Storage8, Feature::Storage16, Feature::GlobalViews,
                                Feature::SharedViews, Feature::Int64, Feature::Subgroups}) {
    target.set(feature, !dice.one_in(3));
  }
  target.limits.subgroup_size = dice.pick({4, 8, 32, 64});
  return target;
}

inline ir::Kernel make_kernel(int threads) {
  ir::Kernel kernel;
  kernel.name = "test";
  kernel.threads = threads;
  kernel.thread = ir::make_counter("thread", ir::make_index(threads));
  kernel.grid.fill(ir::make_index(1));
  return kernel;
}

inline Expr add_grid_axis(ir::Kernel& kernel, int axis, const Expr& extent) {
  kernel.grid[axis] = extent;
  return kernel.block[axis] = ir::make_counter("block", extent);
}

inline ir::Buffer add_buffer(ir::Kernel& kernel, const std::string& name, ir::Space space,
                             DType type, std::int64_t size = 0, const Expr& length = {}) {
  return kernel.buffers.emplace_back(std::make_shared<const ir::BufferNode>(
      ir::BufferNode{name, space, type, size, {}, false, length}));
}

inline ir::Kernel legalized(ir::Kernel kernel, const runtime::Capabilities& target) {
  kernel.body = arith::simplify(kernel.body);
  for (const auto pass : {fit_grid, lower_collectives, legalize_storage, legalize_values}) {
    pass(kernel, target);
    ir::verify(kernel, "a pass");
  }
  verify_legal(kernel, target);
  return kernel;
}

/// The global buffers after a run.
inline std::vector<Bytes> run(const ir::Kernel& kernel, std::vector<Bytes> globals,
                              const reference::Symbols& symbols = {}) {
  reference::simulate(kernel, {globals.begin(), globals.end()}, symbols);
  return globals;
}

}  // namespace lanewise::legalize
