// Ownership of drivers' handles, which are all pointers.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "runtime/backend.h"

namespace lanewise::runtime {

/// Shared, so that queued commands can hold on to what they use.
template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <typename Handle, typename Destroy>
Owned<Handle> own(Handle handle, Destroy destroy) {
  return Owned<Handle>(handle, [destroy = std::move(destroy)](Handle last) {
    if (last != nullptr && !drivers_are_gone()) destroy(last);
  });
}

}  // namespace lanewise::runtime
