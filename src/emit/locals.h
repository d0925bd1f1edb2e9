// Splits each local array that only constants index into one variable for each element.
//
// Needs and keeps the legal form. Drivers keep plain variables in registers, while some leave a
// large array in memory whatever its indices are.
//
//   local acc[2]                  local acc_0, acc_1
//   acc[1] = acc[0] + x     ->    acc_1 = acc_0 + x
#pragma once

#include <vector>

#include "ir/program.h"

namespace lanewise::emit {

std::vector<ir::Kernel> split_local_arrays(std::vector<ir::Kernel> kernels);

}  // namespace lanewise::emit
