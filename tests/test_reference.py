"""The interpreter of definitions, which `target="reference"` runs."""

import time

import ml_dtypes
import numpy as np
import pytest
from support.products import product

import lanewise as lw


def build(outputs, *inputs):
    listed = outputs if isinstance(outputs, list) else [outputs]
    return lw.build(outputs, [*inputs, *listed], target="reference")


def test_an_int8_product_of_a_real_layers_size_is_exact():
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-128, 128, (rows, 1536), dtype=np.int8) for rows in (1, 576))
    X, W, Y = product(1, 576, 1536, "int8")
    np.testing.assert_array_equal(build(Y, X, W)(x, w), x.astype(np.int32) @ w.T.astype(np.int32))


def test_a_rows_reduction_is_not_repeated_for_each_of_its_elements():
    x = np.random.default_rng(1).standard_normal((2, 30000), dtype=np.float32)
    X = lw.placeholder(x.shape, "float32")
    k = lw.reduce_axis(x.shape[1])

    def softmax(i, j):
        peak = lw.max(X[i, k], axis=k)
        return lw.exp(X[i, j] - peak) / lw.sum(lw.exp(X[i, k] - peak), axis=k)

    started = time.process_time()
    y = build(lw.compute(x.shape, softmax), X)(x)
    assert time.process_time() - started < 10  # Repeating it would take 4e9 steps.
    powers = np.exp(x - x.max(1, keepdims=True))
    np.testing.assert_allclose(y, powers / powers.sum(1, keepdims=True), rtol=1e-4)


def test_a_shared_subexpression_is_computed_once():
    def churn(value):
        for _ in range(60):
            value = (value * value) ^ (value >> 3)
        return value

    x = np.arange(5, 12, dtype=np.uint32)
    X = lw.placeholder(x.shape, "uint32")
    np.testing.assert_array_equal(build(lw.compute((7,), lambda i: churn(X[i])), X)(x), churn(x))


def test_reductions_nest_and_take_their_bounds_from_the_call():
    x = np.random.default_rng(2).integers(-99, 99, (3, 6, 5), dtype=np.int32)
    n, first = lw.var("n"), lw.scalar("first", "int32")
    X = lw.placeholder((3, n, 5), "int32")
    k, m = lw.reduce_axis((first, n)), lw.reduce_axis(5)
    Y = lw.compute((3,), lambda i: lw.sum(lw.max(X[i, k, m], axis=m) * k, axis=k))
    kernel = build(Y, X, first)
    np.testing.assert_array_equal(kernel(x, 2), (x.max(2) * np.arange(6))[:, 2:].sum(1))
    np.testing.assert_array_equal(kernel(x, 9), 0)


def test_a_narrow_float_sum_is_rounded_once():
    x = np.ones(1001, ml_dtypes.bfloat16)  # In bfloat16 itself the total would stop at 256.
    X = lw.placeholder(x.shape, "bfloat16")
    k = lw.reduce_axis(1001)
    assert build(lw.compute((), lambda: lw.sum(X[k], axis=k)), X)(x) == 1000


def test_argmax_takes_the_first_maximum_or_the_first_nan():
    inf, nan = np.inf, np.nan
    x = np.float32([[1, 7, 7, 2], [inf, 1, nan, nan], [-inf] * 4, [-0.0, 0.0, -1, 0.0]])
    X = lw.placeholder(x.shape, "float32")
    k, m = lw.reduce_axis(4), lw.reduce_axis(4)
    rows = lw.compute((4,), lambda i: lw.argmax(X[i, k], axis=k))
    whole = lw.compute((), lambda: lw.argmax(X[m, k], axis=[m, k]))
    by_row, overall = build([rows, whole], X)(x)
    np.testing.assert_array_equal(by_row, x.argmax(1))
    assert overall == x.argmax()


def test_a_stray_read_gives_zero_but_simulate_names_it():
    X = lw.placeholder((2, 3), "int16", name="X")
    K = lw.placeholder((2,), "int64", name="K")
    Y = lw.compute((2,), lambda i: X[i, K[i]] + 1, name="Y")
    kernel = build(Y, X, K)
    x, k = np.int16([[1, 2, 3], [4, 5, 6]]), np.int64([2, 2**32])
    np.testing.assert_array_equal(kernel(x, k), [4, 1])
    with pytest.raises(lw.SimulationError, match=r"Y\[1\]: it reads X.*4294967296 on axis 1"):
        kernel.simulate(x, k)


def test_an_update_drops_stray_writes_and_simulate_finds_repeated_ones():
    X = lw.placeholder((5,), "uint4", name="X")
    K = lw.placeholder((3,), "int32", name="K")
    changed = lw.update(X, (3,), lambda i: (K[i], (i + 7).astype("uint4")))
    kernel = lw.build(changed, [X, K], target="reference")
    x = np.arange(5).astype(ml_dtypes.uint4)
    kernel(x, np.int32([4, -1, 1]))
    np.testing.assert_array_equal(x.astype(int), [0, 9, 2, 3, 7])
    with pytest.raises(lw.SimulationError, match="at index -1 on axis 0"):
        kernel.simulate(x, np.int32([4, -1, 1]))
    with pytest.raises(lw.SimulationError, match=r"points \[0\] and \[2\] of the update"):
        kernel.simulate(x, np.int32([4, 0, 4]))


def test_a_thread_kernel_runs_once_for_all_its_outputs():
    def halves(b, x, low, high, unused):
        t = b.index("threadIdx.x", 4)
        low[t] = low[t] + (x[t] & 15)
        high[t] = b.sum(x[t] >> 4, 4)
        unused[t] = 1

    X = lw.placeholder((4,), "int32")
    low, high, _ = lw.extern([(4,)] * 3, ["int32"] * 3, [X], halves)
    x = np.int32([0x12, 0x34, 0x56, 0x78])
    lows, highs = build([low, high], X)(x)
    np.testing.assert_array_equal(lows, x & 15)
    np.testing.assert_array_equal(highs, (x >> 4).sum())
