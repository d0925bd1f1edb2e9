"""Matrix products on Vulkan's cooperative matrices, and the same values on a device without."""

import re

import ml_dtypes
import numpy as np
import pytest
from support import products
from support.code_checks import run
from support.formats import activations, assert_is_product, sample
from support.products import times

import lanewise as lw
from lanewise import _core

pytestmark = [
    pytest.mark.needs("vulkan"),
    pytest.mark.parametrize("target", ["vulkan"], indirect=True),
]

MULTIPLY = "OpCooperativeMatrixMulAddKHR"


def has_matrices():
    return "coopmat" in lw.Target("vulkan").features


def check_unit(kernel):
    assert (MULTIPLY in kernel.source) == has_matrices()
    assert (MULTIPLY in kernel.report()) == has_matrices()


def values(shape, dtype, seed=0):
    """Integers span their type. Floats are quarters, so that sums are exact in any order."""
    rng = np.random.default_rng([seed, *shape])
    kind = getattr(ml_dtypes, dtype, dtype)
    if "int" not in dtype:
        return (rng.integers(-8, 9, shape) / 4).astype(kind)
    limits = ml_dtypes.iinfo(kind)
    return rng.integers(limits.min, limits.max + 1, shape).astype(kind)


def product(*problem, turned=""):
    A, B, Y = products.product(*problem, turned=turned)
    return Y, [A, B, Y]


@pytest.mark.parametrize(
    ("a_type", "b_type"),
    [
        ("float16", "float16"),
        ("int8", "int8"),
        ("uint8", "uint8"),
        ("uint8", "int8"),
        ("int8", "uint8"),
        ("uint4", "int8"),
        ("float8_e4m3fn", "float8_e5m2"),
        ("float16", "int8"),
    ],
)
def test_each_pair_of_types_reaches_the_unit(target, a_type, b_type):
    kernel = target.build(*product(48, 80, 160, a_type, b_type))
    a, b = values((48, 160), a_type), values((80, 160), b_type)
    np.testing.assert_array_equal(kernel(a, b), times(a, b))
    check_unit(kernel)


def test_bfloat16_keeps_its_range_with_or_without_the_unit(target):
    kernel = target.build(*product(32, 32, 64, "bfloat16", "bfloat16"))
    a = (values((32, 64), "float32") * 2.0**40).astype(ml_dtypes.bfloat16)
    b = values((32, 64), "bfloat16", seed=1)
    np.testing.assert_array_equal(kernel(a, b), times(a, b))


def test_products_of_float16_are_not_rounded_to_float16(target):
    kernel = target.build(*product(16, 16, 32, "float16", "float16"))
    a = np.diag(np.array([65504, 2047, 2.0**-24, -1 - 2.0**-10] * 8, np.float16))[:16]
    np.testing.assert_array_equal(kernel(a, a), times(a, a))
    check_unit(kernel)


@pytest.mark.parametrize("dtype", ["float16", "int8"])
@pytest.mark.parametrize("turned", ["b", "a", "ab"])
def test_either_operand_may_be_transposed(target, dtype, turned):
    kernel = target.build(*product(32, 48, 96, dtype, dtype, turned=turned))
    a, b = values((32, 96), dtype), values((48, 96), dtype)
    result = kernel(a.T.copy() if "a" in turned else a, b.T.copy() if "b" in turned else b)
    np.testing.assert_array_equal(result, times(a, b))
    check_unit(kernel)


@pytest.mark.parametrize(("a_type", "b_type"), [("float16", "float16"), ("uint8", "int8")])
@pytest.mark.parametrize("turned", ["", "ab"])
def test_no_extent_need_be_a_multiple_of_the_tile(target, a_type, b_type, turned):
    kernel = target.build(*product(67, 19, 77, a_type, b_type, turned=turned))
    a, b = values((67, 77), a_type), values((19, 77), b_type)
    result = kernel(a.T.copy(), b.T.copy()) if turned else kernel(a, b)
    np.testing.assert_array_equal(result, times(a, b))
    check_unit(kernel)


def test_extents_may_be_known_only_at_run_time(target):
    kernel = target.build(*product(lw.var("m"), lw.var("n"), lw.var("depth"), "int8", "uint8"))
    for m, n, depth in [(16, 32, 128), (70, 3, 65), (1, 1, 1), (5, 4, 0)]:
        a, b = values((m, depth), "int8"), values((n, depth), "uint8", seed=1)
        np.testing.assert_array_equal(kernel(a, b), times(a, b))
    check_unit(kernel)


