// Computes a definition stage by stage. Each stage has memory of its own, so an update leaves its
// base as other stages expect it; the arguments are written last.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/definition.h"
#include "lanewise/error.h"
#include "reference/host.h"
#include "reference/launch.h"
#include "reference/points.h"

namespace lanewise::reference {
namespace {

void copy_prefix(std::span<const std::byte> from, std::span<std::byte> to) {
  std::ranges::copy(from.first(std::min(from.size(), to.size())), to.begin());
}

class Evaluator {
 public:
  Evaluator(const std::vector<Memory>& memory, const Symbols& symbols, bool strict)
      : sources_{symbols, [this](const Tensor& tensor) -> const Table& { return table_of(tensor); },
                 strict} {
    for (const Memory& each : memory) arguments_[each.tensor.get()] = each.bytes;
  }

  void run(const std::vector<Tensor>& outputs) {
    order_ = ir::in_dependency_order(outputs);
    for (const Tensor& tensor : order_) {
      if (tables_.contains(tensor.get())) continue;
      std::visit([&](const auto& definition) { define(tensor, definition); }, tensor->definition);
    }
    for (const Tensor& tensor : order_) {
      const auto argument = arguments_.find(ir::storage_of(tensor).get());
      if (argument == arguments_.end()) continue;
      if (std::holds_alternative<ir::Placeholder>(tensor->definition)) continue;
      copy_prefix(table_of(tensor).storage.bytes(), argument->second);
    }
  }

 private:
  Table& table_of(const Tensor& tensor) { return tables_.at(tensor.get()); }

  Table shaped(const std::string& name, DType type, const std::vector<Expr>& shape) const {
    Table table = {name, type, {}, {}};
    for (const Expr& extent : shape) {
      table.shape.push_back(host_value(extent, sources_.symbols));
      if (table.shape.back() >= 0) continue;
      throw ArgumentError(fmt::format("{} would have an extent of {}. Pass larger arguments.", name,
                                      table.shape.back()));
    }
    return table;
  }

  Table zeroed(const std::string& name, DType type, const std::vector<Expr>& shape) const {
    Table table = shaped(name, type, shape);
    table.storage = Storage(table.size() * type.total_bits());
    return table;
  }

  /// Starts as the argument is, if it is one: some bits may never be written.
  Table& allocate(const Tensor& tensor) {
    Table table = zeroed(tensor->name, tensor->type, tensor->shape);
    if (const auto argument = arguments_.find(tensor.get()); argument != arguments_.end()) {
      copy_prefix(argument->second, table.storage.bytes());
    }
    return tables_.emplace(tensor.get(), std::move(table)).first->second;
  }

  void define(const Tensor& tensor, const ir::Placeholder&) {
    Table table = shaped(tensor->name, tensor->type, tensor->shape);
    const auto argument = arguments_.find(tensor.get());
    if (argument == arguments_.end() ||
        std::ssize(argument->second) * 8 < table.size() * table.type.total_bits()) {
      throw InternalError(fmt::format("The interpreter was not given all of {}.", tensor->name));
    }
    table.storage = Storage(argument->second);
    tables_.emplace(tensor.get(), std::move(table));
  }

  void define(const Tensor& tensor, const ir::Compute& compute) {
    tabulate(compute.axes, compute.body, sources_, allocate(tensor));
  }

  void define(const Tensor& tensor, const ir::Update& update) {
    std::vector<Expr> extents;
    extents.reserve(update.axes.size());
    for (const Expr& axis : update.axes) extents.push_back(axis->variable->extent);
    const auto at_each_point = [&](const Expr& expr) {
      Table table = zeroed(tensor->name, expr->type, extents);
      tabulate(update.axes, expr, sources_, table);
      return table;
    };
    std::vector<Table> indices;
    indices.reserve(update.index.size());
    for (const Expr& index : update.index) {
      indices.push_back(at_each_point(ir::make(ir::Op::Cast, ir::int64(), index)));
    }
    const Table values = at_each_point(update.value);
    Table& table = allocate(tensor);
    copy_prefix(table_of(update.base).storage.bytes(), table.storage.bytes());
    scatter(indices, values, table);
  }

  void scatter(const std::vector<Table>& indices, const Table& values, Table& table) const {
    const int lanes = table.type.lanes();
    const int width = table.type.bits();
    std::unordered_map<std::int64_t, std::int64_t> writers;
    for (std::int64_t point = 0, points = values.size(); point < points; ++point) {
      const std::int64_t position = position_of(indices, values, point, table);
      if (position < 0) continue;
      if (sources_.strict && !writers.emplace(position, point).second) {
        throw SimulationError(fmt::format(
            "Race in {}: the points {} and {} of the update both write {}. Make its indices "
            "distinct.",
            table.name, values.name_element(writers[position]).substr(values.name.size()),
            values.name_element(point).substr(values.name.size()), table.name_element(position)));
      }
      for (int lane = 0; lane < lanes; ++lane) {
        Value value;
        values.storage.read((point * lanes + lane) * width, width, value);
        table.storage.write((position * lanes + lane) * width, width, value);
      }
    }
  }

  /// Where an update's point writes, or -1 if the write is dropped.
  std::int64_t position_of(const std::vector<Table>& indices, const Table& values,
                           std::int64_t point, const Table& table) const {
    std::int64_t position = 0;
    for (std::size_t axis = 0; axis < indices.size(); ++axis) {
      Value index;
      indices[axis].storage.read(point * 64, 64, index);
      const auto at = static_cast<std::int64_t>(index.bits);
      if (at < 0 || at >= table.shape[axis]) {
        if (!sources_.strict) return -1;
        throw SimulationError(fmt::format(
            "Access out of bounds in {}: it writes a tensor of shape ({}) at index {} on axis {}. "
            "Correct the index.",
            values.name_element(point), fmt::join(table.shape, ", "), at, axis));
      }
      position = position * table.shape[axis] + at;
    }
    return position;
  }

  void define(const Tensor&, const ir::Extern& output) {
    const ir::ThreadKernel& source = *output.source;
    std::unordered_map<const ir::BufferNode*, std::span<std::byte>> bytes;
    for (std::size_t i = 0; i < source.reads.size(); ++i) {
      bytes[source.inputs[i].get()] = table_of(source.reads[i]).storage.bytes();
    }
    for (const Tensor& tensor : order_) {
      const auto* sibling = std::get_if<ir::Extern>(&tensor->definition);
      if (sibling == nullptr || sibling->source != output.source) continue;
      bytes[source.outputs[sibling->output].get()] = allocate(tensor).storage.bytes();
    }
    for (std::size_t i = 0; i < source.outputs.size(); ++i) {
      if (bytes.contains(source.outputs[i].get())) continue;
      bytes[source.outputs[i].get()] = allocate(output.siblings[i]).storage.bytes();
    }
    std::vector<std::span<std::byte>> globals;
    for (const ir::Buffer& buffer : source.kernel.buffers) {
      if (buffer->space == ir::Space::Global) globals.push_back(bytes.at(buffer.get()));
    }
    execute(source.kernel, globals, sources_.symbols, sources_.strict);
  }

  Sources sources_;
  std::vector<Tensor> order_;
  std::unordered_map<const ir::TensorNode*, std::span<std::byte>> arguments_;
  std::unordered_map<const ir::TensorNode*, Table> tables_;
};

}  // namespace

void evaluate(const std::vector<Tensor>& outputs, const std::vector<Memory>& memory,
              const Symbols& symbols, bool strict) {
  Evaluator(memory, symbols, strict).run(outputs);
}

}  // namespace lanewise::reference
