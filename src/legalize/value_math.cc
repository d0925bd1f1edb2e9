// Transcendental functions. An Ieee target has all of them. The others have no erf, a tanh that
// overflows and loses small arguments, and nothing for float64: those are polynomials here.
#include <fmt/format.h>

#include <array>
#include <cmath>
#include <numbers>

#include "format/bits.h"
#include "format/parts.h"
#include "legalize/value_ops.h"

namespace lanewise::legalize {
namespace {

using format::as_float;
using format::as_signed;
using format::as_unsigned;
using format::bits_of;
using format::magnitude_of;
using ir::Op;
using Real = long double;
/// The constant term first.
using Polynomial = std::vector<Real>;

// Leading digits with trailing zeros, so that a product with a whole number is exact, and the rest.
constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
constexpr std::array kHalfPi = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2e037073p-69};

bool is_double(const Expr& x) { return x->type.bits() == 64; }
Expr is_nan(const Expr& x) { return magnitude_of(x) > bits_of(x, HUGE_VAL); }

/// The magnitude of `x`, or `limit` if that is less or `x` is NaN.
Expr magnitude_up_to(const Expr& x, double limit) {
  return as_float(minimum(magnitude_of(x), bits_of(x, limit)));
}

Expr with_sign_of(const Expr& magnitude, const Expr& x) {
  return as_float(as_unsigned(magnitude) | format::sign_of(x));
}

Expr evaluate(const Polynomial& polynomial, const Expr& x) {
  Expr sum = constant(static_cast<double>(polynomial.back()), x->type);
  for (auto term = polynomial.rbegin() + 1; term != polynomial.rend(); ++term) {
    sum = fma(sum, x, static_cast<double>(*term));
  }
  return sum;
}

/// The series whose term n is `sign^n / (first + n * step)!`.
Polynomial factorial_series(int terms, int first, int step, int sign) {
  Polynomial series;
  Real term = 1;
  for (int n = first; std::ssize(series) < terms; term *= sign) {
    series.push_back(term);
    for (int factor = 0; factor < step; ++factor) term /= ++n;
  }
  return series;
}

/// The polynomial in `x - center` that meets `function` at the Chebyshev points within `radius`.
Polynomial interpolate(Real (*function)(Real), Real center, Real radius, int terms) {
  Polynomial points;
  Polynomial values;
  for (int at = 0; at < terms; ++at) {
    points.push_back(radius * std::cos(std::numbers::pi_v<Real> * (at + 0.5L) / terms));
    values.push_back(function(center + points.back()));
  }
  // Newton's divided differences, and then that form multiplied out.
  for (int order = 1; order < terms; ++order) {
    for (int at = terms - 1; at >= order; --at) {
      values[at] = (values[at] - values[at - 1]) / (points[at] - points[at - order]);
    }
  }
  for (int order = terms - 2; order >= 0; --order) {
    for (int at = order; at < terms - 1; ++at) values[at] -= points[order] * values[at + 1];
  }
  return values;
}

/// `function(x)` for an odd function and `0 <= x <= limit`, given `function(r) / r` in terms of r².
Expr near_zero(Real (*ratio)(Real), const Expr& x, double limit, int terms) {
  const double center = limit * limit / 2;
  return x * evaluate(interpolate(ratio, center, center, terms), fma(x, x, -center));
}

// The portable APIs promise nothing outside the ordinary domain. SwiftShader, for one, gives -88
// for log(0) and infinity for exp(NaN).

Expr exp_single(const Expr& x) {
  return where(is_nan(x), x, where(as_unsigned(x) > bits_of(x, -104), 0, exp(x)));
}

/// `ordinary`, or the logarithm of `x` where that is not finite.
Expr log_or_special(const Expr& ordinary, const Expr& x) {
  const Expr beyond = where(as_unsigned(x) == bits_of(x, HUGE_VAL), x, std::nan(""));
  return where(magnitude_of(x) == 0, -HUGE_VAL,
               where(as_unsigned(x) < bits_of(x, HUGE_VAL), ordinary, beyond));
}

/// A subnormal's bits count units of 2^-149.
Expr log_single(const Expr& x) {
  const Expr subnormal = as_unsigned(x) < bits_of(x, 0x1p-126);
  const Expr scaled = log(where(subnormal, as_signed(x).astype(x->type), x));
  return log_or_special(where(subnormal, scaled - 149 * std::numbers::ln2, scaled), x);
}

Expr nan_unless_finite(const Expr& result, const Expr& x) {
  return where(magnitude_of(x) < bits_of(x, HUGE_VAL), result, std::nan(""));
}

Expr exp_double(const Expr& x) {
  const Expr bounded = with_sign_of(magnitude_up_to(x, 750), x);
  const Expr steps = floor(bounded * std::numbers::log2e + 0.5);
  const Expr rest = bounded - steps * kLn2High - steps * kLn2Low;
  // Two factors, as the power itself may lie outside float64 when the result does not.
  const Expr power = steps.astype(ir::int32());
  const auto scale = [](const Expr& n) { return as_float((n + 1023).astype(ir::int64()) << 52); };
  const Expr result = evaluate(factorial_series(14, 0, 1, 1), rest) * scale(power >> 1) *
                      scale(power - (power >> 1));
  return where(is_nan(x), x, result);
}

Expr log_double(const Expr& x) {
  const format::Parts parts = format::split_code(x->type.format(), as_unsigned(x));
  const Expr fraction = as_float((parts.significand >> 10) + bits_of(x, 0.5));
  const Expr halved = fraction > std::numbers::sqrt2;
  const Expr near_one = where(halved, fraction * 0.5, fraction);
  const Expr power = (parts.exponent + where(halved, 1, 0)).astype(x->type);

  const Expr ratio = (near_one - 1) / (near_one + 1);
  Polynomial series;
  for (int n = 1; n < 24; n += 2) series.push_back(2.0L / n);
  return log_or_special(
      power * kLn2High + (power * kLn2Low + ratio * evaluate(series, ratio * ratio)), x);
}

/// The sine of `x` plus so many quarter turns.
Expr sine_double(const Expr& x, int quarters) {
  const Expr magnitude = as_float(magnitude_of(x));
  const Expr turns = floor(magnitude * (2 / std::numbers::pi) + 0.5);
  Expr rest = magnitude;
  for (const double part : kHalfPi) rest = rest - turns * part;
  rest = with_sign_of(magnitude_up_to(rest, 1), rest);
  const Expr quadrant = (turns - floor(turns * 0.25) * 4).astype(ir::int32()) + quarters;

  const Expr square = rest * rest;
  const Expr value =
      where((quadrant & 1) == 0, rest * evaluate(factorial_series(9, 1, 2, -1), square),
            evaluate(factorial_series(10, 0, 2, -1), square));
  Expr negated = (quadrant & 2) != 0;
  if (quarters == 0) negated = negated ^ (as_signed(x) < 0);
  const Expr result = as_float(
      as_unsigned(value) ^ where(negated, format::bits_like(as_unsigned(x), bits_of(x, -0.0)), 0));
  return where(magnitude_of(x) < bits_of(x, HUGE_VAL), result, std::nan(""));
}

Expr hyperbolic_tangent(Machine& machine, const Expr& x) {
  constexpr double kSmall = 0.75;
  const Expr magnitude = magnitude_up_to(x, 20);
  const auto ratio = [](Real square) { return std::tanh(std::sqrt(square)) / std::sqrt(square); };
  const Expr small = near_zero(ratio, magnitude, kSmall, is_double(x) ? 14 : 7);
  const Expr large = 1 - 2 / (transcendental(machine, Op::Exp, magnitude * 2) + 1);
  return where(is_nan(x), x, with_sign_of(where(magnitude < kSmall, small, large), x));
}

/// From 1 up to where it rounds to 1, erf(x) is `1 - exp(p(x) - x²)` for a smooth p.
Expr error_function(Machine& machine, const Expr& x) {
  const double limit = is_double(x) ? 6 : 4;
  const double center = (limit + 1) / 2;
  const Expr magnitude = magnitude_up_to(x, limit);
  const auto ratio = [](Real square) { return std::erf(std::sqrt(square)) / std::sqrt(square); };
  const auto smooth = [](Real at) { return std::log(std::erfc(at)) + at * at; };
  const Expr small = near_zero(ratio, magnitude, 1, is_double(x) ? 13 : 7);
  const Expr tail =
      evaluate(interpolate(smooth, center, center - 1, is_double(x) ? 26 : 9), magnitude - center);
  const Expr large = 1 - transcendental(machine, Op::Exp, tail - magnitude * magnitude);
  return where(is_nan(x), x, with_sign_of(where(magnitude < 1, small, large), x));
}

/// The same in 17 instructions, since a GELU is most of the time of an epilogue. CUDA's own takes
/// 20, half of them at half the rate. Both polynomials are minimax fits; the second is one of
/// log2(1 - erf(x)) on [0.6, 4], weighted by 1 - erf(x), and keeps falling beyond.
Expr error_function_by_exp2(Machine& machine, const Expr& x) {
  const Polynomial near = {0.12837915122509003, -0.37612515687942505, 0.11281052231788635,
                           -0.02664964273571968, 0.00451601343229413};
  const Polynomial far = {0.00011160824215039611, -1.628788948059082,     -0.9154345989227295,
                          -0.15412485599517822,   0.03474454954266548,    -0.005393272265791893,
                          0.0004860258486587554,  -1.7219248547917232e-05};
  const Expr magnitude = abs(x);
  const Expr large = 1 - machine.issue("near_exp2", {evaluate(far, magnitude)});
  return where(magnitude < 0.6, fma(evaluate(near, x * x), x, x), with_sign_of(large, x));
}

}  // namespace

