#include "tile/lower.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "arith/simplify_block.h"
#include "define/extent.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"
#include "schedule/complete.h"
#include "schedule/loops.h"
#include "tile/early_start.h"
#include "tile/loads.h"
#include "tile/merge.h"
#include "tile/tile.h"
#include "tile/variants.h"

namespace lanewise::tile {
namespace {

using schedule::Stage;

const ir::Extern& extern_of(const Stage& stage) {
  return std::get<ir::Extern>(stage.tensor->definition);
}

/// A kernel written thread by thread, on the buffers and parameters of a variant. `known` are the
/// tensors that may be its outputs.
ir::Kernel bind_extern(const Stage& stage, const std::vector<Tensor>& known, Bindings& bindings) {
  const ir::ThreadKernel& source = *extern_of(stage).source;
  std::vector<Tensor> outputs = extern_of(stage).siblings;
  for (const Tensor& tensor : known) {
    const auto* output = std::get_if<ir::Extern>(&tensor->definition);
    if (output != nullptr && output->source.get() == &source) outputs[output->output] = tensor;
  }
  std::unordered_map<ir::Buffer, ir::Buffer> buffers;
  for (std::size_t at = 0; at < source.inputs.size(); ++at) {
    buffers[source.inputs[at]] = bindings.buffer_of(stage.reads[at]);
  }
  for (std::size_t at = 0; at < outputs.size(); ++at) {
    buffers[source.outputs[at]] = bindings.buffer_of(outputs[at]);
  }

  ir::Kernel kernel = source.kernel;
  ir::ExprMap<Expr> values = bindings.symbols();
  for (Expr& block : kernel.block) {
    if (!block.defined()) continue;
    const Expr extent = ir::substitute(block->variable->extent, values);
    block = values[block] = ir::make_counter(block->variable->name, extent);
  }
  kernel.body = with_buffers(ir::substitute(kernel.body, values), buffers);
  return kernel;
}

bool is_empty(const Stage& stage) {
  arith::Analyzer analyzer;
  return std::ranges::any_of(stage.axes, [&](const Expr& axis) {
    return analyzer.proves(schedule::extent_of(axis) <= 0);
  });
}

/// A stage that is placed in a later kernel must still be there in time for its other readers.
void check_order(const schedule::State& state) {
  const schedule::TensorMap<int> positions = find_positions(state);
  for (const Stage& reader : state.stages()) {
    const Stage& root = state.root_of(reader);
    for (const Tensor& input : inputs_of(reader)) {
      const Stage* source = state.find(input);
      if (source == nullptr) continue;
      const Stage& source_root = state.root_of(*source);
      const bool is_late = positions.at(source_root.tensor) > positions.at(root.tensor);
      const bool is_missing = &source_root != &root && source->site && is_empty(source_root);
      if (is_late || is_missing || source == &root) {
        throw ScheduleError(
            fmt::format("{}: {} would read {} before it is computed. Place it at a "
                        "stage that uses it, and that comes before other readers.",
                        source->site ? source->step : reader.step, reader.name(), source->name()));
      }
    }
    if (reader.site && state.is_output(reader.tensor) && is_empty(root) && !is_empty(reader)) {
      throw ScheduleError(
          fmt::format("{}: it is an output, but that stage is empty.", reader.step));
    }
  }
}

void check_bindings(const ir::Kernel& kernel, const runtime::Capabilities& target) {
  const auto count = std::ranges::count(kernel.buffers, ir::Space::Global, &ir::BufferNode::space);
  if (count <= target.limits.buffers) return;
  throw TargetError(
      fmt::format("{} needs {} buffers in one launch; the target binds {}. Compute it in several "
                  "stages, each of fewer tensors.",
                  kernel.name, count, target.limits.buffers));
}

/// The kernels of a completed schedule. Their tile programs are appended to `text`, if given.
ir::Variant lower_variant(schedule::State& state, VariantPlan plan,
                          const std::vector<Tensor>& arguments, const runtime::Capabilities& target,
                          std::string* text) {
  check_order(state);
  const auto readers = find_readers(state);
  std::vector<Tensor> known = arguments;
  for (const Stage& stage : state.stages()) known.push_back(stage.tensor);
  std::vector<Launch> launches;
  std::unordered_set<const ir::ThreadKernel*> launched;
  for (const Stage& stage : state.stages()) {
    if (stage.site || is_empty(stage)) continue;
    ir::Kernel kernel;
    if (!stage.is_extern()) {
      const TileKernel tiles = build_tiles(state, stage, readers, plan.bindings, target);
      if (text != nullptr) *text += print(tiles);
      kernel = distribute(tiles, plan.bindings);
    } else if (launched.insert(extern_of(stage).source.get()).second) {
      kernel = bind_extern(stage, known, plan.bindings);
    } else {
      continue;
    }
    if (kernel.threads > target.limits.threads) {
      throw TargetError(fmt::format("{} has {} threads in a block; the target has {}. Use fewer.",
                                    kernel.name, kernel.threads, target.limits.threads));
    }
    kernel.body = arith::simplify(kernel.body);
    gather_loads(kernel);
    // The end of a kernel with roles is sharp, so the time to launch the next one would show.
    const bool follows_roles = !launches.empty() && launches.back().kernel.fills_processor;
    if (!kernel.starts_early &&
        (follows_roles || (stage.is_brief && target.has(runtime::Feature::Tma)))) {
      start_early(kernel, stage.reducer.has_value());
    }
    kernel.wide_indices = plan.wide_indices;
    plan.bindings.declare(kernel);
    check_bindings(kernel, target);
    launches.push_back({std::move(kernel), stage.is_brief});
  }
  return {plan.conditions, merge_launches(std::move(launches), target)};
}

/// One repacking serves all the variants, so each must read every plane that any of them arranges.
/// They start from `arrangements`, and start over if one for few rows adds to those.
Lowered lower_arranged(const Schedule& schedule, const std::vector<Tensor>& arguments,
                       const runtime::Capabilities& target, schedule::Chooser& chooser,
                       const std::vector<schedule::Arrangement>& arrangements) {
  chooser.suffix.clear();
  schedule::State state(schedule.state(), &chooser);
  state.arrangements = arrangements;
  complete(state, arguments, target);
  Lowered lowered;
  lowered.arrangements = state.arrangements;
  std::vector<ir::Variant>& variants = lowered.program.variants;
  for (const std::int64_t most : state.few_rows) {
    chooser.suffix = lowered.suffixes.emplace_back(fmt::format("@{}", most));
    schedule::State few(schedule.state(), &chooser);
    few.most_rows = most;
    few.arrangements = state.arrangements;
    complete(few, arguments, target);
    if (few.arrangements.size() > state.arrangements.size()) {
      return lower_arranged(schedule, arguments, target, chooser, few.arrangements);
    }
    VariantPlan plan = plan_variants(few, target).front();
    plan.conditions.push_back({define::host_index(state.open_rows) <= most,
                               fmt::format("{} is at most {}", state.open_rows.str(), most)});
    variants.push_back(lower_variant(few, std::move(plan), arguments, target, nullptr));
  }
  for (VariantPlan& plan : plan_variants(state, target)) {
    std::string* text = lowered.tiles.empty() ? &lowered.tiles : nullptr;
    variants.push_back(lower_variant(state, std::move(plan), arguments, target, text));
  }
  return lowered;
}

}  // namespace

Lowered lower(const Schedule& schedule, const std::vector<Tensor>& arguments,
              const runtime::Capabilities& target, schedule::Chooser& chooser) {
  return lower_arranged(schedule, arguments, target, chooser, {});
}

}  // namespace lanewise::tile
