#include "tile/bindings.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "define/extent.h"
#include "ir/rewrite.h"

namespace lanewise::tile {

void Bindings::add_extent(const Expr& symbol, std::int64_t multiple, std::int64_t least) {
  const std::string& name = symbol->variable->name;
  const std::int64_t most = std::numeric_limits<std::int32_t>::max() / multiple;
  const Expr var = ir::make_var(
      ir::index_type(), {multiple == 1 ? name : fmt::format("{}_by_{}", name, multiple),
                         ir::Role::Axis, ir::make_index(least), ir::make_index(most - least + 1)});
  const Expr whole = symbol.astype(ir::index_type());
  parameters_.push_back({var, multiple == 1 ? whole : floordiv(whole, multiple)});
  symbols_.merge(schedule::bind_axes({symbol}, {multiple == 1 ? var : var * multiple}));
}

void Bindings::add_scalar(const Expr& symbol) {
  const Expr var = ir::make_value(symbol->type, symbol->variable->name);
  parameters_.push_back({var, symbol});
  symbols_.emplace(symbol, var);
  if (symbol->type.is_integer()) {
    // An index may have only 32 bits.
    symbols_.emplace(symbol.astype(ir::index_type()), define::make_count(var, "A scalar"));
  }
}

Expr Bindings::on_device(const Expr& host) const {
  return ir::substitute(define::host_index(host), symbols_);
}

std::vector<Expr> Bindings::shape_of(const Tensor& tensor) const {
  std::vector<Expr> shape = tensor->shape;
  for (Expr& extent : shape) extent = on_device(extent);
  return shape;
}

Expr Bindings::on_host(const Expr& expr) const {
  ir::ExprMap<Expr> values;
  for (const ir::Parameter& parameter : parameters_) values.emplace(parameter.var, parameter.value);
  return ir::substitute(expr, values);
}

ir::Buffer Bindings::buffer_of(const Tensor& tensor) {
  const Tensor storage = ir::storage_of(tensor);
  ir::Buffer& buffer = buffers_[storage];
  if (!buffer) {
    ir::BufferNode node = {storage->name, ir::Space::Global, storage->type.element(), 0, storage};
    node.length = ir::make_index(storage->type.lanes());
    for (const Expr& extent : shape_of(storage)) node.length = node.length * extent;
    buffer = std::make_shared<const ir::BufferNode>(std::move(node));
  }
  return buffer;
}

void Bindings::declare(ir::Kernel& kernel) const {
  kernel.buffers.clear();
  std::unordered_set<const ir::BufferNode*> listed;
  ir::ExprSet used;
  const std::function<void(const Expr&)> note = [&](const Expr& expr) {
    if (used.insert(expr).second) std::ranges::for_each(expr->operands, note);
  };
  const auto list = [&](const ir::Buffer& buffer) {
    if (listed.insert(buffer.get()).second) kernel.buffers.push_back(buffer);
  };
  ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
    if (const ir::Address* address = ir::address_of(stmt)) list(address->buffer);
    if (const auto* issue = std::get_if<ir::Issue>(&stmt)) {
      for (const ir::Place& place : issue->places) list(place.buffer);
    }
    ir::for_each_operand(stmt, note);
  });
  for (const ir::Parameter& parameter : parameters_) {
    if (used.contains(parameter.var)) kernel.parameters.push_back(parameter);
  }
}

ir::Block with_buffers(ir::Block body, const std::unordered_map<ir::Buffer, ir::Buffer>& buffers) {
  const auto rebind = [&](ir::Address& address) {
    const auto found = buffers.find(address.buffer);
    if (found != buffers.end()) address.buffer = found->second;
  };
  return ir::rewrite(std::move(body), [&](ir::Stmt stmt, ir::Block& out) {
    if (auto* load = std::get_if<ir::Load>(&stmt)) rebind(load->from);
    if (auto* store = std::get_if<ir::Store>(&stmt)) rebind(store->to);
    if (auto* atomic = std::get_if<ir::Atomic>(&stmt)) rebind(atomic->at);
    out.push_back(std::move(stmt));
  });
}

}  // namespace lanewise::tile
