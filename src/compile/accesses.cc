#include "compile/accesses.h"

#include "ir/rewrite.h"

namespace lanewise::compile {

Accesses accesses_of(const ir::Block& block, const ir::Buffer& buffer) {
  Accesses accesses;
  const auto bytes = [](const Expr& value) { return value.dtype().total_bits() / 8; };
  ir::visit(block, [&](const ir::Stmt& stmt) {
    const ir::Address* address = ir::address_of(stmt);
    if (address == nullptr || address->buffer != buffer) return;
    if (const auto* load = std::get_if<ir::Load>(&stmt)) {
      accesses.loads.insert(bytes(load->var));
    } else if (const auto* store = std::get_if<ir::Store>(&stmt)) {
      accesses.stores.insert(bytes(store->value));
    } else {
      accesses.atomics.insert(bytes(std::get<ir::Atomic>(stmt).value));
    }
  });
  return accesses;
}

}  // namespace lanewise::compile