def test_a_long_sum_of_mixed_signs_is_split_and_wraps(target):
    depth = 1 << 17
    kernel = target.build(*product(16, 16, depth, "uint8", "int8"))
    a, b = values((16, depth), "uint8"), values((16, depth), "int8")
    a[0], b[0], b[1] = 255, -128, 127
    np.testing.assert_array_equal(kernel(a, b), times(a, b).astype(np.int64).astype(np.int32))
    check_unit(kernel)


def test_mixed_signs_take_batches_and_factors_inside_the_sum(target):
    A = lw.placeholder((2, 20, 64), "uint8", name="A")
    B = lw.placeholder((2, 24, 64), "int8", name="B")
    R = lw.placeholder((20,), "int32", name="R")
    k = lw.reduce_axis(64, name="k")

    def element(batch, i, j):
        a, b = A[batch, i, k].astype("int32"), B[batch, j, k].astype("int32")
        return lw.sum(R[i] * a * b, axis=k)

    Y = lw.compute((2, 20, 24), element, name="Y")
    kernel = target.build(Y, [A, B, R, Y])
    a, b, r = values((2, 20, 64), "uint8"), values((2, 24, 64), "int8"), values((20,), "int32")
    expected = np.einsum("i,bik,bjk->bij", r, a.astype(np.int32), b.astype(np.int32))
    np.testing.assert_array_equal(kernel(a, b, r), expected)
    check_unit(kernel)


@pytest.mark.parametrize(("columns", "dtype"), [(32, "int8"), (21, "int4")])
def test_an_epilogue_stays_in_the_one_kernel(target, columns, dtype):
    Sum, [A, B, _] = product(24, columns, 64, "int8", "int8")
    Bias = lw.placeholder((columns,), "int32", name="Bias")
    Y = lw.compute(
        Sum.shape, lambda i, j: (lw.maximum(Sum[i, j] + Bias[j], 0) >> 9).astype(dtype), name="Y"
    )
    kernel = target.build(Y, [A, B, Bias, Y])
    a, b = values((24, 64), "int8"), values((columns, 64), "int8")
    bias = np.arange(columns, dtype=np.int32) * 999
    expected = np.maximum(times(a, b).astype(np.int32) + bias, 0) >> 9
    np.testing.assert_array_equal(kernel(a, b, bias), expected.astype(np.int8).astype(dtype))
    assert "1 launch" in kernel.report()
    check_unit(kernel)


@pytest.mark.parametrize(
    ("dtype", "adjustments"),
    [
        ("int8", {"disable": ["coopmat"]}),
        ("int8", {"disable": ["subgroups"]}),
        ("float16", {"disable": ["f16"]}),
        ("int8", {"limits": {"shared_bytes": 1024}}),
    ],
)
def test_a_target_without_what_the_unit_needs_falls_back(target, dtype, adjustments):
    kernel = target.build(*product(32, 32, 64, dtype, dtype), **adjustments)
    a, b = values((32, 64), dtype), values((32, 64), dtype, seed=1)
    np.testing.assert_array_equal(kernel(a, b), times(a, b))
    assert "CooperativeMatrix" not in kernel.source


def by_hand(dtype, slots):
    Y, arguments = product(64, 64, 96, dtype, dtype)
    s = lw.Schedule(Y)
    copies = [s.cache_read(operand, "shared", [Y]) for operand in arguments[:2]]
    i, j = s[Y].axes
    block_i, i = s[Y].split(i, 32)
    group, i = s[Y].split(i, 16)
    block_j, j = s[Y].split(j, 16)
    step, k = s[Y].split(s[Y].reduce_axes[0], 32)
    s[Y].reorder(block_i, block_j, group, step, i, j, k)
    s[Y].bind(block_i, "blockIdx.y")
    s[Y].bind(block_j, "blockIdx.x")
    s[Y].bind(group, "threadIdx.y")
    s[Y].tensorize([i, j, k], "coopmat")
    if slots > 1:
        s[Y].pipeline(step, slots)
    for copy in copies:
        s[copy].compute_at(s[Y], step)
    return s, arguments


