// One lane of one thread, and which of its bits a device would leave to chance.
//
// Such bits are no fault in themselves: a wide load may fetch lanes that nobody wrote, and the arm
// of a `where` that is not taken may shift too far. They are followed bit by bit, and reported when
// they reach global memory, an address or a branch.
#pragma once

#include <cstdint>

#include "ir/evaluate.h"

namespace lanewise::reference {

using Bits = std::uint64_t;

/// Where undefined bits came from.
struct Cause {
  enum Kind : std::uint8_t {
    Unwritten,  ///< `thread` read bit `number` of buffer `subject`.
    Raced,      ///< The same, in the epoch `detail`, while another thread changed that bit.
    Contract,   ///< The op `subject` was used where languages differ.
    Stray,      ///< Axis `detail` of table `subject` was indexed with `number`.
  };

  std::int64_t number = 0;
  std::uint32_t detail = 0;
  std::uint32_t subject : 18 = 0;
  std::uint32_t thread : 11 = 0;
  Kind kind : 2 = Kind::Unwritten;
  /// Whether the undefined bits are still those of memory, in order, with bit `number` lowest.
  bool is_in_order : 1 = false;
};

struct Value {
  Bits bits = 0;  ///< Zero-extended.
  Bits undefined = 0;
  Cause cause;  ///< Meaningless unless some bit is undefined.
};

enum class Rules : std::uint8_t {
  Definition,  ///< Only `where` discards an undefined operand.
  Logical,     ///< Masks, shifts and carries keep defined bits apart from undefined ones.
  Legal,       ///< Besides, an op that is used outside its contract gives an undefined result.
};

/// Whether a legal kernel may use `op` on some operands only.
bool has_contract(const ir::LaneOp& op);

/// Operands past the op's arity must repeat an earlier one.
Value apply(const ir::LaneOp& op, Rules rules, const Value& a, const Value& b, const Value& c);

}  // namespace lanewise::reference
