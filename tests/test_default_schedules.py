"""Default schedules: right at every shape of work, with as few launches as the work allows."""

import re

import ml_dtypes
import numpy as np
import pytest
from support.reports import launches
from support.seeded import RNG

import lanewise as lw


def integers(shape, dtype="int8"):
    return RNG.integers(-100, 100, shape).astype(dtype)


def softmax(rows, columns):
    X = lw.placeholder((rows, columns), "float32", name="X")
    k = lw.reduce_axis(columns, name="k")
    Top = lw.compute((rows,), lambda i: lw.max(X[i, k], axis=k), name="Top")
    E = lw.compute((rows, columns), lambda i, j: lw.exp(X[i, j] - Top[i]), name="E")
    Total = lw.compute((rows,), lambda i: lw.sum(E[i, k], axis=k), name="Total")
    Y = lw.compute((rows, columns), lambda i, j: E[i, j] / Total[i], name="Y")
    return Y, [X, Y]


def numpy_softmax(x):
    e = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@pytest.mark.parametrize("shape", [(3, 2048), (37, 24), (2, 1001)])
def test_softmax_is_one_launch(target, shape):
    kernel = target.build(*softmax(*shape))
    x = RNG.normal(0, 3, shape).astype(np.float32)
    np.testing.assert_allclose(kernel(x), numpy_softmax(x), rtol=2e-5)
    assert target.kind == "reference" or launches(kernel) == 1


def test_softmax_of_run_time_shape_has_an_aligned_and_a_general_variant(target):
    kernel = target.build(*softmax(lw.var("n"), lw.var("m")))
    for shape in [(3, 64), (2, 4100), (5, 7), (1, 1)]:
        x = RNG.normal(0, 3, shape).astype(np.float32)
        np.testing.assert_allclose(kernel(x), numpy_softmax(x), rtol=2e-5)
    assert kernel(np.zeros((0, 4), np.float32)).shape == (0, 4)
    assert kernel(np.zeros((4, 0), np.float32)).shape == (4, 0)


def test_softmax_written_as_one_expression_is_one_launch(target):
    X = lw.placeholder((2, 3, 40), "float32", name="X")
    k = lw.reduce_axis(40, name="k")

    def element(b, i, j):
        top = lw.max(X[b, i, k], axis=k)
        return lw.exp(X[b, i, j] - top) / lw.sum(lw.exp(X[b, i, k] - top), axis=k)

    Y = lw.compute((2, 3, 40), element, name="Y")
    kernel = target.build(Y, [X, Y])
    x = RNG.normal(0, 3, (2, 3, 40)).astype(np.float32)
    np.testing.assert_allclose(kernel(x), numpy_softmax(x), rtol=2e-5)
    assert target.kind == "reference" or launches(kernel) == 1


def test_a_row_of_constant_length_is_read_once():
    kernel = lw.build(*softmax(256, 1024), target="cuda:sm_90a")
    # A row's 32 threads load four elements at a time.
    assert len(re.findall(r"\bX\[", kernel.source)) * 32 * 4 == 1024


@pytest.mark.parametrize("columns", [576, 30])
def test_rmsnorm_with_fp8_output_and_scales_is_one_launch(target, columns):
    n = lw.var("n")
    X = lw.placeholder((n, columns), "bfloat16", name="X")
    G = lw.placeholder((columns,), "float32", name="G")
    k = lw.reduce_axis(columns, name="k")
    F = lw.compute((n, columns), lambda i, j: X[i, j].astype("float32"), name="F")
    R = lw.compute((n,), lambda i: lw.rsqrt(lw.sum(F[i, k] * F[i, k], axis=k) / columns + 1e-5))
    N = lw.compute((n, columns), lambda i, j: F[i, j] * R[i] * G[j], name="N")
    Top = lw.compute((n,), lambda i: lw.max(lw.abs(N[i, k]), axis=k), name="Top")
    Scale = lw.compute((n,), lambda i: Top[i] / 448.0, name="Scale")
    Q = lw.compute(
        (n, columns),
        lambda i, j: (N[i, j] * (448.0 / Top[i])).astype("float8_e4m3fn", saturate=True),
        name="Q",
    )
    kernel = target.build([Q, Scale], [X, G, Q, Scale])

    x = RNG.normal(0, 2, (11, columns)).astype(ml_dtypes.bfloat16)
    g = RNG.normal(1, 0.1, columns).astype(np.float32)
    wide = x.astype(np.float64)
    normed = wide / np.sqrt((wide**2).mean(1, keepdims=True) + 1e-5) * g
    q, scale = kernel(x, g)
    np.testing.assert_allclose(scale, np.abs(normed).max(1) / 448, rtol=1e-5)
    np.testing.assert_allclose(
        q.astype(np.float64) * scale[:, None], normed, rtol=0.0626, atol=1e-4
    )
    assert target.kind == "reference" or launches(kernel) == 1