@pytest.mark.parametrize(("dtype", "slots"), [("float16", 1), ("uint8", 3)])
def test_a_schedule_by_hand_runs_or_names_the_missing_feature(target, dtype, slots):
    with pytest.raises(lw.ScheduleError, match=r"coopmat.*lacks that feature"):
        target.build(*by_hand(dtype, slots), disable=["coopmat"])
    if has_matrices():
        kernel = target.build(*by_hand(dtype, slots))
        a, b = values((64, 96), dtype), values((64, 96), dtype, seed=1)
        np.testing.assert_array_equal(kernel(a, b), times(a, b))
        check_unit(kernel)


def test_operands_are_loaded_once_for_several_products(target):
    kernel = target.build(*product(256, 256, 256, "float16", "float16"))
    check_unit(kernel)
    loads = kernel.source.count("OpCooperativeMatrixLoadKHR")
    assert loads < 2 * kernel.source.count(MULTIPLY) or not has_matrices()


@pytest.mark.needs("spirv-val")
def test_the_listing_assembles_to_a_valid_module(target, tmp_path):
    kernel = target.build(*product(16, 16, 32, "int8", "int8"))
    path = tmp_path / "kernel.spv"
    run(["spirv-as", "--target-env", "spv1.3", "-o", path, "-"], kernel.source.encode())
    run(["spirv-val", "--target-env", "vulkan1.3", path])


def test_rows_of_shared_operands_are_padded_to_spread_over_the_banks(target):
    kernel = target.build(*product(64, 64, 64, "float16", "float16"))
    pitches = [int(bytes_) for bytes_ in re.findall(r"_n(\d+)", kernel.ir("legal"))]
    assert bool(pitches) == has_matrices()
    assert all(pitch % 32 == 16 for pitch in pitches)


@pytest.mark.parametrize(
    "format", ["q4_0", "q8_0", "q2_k", "q5_k", "q6_k", "mxfp4", "gptq:bits=2,group=32", "nvfp4"]
)
def test_each_weight_of_a_strip_is_rounded_once(target, format):
    """Each row of x picks one column of the weights."""
    it = sample(format, (48, 256), tame=True)
    X = lw.placeholder((16, 256), "float16", name="X")
    W = lw.placeholder((48, 256), it.format, name="W", repacked=True)
    k = lw.reduce_axis(256, name="k")
    Y = lw.compute(
        (16, 48),
        lambda m, n: lw.sum(
            X[m, k].astype("float32") * W[n, k].astype("float16").astype("float32"), axis=k
        ),
        name="Y",
    )
    kernel = target.build(Y, [X, W, Y], also_simulate=False)
    check_unit(kernel)
    w = kernel.repack(W, it.on(target.for_ops))
    y = np.concatenate([kernel(x, w) for x in np.split(np.eye(256, dtype=np.float16), 16)])
    np.testing.assert_array_equal(y.T, it.values.astype(np.float16).astype(np.float32))


@pytest.mark.parametrize(
    ("shape", "choices"),
    [
        ((16, 32), {}),
        ((40, 96), {}),
        ((80, 512), {"depth": 64, "parts": 2}),
        ((32, 512), {"depth": 128, "parts": 4, "groups": 2}),
    ],
)
def test_strips_of_any_size_and_number(target, shape, choices):
    it = sample("q5_0", shape, tame=True)
    X, W, Y = _core.define_linear("q5_0", *shape, 9, "float16", False, target.name)
    kernel = target.build(Y, [X, W, Y], choices=choices if has_matrices() else {})
    check_unit(kernel)
    x = activations((9, shape[1]), np.float16)
    assert_is_product(kernel(x, kernel.repack(W, it.on(target.for_ops))), x, it.values)


def test_two_orders_serve_every_batch_of_linear(target):
    it = sample("q4_0", (32, 256), tame=True)

    def kernel_for(batch):
        X, W, Y = _core.define_linear("q4_0", 32, 256, batch, "float16", False, target.name)
        return target.build(Y, [X, W, Y], also_simulate=False)

    plain, strips = (kernel_for(batch).repack("w", it.on(target.for_ops)) for batch in (1, 8))
    for batch, w in [(7, plain), (16, strips), (17, plain)]:
        x = activations((batch, 256), np.float16)
        assert_is_product(kernel_for(batch)(x, w), x, it.values)
