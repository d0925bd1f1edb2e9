// Addresses that differ by constants are sorted, and each run of neighbours is one load:
//
//   X[i + 1], X[i], X[i + 1], X[j]      become      a = X[i : i + 2]; b = X[j]
//                                                   a[1], a[0], a[1], b
#include "tile/runs.h"

#include <algorithm>
#include <map>
#include <utility>

namespace lanewise::tile {
namespace {

/// Addresses that differ by constants alone.
struct Family {
  Expr base;
  Expr predicate;
  /// By the constant.
  std::map<std::int64_t, Expr> values;
};

std::pair<Expr, std::int64_t> split_constant(const Expr& index, arith::Analyzer& analyzer) {
  if (const auto constant = ir::as_int(index)) return {ir::make_index(0), *constant};
  const bool is_sum = index->op == ir::Op::Add || index->op == ir::Op::Sub;
  const auto constant = is_sum ? ir::as_int(index->operands[1]) : std::nullopt;
  if (!constant) return {index, 0};
  return {analyzer.simplify(index->operands[0]), index->op == ir::Op::Add ? *constant : -*constant};
}

void load(Family& family, const ir::Buffer& buffer, DType type, ir::Block& out) {
  const int width = type.lanes();
  for (auto next = family.values.begin(); next != family.values.end();) {
    const std::int64_t start = next->first;
    int length = 1;
    while (family.values.contains(start + length * width)) ++length;
    const Expr run = ir::make_value(type.with_lanes(width * length), buffer->name + "_value");
    out.emplace_back(ir::Load{run, {buffer, family.base + start, family.predicate, {}}});
    for (int at = 0; at < length; ++at) {
      family.values[start + at * width] = slice(run, at * width, width);
    }
    while (next != family.values.end() && next->second.defined()) ++next;
  }
}

}  // namespace

Expr load_in_runs(const std::vector<Piece>& pieces, DType type, arith::Analyzer& analyzer,
                  ir::Block& out) {
  std::vector<Family> families;
  std::vector<std::pair<std::size_t, std::int64_t>> places;
  for (const Piece& piece : pieces) {
    const ir::Address& address = piece.address;
    const auto [base, offset] = split_constant(analyzer.simplify(address.index), analyzer);
    Expr predicate = address.predicate.defined() ? analyzer.simplify(address.predicate) : Expr();
    if (predicate.defined() && ir::is_int(predicate, 1)) predicate = Expr();
    auto family = std::ranges::find_if(families, [&, &base = base](const Family& known) {
      return ir::same(known.base, base) && ir::same(known.predicate, predicate);
    });
    if (family == families.end()) family = families.insert(family, {base, predicate, {}});
    family->values[offset];
    places.emplace_back(family - families.begin(), offset);
  }
  for (Family& family : families) load(family, pieces[0].address.buffer, type, out);
  std::vector<Expr> parts;
  parts.reserve(places.size());
  for (const auto& [family, offset] : places) parts.push_back(families[family].values[offset]);
  return join(parts);
}

}  // namespace lanewise::tile
