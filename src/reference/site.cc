#include "reference/site.h"

#include <fmt/format.h>

namespace lanewise::reference {

int Site::number(int lane, int thread) const {
  const Value& value = lanes()[lane][thread];
  if (value.undefined != 0) {
    launch.report_undefined(value, thread, "an operand of " + instruction().name);
  }
  return static_cast<std::int32_t>(value.bits);
}

std::int64_t Site::offset(int place, int thread, int alignment) const {
  const Value& index = rows[place][thread];
  const ir::Place& where = issue.places[place];
  if (index.undefined != 0) {
    launch.report_undefined(index, thread, "an address in " + where.buffer->name);
  }
  const auto bytes = static_cast<std::int64_t>(index.bits * where.unit);
  if (bytes % alignment == 0) return bytes;
  launch.report("Misaligned access",
                fmt::format("{} gives {} byte {} of {}, which must be a multiple of {}.",
                            launch.name_thread(thread), instruction().name, bytes,
                            where.buffer->name, alignment));
}

std::int64_t Site::common_offset(int place, int first, int count) const {
  const std::int64_t bytes = offset(place, first);
  for (int thread = first + 1; thread < first + count; ++thread) {
    if (offset(place, thread) == bytes) continue;
    launch.report(
        "Divergent operand",
        fmt::format("{} and thread {} give {} different places in {}.", launch.name_thread(first),
                    thread, instruction().name, issue.places[place].buffer->name));
  }
  return bytes;
}

std::vector<int> Site::groups(int size, std::string_view construct) const {
  launch.require_groups(threads, size, construct);
  std::vector<int> firsts;
  for (const int thread : threads) {
    if (thread % launch.block_threads() % size == 0) firsts.push_back(thread);
  }
  return firsts;
}

}  // namespace lanewise::reference
