// What Lanewise keeps on disk between processes.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace lanewise::runtime {

/// What `make` gave for this key in any process, or else what it gives now. The key holds all that
/// the result depends on. An entry that is damaged or cannot be written only costs time.
std::string cached(std::string_view key, const std::function<std::string()>& make);

}  // namespace lanewise::runtime
