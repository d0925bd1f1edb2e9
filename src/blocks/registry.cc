#include "blocks/registry.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <mutex>
#include <ranges>

#include "blocks/decoding.h"
#include "ir/type.h"
#include "lanewise/error.h"

namespace lanewise {
namespace blocks {
namespace {

class Registry {
 public:
  /// Never freed: a declaration may hold objects of an interpreter that has gone by then.
  static Registry& instance() {
    static auto* const registry = new Registry;
    return *registry;
  }

  bool add(const Record& record) {
    const std::scoped_lock lock(mutex_);
    return records_.try_emplace(record.declared.name, record).second;
  }

  const Record* find(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const auto found = records_.find(name);
    return found != records_.end() ? &found->second : nullptr;
  }

  std::vector<std::string> names() {
    const std::scoped_lock lock(mutex_);
    const auto keys = std::views::keys(records_);
    return {keys.begin(), keys.end()};
  }

 private:
  Registry() {
    for (const BlockFormat& format : gguf_formats()) add(to_record(format));
    for (const TensorFormat& format : safetensors_formats()) add({format});
  }

  std::mutex mutex_;
  std::map<std::string, Record> records_;
};

bool is_format(const std::string& name) {
  return Registry::instance().find(name.substr(0, name.find(':'))) != nullptr;
}

bool is_dtype(const std::string& name) {
  try {
    return DType(name).lanes() > 0;
  } catch (const DefinitionError&) {
    return false;
  }
}

void declare(const Record& record) {
  const TensorFormat& format = record.declared;
  const auto require = [&](bool holds, std::string_view flaw) {
    if (!holds)
      throw DefinitionError(fmt::format("declare_format(\"{}\"): {}.", format.name, flaw));
  };
  const auto is_word = [](const std::string& text) {
    return !text.empty() && text.find_first_of(":,=") == std::string::npos;
  };
  require(is_word(format.name) && std::ranges::all_of(std::views::keys(format.options), is_word),
          "names of formats and options must not be empty, or hold any of : , =");
  require(format.decode != nullptr, "it has no decode. Pass a function");
  // A mistake in a decoder shows here, if a shape is known that it must take.
  if (record.elements > 0) define_decoding({&record, {}}, {1, record.elements}, format.name, false);
  require(!is_dtype(format.name) && Registry::instance().add(record),
          "another format or type has that name. Choose a new one");
}

}  // namespace

FormatOptions Format::options() const {
  FormatOptions all = given;
  all.insert(record->declared.options.begin(), record->declared.options.end());
  return all;
}

std::string Format::name() const {
  std::string text = record->declared.name;
  char separator = ':';
  for (const auto& [option, value] : given) {
    if (value == record->declared.options.at(option)) continue;
    text += fmt::format("{}{}={}", std::exchange(separator, ','), option, value);
  }
  return text;
}

Format find_format(const std::string& name) {
  std::size_t at = name.find(':');
  Format format = {Registry::instance().find(name.substr(0, at)), {}};
  if (format.record == nullptr) {
    throw DefinitionError(fmt::format(
        "Unknown block format \"{}\". Use one of {}, or declare it with declare_format.", name,
        fmt::join(formats(), ", ")));
  }
  const FormatOptions& known = format.record->declared.options;
  while (at != std::string::npos) {
    const std::size_t start = at + 1;
    at = name.find(',', start);
    const std::string item = name.substr(start, at - start);
    const std::string option = item.substr(0, item.find('='));
    const char* const end = item.data() + item.size();
    const char* const digits = std::min(item.data() + option.size() + 1, end);
    const auto [last, error] = std::from_chars(digits, end, format.given[option]);
    if (known.contains(option) && error == std::errc() && last == end) continue;
    throw DefinitionError(
        known.empty()
            ? fmt::format("\"{}\": {} has no options.", name, format.record->declared.name)
            : fmt::format("\"{}\": write each option as name=integer. The names are {}.", name,
                          fmt::join(std::views::keys(known), ", ")));
  }
  return format;
}

}  // namespace blocks

void declare_format(const BlockFormat& format) {
  const blocks::Record record = blocks::to_record(format);
  blocks::check_reads(format);
  blocks::declare(record);
}
void declare_format(const TensorFormat& format) { blocks::declare({format}); }
std::vector<std::string> formats() { return blocks::Registry::instance().names(); }

DType declare_float(const FloatFormat& format) {
  // A placeholder takes either kind of name.
  if (blocks::is_format(format.name)) {
    throw DefinitionError(fmt::format(
        "declare_float(\"{}\"): a block format has that name; choose a new one.", format.name));
  }
  return ir::add_float(format);
}

Tensor placeholder(const Shape& shape, const std::string& dtype, const std::string& name,
                   bool repacked) {
  if (repacked || blocks::is_format(dtype)) {
    return blocks::define_decoding(blocks::find_format(dtype), shape, name, repacked);
  }
  const auto plain = [&] {
    try {
      return DType(dtype);
    } catch (const DefinitionError& error) {
      throw DefinitionError(fmt::format("{} A placeholder also takes a block format: {}.",
                                        error.what(), fmt::join(formats(), ", ")));
    }
  };
  return placeholder(shape, plain(), name);
}

}  // namespace lanewise
