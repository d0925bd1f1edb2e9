// Taking values out of JSON that may hold anything. What is not as expected throws BundleError.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lanewise/bundle.h"
#include "runtime/bundle/manifest.h"

namespace lanewise::runtime {

using Json = nlohmann::json;

/// A value, and the way to it for messages. It must not outlive the node that it came from.
class Node {
 public:
  explicit Node(const Json& value, const Node* parent = nullptr, std::string step = {})
      : value_(value), parent_(parent), step_(std::move(step)) {}

  const Json& json() const { return value_; }

  void require(bool holds, std::string_view expected) const {
    if (holds) return;
    std::string path;
    for (const Node* node = this; node != nullptr; node = node->parent_)
      path.insert(0, node->step_);
    throw BundleError(fmt::format("in its manifest, {:.200} must be {}", path, expected));
  }

  Node operator[](const std::string& key) const {
    static const Json absent;
    require(value_.is_object(), "an object");
    const auto found = value_.find(key);
    return Node(found != value_.end() ? *found : absent, this, parent_ ? '.' + key : key);
  }
  Node item(std::size_t position) const {
    return Node(value_[position], this, fmt::format("[{}]", position));
  }

  template <typename Read>
  auto each(Read read) const {
    require(value_.is_array(), "a list");
    std::vector<std::decay_t<std::invoke_result_t<Read, const Node&>>> results;
    results.reserve(value_.size());
    for (std::size_t i = 0; i < value_.size(); ++i) results.push_back(std::invoke(read, item(i)));
    return results;
  }
  /// For a list that may be left out.
  template <typename Read>
  auto each_if_any(Read read) const {
    return value_.is_null() ? decltype(each(read))() : each(read);
  }

  const std::string& text() const {
    require(value_.is_string(), "a string");
    return value_.get_ref<const std::string&>();
  }
  /// False if it is left out.
  bool flag() const {
    require(value_.is_boolean() || value_.is_null(), "true or false");
    return value_ == true;
  }
  std::int64_t integer(std::int64_t least, std::int64_t most = kLargestJsonInteger) const {
    // As a double, a number beyond 63 bits does not wrap into the range.
    const bool fits = value_.is_number_integer() &&
                      value_.get<double>() >= static_cast<double>(least) &&
                      value_.get<double>() <= static_cast<double>(most);
    if (!fits) require(false, fmt::format("an integer from {} to {}", least, most));
    return value_.get<std::int64_t>();
  }
  int small(int least, std::int64_t most = std::numeric_limits<int>::max()) const {
    return static_cast<int>(integer(least, most));
  }
  int power_of_two(int most) const {
    require(std::has_single_bit(static_cast<unsigned>(small(1, most))), "a power of two");
    return small(1, most);
  }
  /// The position of this string in `names`, as an enumeration.
  template <typename Enumeration>
  Enumeration one_of(std::span<const std::string_view> names) const {
    const auto found = std::ranges::find(names, text());
    if (found == names.end()) require(false, fmt::format("one of {}", fmt::join(names, ", ")));
    return static_cast<Enumeration>(found - names.begin());
  }
  template <typename List>
  int position_in(const List& list) const {
    return small(0, std::ssize(list) - 1);
  }

 private:
  const Json& value_;
  const Node* parent_;
  std::string step_;
};

}  // namespace lanewise::runtime
