#include "compile/records.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <system_error>
#include <utility>

#include "compile/fingerprint.h"
#include "lanewise/error.h"
#include "runtime/files.h"

namespace lanewise::compile {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr const char* kFormat = "lanewise-record";
constexpr int kVersion = 1;
constexpr std::size_t kLargestFile = 1 << 20;

/// Records cost time on a device, so they live with the user's data and not in the cache.
std::optional<fs::path> records_folder() {
  constexpr auto kPlaces = std::to_array<std::pair<const char*, const char*>>({
      {"LANEWISE_RECORDS_DIR", ""},
      {"XDG_DATA_HOME", "lanewise/records"},
      {"HOME", ".local/share/lanewise/records"},
  });
  for (const auto& [variable, below] : kPlaces) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return fs::path(value) / below;
  }
  return std::nullopt;
}

std::string file_name(const Schedule& schedule, const Interface& interface, const Target& target) {
  return fmt::format("{}-{}.json", target.kind(), fingerprint(schedule, interface, target));
}

[[noreturn]] void refuse_to_write(const fs::path& path, const std::string& reason) {
  throw ArgumentError(
      fmt::format("tune: cannot write to {}: {}. Set LANEWISE_RECORDS_DIR to another folder.",
                  path.string(), reason));
}

}  // namespace

fs::path prepare_record(const Compiled& compiled) {
  const std::optional<fs::path> folder = records_folder();
  if (!folder) refuse_to_write("the home folder", "HOME is not set");
  std::error_code error;
  fs::create_directories(*folder, error);
  if (!error && access(folder->c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) refuse_to_write(*folder, error.message());
  return *folder / file_name(compiled.recipe.value().schedule, compiled.interface, compiled.target);
}

std::optional<Choices> read_record(const fs::path& path) {
  const auto refuse = [&](std::string_view reason) {
    return ArgumentError(fmt::format("The record {} {}.", path.string(), reason));
  };
  constexpr std::string_view kDamaged = "is damaged. Delete it, and tune again";
  try {
    const Json record = Json::parse(runtime::read_file(path, kLargestFile));
    if (record.at("format") != kFormat) throw refuse(kDamaged);
    if (record.at("version").get<double>() > kVersion) {
      throw refuse("is from a newer release. Upgrade Lanewise, or delete it");
    }
    return record.at("choices").get<Choices>();
  } catch (const Json::exception&) {
    throw refuse(kDamaged);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::no_such_file_or_directory) return std::nullopt;
    throw refuse("cannot be read: " + error.code().message());
  }
}

void write_record(const fs::path& path, const Record& record) {
  const Json json = {{"format", kFormat},         {"version", kVersion},
                     {"choices", record.choices}, {"producer", "lanewise " LANEWISE_VERSION},
                     {"outputs", record.outputs}, {"target", record.target},
                     {"device", record.device},   {"extents", record.extents},
                     {"seconds", record.seconds}, {"default_seconds", record.default_seconds}};
  try {
    runtime::write_atomically(path,
                              json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
  } catch (const std::system_error& error) {
    refuse_to_write(path, error.code().message());
  }
}

std::shared_ptr<Compiled> compile_as_recorded(const Schedule& schedule,
                                              const std::vector<Parameter>& parameters,
                                              const Target& target) {
  const auto compile = [&](const Choices& choices, std::string note) {
    auto compiled = std::make_shared<Compiled>(schedule, parameters, target, choices);
    compiled->note = std::move(note);
    return compiled;
  };
  const std::optional<fs::path> folder = records_folder();
  std::error_code ignored;
  if (!folder || !fs::is_directory(*folder, ignored)) return compile({}, "");
  const fs::path path =
      *folder / file_name(schedule, make_interface(schedule.outputs(), parameters, target), target);

  std::optional<Choices> choices;
  try {
    choices = read_record(path);
  } catch (const ArgumentError& error) {
    return compile({}, fmt::format("not tuned: {}\n", error.what()));
  }
  if (!choices) return compile({}, "");
  std::string reason = "it names a choice that is not on offer";
  try {
    auto compiled = compile(*choices, tuned_note(path, *choices));
    if (compiled->chooser.followed.size() == choices->size()) return compiled;
  } catch (const Error& error) {
    reason = error.what();
  }
  return compile({}, fmt::format("not tuned: The record {} no longer fits ({}). Tune again.\n",
                                 path.string(), reason));
}

std::string describe(const Choices& choices) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : choices) parts.push_back(fmt::format("{} = {}", name, value));
  return parts.empty() ? "the defaults" : fmt::to_string(fmt::join(parts, ", "));
}

std::string tuned_note(const fs::path& path, const Choices& choices) {
  return fmt::format("tuned: {}, from {}\n", describe(choices), path.string());
}

}  // namespace lanewise::compile
