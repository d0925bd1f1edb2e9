"""Declare NF4, QLoRA's format, and multiply by a matrix in it.

Usage: python examples/nf4.py [TARGET], such as cuda, vulkan or webgpu.
"""

import itertools
import sys

import numpy as np

import lanewise as lw

# Quantiles of the normal distribution, scaled to [-1, 1].
LEVELS = [
    *[-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453],
    *[-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0],
    *[0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224],
    *[0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0],
]


def decode(block: lw.Block, e: lw.Expr) -> lw.Expr:
    return block["peak"].astype("float32") * lw.vector(*LEVELS)[block["codes", e]]


def encode(X: lw.Tensor) -> dict[str, lw.Tensor]:
    k = lw.reduce_axis(64)
    Peak = lw.compute(X.shape[:1], lambda b: lw.max(lw.abs(X[b, k]), axis=k).astype("float16"))

    def nearest(b: lw.Expr, e: lw.Expr) -> lw.Expr:
        scaled = X[b, e] / Peak[b].astype("float32")
        passed = [scaled > (low + high) / 2 for low, high in itertools.pairwise(LEVELS)]
        return sum((flag.astype("uint4") for flag in passed), lw.const(0, "uint4"))

    return {"peak": Peak, "codes": lw.compute(X.shape, nearest)}


# 64 weights in 34 bytes: their largest magnitude, and then a level for each.
FIELDS = (("peak", 0, "float16"), ("codes", 2, "uint4", 64))
lw.declare_format(lw.BlockFormat("nf4", 64, 34, FIELDS, decode, encode))


def main(target: str | None = None) -> None:
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 0.02, (256, 1024)).astype(np.float32)
    x = rng.normal(0, 1, (1, 1024)).astype(np.float16)

    w = lw.ops.quantize(weights, "nf4", device=target)
    decoded = lw.ops.dequantize(w).numpy()
    y = lw.ops.linear(x, w)

    blocks = weights.reshape(-1, 64)
    peaks = np.abs(blocks).max(axis=1, keepdims=True).astype(np.float16).astype(np.float32)
    levels = np.array(LEVELS, np.float32)
    codes = np.searchsorted(
        ((np.add(LEVELS[1:], LEVELS[:-1])) / 2).astype(np.float32), blocks / peaks
    )
    np.testing.assert_array_equal(decoded.reshape(-1, 64), peaks * levels[codes])
    np.testing.assert_allclose(y, x.astype(np.float32) @ decoded.T, atol=2e-3)

    error = np.linalg.norm(decoded - weights) / np.linalg.norm(weights)
    print(f"{w}: {8 * w.nbytes / weights.size} bits a weight, with a relative error of {error:.3f}")
    print("The codes and the product match NumPy's.")


if __name__ == "__main__":
    main(*sys.argv[1:2])
