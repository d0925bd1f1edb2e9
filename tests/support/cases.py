"""Many elementwise cases in one kernel, on the codes that the oracle works with."""

import numpy as np

import lanewise as lw
from lanewise._selftest import oracle

THREADS = 64
# Each takes a way through the coders that no built-in format does.
DECLARED = [
    oracle.NarrowFloat("six_bits", 8, (3, 2, 3, "none", True)),
    oracle.NarrowFloat("many_digits", 16, (3, 12, 3, "ieee", True)),
    oracle.NarrowFloat("below_float32_normals", 16, (8, 3, 140, "nan_all_ones", True)),
    oracle.NarrowFloat("no_sign", 8, (5, 3, 15, "ieee", False)),
    oracle.NarrowFloat("signed_powers", 4, (3, 0, 3, "nan_all_ones", True)),
    oracle.NarrowFloat("short_bfloat", 16, (8, 3, 127, "ieee", True)),
]
TYPES = oracle.TYPES | {each.name: each for each in DECLARED}


def declare_formats():
    for each in DECLARED:
        lw.declare_float(lw.FloatFormat(each.name, *each.record))


def has_float64(target):
    return target.kind == "reference" or "float64" in lw.Target(target.name).features


def with_lanes(name, lanes):
    return name if lanes == 1 else f"{name}x{lanes}"


def element_of(expr, lanes):
    return TYPES[expr.dtype.removesuffix(f"x{lanes}")]


def carrier(dtype):
    return f"uint{dtype.bits}"


def from_bits(bits, dtype, lanes):
    return bits != 0 if dtype is oracle.BOOL else bits.reinterpret(with_lanes(dtype.name, lanes))


def to_bits(value, lanes):
    dtype = element_of(value, lanes)
    name = with_lanes(carrier(dtype), lanes)
    return value.astype(name) if dtype is oracle.BOOL else value.reinterpret(name)


def run(target, dtype, operands, cases, lanes=1, **adjustments):
    """Each of `cases`, a function of `operands` by name, as its result's type and codes.

    Results of one width are the rows of one output, so that any number fit in eight buffers.
    """
    count = len(operands[0])
    blocks = -(-count // (THREADS * lanes))
    length = blocks * THREADS * lanes
    X = lw.placeholder((len(operands), length), carrier(dtype), name="X")
    stand_ins = [lw.const(0, with_lanes(dtype.name, lanes))] * len(operands)
    types = {name: element_of(case(*stand_ins), lanes) for name, case in cases.items()}
    rows = {}
    for name, result in types.items():
        rows.setdefault(carrier(result), []).append(name)

    def body(b, x, *outputs):
        at = (b.index("blockIdx.x", blocks) * THREADS + b.index("threadIdx.x", THREADS)) * lanes
        values = [from_bits(x.load((row, at), lanes), dtype, lanes) for row in range(len(operands))]
        for output, names in zip(outputs, rows.values(), strict=True):
            for row, name in enumerate(names):
                output.store((row, at), to_bits(cases[name](*values), lanes))

    outputs = lw.extern([(len(names), length) for names in rows.values()], list(rows), [X], body)
    kernel = target.build(list(outputs), [X, *outputs], **adjustments)
    x = np.stack([np.resize(codes, length) for codes in operands])
    results = kernel(x.astype(oracle.numpy_type(carrier(dtype))))
    results = results if isinstance(results, tuple) else [results]
    return {
        name: (types[name], result[row, :count].astype(np.uint64))
        for result, names in zip(results, rows.values(), strict=True)
        for row, name in enumerate(names)
    }


def mismatches(name, operands, got, expected, right):
    """A line about the first wrong element, in a list that is empty if there is none."""
    wrong = np.flatnonzero(~right)
    if not len(wrong):
        return []
    inputs = ", ".join(hex(codes[wrong[0]]) for codes in operands)
    first = f"{got[wrong[0]]:#x}, not {expected[wrong[0]]:#x}"
    return [f"{name}({inputs}) is {first}; {len(wrong)} of {len(right)} are wrong"]


def check(results, operands, expected):
    """Fail, with a line for each case that differs from its `expected` codes."""
    lines = []
    for name, codes in expected.items():
        dtype, got = results[name]
        lines += mismatches(name, operands, got, codes, dtype.agree(got, codes.astype(np.uint64)))
    assert not lines, "\n".join(lines)
