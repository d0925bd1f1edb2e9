#include "emit/names.h"

namespace lanewise::emit {
namespace {

constexpr std::size_t kLongestStem = 48;

// Not <cctype>, whose answers depend on the locale.
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// The runs of letters and digits in `text`, joined by single underscores.
std::string stem_of(std::string_view text) {
  std::string stem;
  bool gap = false;
  for (const char c : text) {
    if (stem.size() >= kLongestStem) break;
    if (!is_letter(c) && !is_digit(c)) {
      gap = !stem.empty();
      continue;
    }
    if (gap) stem += '_';
    stem += c;
    gap = false;
  }
  if (stem.empty() || is_digit(stem.front())) stem.insert(0, 1, 'v');
  return stem;
}

}  // namespace

Names Names::inner() const {
  Names names(is_reserved_);
  names.outer_ = this;
  return names;
}

bool Names::try_claim(std::string& identifier) {
  if (is_reserved_(identifier)) identifier += '_';
  for (const Names* scope = outer_; scope != nullptr; scope = scope->outer_) {
    if (scope->taken_.contains(identifier)) return false;
  }
  return taken_.insert(identifier).second;
}

std::string Names::claim(std::string_view text) {
  const std::string stem = stem_of(text);
  std::string identifier = stem;
  while (!try_claim(identifier)) {
    identifier = stem + '_' + std::to_string(++next_number_[stem + '_']);
  }
  return identifier;
}

std::string Names::claim_numbered(const std::string& stem) {
  while (true) {
    std::string identifier = stem + std::to_string(next_number_[stem]++);
    if (try_claim(identifier)) return identifier;
  }
}

std::string Names::claim_entry(std::string_view kernel) {
  constexpr std::string_view kEnding = "_kernel";
  std::string stem = stem_of(kernel).substr(0, kLongestStem - kEnding.size());
  if (!stem.ends_with(kEnding)) stem += kEnding;
  return claim(stem);
}

}  // namespace lanewise::emit
