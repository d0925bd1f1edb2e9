"""Kernels that the tests of PyTorch, JAX and CuPy share."""

import functools

import numpy as np

import lanewise as lw

TARGET = "cuda"
# About 50 ms of an H100's clock: long enough for work on a wrong stream to overtake.
DELAY_CYCLES = 100_000_000


@functools.cache
def cast(source, dtype, rank=1):
    shape = tuple(lw.var(f"n{axis}") for axis in range(rank))
    X = lw.placeholder(shape, source, name="X")
    Y = lw.compute(shape, lambda *i: X[i].astype(dtype), name="Y")
    return lw.build(Y, [X, Y], target=TARGET)


@functools.cache
def successor():
    shape = lw.var("n"), lw.var("m")
    X = lw.placeholder(shape, "int32", name="X")
    Y = lw.compute(shape, lambda i, j: X[i, j] + 1, name="Y")
    return lw.build(Y, [X, Y], target=TARGET)


@functools.cache
def centre():
    """`x - x.sum()`, which takes several launches and a workspace."""
    n = lw.var("n")
    X, k = lw.placeholder((n,), "int32", name="X"), lw.reduce_axis(n)
    Total = lw.compute((), lambda: lw.sum(X[k], axis=k), name="Total")
    Y = lw.compute((n,), lambda i: X[i] - Total[()], name="Y")
    return lw.build(Y, [X, Y], target=TARGET)


@functools.cache
def scale_and_thin():
    """Takes a factor and `x`, and gives `x * factor` and `x[::2]`."""
    n, factor = lw.var("n"), lw.scalar("factor", "float32")
    X = lw.placeholder((n,), "float32", name="X")
    Scaled = lw.compute((n,), lambda i: X[i] * factor, name="Scaled")
    Thinned = lw.compute(((n + 1) // 2,), lambda i: X[2 * i], name="Thinned")
    return lw.build([Scaled, Thinned], [factor, X, Scaled, Thinned], target=TARGET)


def quantized_product():
    """`x @ w.T`, q4_0 weights for it, and their values, which are small integers."""
    values = np.random.default_rng(0).integers(-8, 8, (16, 64)).astype(np.float32)
    values[:, ::32] = -8  # Each block's scale is then 1.
    m, rows, k = lw.var("m"), lw.var("rows"), lw.reduce_axis(64)
    X = lw.placeholder((m, 64), "float32", name="X")
    W = lw.placeholder((rows, 64), "q4_0", name="W", repacked=True)
    Y = lw.compute((m, rows), lambda i, j: lw.sum(X[i, k] * W[j, k], k), name="Y")
    kernel = lw.build(Y, [X, W, Y], target=TARGET)
    return kernel, kernel.repack(W, lw.ops.quantize(values, "q4_0", TARGET)), values