def test_a_row_result_is_written_when_the_rows_are_empty(target):
    n, m = lw.var("n"), lw.var("m")
    X = lw.placeholder((n, m), "int32", name="X")
    k = lw.reduce_axis(m, name="k")
    S = lw.compute((n,), lambda i: lw.sum(X[i, k], axis=k) + 7, name="S")
    Y = lw.compute((n, m), lambda i, j: X[i, j] - S[i], name="Y")
    kernel = target.build([Y, S], [X, Y, S])
    for shape in [(3, 0), (5, 9)]:
        x = integers(shape, "int32")
        y, s = kernel(x)
        np.testing.assert_array_equal(s, x.sum(1) + 7)
        np.testing.assert_array_equal(y, x - s[:, None])


def test_elementwise_stages_fuse_within_the_binding_count(target):
    inputs = [lw.placeholder((50,), "int32", name=f"X{at}") for at in range(12)]
    total = inputs[0]
    for X in inputs[1:]:
        total = lw.compute((50,), lambda i, a=total, b=X: a[i] + b[i], name="Sum")
    limits = {} if target.kind == "reference" else {"limits": {"buffers": 8}}
    kernel = target.build(total, [*inputs, total], **limits)
    arrays = integers((12, 50), "int32")
    np.testing.assert_array_equal(kernel(*arrays), arrays.sum(0))
    assert target.kind == "reference" or launches(kernel) == 2


@pytest.mark.parametrize(
    ("m", "n", "depth", "transposed"),
    [
        (1, 70, 256, True),
        (3, 33, 101, True),
        (2, 40, 70, False),
        (70, 66, 50, True),
        (20, 36, 33, False),
    ],
)
def test_products_of_bytes_with_an_epilogue_are_one_launch(target, m, n, depth, transposed):
    X = lw.placeholder((m, depth), "uint8", name="X")
    W = lw.placeholder((n, depth) if transposed else (depth, n), "int8", name="W")
    Bias = lw.placeholder((n,), "int32", name="Bias")
    k = lw.reduce_axis(depth, name="k")

    def product(i, j):
        weight = W[j, k] if transposed else W[k, j]
        return lw.sum(X[i, k].astype("int32") * weight.astype("int32"), axis=k)

    P = lw.compute((m, n), product, name="P")
    Y = lw.compute((m, n), lambda i, j: ((P[i, j] + Bias[j]) >> 9).astype("int8", saturate=True))
    kernel = target.build(Y, [X, W, Bias, Y])
    x, w, bias = integers((m, depth), "uint8"), integers((depth, n)), integers(n, "int32")
    expected = np.clip((x.astype(np.int32) @ w.astype(np.int32) + bias) >> 9, -128, 127)
    np.testing.assert_array_equal(kernel(x, w.T if transposed else w, bias), expected)
    # A matrix unit that lacks mixed signs needs the sums of the signed operand first.
    assert target.kind == "reference" or launches(kernel) == 1 + (".sums" in kernel.report())


@pytest.mark.parametrize("transposed", [False, True])
def test_a_batched_float_product_of_run_time_height_is_tiled(target, transposed):
    m = lw.var("m")
    A = lw.placeholder((2, m, 24), "float16", name="A")
    B = lw.placeholder((2, 20, 24) if transposed else (2, 24, 20), "float16", name="B")
    k = lw.reduce_axis(24, name="k")

    def element(b, i, j):
        right = B[b, j, k] if transposed else B[b, k, j]
        return lw.sum(A[b, i, k].astype("float32") * right.astype("float32"), axis=k)

    Y = lw.compute((2, m, 20), element, name="Y")
    kernel = target.build(Y, [A, B, Y])
    a, b = integers((2, 35, 24), "float16"), integers((2, 24, 20), "float16")
    result = kernel(a, b.transpose(0, 2, 1) if transposed else b)
    np.testing.assert_array_equal(result, a.astype(np.float32) @ b.astype(np.float32))
    assert target.kind == "reference" or "(shared)" in kernel.report()


