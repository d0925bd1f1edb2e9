// Constant tables. The code's high bits choose one of the table's words, and its low bits a field.
#include "format/bits.h"
#include "legalize/value_ops.h"

namespace lanewise::legalize {
namespace {

/// The one of `words` that holds the entry `code`, where each holds `entries`.
Expr word_for(Words words, const Expr& code, int entries) {
  for (int bit = entries; words.size() > 1; bit *= 2) {
    Words halved;
    for (std::size_t at = 0; at < words.size(); at += 2) {
      const bool is_last = at + 1 == words.size();
      halved.push_back(is_last ? words[at] : where((code & bit) == 0, words[at], words[at + 1]));
    }
    words = std::move(halved);
  }
  return words[0];
}

}  // namespace

Value look_up(const Value& table, const Value& codes) {
  const int bits = table.type.bits();
  const int entries = kWordBits / bits;
  const auto count = std::ssize(table.lanes);
  const Words words = words_of(table);
  Value result = {table.type, {}};
  for (const Expr& scalar : scalars_of(codes)) {
    const Expr code = format::as_unsigned(scalar);
    Expr entry = word_for(words, code, entries);
    if (entries > 1) entry = entry >> ((code & (entries - 1)) * bits);
    if (!codes.range.within(0, count - 1)) entry = where(code < count, entry, 0);
    result.lanes.push_back(lane_of(table.type, entry, false));
  }
  return result;
}

}  // namespace lanewise::legalize
