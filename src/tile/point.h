// A stage's expressions at one point of its loops, or at one vector of points.
#pragma once

#include <string>
#include <vector>

#include "tile/lanes.h"

namespace lanewise::tile {

/// What a thread owns of memory that no other thread writes.
inline constexpr std::int64_t kOwnsAll = 1 << 30;

/// What the points of one kernel share.
struct Context {
  const TileKernel& kernel;
  Bindings& bindings;
  arith::Analyzer analyzer;
};

/// Turns expressions of a definition into loads, which it appends to a block, and values. A value
/// holds the lanes of each step in turn.
class Point {
 public:
  /// `guards` are those that no branch around the point has tested. `facts` knows what else holds
  /// of the stage's axes.
  Point(Context& context, const Tile& tile, const Loop* loop, std::vector<Guard> guards,
        arith::Analyzer& facts, ir::Block& out);

  const Lanes& lanes() const { return lanes_; }
  /// The bounds of the guards of that kind.
  std::vector<Bound> bounds(Guard::Kind kind) const;

  /// Replaces loop variables, before anything else is asked.
  void fix(const ir::ExprMap<Expr>& values);
  /// `value` with zeros at the steps outside the guards of that kind.
  Expr zeroed(const Expr& value, Guard::Kind kind) const;
  /// Gives a variable of the definition a value.
  void bind(const Expr& var, const Expr& value);
  /// Makes `simulate` raise on a stray read in `expr`. It comes before the value is asked for.
  void check(const Expr& expr);
  Expr value(const Expr& expr);
  /// The value at one step; at `Lanes::kAny` unless it varies with what a step loads.
  Expr at(const Expr& node, int step);

  /// Accesses to the tile's own memory. `slot` is in terms of loops.
  Expr load(const ir::Buffer& buffer, DType type, const Expr& slot);
  void store(const ir::Buffer& buffer, const Expr& slot, const Expr& value);
  /// Stores the stage's result.
  void store_result(const Expr& value);

 private:
  struct Traits {
    bool varies = false;
    /// It varies with what a step loads, so no index arithmetic describes it.
    bool is_opaque = false;
  };

  Traits traits(const Expr& node);
  Expr compute_at(const Expr& node, int step);
  Expr compute_all(const Expr& node);
  Expr reduce(const Expr& node, int step);
  /// A value for each step, or one for all.
  Expr read(const Expr& node);
  Expr gather(const std::vector<Piece>& pieces, DType type);
  void scatter(const std::vector<Piece>& pieces, const Expr& value, std::int64_t owned);
  Element element_of(const Tensor& tensor, const std::vector<Expr>& index, int step);
  bool is_regular(const std::vector<Expr>& index);
  void require(const Expr& condition, const std::string& message);

  Context& context_;
  const Tile& tile_;
  Lanes lanes_;
  std::vector<Guard> guards_;
  arith::Analyzer& facts_;
  ir::Block& out_;
  /// Of variables, in terms of loops.
  ir::ExprMap<Expr> variables_;
  Expr slot_;
  ir::ExprMap<Traits> traits_;
  ir::ExprMap<Expr> vectors_;
  /// By step, after `Lanes::kAny`.
  std::vector<ir::ExprMap<Expr>> scalars_;
  ir::ExprSet checked_reductions_;
};

void append(ir::Block& out, ir::Block more);
/// Appends a load of `lanes` elements with no guard, and returns the value, which has that name.
Expr load_lanes(const ir::Buffer& buffer, const Operand& index, int lanes, std::string name,
                ir::Block& out);
/// Appends a store with no guard, to memory that no other thread writes.
void store_owned(const ir::Buffer& buffer, const Operand& index, const Expr& value, ir::Block& out);
/// Appends `body` for each value of the counter `var`.
void repeat(const Expr& var, bool unroll, ir::Block body, ir::Block& out);

/// `total` with the term's value taken in: a product is fused into a float sum.
Expr accumulate(ir::Op op, const Expr& total, const Expr& term,
                const std::function<Expr(const Expr&)>& value_of);

}  // namespace lanewise::tile