Expr transcendental(Machine& machine, Op op, const Expr& x) {
  const bool is_native = machine.has(runtime::Feature::Ieee);
  if (is_native && op == Op::Erf && !is_double(x) && machine.has_instruction("near_exp2")) {
    return machine.call("erf_float32", {x}, [&](Arguments parameters) {
      return error_function_by_exp2(machine, parameters[0]);
    });
  }
  // The long ones get a helper all the same, so that an emitter can keep to one copy of them.
  if (is_native && !is_double(x) && op != Op::Sin && op != Op::Cos) return ir::make(op, {x});
  const std::string name = fmt::format("{}_{}", ir::name_of(op), x->type.name());
  return machine.call(name, {x}, [&](Arguments parameters) {
    const Expr& value = parameters[0];
    if (is_native) return ir::make(op, {value});
    // clang-format off
    switch (op) {
      case Op::Exp: return is_double(x) ? exp_double(value) : exp_single(value);
      case Op::Log: return is_double(x) ? log_double(value) : log_single(value);
      case Op::Tanh: return hyperbolic_tangent(machine, value);
      case Op::Erf: return error_function(machine, value);
      default: break;
    }
    // clang-format on
    return nan_unless_finite(
        is_double(x) ? sine_double(value, op == Op::Cos ? 1 : 0) : ir::make(op, {value}), value);
  });
}

}  // namespace lanewise::legalize
