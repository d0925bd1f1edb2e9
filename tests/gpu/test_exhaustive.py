"""All 2^32 float32 inputs give the same bits on every path.

Each thread sums the results for one run of inputs, each times an odd number of its own, so that one
wrong result always shows. Only the sums leave the device.
"""

import functools

import numpy as np
import pytest
from support import cases

import lanewise as lw
from lanewise._selftest import oracle
from lanewise._selftest.oracle import FLOAT32, TYPES

RUN = 1 << 12
STARTS = np.arange(0, 1 << 32, RUN, dtype=np.uint32)
SCRAMBLE = 0x9E3779B1
NAN = 0x7FFFFFFF
NATIVE = ["f16", "bf16", "fp8", "ieee", "nan_minmax", "float_controls"]

CASTS = [(to, saturate) for to in oracle.NARROW_FLOATS for saturate in (False, True)]
CASTS += [(TYPES[name], False) for name in ("int32", "uint32")]


def partner(x):
    return (x.reinterpret("uint32") * SCRAMBLE).reinterpret("float32")


# These take no vectors, and the casts take pairs, as the instructions do.
OPERATIONS = {
    "floor": lw.floor,
    "ceil": lw.ceil,
    "round": lw.round,
    "448 / x": lambda x: lw.div_rn(448, x),
    "x / y": lambda x: lw.div_rn(x, partner(x)),
    "minimum": lambda x: lw.minimum(x, lw.where(x == 0, 1, partner(x))),
    "maximum": lambda x: lw.maximum(x, lw.where(x == 0, 1, partner(x))),
    "x < y": lambda x: x < partner(x),
    "int32 as float32": lambda x: x.reinterpret("int32").astype("float32"),
    "uint32 as float32": lambda x: x.reinterpret("uint32").astype("float32"),
}
NAMES = [f"{to}, saturate={saturate}" for to, saturate in CASTS] + list(OPERATIONS)


def results_of(pair):
    yield from (pair.astype(to.name, saturate) for to, saturate in CASTS)
    yield from (lw.vector(f(pair[0]), f(pair[1])) for f in OPERATIONS.values())


def sums(build, starts):
    """One row for each of NAMES, and one column for each of `starts`."""
    Starts = lw.placeholder(starts.shape, "uint32", name="Starts")

    def body(b, first, out):
        i = b.index("blockIdx.x", len(starts) // 64) * 64 + b.index("threadIdx.x", 64)
        totals = b.local((len(NAMES),), "uint32")
        for row in range(len(NAMES)):
            totals[row] = 0
        with b.loop(RUN // 2) as j:
            even = first[i] + j.astype("uint32") * 2
            bits = lw.vector(even, even + 1)
            for row, result in enumerate(results_of(bits.reinterpret("float32x2"))):
                codes = lw.where(lw.isnan(result), NAN, cases.to_bits(result, 2).astype("uint32"))
                terms = codes * ((bits * 2 + 1) * SCRAMBLE)
                totals[row] = totals[row] + terms[0] + terms[1]
        for row in range(len(NAMES)):
            out[row, i] = totals[row]

    Sums = lw.extern((len(NAMES), len(starts)), "uint32", [Starts], body, name="Sums")
    return build(Sums, [Starts, Sums])(starts)


@functools.cache
def native_sums():
    return sums(functools.partial(lw.build, target="cuda"), STARTS)


@pytest.mark.parametrize("disable", [NATIVE[:3], NATIVE], ids=["conversions", "everything"])
def test_emulation_gives_the_bits_of_cuda_s_instructions(target, disable):
    differs = sums(functools.partial(target.build, disable=disable), STARTS) != native_sums()
    first = {name: hex(STARTS[row.argmax()]) for name, row in zip(NAMES, differs, strict=True)}
    assert not {name: first[name] for name, row in zip(NAMES, differs, strict=True) if row.any()}


def test_the_sums_of_casts_are_those_of_the_oracle():
    chosen = np.random.default_rng(0).choice(len(STARTS), 64)
    bits = STARTS[chosen, None] + np.arange(RUN, dtype=np.uint32)
    for (to, saturate), row in zip(CASTS, native_sums(), strict=False):
        codes = oracle.convert(bits.astype(np.uint64), FLOAT32, to, saturate)
        codes = np.where(np.isnan(to.numbers(codes)), NAN, codes).astype(np.uint32)
        expected = (codes * ((bits * 2 + 1) * np.uint32(SCRAMBLE))).sum(axis=1, dtype=np.uint32)
        np.testing.assert_array_equal(row[chosen], expected, err_msg=to.name)
