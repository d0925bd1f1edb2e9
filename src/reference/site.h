// One Issue of a running kernel, with the values that its threads give it.
#pragma once

#include "ir/instruction.h"
#include "reference/launch.h"

namespace lanewise::reference {

struct Site {
  Launch& launch;
  const ir::Issue& issue;
  Threads threads;
  /// The index of each place, as an int64, and then the lanes of the operands.
  Rows rows;

  const ir::Instruction& instruction() const { return *issue.instruction; }
  Launch::Buffer& buffer(int place) const { return launch.buffer(issue.places[place].buffer); }
  Rows lanes() const { return rows.subspan(issue.places.size()); }

  /// A lane of the operands, which must be defined, as an int32.
  int number(int lane, int thread) const;
  /// In bytes. It must be a multiple of `alignment`.
  std::int64_t offset(int place, int thread, int alignment = 1) const;
  /// The same, for `count` threads from `first` on, which must agree.
  std::int64_t common_offset(int place, int first, int count) const;
  /// Where a matrix or fetch unit finds the byte that the program puts at `offset`.
  static std::int64_t swizzled(const Launch::Buffer& buffer, std::int64_t offset) {
    const int row = buffer.node->legal ? buffer.node->swizzle_bytes : 0;
    return row == 0 ? offset : offset ^ (offset >> 3 & (row - 16));
  }

  /// The first thread of each group of `size`. All groups must be whole.
  std::vector<int> groups(int size, std::string_view construct) const;
};

}  // namespace lanewise::reference
