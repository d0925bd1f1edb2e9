// The declared formats, by name.
#pragma once

#include <string>
#include <vector>

#include "lanewise/formats.h"

namespace lanewise::blocks {

/// The one tensor of a BlockFormat.
inline constexpr const char* kData = "data";

struct Record {
  TensorFormat declared;
  /// For a BlockFormat, the columns that its encoder takes. Otherwise 0.
  int elements = 0;
  /// For a BlockFormat, the layout of a block.
  int bytes = 0;
  std::vector<Field> fields = {};
};

/// A format with a value for each of its options.
struct Format {
  /// Lives for ever.
  const Record* record = nullptr;
  /// Those that were named or detected.
  FormatOptions given;

  FormatOptions options() const;
  /// The same for equal options, however they were written.
  std::string name() const;
};

/// Throws DefinitionError for an unknown format or option.
Format find_format(const std::string& name);

// fields.cc

/// Throws DefinitionError unless the fields fit the block.
Record to_record(const BlockFormat& format);
/// Throws DefinitionError if an element certainly reads outside a field, which would give zeros.
void check_reads(const BlockFormat& format);

// The built-in formats.

std::vector<BlockFormat> gguf_formats();
std::vector<TensorFormat> safetensors_formats();

}  // namespace lanewise::blocks
