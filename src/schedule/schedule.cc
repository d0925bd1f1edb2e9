// The public face of schedules: turns users' handles and names into steps.
#include "lanewise/schedule.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/stack.h"
#include "lanewise/error.h"
#include "schedule/loops.h"
#include "schedule/reductions.h"
#include "schedule/stages.h"

namespace lanewise {
namespace {

using schedule::Mark;

constexpr std::int64_t kMostSlots = 16;

schedule::Stage& stage_of(schedule::State& state, const Tensor& tensor) {
  if (schedule::Stage* stage = state.find(tensor)) return *stage;
  throw ScheduleError(
      fmt::format("{} is not a stage of this schedule: it is an input, or no output depends on it.",
                  tensor.name()));
}

ir::Space space_named(const std::string& name) {
  if (name == "shared") return ir::Space::Shared;
  if (name == "local") return ir::Space::Local;
  throw ScheduleError(fmt::format("A cache is \"shared\" or \"local\", not \"{}\".", name));
}

/// Keeps the stages that are computed at a loop in place when it becomes `replacement`.
void move_guests(schedule::State& state, const Tensor& host, int loop, int replacement) {
  for (schedule::Stage& guest : state.stages()) {
    if (guest.site && guest.site->stage == host && guest.site->loop == loop) {
      guest.site->loop = replacement;
    }
  }
}

/// Checks the extent now, unless a later compute_at may still narrow it.
void mark_checked(const schedule::State& state, schedule::Stage& stage, int loop, Mark mark,
                  int dimension = 0) {
  if (stage.loops[loop].reduces() || stage.is_update() || state.is_output(stage.tensor)) {
    arith::Analyzer analyzer;
    check_extent(stage, loop, mark, dimension,
                 loop_extents(stage, axis_extents(stage), analyzer)[loop]);
  }
  schedule::mark(stage, loop, mark, dimension);
}

/// Whether inlining may yet show the term to be a product of bytes.
bool may_become_dot(const schedule::State& state, const schedule::Reducer& reducer) {
  const auto hides_bytes = [&](const Expr& read) {
    return state.find(read->tensor) != nullptr && read->type == reducer.term->type;
  };
  return dot_operands(reducer) ||
         std::ranges::any_of(schedule::reads_in(reducer.term), hides_bytes);
}

}  // namespace

int Stage::resolve(const Axis& axis, const std::string& step) const {
  const schedule::Stage& stage = stage_of(*state_, tensor_);
  const auto refuse = [&](const std::string& problem) {
    return ScheduleError(fmt::format("{}({}.{}) on {}: {}", step, axis.tensor_.name(), axis.name_,
                                     stage.name(), problem));
  };
  if (axis.tensor_ != tensor_) throw refuse("that axis belongs to another stage.");
  if (axis.lineage_ != stage.lineage) throw refuse("that axis belongs to another schedule.");
  if (stage.inlined) throw refuse("the stage is inlined, so it has no loops.");
  if (std::ranges::count(stage.order, axis.id_) == 0) {
    throw refuse("an earlier step replaced that axis. Use the axes that the step gave.");
  }
  return axis.id_;
}

Axis Stage::handle(int id) const {
  const schedule::Stage& stage = stage_of(*state_, tensor_);
  return {tensor_, id, stage.loops[id].name, stage.lineage};
}

std::vector<Axis> Stage::axes() const {
  std::vector<Axis> axes;
  const int rank = static_cast<int>(stage_of(*state_, tensor_).axes.size());
  axes.reserve(rank);
  for (int id = 0; id < rank; ++id) axes.push_back(handle(id));
  return axes;
}

std::vector<Axis> Stage::reduce_axes() const {
  std::vector<Axis> axes;
  for (const int id : stage_of(*state_, tensor_).reduce_loops) axes.push_back(handle(id));
  return axes;
}

std::pair<Axis, Axis> Stage::split(const Axis& axis, std::int64_t factor) {
  return split(axis, factor, false);
}

std::pair<Axis, Axis> Stage::split_into(const Axis& axis, std::int64_t nparts) {
  return split(axis, nparts, true);
}

std::pair<Axis, Axis> Stage::split(const Axis& axis, std::int64_t factor, bool by_parts) {
  const int loop = resolve(axis, "split");
  const auto [outer, inner] = schedule::split(stage_of(*state_, tensor_), loop, factor, by_parts);
  move_guests(*state_, tensor_, loop, inner);
  return {handle(outer), handle(inner)};
}

Axis Stage::fuse(const Axis& outer, const Axis& inner) {
  const int first = resolve(outer, "fuse");
  const int second = resolve(inner, "fuse");
  const int whole = schedule::fuse(stage_of(*state_, tensor_), first, second);
  for (const int loop : {first, second}) move_guests(*state_, tensor_, loop, whole);
  return handle(whole);
}

void Stage::reorder(const std::vector<Axis>& axes) {
  std::vector<int> loops(axes.size());
  std::ranges::transform(axes, loops.begin(), [&](const Axis& a) { return resolve(a, "reorder"); });
  if (!loops.empty()) schedule::reorder(stage_of(*state_, tensor_), loops);
}

void Stage::unroll(const Axis& axis) {
  mark_checked(*state_, stage_of(*state_, tensor_), resolve(axis, "unroll"), Mark::Unroll);
}

void Stage::vectorize(const Axis& axis) {
  mark_checked(*state_, stage_of(*state_, tensor_), resolve(axis, "vectorize"), Mark::Vector);
}

void Stage::bind(const Axis& axis, const std::string& thread) {
  const int loop = resolve(axis, "bind");
  for (const Mark mark : {Mark::Block, Mark::Thread}) {
    for (int dimension = 0; dimension < (mark == Mark::Block ? 4 : 3); ++dimension) {
      if (thread != schedule::thread_name(mark, dimension)) continue;
      mark_checked(*state_, stage_of(*state_, tensor_), loop, mark, dimension);
      return;
    }
  }
  throw ScheduleError(fmt::format(
      "bind({}.{}, \"{}\"): use blockIdx or threadIdx with .x, .y or .z, as in \"threadIdx.x\", "
      "or \"cluster\".",
      tensor_.name(), axis.name(), thread));
}

void Stage::tensorize(const std::vector<Axis>& axes, const std::string& instruction) {
  const std::string step = fmt::format("tensorize({}, \"{}\")", tensor_.name(), instruction);
  schedule::Stage& stage = stage_of(*state_, tensor_);
  std::vector<int> loops(axes.size());
  std::ranges::transform(axes, loops.begin(),
                         [&](const Axis& a) { return resolve(a, "tensorize"); });
  if (instruction == "dp4a") {
    if (loops.size() != 1 || !stage.loops[loops[0]].reduces()) {
      throw ScheduleError(step + ": give one reduction axis, whose extent is a multiple of 4.");
    }
    if (!may_become_dot(*state_, *stage.reducer)) throw schedule::not_a_dot_product(stage);
    mark_checked(*state_, stage, loops[0], Mark::Dot4);
    return;
  }
  const auto* unit = std::ranges::find(target::kUnits, instruction, &target::UnitInfo::name);
  if (unit == target::kUnits.end()) {
    throw ScheduleError(step + R"(: the instruction must be "dp4a", "mma", "wgmma" or "coopmat".)");
  }
  if (loops.size() != 3 || stage.loops[loops[0]].reduces() || stage.loops[loops[1]].reduces() ||
      !stage.loops[loops[2]].reduces()) {
    throw ScheduleError(step + ": give three axes: the rows, the columns and the reduction.");
  }
  schedule::Stage marked = stage;
  for (int at = 0; at < 3; ++at) mark_checked(*state_, marked, loops[at], Mark::Matrix, at);
  marked.unit = unit->unit;
  stage = std::move(marked);
}

void Stage::pipeline(const Axis& axis, std::int64_t slots) {
  const int loop = resolve(axis, "pipeline");
  if (slots < 1 || slots > kMostSlots) {
    throw ScheduleError(fmt::format("pipeline({}.{}, {}): use 1 to {} slots.", tensor_.name(),
                                    axis.name(), slots, kMostSlots));
  }
  schedule::mark(stage_of(*state_, tensor_), loop, Mark::Pipeline, static_cast<int>(slots));
}

void Stage::compute_at(const Stage& stage, const Axis& axis) {
  if (stage.state_ != state_) {
    throw ScheduleError(fmt::format("compute_at({}, {}): the stages are of different schedules.",
                                    tensor_.name(), stage.tensor_.name()));
  }
  schedule::compute_at(*state_, stage_of(*state_, tensor_), stage_of(*state_, stage.tensor_),
                       stage.resolve(axis, "compute_at"));
}

void Stage::compute_inline() { schedule::compute_inline(*state_, stage_of(*state_, tensor_)); }

Schedule::Schedule(const Tensor& output) : Schedule(std::vector<Tensor>{output}) {}

Schedule::Schedule(const std::vector<Tensor>& outputs)
    : state_(std::make_shared<schedule::State>()) {
  if (outputs.empty()) throw ScheduleError("A schedule needs at least one output.");
  for (const Tensor& output : outputs) {
    const std::string& name = output.name();
    if (std::holds_alternative<ir::Placeholder>(output->definition) ||
        ir::decoding_of(output) != nullptr) {
      throw ScheduleError(fmt::format("{} is an input. Give a tensor that is computed.", name));
    }
    if (!state_->is_output(output)) state_->outputs.push_back(output);
  }
  ir::on_large_stack([&] {
    for (const Tensor& tensor : ir::in_dependency_order(outputs)) {
      if (std::holds_alternative<ir::Placeholder>(tensor->definition)) continue;
      schedule::refuse_stray_reads(tensor);
      schedule::add_stage(*state_, tensor);
    }
  });
}

Stage Schedule::operator[](const Tensor& tensor) const {
  return {state_, stage_of(*state_, tensor).tensor};
}

const std::vector<Tensor>& Schedule::outputs() const { return state_->outputs; }

Tensor Schedule::cache_read(const Tensor& tensor, const std::string& space,
                            const std::vector<Tensor>& readers) {
  tensor.name();  // Refuses an empty one.
  std::vector<schedule::Stage*> stages(readers.size());
  std::ranges::transform(readers, stages.begin(),
                         [&](const Tensor& reader) { return &stage_of(*state_, reader); });
  return schedule::cache_read(*state_, tensor, space_named(space), stages).tensor;
}

Tensor Schedule::cache_write(const Tensor& tensor, const std::string& space) {
  return schedule::cache_write(*state_, stage_of(*state_, tensor), space_named(space)).tensor;
}

Tensor Schedule::rfactor(const Tensor& tensor, const Axis& axis) {
  const int loop = (*this)[tensor].resolve(axis, "rfactor");
  Tensor partial;
  ir::on_large_stack(
      [&] { partial = schedule::rfactor(*state_, stage_of(*state_, tensor), loop).tensor; });
  return partial;
}

std::string Schedule::str() const { return print(*state_); }

}  // namespace lanewise
