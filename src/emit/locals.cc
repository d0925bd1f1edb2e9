#include "emit/locals.h"

#include <fmt/format.h>

#include <map>
#include <unordered_map>
#include <utility>

#include "ir/rewrite.h"

namespace lanewise::emit {
namespace {

/// For each array that is split, the variables of the elements in use.
using Elements = std::unordered_map<ir::Buffer, std::map<std::int64_t, ir::Buffer>>;

Elements arrays_to_split(const ir::Kernel& kernel) {
  Elements elements;
  for (const ir::Buffer& buffer : kernel.buffers) {
    if (buffer->space == ir::Space::Local && buffer->size > 1) elements[buffer];
  }
  ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
    const ir::Address* address = ir::address_of(stmt);
    if (address != nullptr && address->index->op != ir::Op::Const) elements.erase(address->buffer);
    if (const auto* issue = std::get_if<ir::Issue>(&stmt)) {
      for (const ir::Place& place : issue->places) elements.erase(place.buffer);
    }
  });
  return elements;
}

void redirect(ir::Address& address, Elements& elements) {
  const auto array = elements.find(address.buffer);
  if (array == elements.end()) return;
  const std::int64_t index = ir::as_int(address.index).value();
  ir::Buffer& variable = array->second[index];
  if (!variable) {
    ir::BufferNode node = *address.buffer;
    node.name = fmt::format("{}_{}", node.name, index);
    node.size = 1;
    variable = std::make_shared<const ir::BufferNode>(std::move(node));
  }
  address.buffer = variable;
  address.index = ir::make_int(address.index->type, 0);
}

void redirect(ir::Block& block, Elements& elements) {
  for (ir::Stmt& stmt : block) {
    if (auto* load = std::get_if<ir::Load>(&stmt)) redirect(load->from, elements);
    if (auto* store = std::get_if<ir::Store>(&stmt)) redirect(store->to, elements);
    ir::for_each_block(stmt, [&](ir::Block& inner) { redirect(inner, elements); });
  }
}

}  // namespace

std::vector<ir::Kernel> split_local_arrays(std::vector<ir::Kernel> kernels) {
  for (ir::Kernel& kernel : kernels) {
    Elements elements = arrays_to_split(kernel);
    redirect(kernel.body, elements);
    for (const ir::Buffer& buffer : std::exchange(kernel.buffers, {})) {
      if (!elements.contains(buffer)) {
        kernel.buffers.push_back(buffer);
        continue;
      }
      for (const auto& [index, variable] : elements[buffer]) kernel.buffers.push_back(variable);
    }
  }
  return kernels;
}

}  // namespace lanewise::emit
