"""The layers that are timed: random checkpoints, activations, and answers in float64.

A matrix repeats a prime number of rows, so that its answer is cheap and a misplaced row shows.
"""

import functools
import importlib
import math
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from benchmarks.matrix.products import Product, check_close, short
from benchmarks.timing import Burst

# Declares the format. The examples are scripts, so mypy cannot also take them for a package.
nf4 = importlib.import_module("examples.nf4")

Array = NDArray[Any]

PERIOD = 127
# Twenty times an H100's L2, or so many sets that launches which overlap share nothing in it.
ROTATED_BYTES = 1 << 30
MOST_SETS = 48
# The type of the codes, and the elements and the type of a scale.
SCALED = {
    "int4": ("int4", 128, "bfloat16"),
    "ocp_mxfp4": ("float4_e2m1fn", 32, "float8_e8m0fnu"),
    "nvfp4": ("float4_e2m1fn", 16, "float8_e4m3fn"),
}


@dataclass(frozen=True)
class Weights:
    format: str
    """One of Lanewise's, or "int4": GPTQ's layout with groups of 128 and every zero at 8."""
    n: int
    depth: int

    @property
    def nbytes(self) -> int:
        if self.format not in SCALED:
            return int(self.n * blocks(self.format, self.depth)[0][0].nbytes)
        _, group, scale_type = SCALED[self.format]
        return self.n * (self.depth // 2 + self.depth // group * np.dtype(scale_type).itemsize)

    @property
    def sets(self) -> int:
        return min(MOST_SETS, math.ceil(ROTATED_BYTES / self.nbytes))

    @property
    def rows(self) -> Array:
        """Which of the distinct rows each row is."""
        return np.arange(self.n) % PERIOD

    def checkpoint(self) -> tuple[Any, str]:
        """The data and the format that `lw.quantized` takes."""
        if self.format not in SCALED:
            return blocks(self.format, self.depth)[0][self.rows].reshape(-1), self.format
        codes, scales, _ = scaled_codes(self.format, self.depth)
        packed = codes[:, ::2] | codes[:, 1::2] << 4
        if self.format == "int4":
            return {
                "qweight": packed.view(np.int32).T.take(self.rows, axis=1),
                "scales": scales.T.take(self.rows, axis=1),
                "qzeros": np.full((scales.shape[1], self.n // 8), 0x77777777, np.int32),
            }, "gptq"
        arrays = {"weight": packed[self.rows], "weight_scale": scales[self.rows]}
        if self.format == "nvfp4":
            arrays["weight_scale_2"] = np.ones((), np.float32)
        return arrays, self.format

    def distinct_values(self) -> Array:
        make = scaled_codes if self.format in SCALED else blocks
        return make(self.format, self.depth)[-1]


@dataclass(frozen=True)
class Layer:
    weights: Weights
    m: int
    dtype: str
    target: str
    int8: bool = False
    """Whether the activations are quantized."""

    @property
    def kind(self) -> str:
        return f"{self.weights.format} {short('int8' if self.int8 else self.dtype)}"

    @property
    def name(self) -> str:
        return f"{self.kind} M={self.m} {self.weights.n}x{self.weights.depth}"

    @property
    def burst(self) -> Burst:
        """A long one, after heavy work, would measure the card's power limit."""
        if self.target != "cuda":
            return Burst(calls=1000, repeats=2, rest_seconds=0)
        if self.m > 64:
            return Burst(calls=self.sets, repeats=5, rest_seconds=0.2)
        return Burst(math.ceil(MOST_SETS / self.sets) * self.sets, repeats=7)

    @property
    def sets(self) -> int:
        return min(self.weights.sets, 8 if self.m > 256 else MOST_SETS)

    def activations(self) -> Array:
        return activations(self.m, self.weights.depth).astype(self.dtype)

    def check(self, output: Array) -> None:
        weights = self.weights
        answer = activations(self.m, weights.depth) @ weights.distinct_values().T.astype(np.float64)
        product = Product(self.m, weights.n, weights.depth, self.dtype, self.dtype)
        check_close(product, output.astype(np.float64), answer[:, weights.rows])


@functools.lru_cache(maxsize=2)
def activations(m: int, depth: int) -> Array:
    """Each 32 are bytes times a power of two, so no type and no quantization changes them."""
    rng = np.random.default_rng(0)
    codes = rng.integers(-127, 128, (m, depth // 32, 32))
    codes[..., 0] = 127
    return (codes * 2.0 ** rng.integers(-8, -5, (m, depth // 32, 1))).reshape(m, depth)


@functools.cache
def scaled_codes(format: str, depth: int) -> tuple[Array, Array, Array]:
    """For the distinct rows: one code in each byte, the scales, and the weights."""
    rng = np.random.default_rng(0)
    code_type, group, scale_type = SCALED[format]
    codes = rng.integers(0, 16, (PERIOD, depth), np.uint8)
    scales = (rng.uniform(1, 4, (PERIOD, depth // group)) / 32).astype(scale_type)
    values = codes - 8.0 if code_type == "int4" else codes.view(ml_dtypes.float4_e2m1fn)
    return codes, scales, values.astype(np.float32) * scales.astype(np.float32).repeat(group, 1)


@functools.cache
def blocks(format: str, depth: int) -> tuple[Array, Array]:
    """For the distinct rows: random blocks of those whose weights are moderate, and the weights."""
    import gguf

    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        if format == "nf4":
            pool = rng.integers(0, 256, (1 << 13, 34), np.uint8)
            codes = np.stack([pool[:, 2:] & 15, pool[:, 2:] >> 4], -1).reshape(-1, 64)
            values = pool[:, :2].view(np.float16) * np.array(nf4.LEVELS, np.float32)[codes]
        else:
            kind = gguf.GGMLQuantizationType[format.upper()]
            pool = rng.integers(0, 256, (1 << 13, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
            values = gguf.dequantize(pool, kind)
        peaks = np.abs(values).max(1)
    moderate = np.flatnonzero((peaks > 1 / 8) & (peaks < 2))
    chosen = rng.choice(moderate, (PERIOD, depth // values.shape[1]))
    return pool[chosen].reshape(PERIOD, -1), values[chosen].reshape(PERIOD, depth)
