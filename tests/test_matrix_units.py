"""Products on CUDA's matrix units, and the rings of shared tiles that feed them.

Floats hold small integers, so every order of summation gives the same bits.
"""

import math

import numpy as np
import pytest
from support.matrix_units import AMPERE, E4M3, E5M2, HOPPER, check_default, on_both, on_hopper
from support.products import assert_equal, check_product, product, sample, times

import lanewise as lw


def widened(value):
    return value.astype("int32" if "int" in str(value.dtype) else "float32")


# Default schedules.


@on_both
@pytest.mark.parametrize(
    ("a_type", "b_type"),
    [
        ("float16", "float16"),
        ("bfloat16", "bfloat16"),
        ("int8", "int8"),
        ("int8", "uint8"),
        ("uint8", "int8"),
        ("uint8", "uint8"),
        ("int4", "uint4"),
        (E4M3, E5M2),
    ],
)
def test_each_pair_of_types(units, a_type, b_type):
    check_default(units, 72, 80, 288, a_type, b_type)


@on_hopper
@pytest.mark.parametrize("fast", [False, True])
def test_long_fp8_sums_leave_the_unit_unless_fast(units, fast):
    kernel = check_default(units, 64, 256, 384, E4M3, fast=fast, processors=1)
    assert ("partial" in kernel.source) != fast


@on_both
@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
@pytest.mark.parametrize("turned", ["a", "b", "ab"])
def test_transposed_operands(units, dtype, turned):
    check_default(units, 80, 144, 160, dtype, turned=turned)


@on_both
@pytest.mark.parametrize(
    "problem", [(200, 260, 300, "float16"), (67, 35, 131, "int8"), (33, 65, 47, "bfloat16")]
)
def test_extents_that_nothing_divides(units, problem):
    check_default(units, *problem)


@on_hopper
def test_a_box_ends_with_a_tensor_that_is_shorter_than_the_tile(units):
    assert "fetch_20x64(" in check_default(units, 20, 64, 256, "float16").source


@on_both
def test_rows_counted_at_run_time(units):
    A, B, Y = product(lw.var("m"), 64, 128, "int8")
    kernel = units.build(Y, [A, B, Y], processors=2)
    for m in (0, 1, 128, 300):
        check_product(kernel, m, 64, 128, "int8")


@on_both
def test_a_depth_counted_at_run_time_may_be_zero(units):
    A, B, Y = product(64, 64, lw.var("depth"), "float16")
    kernel = units.build(Y, [A, B, Y])
    for depth in (0, 5, 64, 200):
        check_product(kernel, 64, 64, depth, "float16")


@on_both
def test_a_factor_of_the_terms_does_not_reach_an_empty_sum(units):
    A, B, _ = product(32, 32, lw.var("depth"), "float16")
    k, share = lw.reduce_axis(A.shape[1]), 1 / A.shape[1].astype("float32")
    Mean = lw.compute((32, 32), lambda i, j: lw.sum(widened(A[i, k]) * widened(B[j, k]) * share, k))
    kernel = units.build(Mean, [A, B, Mean])
    for depth in (0, 16):
        a = sample("float16", 32, depth)
        assert_equal(kernel(a, a), times(a, a) / 16)


@on_both
def test_a_product_of_no_terms_is_zero(units):
    check_default(units, 64, 64, 0, "float16", unit=None)


@on_both
def test_batches(units):
    A = lw.placeholder((3, 40, 96), "bfloat16", name="A")
    B = lw.placeholder((3, 72, 96), "bfloat16", name="B")
    k = lw.reduce_axis(96, name="k")
    Y = lw.compute(
        (3, 40, 72), lambda n, i, j: lw.sum(widened(A[n, i, k]) * widened(B[n, j, k]), axis=k)
    )
    a, b = sample("bfloat16", 3, 40, 96), sample("bfloat16", 3, 72, 96)
    assert_equal(units.build(Y, [A, B, Y], processors=2)(a, b), times(a, b))


