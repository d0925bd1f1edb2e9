"""FP8 vectors: built, broadcast, loaded, stored, converted and added.

    python examples/fp8_vectors.py [target]

CUDA converts with its own instructions from sm_89 on. Every other target gets the same bits from
integer arithmetic.
"""

import sys

import ml_dtypes
import numpy as np

import lanewise as lw


def convert(source: str, dtype: str) -> tuple[lw.Tensor, list[lw.Tensor]]:
    """Convert 16 lanes at a time: 16 bytes of FP8."""
    n = lw.var("n")
    X = lw.placeholder((n,), f"{source}x16", name="X")
    Y = lw.compute((n,), lambda i: X[i].astype(dtype), name="Y")
    return Y, [X, Y]


def add_bias(fp8: str) -> tuple[lw.Tensor, list[lw.Tensor]]:
    """Add one scalar to each vector."""
    n = lw.var("n")
    X = lw.placeholder((n,), f"{fp8}x16", name="X")
    Bias = lw.placeholder((n,), fp8, name="Bias")
    Y = lw.compute((n,), lambda i: X[i] + lw.broadcast(Bias[i], 16), name="Y")
    return Y, [X, Bias, Y]


def gather_columns(fp8: str) -> tuple[lw.Tensor, list[lw.Tensor]]:
    """Build a vector from the 16 scalars of each column."""
    n = lw.var("n")
    X = lw.placeholder((16, n), fp8, name="X")
    Y = lw.compute((n,), lambda i: lw.vector(*[X[row, i] for row in range(16)]), name="Y")
    return Y, [X, Y]


def main(target: str | None = None) -> None:
    values = np.random.default_rng(0).normal(0, 20, (32, 16)).astype(np.float32)
    for fp8 in ("float8_e4m3fn", "float8_e5m2"):
        expected = values.astype(getattr(ml_dtypes, fp8))
        x = lw.build(*convert("float32", fp8), target=target)(values)
        assert x.tobytes() == expected.tobytes()
        y = lw.build(*add_bias(fp8), target=target)(x, x[:, 0])
        assert y.tobytes() == (expected + expected[:, :1]).tobytes()
        columns = lw.build(*gather_columns(fp8), target=target)(x.T)
        assert columns.tobytes() == expected.tobytes()
        print(f"{fp8}: the same bits as ml_dtypes. {values[0, :4]} became {x[0, :4]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
