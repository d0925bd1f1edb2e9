"""An int8 matrix product whose operands go through shared memory.

    python examples/int8_matmul.py [target]

WGSL has no 8-bit type. The compiler packs four elements into each u32, lets the block's threads
copy whole words, and multiplies the words as they are.
"""

import sys

import numpy as np

import lanewise as lw


def matmul(
    m: int, n: int, depth: int, out_dtype: str = "int32", tile: tuple[int, int, int] = (16, 32, 32)
) -> tuple[lw.Schedule, list[lw.Tensor]]:
    """Y = X @ W.T. An int8 output is the sum divided by 1024 and clamped."""
    X = lw.placeholder((m, depth), "int8", name="X")
    W = lw.placeholder((n, depth), "int8", name="W")
    k = lw.reduce_axis(depth, name="k")

    def element(i: lw.Expr, j: lw.Expr) -> lw.Expr:
        total = lw.sum(X[i, k].astype("int32") * W[j, k].astype("int32"), axis=k)
        return total if out_dtype == "int32" else (total >> 10).astype(out_dtype, saturate=True)

    Y = lw.compute((m, n), element, name="Y")

    s = lw.Schedule(Y)
    (i, j), (reduction,) = s[Y].axes, s[Y].reduce_axes
    io, ii = s[Y].split(i, factor=tile[0])
    jo, ji = s[Y].split(j, factor=tile[1])
    jt, j4 = s[Y].split(ji, factor=4)  # Four columns for each thread: a whole word of int8.
    ko, ki = s[Y].split(reduction, factor=tile[2])
    kw, k4 = s[Y].split(ki, factor=4)
    s[Y].reorder(io, jo, ii, jt, ko, kw, j4, k4)
    s[Y].bind(io, "blockIdx.y")
    s[Y].bind(jo, "blockIdx.x")
    s[Y].bind(ii, "threadIdx.y")
    s[Y].bind(jt, "threadIdx.x")
    s[Y].unroll(j4)
    s[Y].tensorize(k4, "dp4a")
    for operand in (X, W):
        s[s.cache_read(operand, "shared", [Y])].compute_at(s[Y], ko)
    return s, [X, W, Y]


def main(target: str | None = None) -> None:
    kernel = lw.build(*matmul(48, 64, 128), target=target)
    rng = np.random.default_rng(0)
    x = rng.integers(-128, 128, (48, 128), dtype=np.int8)
    w = rng.integers(-128, 128, (64, 128), dtype=np.int8)
    np.testing.assert_array_equal(kernel(x, w), x.astype(np.int32) @ w.astype(np.int32).T)
    print(kernel.source, kernel.report(), "The product equals NumPy's.", sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
