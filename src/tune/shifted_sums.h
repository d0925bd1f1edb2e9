// How far the order of its float sums can move a definition's outputs.
//
// The error of a sum follows the sizes of its terms and not its own, which may be none. To see what
// later stages make of that error, the interpreter runs the definition with the error put in:
//
//   sum(X[k], k)   ->   sum(X[k] + e * abs(X[k]), k)   and   sum(X[k] - e * abs(X[k]), k)
#pragma once

#include <vector>

#include "lanewise/kernel.h"

namespace lanewise::tuner {

/// Two kernels for each float sum in the definition of `kernel`, which take the same arguments.
/// Each shifts one sum alone, as two shifts could cancel. Sums written thread by thread stay.
std::vector<Kernel> with_shifted_sums(const Kernel& kernel);

}  // namespace lanewise::tuner
