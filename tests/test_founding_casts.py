"""Casts, split by a factor and vectorized (examples/casts.py)."""

import numpy as np
import pytest
from support.code_checks import nvcc_ptx, widest_accesses

import casts
import lanewise as lw
from lanewise._selftest import oracle

LANES = [2, 3, 4, 8, 16]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32"]
TYPES = [*INTEGERS, "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32"]


def inputs(dtype, length):
    """Half are any bits, and half are small numbers, which every type can nearly hold."""
    rng = np.random.default_rng(length)
    values = rng.integers(0, 256, length * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    values[::2] = (rng.integers(0, 400, len(values[::2])) / 4).astype(dtype)
    return values


def codes(array):
    return array.view(f"u{array.itemsize}").astype(np.uint64)


@pytest.mark.parametrize("lanes", LANES)
def test_casts_at_each_lane_count_equal_the_oracles(target, lanes):
    # At each lane count, every type is a source once and a result once, in new pairs.
    offset = 2 * LANES.index(lanes) + 1 + target.baseline
    for index, source in enumerate(TYPES):
        dtype = TYPES[(index + offset) % len(TYPES)]
        kernel = target.build(*casts.cast(source, dtype, lanes))
        for length in (1, 64 * lanes, 65 * lanes + 1):
            x = inputs(source, length)
            expected = oracle.convert(codes(x), oracle.TYPES[source], oracle.TYPES[dtype])
            agree = oracle.TYPES[dtype].agree(codes(kernel(x)), expected)
            assert agree.all(), (
                f"{source} to {dtype}: wrong at {np.flatnonzero(~agree)} of {length}"
            )


def test_vectors_of_eight_words_are_ordinary_values(target):
    x = np.random.default_rng(0).integers(-(2**31), 2**31, (37, 8), np.int32)
    y = target.build(*casts.wide_values())(x)
    np.testing.assert_array_equal(y, (x * 2).astype(np.float32) + 1, strict=True)


@pytest.mark.needs("nvcc")
@pytest.mark.parametrize(
    ("source", "dtype", "lanes", "widths"),
    [
        ("int32", "float32", 4, (16, 16)),
        ("int32", "float32", 8, (16, 16)),
        ("float16", "int16", 8, (16, 16)),
        ("int8", "float16", 8, (8, 16)),
        ("int8", "float16", 16, (16, 16)),
        ("float32", "uint8", 4, (16, 4)),
        ("float32", "uint8", 16, (16, 16)),
    ],
)
def test_cuda_accesses_are_as_wide_as_the_vector_up_to_16_bytes(source, dtype, lanes, widths):
    cuda = lw.build(*casts.cast(source, dtype, lanes), target="cuda:sm_75").source
    assert "uint4" in cuda
    found = widest_accesses(nvcc_ptx(cuda, "sm_75"))
    assert (found["ld"], found["st"]) == widths


@pytest.mark.needs("nvcc")
def test_cuda_moves_vectors_of_eight_words_16_bytes_at_a_time():
    cuda = lw.build(*casts.wide_values(), target="cuda:sm_75").source
    assert widest_accesses(nvcc_ptx(cuda, "sm_75")) == {"ld": 16, "st": 16}
