#include "schedule/tables.h"

#include <cmath>

#include "ir/evaluate.h"
#include "ir/number.h"
#include "ir/rewrite.h"
#include "schedule/stages.h"

namespace lanewise::schedule {
namespace {

using ir::Op;

constexpr int kTableBits = 4;
constexpr int kTableSize = 1 << kTableBits;

}  // namespace

std::optional<Table> find_table(const Expr& weight) {
  const Expr axis = ir::make_var(
      ir::int32(), {"code", ir::Role::Axis, Expr(), ir::make_int(ir::int32(), kTableSize)});
  arith::Analyzer analyzer;
  std::optional<Table> found;
  ir::visit(weight, [&](const Expr& code) {
    const DType type = code->type;
    if (found || code->op == Op::Const || type.is_vector() || type.is_bool()) return;
    const bool is_number = type.is_integer() && analyzer.range(code).within(0, kTableSize - 1);
    if (!is_number && type.bits() > kTableBits) return;
    const DType number = is_number ? type : ir::integer(type.bits(), false);
    const Expr wrapped = axis.astype(number);
    const Expr entry =
        ir::substitute(weight, {{code, is_number ? wrapped : wrapped.reinterpret(type)}});
    const auto is_open = [&](const Expr& node) {
      return node->op == Op::Read || (node->op == Op::Var && !ir::same(node, axis));
    };
    if (ir::contains(entry, is_open)) return;
    found = {(is_number ? code : code.reinterpret(number)).astype(ir::int32()), axis, entry};
  });
  return found;
}

int whole_factor(const Table& table) {
  for (int factor = 1; factor <= kTableSize; factor *= 2) {
    bool fits = true;
    for (int code = 0; fits && code < kTableSize; ++code) {
      const Expr at = ir::substitute(table.entry, {{table.axis, ir::make_int(ir::int32(), code)}});
      const Expr entry = ir::rewrite(at * factor, ir::fold);
      if (entry->op != Op::Const) return 0;
      const double value = ir::decode_float(entry->type.format(), entry->immediate);
      fits = value == std::floor(value) && value >= -128 && value <= 127;
    }
    if (fits) return factor;
  }
  return 0;
}

Expr share_table(State& state, Stage& host, int loop, const Table& table, int factor) {
  // Entries of a word each lie in different banks, whichever the threads ask for.
  const Expr entry = factor == 0 ? table.entry : (table.entry * factor).astype(ir::int32());
  const Stage& shared = add_shared(state, host, loop, host.name() + ".table", {table.axis}, entry,
                                   host.reducer->needed);
  Expr read = ir::make_read(shared.tensor, {table.index});
  if (factor == 0) return read;
  const Expr whole = read.astype(ir::integer(8, true)).astype(ir::float32());
  return factor == 1 ? whole : whole * (1.0 / factor);
}

}  // namespace lanewise::schedule