def test_a_padded_convolution_is_tiled(target):
    X = lw.placeholder((8, 3, 18), "int8", name="X")
    F = lw.placeholder((16, 8, 3), "int8", name="F")
    c, r = lw.reduce_axis(8, name="c"), lw.reduce_axis(3, name="r")
    Padded = lw.compute(
        (8, 3, 20), lambda c, y, x: lw.where((x > 0) & (x < 19), X[c, y, x - 1], 0), name="Padded"
    )
    Y = lw.compute(
        (16, 3, 18),
        lambda f, y, x: lw.sum(
            Padded[c, y, x + r].astype("int32") * F[f, c, r].astype("int32"), axis=[c, r]
        ),
        name="Y",
    )
    x, f = integers((8, 3, 18)), integers((16, 8, 3))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1)]), 3, 2)
    expected = np.einsum("cyxr,fcr->fyx", windows.astype(np.int32), f.astype(np.int32))
    np.testing.assert_array_equal(target.build(Y, [X, F, Y])(x, f), expected)


@pytest.mark.parametrize("shape", [(300, 20), (2500, 3), (5, 70)])
def test_column_sums(target, shape):
    X = lw.placeholder(shape, "int8", name="X")
    k = lw.reduce_axis(shape[0], name="k")
    Y = lw.compute(shape[1:], lambda j: lw.sum(X[k, j].astype("int16"), axis=k), name="Y")
    x = integers(shape)
    np.testing.assert_array_equal(target.build(Y, [X, Y])(x), x.sum(0, dtype=np.int16))


def test_a_long_sum_is_shared_by_many_blocks(target):
    X = lw.placeholder((140_001,), "int8", name="X")
    k = lw.reduce_axis(140_001, name="k")
    Y = lw.compute((), lambda: lw.sum(X[k].astype("int32"), axis=k), name="Y")
    kernel = target.build(Y, [X, Y])
    x = integers(140_001)
    assert kernel(x) == x.sum(dtype=np.int32)
    assert target.kind == "reference" or launches(kernel) == 2


def test_a_stage_that_reads_a_tensor_after_its_update_sees_the_old_values(target):
    X = lw.placeholder((9,), "int32", name="X")
    Reversed = lw.update(X, (9,), lambda i: ((i,), X[8 - i]))
    Change = lw.compute((9,), lambda i: Reversed[i] - X[i], name="Change")
    x = integers(9, "int32")
    before = x.copy()
    change = np.empty_like(x)
    target.build([Reversed, Change], [X, Change])(x, change)
    np.testing.assert_array_equal(x, before[::-1])
    np.testing.assert_array_equal(change, before[::-1] - before)


def test_a_product_whose_length_is_a_scalar(target):
    n, length = lw.var("n"), lw.scalar("length", "int32")
    X = lw.placeholder((n, 48), "int8", name="X")
    k = lw.reduce_axis(lw.minimum(length, 48), name="k")
    Y = lw.compute(
        (n, n), lambda i, j: lw.sum(X[i, k].astype("int32") * X[j, k].astype("int32"), axis=k)
    )
    kernel = target.build(Y, [X, length, Y])
    x = integers((19, 48))
    for used in (0, 21, 48):
        part = x[:, :used].astype(np.int32)
        np.testing.assert_array_equal(kernel(x, used), part @ part.T)


def test_a_long_sum_that_is_empty_for_certain(target):
    n, start = lw.var("n"), lw.scalar("start", "int32")
    X = lw.placeholder((3, n), "int32", name="X")
    none, k = lw.reduce_axis((lw.maximum(start, 0), 0)), lw.reduce_axis(n)
    Y = lw.compute((3,), lambda i: lw.sum(X[i, k] + none, axis=[none, k]), name="Y")
    result = target.build(Y, [X, start, Y])(integers((3, 5), "int32"), -2)
    np.testing.assert_array_equal(result, [0, 0, 0])


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_large_tiles_without_matrix_units(target, dtype):
    total = "int32" if dtype == "int8" else dtype
    X = lw.placeholder((lw.var("n"), 64), dtype, name="X")
    W = lw.placeholder((2048, 64), dtype, name="W")
    k = lw.reduce_axis(64, name="k")
    Y = lw.compute(
        (X.shape[0], 2048), lambda i, j: lw.sum(X[i, k].astype(total) * W[j, k].astype(total), k)
    )
    x, w = integers((3, 64), dtype), integers((2048, 64), dtype)
    units = {} if target.kind == "reference" else {"disable": ["mma", "wgmma", "coopmat"]}
    result = target.build(Y, [X, W, Y], **units)(x, w)
    np.testing.assert_array_equal(result, x.astype(total) @ w.astype(total).T)


