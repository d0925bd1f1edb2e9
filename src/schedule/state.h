// A schedule as data: pure stages, each with its loops and its place.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "ir/definition.h"
#include "schedule/arrangement.h"
#include "schedule/indices.h"
#include "target/matrix.h"

namespace lanewise::schedule {

struct Chooser;

/// How the steps of a loop are carried out.
enum class Mark : std::uint8_t { Serial, Unroll, Vector, Dot4, Matrix, Pipeline, Block, Thread };

inline bool is_bound(Mark mark) { return mark == Mark::Block || mark == Mark::Thread; }
inline bool is_sequence(Mark mark) { return mark == Mark::Serial || mark == Mark::Pipeline; }
inline bool is_lanes(Mark mark) { return mark == Mark::Vector || mark == Mark::Dot4; }

/// After x, y and z: the block's threads in one sequence, whatever their shape.
inline constexpr int kAllThreads = 3;

/// A set of a stage's own axes: one bit for each spatial axis, then one for each reduction axis.
using AxisSet = std::uint64_t;
inline constexpr int kFirstReduceBit = ir::kMaxRank;
inline constexpr int kMaxReduceAxes = 64 - kFirstReduceBit;

struct Loop {
  std::string name;
  /// The axes that it is a part of.
  AxisSet axes = 0;
  Mark mark = Mark::Serial;
  /// Of the grid or the block, for a bound loop. For a matrix unit: 0, 1 and 2 are its rows,
  /// columns and depth. For a pipeline: its slots.
  int dimension = 0;

  bool reduces() const { return axes >> kFirstReduceBit != 0; }
};

struct Split {
  int whole;
  int outer;
  int inner;
  /// The extent of `outer` if `by_parts`, else that of `inner`.
  std::int64_t factor;
  bool by_parts;
};

struct Fuse {
  int outer;
  int inner;
  int whole;
};

/// The one reduction whose loops a stage's schedule controls.
struct Reducer {
  ir::Op op;  ///< Add, Min or Max.
  Expr term;
  std::vector<Expr> axes;
  /// Terms at which one of these fails are left out.
  std::vector<Bound> within;
  /// Stands for the result in the stage's body.
  Expr total;
  /// Whether the result is used for certain, so that a stray read in the term is a fault.
  bool needed = true;
  /// Whether the definition allows matrix units to truncate over runs of any length.
  bool fast = false;
};

/// The terms of a stage's reduction, or else its elements, do not matter where `step` has reached
/// `limit`; or passed it, if `is_inclusive`.
struct Cutoff {
  /// An index, of the stage's axes.
  Expr step;
  /// An int32, of the call's scalars and of inputs that nothing changes.
  Expr limit;
  bool is_inclusive;
  bool reduces;
};

/// Inside a loop of another stage.
struct Site {
  Tensor stage;
  /// With none, outside all its loops but in the same kernel.
  std::optional<int> loop;
};

/// Reads have simplified indices of the index type. A Reduce is left in an expression only where it
/// is to run as a plain loop.
struct Stage {
  Tensor tensor;
  std::vector<Expr> axes;
  /// Undefined for a kernel written thread by thread.
  Expr body;
  /// Where an update writes.
  std::vector<Expr> index;
  std::optional<Reducer> reducer;
  /// What a kernel written thread by thread reads.
  std::vector<Tensor> reads;
  /// Whether its elements are used for certain, so that a stray read is a fault.
  bool needed = true;

  /// Every loop that it ever had. The first are those of `axes`.
  std::vector<Loop> loops;
  /// The loops of the reducer's axes.
  std::vector<int> reduce_loops;
  std::vector<std::variant<Split, Fuse>> relations;
  /// The loops that are left, from the outside in.
  std::vector<int> order;
  /// What takes the loops that are marked Matrix.
  std::optional<target::Unit> unit;

  std::optional<Cutoff> cutoff;

  /// Set by the defaults, if its kernel is so brief that the time to launch it would show.
  bool is_brief = false;
  /// Set by the defaults, if filling a slot of its ring takes longer than using it.
  bool loads_sooner = false;

