// Memory is idle while brief kernels wait for each other. A prefetch is harmless even if the kernel
// before has yet to write there, so the first step's loads can be on their way by then:
//
//   for step in 8:                                       prefetch W[first]
//     w = W[first + step * 256]           becomes        await_launch
//                                                        for step in 8: ...
#include "tile/early_start.h"

#include <algorithm>
#include <iterator>

#include "arith/analyzer.h"
#include "ir/definition.h"
#include "ir/rewrite.h"
#include "target/transfers.h"

namespace lanewise::tile {
namespace {

constexpr std::size_t kMostHints = 24;

/// What the block alone loads first, where that is known at the start.
ir::Block hints_for(const ir::Kernel& kernel) {
  arith::Analyzer analyzer;
  ir::ExprMap<Expr> values;
  ir::ExprSet loaded;
  ir::ExprSet plain;
  ir::Block hints;
  ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
    if (hints.size() == kMostHints) return;
    if (const auto* loop = std::get_if<ir::For>(&stmt)) {
      values[loop->var] = ir::make_index(0);
    } else if (const auto* let = std::get_if<ir::Let>(&stmt)) {
      values[let->var] = ir::substitute(let->value, values);
    } else if (const Expr* var = ir::named_by(stmt)) {
      loaded.insert(*var);
    }
    const auto* load = std::get_if<ir::Load>(&stmt);
    if (load == nullptr || load->from.buffer->space != ir::Space::Global) return;
    const ir::Buffer& buffer = load->from.buffer;
    const Expr index = ir::substitute(load->from.index, values).astype(ir::index_type());
    if (!std::holds_alternative<ir::Placeholder>(buffer->tensor->definition) ||
        ir::uses_any(index, loaded, plain) || !ir::uses(index, kernel.block[0])) {
      return;
    }
    const int bits = buffer->type.bits();
    const Expr inside = maximum(minimum(index, buffer->length - 1), 0);
    const ir::Place place = {buffer, analyzer.simplify(floordiv(inside, std::max(8 / bits, 1))),
                             std::max(bits / 8, 1)};
    hints.emplace_back(ir::Issue{target::prefetch_line(place.unit), {place}});
  });
  return hints;
}

}  // namespace

void start_early(ir::Kernel& kernel, bool prefetches) {
  ir::Block start = {ir::Issue{target::allow_launch()}};
  if (prefetches && kernel.block[0].defined()) {
    std::ranges::move(hints_for(kernel), std::back_inserter(start));
  }
  start.emplace_back(ir::Issue{target::await_launch()});
  kernel.body.insert(kernel.body.begin(), start.begin(), start.end());
  kernel.starts_early = true;
}

}  // namespace lanewise::tile
