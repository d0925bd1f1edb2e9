// Arrays as DLPack capsules, with no copy.
#pragma once

#include <nanobind/ndarray.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "binding.h"
#include "lanewise/array.h"

namespace lanewise::python {

/// The memory that `capsule` describes, or nothing unless it is dense and row-major. The capsule is
/// not consumed, so it must live as long as the array. `what` names it in errors.
///
/// The lanes of a type such as PyTorch's `float4_e2m1fn_x2` lengthen the last axis if the tensor
/// has `rank` axes already, and otherwise are one more axis.
std::optional<Array> from_capsule(nb::handle capsule, std::string_view what,
                                  std::optional<std::size_t> rank,
                                  std::shared_ptr<void> owner = {});
std::optional<Array> from_tensor(const nb::dlpack::dltensor& tensor, std::string_view what,
                                 std::optional<std::size_t> rank, std::shared_ptr<void> owner = {});

/// Both throw ArgumentError for an array that has no address.
nb::object to_capsule(const Array& array);
nb::tuple dlpack_device(const Array& array);

}  // namespace lanewise::python
