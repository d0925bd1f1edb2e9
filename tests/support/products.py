"""The plain matrix product, and operands for it.

Floats hold small integers, so every order of summation gives the same bits.
"""

import ml_dtypes
import numpy as np

import lanewise as lw


def sample(dtype, *shape):
    rng = np.random.default_rng(shape)
    low, high = -4, 4
    if "int" in dtype:
        limits = ml_dtypes.iinfo(dtype)
        low, high = limits.min, limits.max
    return rng.integers(low, high + 1, shape).astype(np.float32).astype(dtype)


def times(a, b):
    """`a` times the transpose of `b`, exactly."""
    return a.astype(np.float64) @ b.astype(np.float64).swapaxes(-1, -2)


def assert_equal(actual, expected):
    np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(np.float64))


def product(m, n, depth, a_type, b_type=None, *, turned="", fast=False):
    """Both operands' rows run along the reduction, except in those that `turned` names."""
    A = lw.placeholder((depth, m) if "a" in turned else (m, depth), a_type, name="A")
    B = lw.placeholder((depth, n) if "b" in turned else (n, depth), b_type or a_type, name="B")
    k = lw.reduce_axis(depth, name="k")
    total = "int32" if "int" in A.dtype and "int" in B.dtype else "float32"

    def element(i, j):
        a, b = A[k, i] if "a" in turned else A[i, k], B[k, j] if "b" in turned else B[j, k]
        return lw.sum(a.astype(total) * b.astype(total), axis=k, fast=fast)

    return A, B, lw.compute((m, n), element, name="Y")


def check_product(kernel, m, n, depth, a_type, b_type=None, *, turned=""):
    a, b = sample(a_type, m, depth), sample(b_type or a_type, n + 1, depth)[1:]
    given = [np.ascontiguousarray(x.T if side in turned else x) for side, x in (("a", a), ("b", b))]
    assert_equal(kernel(*given), times(a, b))
