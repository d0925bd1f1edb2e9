#pragma once

#include <functional>
#include <string>

#include "lanewise/kernel.h"

namespace lanewise::ops {

/// The kernel that was built under `key`, unless too many others have been used since.
Kernel cached(const std::string& key, const std::function<Kernel()>& make);

}  // namespace lanewise::ops
