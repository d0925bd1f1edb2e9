"""Sums of products with weights that plain definitions decode from narrow tensors."""

import ml_dtypes
import numpy as np
import pytest
from support.reports import launches

import lanewise as lw

LEVELS = np.linspace(-1, 1, 16, dtype=np.float32) ** 3


def f32(x):
    return x.astype("float32")


def level(code):
    return LEVELS[code.astype(int)] if isinstance(code, np.ndarray) else lw.vector(*LEVELS)[code]


# Each tensor's type and how many weights share an element of it, then the weight.
DECODINGS = {
    "centred": ([("float16", 32), ("uint4", 1)], lambda d, q: f32(d) * (f32(q) - 8)),
    "signed": ([("float16", 8), ("int4", 1)], lambda d, q: f32(d) * f32(q)),
    "bytes and zeros": ([("uint8", 64), ("uint8", 1)], lambda z, q: f32(q) - f32(z)),
    "offset first": (
        [("float16", 128), ("uint4", 16), ("uint2", 1)],
        lambda d, m, q: f32(m) - f32(d) * f32(q),
    ),
    "two fields": (
        [("float16", 16), ("uint2", 1), ("int2", 1)],
        lambda d, low, high: f32(d) * (f32(high) * 4 + f32(low) + 0.5),
    ),
    "wrapping": ([("uint4", 1)], lambda q: f32(q.astype("uint8") * 31)),
    "table": ([("float16", 64), ("uint4", 1)], lambda d, q: f32(d) * level(q)),
    "small float": ([("float16", 16), ("float4_e2m1fn", 1)], lambda d, q: f32(d) * f32(q)),
}


def random(rng, dtype, shape):
    if "float" in dtype:
        return (2 * rng.normal(size=shape)).astype(dtype)
    limits = ml_dtypes.iinfo(dtype)
    return rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


def define(name, m, n, depth, dtype, rounded=False):
    planes, decode = DECODINGS[name]
    X = lw.placeholder((m, depth), dtype, name="X")
    tensors = [lw.placeholder((n, depth // run), kind) for kind, run in planes]
    k = lw.reduce_axis(depth, name="k")

    def element(i, j):
        weight = decode(*(T[j, k // run] for T, (_, run) in zip(tensors, planes, strict=True)))
        return lw.sum(f32(X[i, k]) * f32(weight.astype(dtype if rounded else "float32")), axis=k)

    return [X, *tensors, lw.compute((m, n), element, name="Y")]


def inputs(name, m, n, depth, dtype):
    rng = np.random.default_rng(0)
    planes = [random(rng, kind, (n, depth // run)) for kind, run in DECODINGS[name][0]]
    return [random(rng, dtype, (m, depth)), *planes]


def decoded(name, planes):
    kinds, decode = DECODINGS[name]
    return decode(*(plane.repeat(run, 1) for plane, (_, run) in zip(planes, kinds, strict=True)))


def assert_is_sum(y, x, weights):
    x, weights = x.astype(np.float64), weights.astype(np.float64)
    np.testing.assert_array_less(np.abs(y - x @ weights.T), 1e-6 * np.abs(x) @ np.abs(weights).T)


@pytest.mark.parametrize("name", DECODINGS)
def test_floats_and_bytes_meet_each_decoding(target, name):
    # Neither the rows nor the sum fill the last block.
    for case in [(1, 19, 384, "float32"), (3, 19, 384, "uint8" if "s" in name else "int8")]:
        arguments = define(name, *case)
        x, *planes = inputs(name, *case)
        y = target.build(arguments[-1], arguments)(x, *planes)
        assert_is_sum(y, x, decoded(name, planes))


def test_rounded_weights_stay_rounded(target):
    for name, m in [("table", 16), ("offset first", 9), ("centred", 1)]:
        arguments = define(name, m, 20, 256, "float16", rounded=True)
        x, *planes = inputs(name, m, 20, 256, "float16")
        y = target.build(arguments[-1], arguments)(x, *planes)
        assert_is_sum(y, x, decoded(name, planes).astype("float16"))


def test_zero_weights_add_nothing_and_a_bad_scale_spoils_only_its_row(target):
    case = (1, 16, 256, "float32")
    x, scales, codes = inputs("centred", *case)
    x[0, 3], codes[:, 3], codes[0] = 1e30, 8, 8
    scales[1, 2], scales[2, 7] = np.inf, np.nan
    arguments = define("centred", *case)
    y = target.build(arguments[-1], arguments)(x, scales, codes)
    assert y[0, 0] == 0
    assert not np.isfinite(y[0, 1:3]).any()
    assert_is_sum(y[:, 3:], x, decoded("centred", [scales[3:], codes[3:]]))


@pytest.mark.parametrize(
    "choices",
    [
        {"lanes": 8, "rounds": 2},
        {"lanes": 64, "rows": 1, "threads": 4},
        {"rounds": 0, "repeats": 2},
        {"slots": 2, "block": 64},
    ],
    ids=str,
)
def test_other_choices_give_the_same_sums(choices):
    for name, dtype in [("two fields", "int8"), ("offset first", "bfloat16")]:
        arguments = define(name, 5, 17, 2176, dtype)
        x, *planes = inputs(name, 5, 17, 2176, dtype)
        kernel = lw.build(arguments[-1], arguments, "cuda:sm_90a", choices=choices)
        assert_is_sum(kernel.simulate(x, *planes), x, decoded(name, planes))


@pytest.mark.parametrize(
    ("name", "dtype", "present", "absent"),
    [
        ("centred", "float32", "instruction: lop3", "Y.table"),
        ("centred", "int8", "instruction: dp4a", "Y.table"),
        ("table", "float32", "Y.table (shared)", "dp4a"),
        ("small float", "int8", "instruction: dp4a", "lop3"),
    ],
)
def test_codes_are_loaded_whole_and_decoded_cheaply(name, dtype, present, absent):
    arguments = define(name, 1, 4096, 4096, dtype)
    report = lw.build(arguments[-1], arguments, "cuda:sm_90a").report()
    assert "(global): loads of 16 bytes" in report
    assert present in report
    assert absent not in report


@pytest.mark.parametrize(
    ("first", "second", "dtype", "depth"),
    [
        ("centred", "centred", "float32", 4224),
        ("table", "offset first", "float32", 384),
        ("two fields", "small float", "int8", 384),
    ],
)
def test_two_products_that_meet_element_by_element_are_one_launch(
    target, first, second, dtype, depth
):
    *left, Left = define(first, 1, 19, 384, dtype)
    *right, Right = define(second, 1, 19, depth, dtype)
    Y = lw.compute((1, 19), lambda i, j: Left[i, j] - Right[i, j], name="Y")
    kernel = target.build(Y, [*left, *right, Y])
    (x, *ours), (z, *theirs) = inputs(first, 1, 19, 384, dtype), inputs(second, 1, 19, depth, dtype)
    weights = np.hstack([decoded(first, ours), -decoded(second, theirs)])
    assert_is_sum(kernel(x, *ours, z, *theirs), np.hstack([x, z]), weights)
    fits = target.kind != "reference" and len(left + right) < kernel.target.limits["buffers"]
    assert not fits or launches(kernel) == 1
