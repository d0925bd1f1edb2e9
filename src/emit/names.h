// Identifiers for generated code, made from names that may be any text.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace lanewise::emit {

/// The identifiers of one scope. Each is ASCII, starts with a letter, has no double underscore, and
/// is neither reserved nor in use in this scope or one around it.
///
///   "W.packed" -> W_packed    "2nd" -> v2nd    "int" -> int_    "i", "i" -> i, i_1
class Names {
 public:
  using IsReserved = bool (*)(std::string_view);

  explicit Names(IsReserved is_reserved) : is_reserved_(is_reserved) {}
  /// A scope inside this one, which must outlive it.
  Names inner() const;

  /// A new identifier that resembles `text`.
  std::string claim(std::string_view text);
  /// The first free one of `stem`0, `stem`1 and so on.
  std::string claim_numbered(const std::string& stem);
  /// The name of a kernel's entry point. Its ending keeps it apart from the symbols of C libraries.
  std::string claim_entry(std::string_view kernel);

 private:
  bool try_claim(std::string& identifier);

  IsReserved is_reserved_;
  const Names* outer_ = nullptr;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> next_number_;
};

}  // namespace lanewise::emit
