"""What each operation must give, from NumPy, ml_dtypes and exact arithmetic: never from Lanewise.

Elements travel as codes: uint64 arrays of their bits. Numbers are long doubles, which hold every
value of every type.
"""

# NumPy types most arithmetic on arrays as Any.
# mypy: disable-error-code="no-any-return"

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Number = np.longdouble
assert np.finfo(Number).nmant >= 63, "the oracle needs a long double that holds any int64"

Values = NDArray[Any]
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def quietly(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Overflow, NaN and division by zero are what these tests are about."""

    @functools.wraps(function)
    def wrapper(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        with np.errstate(all="ignore"):
            return function(*arguments, **options)

    return wrapper


def numpy_type(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name, name))


@dataclass(frozen=True)
class Type:
    name: str
    bits: int

    def __str__(self) -> str:
        return self.name

    def numbers(self, codes: Values) -> Values:
        raise NotImplementedError

    def codes(self, numbers: Values, saturate: bool = False) -> Values:
        raise NotImplementedError

    def all_codes(self) -> Values:
        return np.arange(1 << self.bits, dtype=np.uint64)

    def random_codes(self, rng: np.random.Generator, count: int) -> Values:
        return rng.integers(0, 1 << self.bits, count, dtype=np.uint64)

    def agree(self, got: Values, expected: Values) -> Values:
        return got == expected


class Bool(Type):
    def numbers(self, codes: Values) -> Values:
        return (codes != 0).astype(Number)

    def codes(self, numbers: Values, saturate: bool = False) -> Values:
        return (numbers != 0).astype(np.uint64)


@dataclass(frozen=True)
class Integer(Type):
    signed: bool

    @property
    def lowest(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    def integers(self, codes: Values) -> Values:
        """Python's own integers, which never overflow."""
        return (codes.astype(object) - self.lowest) % (1 << self.bits) + self.lowest

    def wrap(self, integers: Values) -> Values:
        return (np.asarray(integers, object) % (1 << self.bits)).astype(np.uint64)

    def numbers(self, codes: Values) -> Values:
        wrapped = codes > np.uint64(self.highest)
        return codes.astype(Number) - np.where(wrapped, Number(2) ** self.bits, 0)

    def codes(self, numbers: Values, saturate: bool = False) -> Values:
        if saturate:
            numbers = np.clip(numbers, Number(self.lowest), Number(self.highest))
        whole = np.trunc(np.where(np.isnan(numbers), 0, numbers))
        return np.mod(whole, Number(2) ** self.bits).astype(np.uint64)


class Float(Type):
    def agree(self, got: Values, expected: Values) -> Values:
        return (got == expected) | (np.isnan(self.numbers(got)) & np.isnan(self.numbers(expected)))


class WideFloat(Float):
    @quietly
    def numbers(self, codes: Values) -> Values:
        return codes.astype(f"uint{self.bits}").view(self.name).astype(Number)

    @quietly
    def codes(self, numbers: Values, saturate: bool = False) -> Values:
        if saturate:
            numbers = np.clip(numbers, np.finfo(self.name).min, np.finfo(self.name).max)
        return numbers.astype(self.name).view(f"uint{self.bits}").astype(np.uint64)


@dataclass(frozen=True)
class NarrowFloat(Float):
    """A format that is known by the value of each code. `record` declares one that ml_dtypes lacks:
    exponent bits, mantissa bits, bias, specials and whether it is signed."""

    record: tuple[int, int, int, str, bool] | None = None

    @functools.cached_property
    @quietly
    def table(self) -> Values:
        if self.record is not None:
            return tabulate(*self.record)
        codes = self.all_codes().astype(np.uint16 if self.bits == 16 else np.uint8)
        return codes.view(numpy_type(self.name)).astype(np.float64).astype(Number)

    @functools.cached_property
    def ladder(self) -> Values:
        """The finite values with no sign, by code, and then the next if there were one."""
        values = self.table[np.isfinite(self.table) & ~np.signbit(self.table)]
        if values[0] > 0:
            return np.append(values, 2 * values[-1])
        at_power = np.frexp(values[-1])[0] == 0.5
        return np.append(values, values[-1] + (values[-1] - values[-2]) * (2 if at_power else 1))

    @property
    def ties(self) -> Values:
        return (self.ladder[:-1] + self.ladder[1:]) / 2

    def all_codes(self) -> Values:
        if self.record is None:
            return super().all_codes()
        return np.arange(len(self.table), dtype=np.uint64)

    def random_codes(self, rng: np.random.Generator, count: int) -> Values:
        return rng.choice(self.all_codes(), count)

    def numbers(self, codes: Values) -> Values:
        return self.table[codes % len(self.table)]

    @quietly
    def codes(self, numbers: Values, saturate: bool = False) -> Values:
        has_zero = self.ladder[0] == 0
        sign = len(self.table) // 2 if (self.table < 0).any() else 0
        nans = np.flatnonzero(np.isnan(self.table))
        nan = nans[0] if len(nans) else 0

        below = np.searchsorted(self.ties, np.abs(numbers), "left")
        above = np.searchsorted(self.ties, np.abs(numbers), "right")
        codes = np.where(has_zero & (below % 2 == 0), below, above)
        largest = len(self.ladder) - 2
        codes = np.minimum(codes, largest if saturate or not len(nans) else largest + 1)
        keeps_sign = (codes != 0) | ~np.isnan(self.table[sign])
        codes = codes | np.where(np.signbit(numbers) & keeps_sign, sign, 0)
        no_code = np.isnan(numbers) | ((numbers < 0) & (sign == 0)) | ((numbers == 0) & ~has_zero)
        return np.where(no_code, nan, codes).astype(np.uint64)


def tabulate(
    exponent_bits: int, mantissa_bits: int, bias: int, specials: str, signed: bool
) -> Values:
    field, fraction = np.divmod(np.arange(1 << (exponent_bits + mantissa_bits)), 1 << mantissa_bits)
    subnormal = (field == 0) & (mantissa_bits > 0)
    significand = fraction / 2**mantissa_bits + np.where(subnormal, 0, 1)
    values = np.ldexp(significand, np.where(subnormal, 1, field) - bias)
    if specials == "ieee":
        top = field == field[-1]
        values[top] = np.where(fraction[top] == 0, np.inf, np.nan)
    if specials == "nan_all_ones":
        values[-1] = np.nan
    if signed:
        values = np.concatenate([values, -values])
    if specials == "nan_negative_zero":
        values[len(values) // 2] = np.nan
    return values.astype(Number)


BOOL = Bool("bool", 8)
INTEGERS = [Integer("uint1", 1, False)] + [
    Integer(f"{'' if signed else 'u'}int{bits}", bits, signed)
    for bits in (2, 4, 8, 16, 32, 64)
    for signed in (True, False)
]
NARROW_FLOATS = [
    NarrowFloat("float4_e2m1fn", 4),
    *(NarrowFloat(f"float8_{x}", 8) for x in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu")),
    NarrowFloat("float16", 16),
    NarrowFloat("bfloat16", 16),
]
FLOAT32, FLOAT64 = WideFloat("float32", 32), WideFloat("float64", 64)
TYPES = {each.name: each for each in [BOOL, *INTEGERS, *NARROW_FLOATS, FLOAT32, FLOAT64]}


@quietly
def convert(codes: Values, source: Type, to: Type, saturate: bool = False) -> Values:
    clamps = saturate or (isinstance(source, Float) and isinstance(to, Integer))
    return to.codes(source.numbers(codes), clamps)


def floor_divide(a: Values, b: Values) -> Values:
    return np.where(b == 0, 0, a // np.where(b == 0, 1, b))


def floor_remainder(a: Values, b: Values) -> Values:
    return a % np.where(b == 0, 1, b)


def shift_count(count: Values, bits: int) -> Values:
    """Any count outside the width acts as the width does."""
    return np.where((count < 0) | (count > bits), bits, count)


def fused(a: Values, b: Values, c: Values) -> Values:
    """a * b + c for narrow floats. Where the sum is inexact, it is moved off any tie."""
    product = a * b
    total = product + c
    from_c = total - product
    error = (product - (total - from_c)) + (c - from_c)
    misleads = np.isfinite(total) & (error != 0) & (total == total.astype(np.float64))
    return np.where(misleads, np.nextafter(total, np.copysign(np.inf, error)), total)
