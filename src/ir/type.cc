#include "ir/type.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lanewise/error.h"

namespace lanewise {
namespace ir {

enum class Kind : std::uint8_t { Bool, Signed, Unsigned, Float };

struct ScalarType {
  std::string name;
  Kind kind;
  int bits;
  FloatFormat format = {};
};

namespace {

int code_bits(const FloatFormat& format) {
  return (format.is_signed ? 1 : 0) + format.exponent_bits + format.mantissa_bits;
}

ScalarType float_type(const FloatFormat& format) {
  const auto bits = std::bit_ceil(static_cast<unsigned>(std::max(code_bits(format), 2)));
  return {format.name, Kind::Float, static_cast<int>(bits), format};
}

/// The tables are never freed, because types may be used while the process exits.
const std::vector<ScalarType>& built_in_types() {
  static const auto* const types = new std::vector<ScalarType>{
      {"bool", Kind::Bool, 8},
      {"uint1", Kind::Unsigned, 1},
      {"int2", Kind::Signed, 2},
      {"uint2", Kind::Unsigned, 2},
      {"int4", Kind::Signed, 4},
      {"uint4", Kind::Unsigned, 4},
      {"int8", Kind::Signed, 8},
      {"uint8", Kind::Unsigned, 8},
      {"int16", Kind::Signed, 16},
      {"uint16", Kind::Unsigned, 16},
      {"int32", Kind::Signed, 32},
      {"uint32", Kind::Unsigned, 32},
      {"int64", Kind::Signed, 64},
      {"uint64", Kind::Unsigned, 64},
      float_type({"float4_e2m1fn", 2, 1, 1, Specials::None}),
      float_type({"float8_e4m3fn", 4, 3, 7, Specials::NanAllOnes}),
      float_type({"float8_e5m2", 5, 2, 15, Specials::Ieee}),
      float_type({"float8_e4m3fnuz", 4, 3, 8, Specials::NanNegativeZero}),
      float_type({"float8_e5m2fnuz", 5, 2, 16, Specials::NanNegativeZero}),
      float_type({"float8_e8m0fnu", 8, 0, 127, Specials::NanAllOnes, false}),
      float_type({"float16", 5, 10, 15, Specials::Ieee}),
      float_type({"bfloat16", 8, 7, 127, Specials::Ieee}),
      float_type({"float32", 8, 23, 127, Specials::Ieee}),
      float_type({"float64", 11, 52, 1023, Specials::Ieee}),
  };
  return *types;
}

struct DeclaredTypes {
  std::recursive_mutex mutex;
  std::deque<ScalarType> types;
};

DeclaredTypes& declared() {
  static auto* const instance = new DeclaredTypes;
  return *instance;
}

const ScalarType* find_scalar(std::string_view name) {
  for (const ScalarType& type : built_in_types()) {
    if (type.name == name) return &type;
  }
  const std::scoped_lock lock(declared().mutex);
  for (const ScalarType& type : declared().types) {
    if (type.name == name) return &type;
  }
  return nullptr;
}

struct VectorName {
  std::string_view element;
  int lanes = 0;  ///< Zero if the digits are no lane count.
};

/// Splits a name that ends in "x" and digits.
std::optional<VectorName> split_vector_name(std::string_view name) {
  const std::size_t cross = name.find_last_not_of("0123456789");
  if (cross == std::string_view::npos || name[cross] != 'x' || cross + 1 == name.size()) return {};
  VectorName parts{name.substr(0, cross)};
  if (name[cross + 1] != '0') {
    std::from_chars(name.data() + cross + 1, name.data() + name.size(), parts.lanes);
  }
  return parts;
}

DType parse_type(std::string_view name) {
  const std::optional<VectorName> vector = split_vector_name(name);
  const ScalarType* scalar = find_scalar(vector ? vector->element : name);
  if (scalar == nullptr) {
    std::vector<std::string_view> names;
    for (const ScalarType& type : built_in_types()) names.emplace_back(type.name);
    throw DefinitionError(
        fmt::format("Unknown dtype \"{}\". Use one of {}, or a vector such as int8x4.", name,
                    fmt::join(names, ", ")));
  }
  if (vector && (vector->lanes < 2 || vector->lanes > kMaxLanes)) {
    throw DefinitionError(
        fmt::format("dtype \"{}\": a vector has 2 to {} lanes.", name, kMaxLanes));
  }
  return {scalar, vector ? vector->lanes : 1};
}

/// Why no format can be made of this record, or nothing.
std::string_view flaw_of(const FloatFormat& format) {
  if (format.name.empty()) return "the name is empty";
  if (split_vector_name(format.name)) return "a name that ends in x and digits means a vector";
  if (format.exponent_bits < 1 || format.exponent_bits > 8) return "exponent_bits must be 1 to 8";
  if (format.mantissa_bits < 0 || format.mantissa_bits > 15 || code_bits(format) > 16) {
    return "mantissa_bits must be 0 or more, and the whole code at most 16 bits";
  }
  const bool has_mantissa = format.mantissa_bits > 0;
  if (format.specials == Specials::Ieee && (!has_mantissa || format.exponent_bits < 2)) {
    return "IEEE infinities and NaN need two exponent bits and one mantissa bit";
  }
  if (format.specials == Specials::NanNegativeZero && !(format.is_signed && has_mantissa)) {
    return "a format without a sign or a mantissa has no negative zero to use as NaN";
  }
  const bool top_is_special = format.specials == Specials::Ieee ||
                              (format.specials == Specials::NanAllOnes && !has_mantissa);
  const std::int64_t bias = format.bias;
  const std::int64_t highest = (1 << format.exponent_bits) - (top_is_special ? 2 : 1) - bias;
  const std::int64_t lowest = has_mantissa ? 1 - bias - format.mantissa_bits : -bias;
  if (highest > 127) return "its largest values do not fit float32; raise the bias";
  if (lowest < -149) return "its smallest values do not fit float32; lower the bias";
  return {};
}

}  // namespace

DType boolean() {
  static const DType type = "bool";
  return type;
}

DType integer(int bits, bool is_signed) {
  const auto width = static_cast<unsigned>(bits);
  if (bits < (is_signed ? 2 : 1) || bits > 64 || !std::has_single_bit(width)) {
    throw InternalError(fmt::format("There is no integer type of {} bits.", bits));
  }
  // The table holds the integers after bool: uint1, then pairs of doubling width.
  return {&built_in_types()[2 * std::countr_zero(width) + (is_signed ? 0 : 1)], 1};
}

DType int32() { return integer(32, true); }
DType uint32() { return integer(32, false); }
DType int64() { return integer(64, true); }
DType uint64() { return integer(64, false); }

DType float32() {
  static const DType type = "float32";
  return type;
}

DType float64() {
  static const DType type = "float64";
  return type;
}

DType add_float(const FloatFormat& format) {
  const std::scoped_lock lock(declared().mutex);
  const ScalarType* known = find_scalar(format.name);
  if (known != nullptr && known->kind == Kind::Float && known->format == format) {
    return {known, 1};
  }
  const bool taken = known != nullptr || format.name == index_type().name();
  const std::string_view flaw =
      taken ? "another type has that name; choose a new one" : flaw_of(format);
  if (!flaw.empty()) {
    throw DefinitionError(fmt::format("declare_float(\"{}\"): {}.", format.name, flaw));
  }
  return {&declared().types.emplace_back(float_type(format)), 1};
}

DType index_type() {
  static const auto* const index = new ScalarType{"index", Kind::Signed, 64};
  return {index, 1};
}

bool is_index(DType type) { return type.element() == index_type(); }

}  // namespace ir

DType::DType(const char* name) : DType(ir::parse_type(name != nullptr ? name : "")) {}
DType::DType(const std::string& name) : DType(ir::parse_type(name)) {}

std::string DType::name() const {
  return is_vector() ? fmt::format("{}x{}", scalar_->name, lanes_) : scalar_->name;
}

int DType::bits() const { return scalar_->bits; }
bool DType::is_bool() const { return scalar_->kind == ir::Kind::Bool; }
bool DType::is_integer() const { return !is_bool() && !is_float(); }
bool DType::is_signed_integer() const { return scalar_->kind == ir::Kind::Signed; }
bool DType::is_float() const { return scalar_->kind == ir::Kind::Float; }

const FloatFormat& DType::format() const {
  if (!is_float()) throw DefinitionError(fmt::format("{} is not a float type.", name()));
  return scalar_->format;
}

}  // namespace lanewise
