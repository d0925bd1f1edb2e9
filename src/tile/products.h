// The code of a tensorized stage: its instructions, and their totals.
#pragma once

#include <vector>

#include "tile/results.h"

namespace lanewise::tile {

class Products {
 public:
  /// `thread` numbers the block's threads.
  Products(Context& context, const Expr& thread);

  void clear(ir::Block& out) const;
  /// Takes in one step of the reduction, over the three tensorized loops.
  void multiply(const std::vector<Guard>& guards, arith::Analyzer& facts, ir::Block& out);
  /// Ends the reduction, and gives the totals that the thread holds.
  Held finish(ir::Block& out);

 private:
  /// The lanes of one operand for each instruction: by its part of the side, then by its depth.
  using Registers = std::vector<std::vector<Expr>>;

  int parts(int direction) const;
  Point point_at(const std::array<Expr, 3>& position, const Loop* lanes,
                 const std::vector<Guard>& guards, ir::Block& out);
  Registers load_operand(int side, std::vector<Guard> guards, ir::Block& out);
  Registers load_in_runs(int side, const std::vector<Guard>& guards, ir::Block& out);
  Registers load_in_order(int side, const std::vector<Guard>& guards, ir::Block& out);
  Expr operand_at(int side, const std::array<Expr, 2>& position, const Loop& lanes,
                  const std::vector<Guard>& guards, ir::Block& out);
  std::vector<Expr> load_scales(const std::vector<Guard>& guards, ir::Block& out);
  void issue(const ir::Buffer& total, int first, const std::array<int, 3>& part, bool adds,
             ir::Block& out);
  void promote(const std::vector<Expr>& scales, ir::Block& out);
  void group(const ir::Buffer& total, ir::Block instructions, ir::Block& out) const;
  ir::Buffer spill(ir::Block& out);

  Context& context_;
  /// Of the step that is being written.
  arith::Analyzer* facts_ = nullptr;
  const Tile& tile_;
  const Matrix& matrix_;
  /// The thread's place in its instruction, and its instruction's among the block's.
  Expr member_;
  Expr group_;
  /// The totals that a thread holds for one instruction.
  int each_;
  ir::Buffer total_;
  /// Of all the thread's totals.
  ir::Fragment held_;
  std::array<Registers, 2> registers_;
};

}  // namespace lanewise::tile
