// The matrix units: which products each has, where their operands lie, and how they are spelled.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "ir/instruction.h"
#include "runtime/capabilities.h"

namespace lanewise::target {

enum class Unit : std::uint8_t { Wgmma, CoopMat, Mma };

struct UnitInfo {
  Unit unit;
  /// Also the name of its feature.
  std::string_view name;
  runtime::Feature feature;
  /// Whether it takes operands from shared memory. An operand with a fragment can be in registers.
  bool reads_shared;
};

/// The fastest comes first.
inline constexpr std::array kUnits = {
    UnitInfo{Unit::Wgmma, "wgmma", runtime::Feature::Wgmma, true},
    UnitInfo{Unit::CoopMat, "coopmat", runtime::Feature::CoopMat, true},
    UnitInfo{Unit::Mma, "mma", runtime::Feature::Mma, false},
};

inline const UnitInfo& info_of(Unit unit) { return kUnits.at(static_cast<std::size_t>(unit)); }

/// A product that is wanted: the types of its operands and its total, and its extents.
struct Product {
  DType a;
  DType b;
  DType total;
  int rows;
  int columns;
  int depth;
};

/// The unit's largest instruction that divides the product, on types that hold its operands
/// exactly. Operands in shared memory are left for the caller to describe.
std::optional<ir::MatrixShape> find_shape(Unit unit, const Product& product,
                                          const runtime::Capabilities& target);
/// Whether the instruction keeps fewer bits of a long sum than its total has.
bool truncates(const ir::MatrixShape& shape);
/// What the unit's manual calls the instruction.
std::string mnemonic(Unit unit, const ir::MatrixShape& shape);

using Row = std::shared_ptr<const ir::Instruction>;

Row multiply(Unit unit, const ir::MatrixShape& shape);
/// These two stand around late multiplications, on a buffer of `registers` totals.
Row open_multiplies(DType total, int registers);
Row await_multiplies(DType total, int registers);
/// Stands between the computing of its operand, and a late multiplication by those registers.
Row present_operand();
/// For an opaque total.
Row clear_total(const ir::MatrixShape& shape);
Row spill_total(const ir::MatrixShape& shape);

}  // namespace lanewise::target
