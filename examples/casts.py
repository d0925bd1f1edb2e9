"""A cast, split by a factor and vectorized at any number of lanes.

    python examples/casts.py [target]

Vectors are logical: the compiler cuts them into the widest pieces that the target and the
alignment allow, and gives the tail its own path.
"""

import sys

import numpy as np

import lanewise as lw


def vectorized(Y: lw.Tensor, lanes: int) -> lw.Schedule:
    """Give each thread `lanes` neighbouring elements of a one-dimensional tensor."""
    s = lw.Schedule(Y)
    outer, lane = s[Y].split(s[Y].axes[0], factor=lanes)
    block, thread = s[Y].split(outer, factor=64)
    s[Y].bind(block, "blockIdx.x")
    s[Y].bind(thread, "threadIdx.x")
    s[Y].vectorize(lane)
    return s


def cast(source: str, dtype: str, lanes: int) -> tuple[lw.Schedule, list[lw.Tensor]]:
    n = lw.var("n")
    X = lw.placeholder((n,), source, name="X")
    Y = lw.compute((n,), lambda i: X[i].astype(dtype), name="Y")
    return vectorized(Y, lanes), [X, Y]


def wide_values() -> tuple[lw.Tensor, list[lw.Tensor]]:
    """Y = 2 X + 1, with `int32x8` and `float32x8` as ordinary values."""
    n = lw.var("n")
    X = lw.placeholder((n,), "int32x8", name="X")
    Y = lw.compute((n,), lambda i: (X[i] * 2).astype("float32") + 1.0, name="Y")
    return Y, [X, Y]


def main(target: str | None = None) -> None:
    x = np.arange(1001).astype(np.int8)
    for lanes in (2, 3, 4, 8, 16):
        kernel = lw.build(*cast("int8", "float16", lanes), target=target)
        np.testing.assert_array_equal(kernel(x), x.astype(np.float16))
        print(f"{lanes} lanes: equal to NumPy.", kernel.report(), sep="\n")

    rows = np.arange(80, dtype=np.int32).reshape(10, 8)
    np.testing.assert_array_equal(lw.build(*wide_values(), target=target)(rows), 2 * rows + 1)
    print("int32x8 to float32x8: equal to NumPy.")


if __name__ == "__main__":
    main(*sys.argv[1:])
