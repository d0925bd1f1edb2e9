// Matching a call's arguments to a signature.
//
// The interpreter calls `bind` and `allocate_outputs`; for compiled code, Executable does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <variant>
#include <vector>

#include "lanewise/array.h"
#include "lanewise/device.h"
#include "runtime/plan.h"

namespace lanewise::runtime {

/// An array, or a scalar: an integer's value, any other type's bits.
using Argument = std::variant<Array, std::int64_t>;

/// Supplies the memory of an output that was left off. The runtime zeroes what must be zero.
using Allocator = std::function<Array(const Slot& slot, const Array::Shape& shape)>;

struct Call {
  /// The value of each of the signature's symbols.
  std::vector<std::int64_t> symbols;
  /// Those that were given; after `allocate_outputs`, all of them.
  std::vector<Argument> arguments;

  const Array& array(std::size_t position) const { return std::get<Array>(arguments[position]); }
  /// Where its first array is, which is where the outputs that were left off go.
  Device first_device(Device otherwise) const;
};

/// Whether a call changes that argument.
bool is_written(const Slot& slot);

/// Finds the symbols, and checks the arguments' number, types, shapes and overlaps, and that those
/// not on the host are on one device. Throws ArgumentError; touches no memory.
Call bind(const Signature& signature, std::vector<Argument> arguments);

/// Appends the outputs that were left off: from `allocator` if there is one, else on `device`.
void allocate_outputs(const Signature& signature, Call& call, Device device, Stream stream = {},
                      const Allocator& allocator = {});

/// Zeroes the bits of a new array that belong to no element, and perhaps some that do.
void zero_padding(const Array& array, Stream stream);

/// Throws ArgumentError if an extent is negative or not below 2^31.
Array::Shape shape_of(const Slot& slot, std::span<const std::int64_t> symbols);

/// The position of the first variant whose requirements hold. If there is none, throws an
/// ArgumentError with the text of the requirement that the last variant fails.
std::size_t choose_variant(const Plan& plan, std::span<const std::int64_t> symbols);

}  // namespace lanewise::runtime
