// Plans written by hand, and small helpers around them.
#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "lanewise/array.h"
#include "lanewise/error.h"
#include "runtime/plan.h"

namespace lanewise::runtime {

using Values = std::vector<std::int32_t>;

inline Formula constant(std::int64_t value) { return {Formula::Kind::Constant, value, {}}; }
inline Formula symbol(std::int64_t position) { return {Formula::Kind::Symbol, position, {}}; }
inline Formula binary(Formula::Kind kind, Formula a, Formula b) {
  return {kind, 0, {std::move(a), std::move(b)}};
}

inline Slot tensor(std::string name, std::vector<Formula> shape, Access access) {
  return {std::move(name), "int32", 32, std::move(shape), access, -1, {}};
}

/// (X[n], k, Y[n]), where Y may lie on X.
inline Signature add_signature() {
  Slot output = tensor("Y", {symbol(0)}, Access::Write);
  output.may_overwrite = {0};
  const Slot scalar{"k", "int32", 32, {}, Access::Scalar, 1, {}};
  return {{{"n"}, {"k"}}, {tensor("X", {symbol(0)}, Access::Read), scalar, output}};
}

/// The entry point "add", which computes to[i] = from[i] + k for i below n.
inline Launch add_launch(int from, int to) {
  const Formula blocks = binary(Formula::Kind::FloorDiv,
                                binary(Formula::Kind::Add, symbol(0), constant(63)), constant(64));
  return {.entry = "add",
          .threads = 64,
          .shared_bytes = 0,
          .grid = {blocks, constant(1), constant(1)},
          .bindings = {{from, false}, {to, true}},
          .words = {{symbol(0)}, {symbol(1)}}};
}

inline Array array_of(const Values& values, Device device = Device::host()) {
  return Array::from(values, "int32", {std::ssize(values)}, device);
}

inline Values values_of(const Array& array) { return array.to_vector<std::int32_t>(); }

/// Matches a function that throws a `Kind` of error whose message holds `text`.
template <typename Kind = ArgumentError>
auto Refuses(const std::string& text) {
  return testing::ThrowsMessage<Kind>(testing::HasSubstr(text));
}

}  // namespace lanewise::runtime
