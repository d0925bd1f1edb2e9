"""`bool` tensors as inputs and outputs, one byte for each element.

    python examples/bool_buffers.py [target]

A target with no 8-bit storage reads and writes the same bytes, four to a word.
"""

import sys

import numpy as np

import lanewise as lw


def positive_where_kept(lanes: int = 1) -> tuple[lw.Tensor, list[lw.Tensor]]:
    """Y = Keep and X > 0, on scalars or on vectors."""
    n = lw.var("n")
    vector = f"x{lanes}" if lanes > 1 else ""
    Keep = lw.placeholder((n,), f"bool{vector}", name="Keep")
    X = lw.placeholder((n,), f"float32{vector}", name="X")
    Y = lw.compute((n,), lambda i: Keep[i] & (X[i] > 0.0), name="Y")
    return Y, [Keep, X, Y]


def thread_by_thread(source: str, dtype: str) -> tuple[lw.Tensor, list[lw.Tensor]]:
    """A cast in which each thread takes one element, after a bounds check."""
    n = lw.var("n")

    def body(b: lw.Builder, x: lw.Buffer, y: lw.Buffer) -> None:
        i = b.index("blockIdx.x", (n + 31) // 32) * 32 + b.index("threadIdx.x", 32)
        with b.when(i < n):
            y[i] = x[i].astype(dtype)

    X = lw.placeholder((n,), source, name="X")
    Y = lw.extern((n,), dtype, [X], body, name="Y")
    return Y, [X, Y]


def main(target: str | None = None) -> None:
    rng = np.random.default_rng(0)
    keep, x = rng.random(101) < 0.5, rng.normal(size=101).astype(np.float32)
    flags = lw.build(*positive_where_kept(), target=target)(keep, x)
    np.testing.assert_array_equal(flags, keep & (x > 0))
    widened = lw.build(*thread_by_thread("bool", "int32"), target=target)(flags)
    np.testing.assert_array_equal(widened, flags.astype(np.int32))
    print(f"{widened.sum()} of {len(x)} elements are kept and positive, as NumPy also finds.")


if __name__ == "__main__":
    main(*sys.argv[1:])
