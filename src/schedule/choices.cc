#include "schedule/choices.h"

#include <fmt/format.h>

#include <algorithm>

#include "schedule/state.h"

namespace lanewise::schedule {

std::int64_t choose(const Stage& stage, std::string_view name, std::int64_t own,
                    const std::vector<std::int64_t>& others) {
  if (stage.chooser == nullptr) return own;
  Chooser& chooser = *stage.chooser;
  const std::string full = fmt::format("{}.{}{}", stage.name(), name, chooser.suffix);
  std::set<std::int64_t> values(others.begin(), others.end());
  values.insert(own);
  auto answer = chooser.answers.find(full);
  if (answer == chooser.answers.end()) answer = chooser.answers.find(std::string(name));
  const bool follows = answer != chooser.answers.end() && values.contains(answer->second);
  if (follows) chooser.followed.insert(answer->first);
  chooser.offered[full].merge(values);
  return chooser.chosen[full] = follows ? answer->second : own;
}

std::vector<std::int64_t> doublings(std::int64_t least, std::int64_t most) {
  std::vector<std::int64_t> values;
  for (std::int64_t value = std::max<std::int64_t>(least, 1); value <= most; value *= 2) {
    values.push_back(value);
  }
  return values;
}

}  // namespace lanewise::schedule