  /// Whether a step changed its loops or attached a stage to one.
  bool shaped = false;
  bool inlined = false;
  std::optional<Site> site;
  /// Set for a cache.
  std::optional<ir::Space> space;
  /// Unused elements after each row of a shared cache.
  std::int64_t padding = 0;
  /// The step that made or placed it, for messages.
  std::string step;
  /// Tells its loops from those of the same tensor in another schedule.
  std::uint64_t lineage = 0;
  /// Its state's.
  Chooser* chooser = nullptr;

  const std::string& name() const { return tensor->name; }
  bool is_extern() const { return !body.defined(); }
  bool is_update() const { return std::holds_alternative<ir::Update>(tensor->definition); }
  /// Whether no step has said anything about it.
  bool is_free() const { return !shaped && !inlined && !site && !space; }
};

struct TensorHash {
  std::size_t operator()(const Tensor& tensor) const {
    return std::hash<const ir::TensorNode*>()(tensor.get());
  }
};
template <typename T>
using TensorMap = std::unordered_map<Tensor, T, TensorHash>;

/// The stages, each after those that it reads. References to them stay valid.
struct State {
  State() = default;
  /// The copy's defaults put their choices to `chooser`.
  State(const State& other, Chooser* chooser = nullptr);
  State& operator=(const State&) = delete;

  std::vector<Tensor> outputs;
  /// Set by the defaults: a run-time extent, if they would do better knowing that it is small.
  Expr open_rows;
  /// The bounds on it, from the least, for each of which they want a variant.
  std::vector<std::int64_t> few_rows;
  /// If not 0, the defaults take that extent to be about this, and no larger.
  std::int64_t most_rows = 0;
  /// Set by the defaults: the planes whose order in memory they chose.
  std::vector<Arrangement> arrangements;

  std::list<Stage>& stages() { return stages_; }
  const std::list<Stage>& stages() const { return stages_; }
  /// Null for an input.
  Stage* find(const Tensor& tensor);
  const Stage* find(const Tensor& tensor) const;
  /// Before `next`, or else last.
  Stage& add(Stage stage, const Stage* next = nullptr);
  void remove(const Stage& stage);
  /// The stage whose kernel computes this one.
  const Stage& root_of(const Stage& stage) const;
  bool is_output(const Tensor& tensor) const;

 private:
  Chooser* chooser_ = nullptr;
  std::list<Stage> stages_;
  TensorMap<std::list<Stage>::iterator> positions_;
};

/// An axis with the name and the extent of `like`, which starts at zero.
Expr make_axis(const Expr& like, ir::Role role);
/// A stage with one loop for each of its axes. Its tensor is a placeholder that only the schedule
/// knows: the stage alone says what it holds.
Stage make_stage(std::string name, std::vector<Expr> axes, Expr body,
                 std::optional<Reducer> reducer = {});
/// A stage whose elements are those of `source`.
Stage make_copy(const Tensor& source, std::string name);
/// Gives the stage one loop for each of its axes, and no other.
void reset_loops(Stage& stage);
/// Replaces the reduction loops by one for each axis of the reducer.
void reset_reduce_loops(Stage& stage);

void for_each_expression(const Stage& stage, const std::function<void(const Expr&)>& visitor);
void for_each_expression(Stage& stage, const std::function<void(Expr&)>& visitor);
/// The distinct Read nodes, in the order of first use.
std::vector<Expr> reads_in(const Expr& expr);
std::vector<Expr> reads_in(const Stage& stage);
/// The distinct tensors that it reads, in the order of first use.
std::vector<Tensor> inputs_of(const Stage& stage);
/// Makes the stage read `to` wherever it read `from`.
void redirect(Stage& stage, const Tensor& from, const Tensor& to);
/// The stages that read each tensor, in order.
TensorMap<std::vector<Stage*>> find_readers(State& state);
/// The number of each stage in the order.
TensorMap<int> find_positions(const State& state);
/// `root`, then the stages that are computed inside it, in order.
std::vector<const Stage*> stages_in_kernel(const State& state, const Stage& root);
/// The buffers that a kernel of these stages binds: one output, and what it reads from others.
std::int64_t count_bindings(const std::vector<const Stage*>& kernel);

std::string print(const State& state);

}  // namespace lanewise::schedule