@on_hopper
@pytest.mark.parametrize("disable", [[], ["tma"]])
def test_blocks_that_stay_for_several_tiles(units, disable):
    check_default(units, 600, 64, 192, "float16", processors=2, disable=disable)


@on_both
def test_a_long_sum_with_few_results_is_split(units):
    kernel = check_default(units, 48, 32, 12288, "float16", processors=4)
    assert kernel.source.count("__global__") == 2


@on_hopper
@pytest.mark.parametrize("depth", [31, 32, 128])
def test_a_wide_tile_of_a_single_promoted_step(units, depth):
    check_default(units, 128, 256, depth, E4M3, processors=1)


@on_hopper
def test_few_rows_at_run_time_have_variants_of_their_own(units):
    A, B, Y = product(lw.var("m"), 64, 2048, "int8")
    kernel = units.build(Y, [A, B, Y], processors=4)
    assert "m is at most 128" in kernel.report()
    for rows in (0, 5, 130, 520):
        check_product(kernel, rows, 64, 2048, "int8")


@on_hopper
@pytest.mark.parametrize(
    ("unit", "disable"),
    [
        ("wgmma", ["tma"]),
        ("wgmma", ["tma", "async_copy"]),
        ("mma", ["wgmma"]),
        ("mma", ["wgmma", "tma"]),
        ("mma", ["wgmma", "tma", "async_copy"]),
        (None, ["wgmma", "mma"]),
    ],
)
def test_each_feature_can_be_done_without(units, unit, disable):
    source = check_default(units, 136, 72, 1200, "int8", unit=unit, disable=disable).source
    assert ("cp.async.bulk" in source) == (unit is not None and "tma" not in disable)
    assert ("cp.async.cg" in source) == ("tma" in disable and "async_copy" not in disable)


