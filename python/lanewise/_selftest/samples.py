"""Seeded operands, as codes."""

import functools

import numpy as np

from lanewise._selftest import oracle
from lanewise._selftest.oracle import BOOL, Float, Integer, Number, Type, Values

RANDOM = 2048


def edges(dtype: Type) -> Values:
    """The codes at which operations tend to go wrong."""
    if dtype is BOOL:
        return np.array([0, 0, 0, 1, 2, 128, 255], np.uint64)
    if dtype.bits <= 4:
        return dtype.all_codes()
    if isinstance(dtype, Integer):
        ends = [dtype.lowest, dtype.lowest + 1, dtype.highest, dtype.highest // 2 + 1]
        counts = [dtype.bits - 1, dtype.bits, 31, 32, 33, 2**32 - 1, 2**32, 2**32 + 1]
        return dtype.wrap(np.array([0, 1, 2, 3, 7, -1, -2, -7, *ends, *counts], object))
    numbers = np.array([0, 0.25, 0.5, 1, 1.5, 2.5, 3, 2**23 - 0.5, np.inf, np.nan], Number)
    extremes = [dtype.codes(np.array([np.inf], Number), True), np.array([1, 2, 3], np.uint64)]
    numbers = np.concatenate([numbers, dtype.numbers(np.concatenate(extremes))])
    return dtype.codes(np.concatenate([numbers, -numbers]))


@functools.cache
@oracle.quietly
def operands(dtype: Type, count: int = RANDOM) -> list[Values]:
    """Three of them. The first two meet in every pair of edges, and then at random."""
    rng = np.random.default_rng(dtype.bits)
    a, b = (grid.ravel() for grid in np.meshgrid(edges(dtype), edges(dtype), indexing="ij"))
    first, second = dtype.random_codes(rng, count), dtype.random_codes(rng, count)
    if isinstance(dtype, Float):
        # Operands of like size, so that sums round.
        second[::2] = dtype.codes(dtype.numbers(first[::2]) * rng.uniform(-2, 2, count)[::2])
    else:
        second >>= rng.integers(0, dtype.bits, count, np.uint64)
    a, b = np.concatenate([a, first]), np.concatenate([b, second])
    return [a, b, rng.permutation(a)]


def moderate(dtype: Type, count: int) -> list[Values]:
    """Three operands on which every API bounds every function."""
    numbers = np.random.default_rng(0).uniform(-3, 3, (3, count)).astype(Number)
    return list(dtype.codes(numbers))


@functools.cache
@oracle.quietly
def boundaries(dtype: Type) -> Values:
    """Every code of a type of up to 16 bits. Of a wider one, those at and beside each tie."""
    if dtype.bits <= 16:
        return dtype.all_codes()
    powers = np.ldexp(Number(1), np.arange(-152, 130))
    points = [powers * factor for factor in (1, 1.5, 1 + 2.0**-24, 1 + 3 * 2.0**-24, 1 - 2.0**-25)]
    points += [each.ties for each in oracle.NARROW_FLOATS]
    both_signs = np.concatenate([*points, *(-each for each in points)])
    centers = np.unique(dtype.codes(both_signs, isinstance(dtype, Integer)))
    one, mask = np.uint64(1), np.uint64(2**dtype.bits - 1)
    beside = [(centers + one) & mask, (centers - one) & mask]
    return np.concatenate([centers, *beside, *operands(dtype)[:2]])


def some_boundaries(dtype: Type, count: int) -> Values:
    chosen = np.random.default_rng(0).choice(boundaries(dtype), count)
    return np.concatenate([edges(dtype), chosen])


def terms(dtype: Type, shape: tuple[int, int, int], summable: bool) -> Values:
    """Rows to reduce along the middle axis. Any order sums `summable` floats exactly."""
    rng = np.random.default_rng(shape)
    if not isinstance(dtype, Float):
        codes = rng.choice(operands(dtype)[0], shape)
    elif summable:
        numbers = np.round(rng.normal(0, 8, shape)).astype(Number) / 8
        codes = dtype.codes(numbers)
        codes[np.isnan(dtype.numbers(codes))] = dtype.codes(np.ones(1, Number))
    else:
        pool = operands(dtype)[0]
        codes = rng.choice(pool[~np.isnan(dtype.numbers(pool))], shape)
        codes[::4, -2] = rng.choice(edges(dtype), codes[::4, -2].shape)
        codes[2, shape[1] // 2] = dtype.codes(np.full(1, np.nan, Number))
    # Rows of one value show a wrong starting value, and are all ties.
    codes[1::4] = codes[1::4, :1]
    return codes
