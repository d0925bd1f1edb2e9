#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "lanewise/dtype.h"

namespace lanewise {

namespace ir {
struct Node;
}

class Operand;

/// An immutable value in a definition. Cheap to copy.
class Expr {
 public:
  Expr() = default;
  explicit Expr(std::shared_ptr<const ir::Node> node) : node_(std::move(node)) {}

  DType dtype() const;
  /// Converts each lane. `dtype` is a scalar type, or has this value's lanes.
  Expr astype(DType dtype, bool saturate = false) const;
  /// The same bits as another type, lane 0 lowest.
  Expr reinterpret(DType dtype) const;
  Expr operator[](const Operand& lane) const;
  std::string str() const;

  bool defined() const { return node_ != nullptr; }
  const ir::Node* get() const { return node_.get(); }
  const ir::Node* operator->() const { return node_.get(); }

 private:
  std::shared_ptr<const ir::Node> node_;
};

/// An expression, or a plain number that takes the type of the operand beside it.
class Operand {
 public:
  using Value = std::variant<Expr, bool, std::int64_t, std::uint64_t, double>;

  Operand(Expr value) : value_(std::move(value)) {}
  template <std::same_as<bool> T>
  Operand(T value) : value_(value) {}
  template <std::signed_integral T>
  Operand(T value) : value_(static_cast<std::int64_t>(value)) {}
  template <std::unsigned_integral T>
    requires(!std::same_as<T, bool>)
  Operand(T value) : value_(static_cast<std::uint64_t>(value)) {}
  template <std::floating_point T>
  Operand(T value) : value_(static_cast<double>(value)) {}

  const Value& value() const { return value_; }
  /// The operand on its own: a number becomes `bool`, `int32` or `float32`.
  Expr expr() const;

 private:
  Value value_;
};

/// An extent that each call reads from the shapes of its arguments.
Expr var(const std::string& name, int multiple_of = 1);
/// A value that is passed at each call, like any other argument.
Expr scalar(const std::string& name, DType dtype);
/// `lw.const` in Python.
Expr constant(const Operand& value, DType dtype);

Expr operator+(const Operand& a, const Operand& b);
Expr operator-(const Operand& a, const Operand& b);
Expr operator*(const Operand& a, const Operand& b);
Expr operator/(const Operand& a, const Operand& b);
/// `//` in Python.
Expr floordiv(const Operand& a, const Operand& b);
Expr operator%(const Operand& a, const Operand& b);
Expr operator<<(const Operand& a, const Operand& b);
Expr operator>>(const Operand& a, const Operand& b);
Expr operator&(const Operand& a, const Operand& b);
Expr operator|(const Operand& a, const Operand& b);
Expr operator^(const Operand& a, const Operand& b);
Expr operator~(const Expr& a);
Expr operator-(const Expr& a);
Expr operator==(const Operand& a, const Operand& b);
Expr operator!=(const Operand& a, const Operand& b);
Expr operator<(const Operand& a, const Operand& b);
Expr operator<=(const Operand& a, const Operand& b);
Expr operator>(const Operand& a, const Operand& b);
Expr operator>=(const Operand& a, const Operand& b);

Expr where(const Operand& condition, const Operand& a, const Operand& b);
Expr minimum(const Operand& a, const Operand& b);
Expr maximum(const Operand& a, const Operand& b);
Expr abs(const Operand& x);
Expr floor(const Operand& x);
Expr ceil(const Operand& x);
Expr round(const Operand& x);
Expr sqrt(const Operand& x);
Expr rsqrt(const Operand& x);
Expr exp(const Operand& x);
Expr log(const Operand& x);
Expr tanh(const Operand& x);
Expr erf(const Operand& x);
Expr sin(const Operand& x);
Expr cos(const Operand& x);
Expr fma(const Operand& a, const Operand& b, const Operand& c);
/// The correctly rounded quotient, on every target.
Expr div_rn(const Operand& a, const Operand& b);
Expr popcount(const Operand& x);
Expr isnan(const Operand& x);

Expr vector(const std::vector<Operand>& lanes);
Expr broadcast(const Operand& x, int lanes);
/// `acc` plus the four products of the lanes of `a` and `b`, each `int8x4` or `uint8x4`.
Expr dot4(const Expr& a, const Expr& b, const Operand& acc);

Expr reduce_axis(const Operand& extent, const std::string& name = "k");
Expr reduce_axis(const Operand& start, const Operand& stop, const std::string& name = "k");
Expr sum(const Operand& x, const std::vector<Expr>& axes, bool fast = false);
Expr max(const Operand& x, const std::vector<Expr>& axes);
Expr min(const Operand& x, const std::vector<Expr>& axes);
/// The `int32` position of the first maximum; a NaN counts as one.
Expr argmax(const Operand& x, const std::vector<Expr>& axes);

}  // namespace lanewise