@on_both
def test_a_padded_convolution(units):
    batch, side, inputs, outputs = 2, 9, 32, 48
    X = lw.placeholder((batch, side, side, inputs), "bfloat16", name="X")
    W = lw.placeholder((outputs, 3, 3, inputs), "bfloat16", name="W")
    r, s, c = (lw.reduce_axis(extent) for extent in (3, 3, inputs))

    def element(n, y, x, o):
        row, column = y + r - 1, x + s - 1
        inside = (row >= 0) & (row < side) & (column >= 0) & (column < side)
        pixel = lw.where(inside, X[n, row, column, c], 0)
        return lw.sum(widened(pixel) * widened(W[o, r, s, c]), axis=[r, s, c])

    Y = lw.compute((batch, side, side, outputs), element, name="Y")
    x, w = sample("bfloat16", *X.shape), sample("bfloat16", *W.shape)
    padded = np.pad(x.astype(np.float64), [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    expected = np.einsum("nyxcrs,orsc->nyxo", windows, w.astype(np.float64))
    assert_equal(units.build(Y, [X, W, Y])(x, w), expected)


def test_roles_and_descriptors_go_by_a_number_that_a_whole_warp_shares():
    A, B, Y = product(128, 64, 256, "float16")
    source = lw.build(Y, [A, B, Y], target=HOPPER).source
    assert "if (7 < warp)" in source
    assert "warp >> 2" in source


def test_an_output_like_the_operands_does_not_slow_their_loads():
    A, B, Total = product(64, 64, 64, "float16")
    Y = lw.compute((64, 64), lambda i, j: Total[i, j].astype("float16"))
    assert lw.build(Y, [A, B, Y], target=AMPERE).source.count("__restrict__") == 2


# Epilogues and scales.


def powers_of_two(low, *shape):
    return np.exp2(np.random.default_rng(shape).integers(low, low + 3, shape)).astype(np.float32)


def with_epilogue(units, m, n, finish):
    """The result of `finish` on a scaled and biased product, and what `finish` was given."""
    A, B, Total = product(m, n, 64, "int8")
    Rows, Columns, Bias = (lw.placeholder((size,), "float32") for size in (m, n, n))
    Y = lw.compute(
        (m, n), lambda i, j: finish(Total[i, j].astype("float32") * Rows[i] * Columns[j] + Bias[j])
    )
    kernel = units.build(Y, [A, B, Rows, Columns, Bias, Y])
    assert kernel.source.count("__global__") == 1
    a, b, bias = sample("int8", m, 64), sample("int8", n, 64), sample("float32", n)
    rows, columns = powers_of_two(-8, m), powers_of_two(-7, n)
    return kernel(a, b, rows, columns, bias), times(a, b) * rows[:, None] * columns + bias


@on_both
def test_scales_a_bias_and_gelu(units):
    y, x = with_epilogue(units, 70, 72, lambda x: 0.5 * x * (1 + lw.erf(x * math.sqrt(0.5))))
    expected = 0.5 * x * (1 + np.vectorize(math.erf)(x * math.sqrt(0.5)))
    np.testing.assert_allclose(y, expected, rtol=1e-5, atol=1e-5)


@on_both
@pytest.mark.parametrize("columns", [64, 37])
@pytest.mark.parametrize(("dtype", "most"), [("int8", 127), ("int4", 7), (E4M3, 448)])
def test_narrow_outputs(units, dtype, most, columns):
    def narrowed(x):
        return lw.minimum(lw.maximum(lw.floor(x), -most), most).astype(dtype)

    y, x = with_epilogue(units, 70, columns, narrowed)
    assert_equal(y, np.clip(np.floor(x), -most, most).astype(np.float32).astype(dtype))


@on_both
@pytest.mark.parametrize(
    ("dtype", "finish"),
    [
        ("float16", lambda x, library: library.isnan(x)),
        ("int8", lambda x, library: (x >> 24).astype("uint8")),
    ],
)
def test_an_epilogue_sees_the_sign_of_a_total(units, dtype, finish):
    A, B, Total = product(64, 64, 64, dtype)
    Y = lw.compute((64, 64), lambda i, j: finish(Total[i, j], lw))
    a, b = sample(dtype, 64, 64), sample(dtype, 65, 64)[1:]
    assert_equal(units.build(Y, [A, B, Y])(a, b), finish(times(a, b).astype(str(Total.dtype)), np))


@on_both
def test_a_residual_may_be_updated_in_place(units):
    A, B, Total = product(70, 72, 64, "float16")
    R = lw.placeholder((70, 72), "float16", name="R")
    Y = lw.compute((70, 72), lambda i, j: (Total[i, j] + widened(R[i, j])).astype("float16"))
    a, b, r = sample("float16", 70, 64), sample("float16", 72, 64), sample("float16", 70, 72)
    expected = times(a, b) + r
    units.build(Y, [A, B, R, Y])(a, b, r, r)
    assert_equal(r, expected)


@on_both
@pytest.mark.parametrize("depth", [384, 304])
def test_fp8_scales_for_each_block_of_128(units, depth):
    m, n = 72, 144
    A, B = lw.placeholder((m, depth), E4M3, name="A"), lw.placeholder((n, depth), E4M3, name="B")
    P, Q = lw.placeholder((m, 3), "float32", name="P"), lw.placeholder((2, 3), "float32", name="Q")
    k = lw.reduce_axis(depth, name="k")

    def element(i, j):
        a, b = widened(A[i, k]) * P[i, k // 128], widened(B[j, k]) * Q[j // 128, k // 128]
        return lw.sum(a * b, axis=k)

    Y = lw.compute((m, n), element, name="Y")
    a, b = sample(E4M3, m, depth), sample(E4M3, n, depth)
    p, q = powers_of_two(-1, m, 3), powers_of_two(-1, 2, 3)
    expected = times(
        a.astype(np.float32) * p.repeat(128, 1)[:, :depth],
        b.astype(np.float32) * q.repeat(128, 0).repeat(128, 1)[:n, :depth],
    )
    kernel = units.build(Y, [A, B, P, Q, Y])
    assert_equal(kernel(a, b, p, q), expected)
    assert ("P.shared" in kernel.report()) == (units.best == "wgmma")


# Schedules written by hand.


def tiled(A, B, Y, unit, tile, *, groups=1, slots=None, shared=True):
    """Each of a block's `groups` takes one `tile`; they lie below each other."""
    s = lw.Schedule(Y)
    rows, i = s[Y].split(s[Y].axes[0], factor=tile[0])
    rows, group = s[Y].split(rows, factor=groups)
    columns, j = s[Y].split(s[Y].axes[1], factor=tile[1])
    step, k = s[Y].split(s[Y].reduce_axes[0], factor=tile[2])
    s[Y].reorder(rows, columns, group, step, i, j, k)
    s[Y].bind(rows, "blockIdx.y")
    s[Y].bind(columns, "blockIdx.x")
    s[Y].bind(group, "threadIdx.y")
    s[Y].tensorize([i, j, k], unit)
    for operand in (A, B) if shared else ():
        s[s.cache_read(operand, "shared", [Y])].compute_at(s[Y], step)
    if slots is not None:
        s[Y].pipeline(step, slots)
    return s, [A, B, Y]


@on_both
@pytest.mark.parametrize(
    ("dtype", "tile", "options"),
    [
        ("float16", (16, 8, 16), {"shared": False}),
        ("int8", (32, 24, 64), {"groups": 3}),
        ("bfloat16", (16, 32, 32), {"groups": 4, "slots": 3}),
    ],
)
def test_tensorize_to_mma(units, dtype, tile, options):
    problem = (70, 50, 208, dtype)
    kernel = units.build(*tiled(*product(*problem), "mma", tile, **options), unit="mma")
    check_product(kernel, *problem)


@on_hopper
@pytest.mark.parametrize(
    ("dtype", "tile", "turned", "options"),
    [
        ("float16", (64, 8, 16), "", {}),
        ("int8", (128, 48, 64), "", {"slots": 2}),
        ("bfloat16", (64, 24, 128), "", {"groups": 2, "slots": 3}),
        ("float16", (64, 96, 32), "ab", {"groups": 3, "slots": 4}),
    ],
)
def test_tensorize_to_wgmma(units, dtype, tile, turned, options):
    problem = (136, 104, 400, dtype)
    kernel = units.build(*tiled(*product(*problem, turned=turned), "wgmma", tile, **options))
    check_product(kernel, *problem, turned=turned)


@on_hopper
def test_a_tensor_that_may_be_empty_while_there_is_work_is_not_fetched(units):
    A, B, _ = product(lw.var("m"), 64, 64, "float16")
    k = lw.reduce_axis(64)

    def element(i, j):
        return lw.sum(widened(lw.where(i < A.shape[0], A[i, k], 0)) * widened(B[j, k]), axis=k)

    Y = lw.compute((64, 64), element, name="Y")
    kernel = units.build(*tiled(A, B, Y, "wgmma", (64, 64, 32), slots=2))
    fetched = {line.split()[0] for line in kernel.report().splitlines() if "by TMA" in line}
    assert fetched == {"B.shared:"}
    for m in (0, 20):
        a, b = sample("float16", m, 64), sample("float16", 64, 64)
        assert_equal(kernel(a, b), np.pad(times(a, b), [(0, 64 - m), (0, 0)]))


@pytest.mark.parametrize(("slots", "rows"), [(1, 8), (2, 4), (3, 8)])
def test_a_pipeline_without_a_matrix_unit(target, slots, rows):
    A, B, Y = product(19, 21, lw.var("depth", multiple_of=4), "int8")
    s = lw.Schedule(Y)
    for axis, threads, dimension in zip(s[Y].axes, (rows, 16), "yx", strict=True):
        block, thread = s[Y].split(axis, factor=threads)
        s[Y].bind(block, f"blockIdx.{dimension}")
        s[Y].bind(thread, f"threadIdx.{dimension}")
    step, _ = s[Y].split(s[Y].reduce_axes[0], factor=16)
    for operand in (A, B):
        s[s.cache_read(operand, "shared", [Y])].compute_at(s[Y], step)
    s[Y].pipeline(step, slots)
    kernel = target.build(s, [A, B, Y])
    for depth in (0, 4, 32, 116):
        check_product(kernel, 19, 21, depth, "int8")


@pytest.mark.parametrize(
    ("architecture", "dtype", "unit", "tile", "options", "message"),
    [
        (AMPERE, "float16", "wgmma", (64, 64, 64), {}, "lacks that feature"),
        ("cuda:sm_75", "float16", "mma", (16, 8, 16), {}, "lacks that feature"),
        (HOPPER, "float16", "wmma", (16, 8, 16), {}, "the instruction must be"),
        (HOPPER, "float32", "mma", (16, 8, 16), {}, "products of float32 and float32"),
        (HOPPER, "float16", "mma", (24, 8, 16), {}, "divides 24 x 8 x 16"),
        (HOPPER, "float16", "mma", (16, 8, 1), {}, "the depth has one step"),
        (HOPPER, "float16", "mma", (128, 128, 16), {}, "more than 256 for each"),
        (HOPPER, "float16", "wgmma", (64, 64, 64), {"shared": False}, "Use cache_read"),
        (HOPPER, "float16", "mma", (16, 8, 16), {"slots": 0}, "use 1 to"),
    ],
)
def test_refusals_say_why(architecture, dtype, unit, tile, options, message):
    definition = product(128, 128, 128, dtype)
    with pytest.raises(lw.ScheduleError, match=message):
        lw.build(*tiled(*definition, unit, tile, **options), target=architecture)


@pytest.mark.parametrize(
    ("shape", "unit", "message"),
    [
        ((64, 64, 1), "mma", "depth"),
        ((64, 64, 1), "wgmma", "depth"),
        ((1, 64, 64), "wgmma", "rows"),
    ],
)
@pytest.mark.parametrize("is_split", [True, False])
def test_an_axis_of_one_element_is_named(shape, unit, message, is_split):
    schedule = tiled(*product(*shape, "float16"), unit, (64, 64, 64) if is_split else shape)
    with pytest.raises(lw.ScheduleError, match=f"along the {message}, as when that axis has one"):
        lw.build(*schedule, target=HOPPER)


def test_wgmma_is_refused_where_its_totals_pass_the_registers_of_a_thread():
    def build(columns):
        definition = product(192, 208, 32, "float16")
        return lw.build(*tiled(*definition, "wgmma", (64, columns, 16), groups=3, slots=2), HOPPER)

    assert build(200).binary
    with pytest.raises(lw.ScheduleError, match=r"need 130 registers.* 416 threads has 128"):
        build(208)


def test_wgmma_refuses_transposed_bytes():
    schedule = tiled(*product(128, 128, 128, "int8", turned="b"), "wgmma", (64, 64, 64))
    with pytest.raises(lw.ScheduleError, match="along the reduction"):
        lw.build(*schedule, target=HOPPER)


def test_tensorize_wants_rows_columns_and_a_reduction_in_that_order():
    Y = product(16, 8, 16, "float16")[2]
    stage = lw.Schedule(Y)[Y]
    with pytest.raises(lw.ScheduleError, match="give three axes"):
        stage.tensorize([*stage.reduce_axes, *stage.axes], "mma")


def test_tensorize_refuses_a_term_that_is_no_product():
    A, B, _ = product(64, 64, 64, "float16")
    k = lw.reduce_axis(64, name="k")
    Y = lw.compute((64, 64), lambda i, j: lw.sum(widened(A[i, k]) + widened(B[j, k]), axis=k))
    with pytest.raises(lw.ScheduleError, match="sum of scalar products"):
        lw.build(*tiled(A, B, Y, "mma", (16, 8, 16)), target=AMPERE)
