// What a default schedule leaves to the tuner. It asks for each number by name,
//
//   const std::int64_t slots = choose(stage, "slots", 3, {1, 2, 3, 4});
//
// and gets its own value, unless the build was told to take one of the others.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace lanewise::schedule {

struct Stage;

/// The questions and answers of one build. A choice's full name is like "Y.slots", or "Y.slots@128"
/// in the variant for at most 128 rows.
struct Chooser {
  /// By full name, or by last name for all stages. A value that is not on offer is passed over.
  std::map<std::string, std::int64_t> answers;
  /// What follows the names of the variant that is being scheduled.
  std::string suffix;

  std::map<std::string, std::int64_t> chosen;
  std::map<std::string, std::set<std::int64_t>> offered;
  /// The keys of `answers` that were followed.
  std::set<std::string> followed;
};

/// Every mix of values must give a right kernel or make the build throw. `name` is kept in users'
/// records, so it must not change its meaning.
std::int64_t choose(const Stage& stage, std::string_view name, std::int64_t own,
                    const std::vector<std::int64_t>& others);

/// `least`, twice that, and so on up to `most`.
std::vector<std::int64_t> doublings(std::int64_t least, std::int64_t most);

}  // namespace lanewise::schedule
