"""The four-way dot product of bytes, reached in three ways, for any pairing of signs.

    python examples/dot4.py [target]

It becomes dp4a on CUDA, OpSDot, OpUDot or OpSUDot in SPIR-V, dot4I8Packed or dot4U8Packed in WGSL,
and plain arithmetic on a target that has none.
"""

import itertools
import sys

import numpy as np

import lanewise as lw


def matvec(rows: int, depth: int, w_dtype: str, x_dtype: str) -> tuple[lw.Tensor, list[lw.Tensor]]:
    """Y = W @ X. The default schedule finds the instruction by itself."""
    W = lw.placeholder((rows, depth), w_dtype, name="W")
    X = lw.placeholder((depth,), x_dtype, name="X")
    k = lw.reduce_axis(depth, name="k")
    Y = lw.compute(
        (rows,), lambda i: lw.sum(W[i, k].astype("int32") * X[k].astype("int32"), axis=k), name="Y"
    )
    return Y, [W, X, Y]


def tensorized(
    rows: int, depth: int, w_dtype: str, x_dtype: str
) -> tuple[lw.Schedule, list[lw.Tensor]]:
    """The same definition, with a schedule that asks for the instruction."""
    Y, arguments = matvec(rows, depth, w_dtype, x_dtype)
    s = lw.Schedule(Y)
    block, thread = s[Y].split(s[Y].axes[0], factor=64)
    s[Y].bind(block, "blockIdx.x")
    s[Y].bind(thread, "threadIdx.x")
    _, k4 = s[Y].split(s[Y].reduce_axes[0], factor=4)
    s[Y].tensorize(k4, "dp4a")
    return s, arguments


def by_hand(rows: int, depth: int, w_dtype: str, x_dtype: str) -> tuple[lw.Tensor, list[lw.Tensor]]:
    """The same product, written with `lw.dot4` on vectors of four bytes."""
    W = lw.placeholder((rows, depth // 4), f"{w_dtype}x4", name="W")
    X = lw.placeholder((depth // 4,), f"{x_dtype}x4", name="X")
    k = lw.reduce_axis(depth // 4, name="k")
    zero = lw.const(0, "int32")
    Y = lw.compute((rows,), lambda i: lw.sum(lw.dot4(W[i, k], X[k], zero), axis=k), name="Y")
    return Y, [W, X, Y]


def main(target: str | None = None) -> None:
    rng = np.random.default_rng(0)
    for w_dtype, x_dtype in itertools.product(["int8", "uint8"], repeat=2):
        w = rng.integers(0, 256, (64, 128)).astype(w_dtype)
        x = rng.integers(0, 256, 128).astype(x_dtype)
        expected = w.astype(np.int32) @ x.astype(np.int32)
        kernel = lw.build(*matvec(64, 128, w_dtype, x_dtype), target=target)
        np.testing.assert_array_equal(kernel(w, x), expected)
        kernel = lw.build(*tensorized(64, 128, w_dtype, x_dtype), target=target)
        np.testing.assert_array_equal(kernel(w, x), expected)
        kernel = lw.build(*by_hand(64, 128, w_dtype, x_dtype), target=target)
        np.testing.assert_array_equal(kernel(w.reshape(64, 32, 4), x.reshape(32, 4)), expected)
        print(f"{w_dtype} by {x_dtype}: all three ways equal NumPy.")


if __name__ == "__main__":
    main(*sys.argv[1:])