def test_wide_totals_are_exchanged_in_a_very_small_shared_memory():
    X = lw.placeholder((4, 300), "int64x2", name="X")
    k = lw.reduce_axis(300)
    Y = lw.compute((4,), lambda i: lw.sum(X[i, k], axis=k), name="Y")
    kernel = lw.build(Y, [X, Y], lw.Target("vulkan:baseline", limits={"shared_bytes": 1024}))
    x = RNG.integers(-(2**50), 2**50, (4, 300, 2))
    np.testing.assert_array_equal(kernel.simulate(x), x.sum(1))


def test_an_argmax_in_a_plain_loop_finds_its_maximum_once():
    X = lw.placeholder((4, 300), "int32", name="X")
    count = lw.scalar("count", "int32")
    row, k = lw.reduce_axis(lw.minimum(count, 4), name="row"), lw.reduce_axis(300)
    Y = lw.compute((), lambda: lw.sum(lw.argmax(X[row, k], axis=k), axis=row), name="Y")
    kernel = lw.build(Y, [X, count, Y], "vulkan:baseline")
    loop, nested = r"^( +)for k\b", r"^( +)for k\b.*\n(\1 .*\n)*\1 +for k\b"
    assert re.search(loop, kernel.ir("threads"), re.M)
    assert not re.search(nested, kernel.ir("threads"), re.M)
    x = integers((4, 300), "int32")
    assert kernel.simulate(x, 3) == x[:3].argmax(1).sum()


def test_many_results_of_one_bit_stay_within_the_limit_on_unrolling():
    X = lw.placeholder((16, 256), "uint1", name="X")
    k = lw.reduce_axis(256)
    Y = lw.compute((5, 16), lambda i, j: lw.sum(lw.where(i < 2, X[j, k], 1), axis=k), name="Y")
    x = RNG.integers(0, 2, X.shape)
    y = lw.build(Y, [X, Y], "webgpu:baseline").simulate(x.astype(ml_dtypes.uint1))
    np.testing.assert_array_equal(y.astype(int), np.outer(np.arange(5) < 2, x.sum(1) % 2))


def test_a_row_may_be_reduced_from_past_its_start(target):
    X = lw.placeholder((3, 2048), "float32", name="X")
    k = lw.reduce_axis((700, 2048), name="k")
    Y = lw.compute(X.shape, lambda i, j: X[i, j] - lw.max(X[i, k], axis=k), name="Y")
    x = RNG.normal(size=X.shape).astype(np.float32)
    np.testing.assert_array_equal(target.build(Y, [X, Y])(x), x - x[:, 700:].max(1, keepdims=True))


def test_a_long_term_of_narrow_elements_stays_within_the_limit_on_unrolling():
    def hashed(value):
        for factor in range(3, 143, 2):
            value = (value * factor) ^ (value >> 3)
        return value

    W = lw.placeholder((4, 64), "int2", name="W")
    X = lw.placeholder((2, 64), "int2", name="X")
    k = lw.reduce_axis(64, name="k")

    def element(b, i):
        return lw.sum(hashed(W[i, k].astype("int32")) * X[b, k].astype("int32"), axis=k)

    Y = lw.compute((2, 4), lambda b, i: element(b, i).astype("int8"), name="Y")
    w, x = (RNG.integers(-2, 2, each.shape, np.int32) for each in (W, X))
    kernel = lw.build(Y, [W, X, Y], "webgpu:baseline")
    y = kernel.simulate(w.astype(ml_dtypes.int2), x.astype(ml_dtypes.int2))
    np.testing.assert_array_equal(y, (x @ hashed(w).T).astype(np.int8))
