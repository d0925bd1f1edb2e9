#include "schedule/state.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise::schedule {
namespace {

std::uint64_t new_lineage() {
  static std::atomic<std::uint64_t> next = 0;
  return ++next;
}

template <typename AnyStage, typename Visitor>
void visit_expressions(AnyStage& stage, const Visitor& visitor) {
  if (stage.reducer) visitor(stage.reducer->term);
  for (auto& index : stage.index) visitor(index);
  if (stage.body.defined()) visitor(stage.body);
}

}  // namespace

State::State(const State& other, Chooser* chooser) : outputs(other.outputs), chooser_(chooser) {
  for (const Stage& stage : other.stages_) add(stage);
}

Stage* State::find(const Tensor& tensor) {
  const auto found = positions_.find(tensor);
  return found == positions_.end() ? nullptr : &*found->second;
}

const Stage* State::find(const Tensor& tensor) const {
  const auto found = positions_.find(tensor);
  return found == positions_.end() ? nullptr : &*found->second;
}

Stage& State::add(Stage stage, const Stage* next) {
  const auto before = next == nullptr ? stages_.end() : positions_.at(next->tensor);
  stage.chooser = chooser_;
  const auto position = stages_.insert(before, std::move(stage));
  positions_.emplace(position->tensor, position);
  return *position;
}

void State::remove(const Stage& stage) {
  const auto entry = positions_.extract(stage.tensor);
  stages_.erase(entry.mapped());
}

const Stage& State::root_of(const Stage& stage) const {
  const Stage* root = &stage;
  while (root->site) root = find(root->site->stage);
  return *root;
}

bool State::is_output(const Tensor& tensor) const {
  return std::ranges::find(outputs, tensor) != outputs.end();
}

Expr make_axis(const Expr& like, ir::Role role) {
  return ir::make_var(ir::int32(), {like->variable->name, role, Expr(), like->variable->extent});
}

Stage make_stage(std::string name, std::vector<Expr> axes, Expr body,
                 std::optional<Reducer> reducer) {
  std::vector<Expr> shape(axes.size());
  std::ranges::transform(axes, shape.begin(), [](const Expr& e) { return e->variable->extent; });
  Stage stage;
  stage.tensor =
      ir::make_tensor({std::move(name), std::move(shape), body->type, ir::Placeholder{}});
  stage.axes = std::move(axes);
  stage.body = std::move(body);
  stage.reducer = std::move(reducer);
  reset_loops(stage);
  return stage;
}

Stage make_copy(const Tensor& source, std::string name) {
  std::vector<Expr> axes;
  std::vector<Expr> index;
  for (const Expr& extent : source->shape) {
    const std::string axis_name = fmt::format("i{}", axes.size());
    axes.push_back(ir::make_var(ir::int32(), {axis_name, ir::Role::Axis, Expr(), extent}));
    index.push_back(position_of(axes.back()));
  }
  return make_stage(std::move(name), axes, ir::make_read(source, std::move(index)));
}

void reset_loops(Stage& stage) {
  stage.loops.clear();
  stage.relations.clear();
  stage.order.clear();
  stage.unit.reset();
  stage.lineage = new_lineage();
  for (const Expr& axis : stage.axes) {
    stage.order.push_back(static_cast<int>(stage.loops.size()));
    stage.loops.push_back({axis->variable->name, AxisSet{1} << stage.loops.size()});
  }
  reset_reduce_loops(stage);
}

void reset_reduce_loops(Stage& stage) {
  const auto reduces = [&](int loop) { return stage.loops[loop].reduces(); };
  std::erase_if(stage.order, reduces);
  std::erase_if(stage.relations, [&](const auto& relation) {
    return std::visit([&](const auto& step) { return reduces(step.whole); }, relation);
  });
  stage.reduce_loops.clear();
  if (!stage.reducer) return;
  if (stage.reducer->axes.size() > kMaxReduceAxes) {
    throw ScheduleError(fmt::format("{} reduces over more than {} axes. Fuse some of them.",
                                    stage.name(), kMaxReduceAxes));
  }
  for (const Expr& axis : stage.reducer->axes) {
    const AxisSet bit = AxisSet{1} << (kFirstReduceBit + stage.reduce_loops.size());
    stage.reduce_loops.push_back(static_cast<int>(stage.loops.size()));
    stage.order.push_back(stage.reduce_loops.back());
    stage.loops.push_back({axis->variable->name, bit});
  }
}

void for_each_expression(const Stage& stage, const std::function<void(const Expr&)>& visitor) {
  visit_expressions(stage, visitor);
}

void for_each_expression(Stage& stage, const std::function<void(Expr&)>& visitor) {
  visit_expressions(stage, visitor);
}

std::vector<Expr> reads_in(const Expr& expr) {
  std::vector<Expr> reads;
  ir::visit(expr, [&](const Expr& node) {
    if (node->op == ir::Op::Read) reads.push_back(node);
  });
  return reads;
}

std::vector<Expr> reads_in(const Stage& stage) {
  std::vector<Expr> reads;
  ir::ExprSet seen;
  for_each_expression(stage, [&](const Expr& expr) {
    for (const Expr& read : reads_in(expr)) {
      if (seen.insert(read).second) reads.push_back(read);
    }
  });
  return reads;
}

std::vector<Tensor> inputs_of(const Stage& stage) {
  std::vector<Tensor> inputs;
  TensorMap<bool> seen;
  const auto add = [&](const Tensor& input) {
    if (seen.emplace(input, true).second) inputs.push_back(input);
  };
  std::ranges::for_each(stage.reads, add);
  for (const Expr& read : reads_in(stage)) add(read->tensor);
  return inputs;
}

void redirect(Stage& stage, const Tensor& from, const Tensor& to) {
  std::ranges::replace(stage.reads, from, to);
  for_each_expression(stage, [&](Expr& expr) {
    expr = ir::rewrite(expr, [&](const Expr& node) {
      const bool wanted = node->op == ir::Op::Read && node->tensor == from;
      return wanted ? ir::make_read(to, node->operands) : node;
    });
  });
}

TensorMap<std::vector<Stage*>> find_readers(State& state) {
  TensorMap<std::vector<Stage*>> readers;
  for (Stage& stage : state.stages()) {
    for (const Tensor& input : inputs_of(stage)) readers[input].push_back(&stage);
  }
  return readers;
}

TensorMap<int> find_positions(const State& state) {
  TensorMap<int> positions;
  for (const Stage& stage : state.stages()) positions.emplace(stage.tensor, positions.size());
  return positions;
}

std::vector<const Stage*> stages_in_kernel(const State& state, const Stage& root) {
  std::vector<const Stage*> stages = {&root};
  for (const Stage& stage : state.stages()) {
    if (stage.site && &state.root_of(stage) == &root) stages.push_back(&stage);
  }
  return stages;
}

std::int64_t count_bindings(const std::vector<const Stage*>& kernel) {
  TensorMap<bool> bound;
  for (const Stage* stage : kernel) {
    for (const Tensor& input : inputs_of(*stage)) bound[input] = true;
  }
  for (const Stage* stage : kernel) bound.erase(stage->tensor);
  return std::ssize(bound) + 1;
}

}  // namespace lanewise::schedule
