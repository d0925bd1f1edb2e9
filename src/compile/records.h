// The tuner's results on disk: a file for each kernel and target, as docs/tuning.md defines it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compile/compiled.h"

namespace lanewise::compile {

/// Builds use only `choices`. The rest is for people.
struct Record {
  Choices choices;
  std::vector<std::string> outputs;
  std::string target;
  std::string device;
  std::map<std::string, std::int64_t> extents;
  double seconds = 0;
  double default_seconds = 0;
};

/// Where the record of a kernel is or would be, after making its folder. Throws ArgumentError if
/// nothing can be written there.
std::filesystem::path prepare_record(const Compiled& compiled);
/// The choices in a record, if that file exists. Throws ArgumentError if it cannot be understood.
std::optional<Choices> read_record(const std::filesystem::path& path);
void write_record(const std::filesystem::path& path, const Record& record);

/// Compiles with the recorded choices. If there are none, or they do not all hold any more, it
/// takes the defaults: a part of them was never timed.
std::shared_ptr<Compiled> compile_as_recorded(const Schedule& schedule,
                                              const std::vector<Parameter>& parameters,
                                              const Target& target);

/// Such as "Y.rows = 2, Y.threads = 64".
std::string describe(const Choices& choices);
/// The report's line for a kernel that follows a record.
std::string tuned_note(const std::filesystem::path& path, const Choices& choices);

}  // namespace lanewise::compile
