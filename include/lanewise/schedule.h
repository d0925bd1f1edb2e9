#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lanewise/tensor.h"

namespace lanewise {

namespace schedule {
struct State;
}

/// One loop of a stage: an axis of its definition, or the result of a split or a fuse.
class Axis {
 public:
  Axis(Tensor tensor, int id, std::string name, std::uint64_t lineage)
      : tensor_(std::move(tensor)), id_(id), name_(std::move(name)), lineage_(lineage) {}

  const std::string& name() const { return name_; }
  bool operator==(const Axis&) const = default;

 private:
  friend class Stage;
  friend class Schedule;

  Tensor tensor_;
  int id_;
  std::string name_;
  std::uint64_t lineage_;
};

/// The loops that compute one tensor. Each step is checked when it is called.
class Stage {
 public:
  Stage(std::shared_ptr<schedule::State> state, Tensor tensor)
      : state_(std::move(state)), tensor_(std::move(tensor)) {}

  const Tensor& tensor() const { return tensor_; }
  std::vector<Axis> axes() const;
  std::vector<Axis> reduce_axes() const;

  /// Returns (outer, inner), where inner has `factor` steps. It need not divide the extent.
  std::pair<Axis, Axis> split(const Axis& axis, std::int64_t factor);
  /// Returns (outer, inner), where outer has `nparts` steps.
  std::pair<Axis, Axis> split_into(const Axis& axis, std::int64_t nparts);
  Axis fuse(const Axis& outer, const Axis& inner);
  /// Puts the named axes in this order, in the places that they held.
  void reorder(const std::vector<Axis>& axes);
  void unroll(const Axis& axis);
  void vectorize(const Axis& axis);
  /// `thread` is "blockIdx.x" to "threadIdx.z", or "cluster". A reduction axis reduces across its
  /// threads, or across the blocks of the cluster.
  void bind(const Axis& axis, const std::string& thread);
  /// "dp4a" takes a reduction axis; "mma", "wgmma" and "coopmat" take rows, columns and one.
  void tensorize(const std::vector<Axis>& axes, const std::string& instruction);
  /// Fills the shared stages at that loop for later steps while this step uses its own.
  void pipeline(const Axis& axis, std::int64_t slots);
  /// Computes, inside that loop of `stage`, just the part that is read there.
  void compute_at(const Stage& stage, const Axis& axis);
  void compute_inline();

 private:
  friend class Schedule;

  /// The position of `axis` among this stage's axes; `step` names the caller in errors.
  int resolve(const Axis& axis, const std::string& step) const;
  Axis handle(int id) const;
  std::pair<Axis, Axis> split(const Axis& axis, std::int64_t factor, bool by_parts);

  std::shared_ptr<schedule::State> state_;
  Tensor tensor_;
};

/// How a definition is computed. It never changes the result, beyond the order of a float sum.
class Schedule {
 public:
  Schedule(const Tensor& output);
  Schedule(const std::vector<Tensor>& outputs);
  explicit Schedule(std::shared_ptr<schedule::State> state) : state_(std::move(state)) {}

  Stage operator[](const Tensor& tensor) const;
  const std::vector<Tensor>& outputs() const;

  /// A copy of `tensor` in "shared" or "local" memory, which `readers` then read in its place.
  Tensor cache_read(const Tensor& tensor, const std::string& space,
                    const std::vector<Tensor>& readers);
  /// Moves the computation of `tensor` to a new stage in that memory; `tensor` copies it out.
  Tensor cache_write(const Tensor& tensor, const std::string& space);
  /// A new stage of partial results, whose first axis is the reduction axis `axis`.
  Tensor rfactor(const Tensor& tensor, const Axis& axis);

  /// The stages and their loops, as text.
  std::string str() const;

  const schedule::State& state() const { return *state_; }

 private:
  std::shared_ptr<schedule::State> state_;
};

}  // namespace lanewise
