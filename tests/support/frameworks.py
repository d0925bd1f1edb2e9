"""Kernels that the tests of PyTorch, JAX and CuPy share."""

import functools

import lanewise as lw

TARGET = "cuda"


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
