// What a kernel does with each of its buffers, which decides how the buffer is declared.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "ir/program.h"

namespace lanewise::emit {

struct BufferUse {
  ir::Buffer buffer;
  /// The types of its accesses, in order of appearance; its own type if there is no access.
  std::vector<DType> types;
  bool written = false;
  bool atomic = false;
  /// A call may pass the same memory for this buffer and another, one of which is written.
  bool may_overlap = false;

  /// Its loads must stay on their side of each barrier.
  bool is_pinned = false;

  /// Whether a compiler may be told that nothing changes the buffer while the kernel runs.
  bool is_constant() const { return !written && !may_overlap && !is_pinned; }
};

/// One for each of the kernel's buffers. The global ones come first, in the order of their
/// bindings, and so have the first choice of names.
std::vector<BufferUse> buffer_uses(const ir::Kernel& kernel);

/// Whether the buffer is declared as a plain variable, and not as an array.
inline bool is_plain_variable(const ir::BufferNode& buffer) {
  return buffer.space == ir::Space::Local && buffer.size == 1;
}

struct SharedLayout {
  /// Where each shared buffer starts, in bytes: at a multiple of 16, of 128 if an instruction
  /// touches it, and of 1024 if it is swizzled.
  std::unordered_map<ir::Buffer, std::size_t> offsets;
  std::int64_t bytes = 0;
};

SharedLayout shared_layout(const ir::Kernel& kernel);

}  // namespace lanewise::emit
