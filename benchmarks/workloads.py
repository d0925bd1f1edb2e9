"""What is timed: each workload's definition, data, right answer and goals.

Inputs are a random block, repeated. Its length is a prime, so that a wrong index shows, and NumPy
has only that block to compute. Caches go by address, so repeats are no faster to move.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import lanewise as lw

E4M3 = "float8_e4m3fn"
E4M3_LARGEST = 448.0
SMALLEST_RANGE = 1e-12
CASTS = [
    ("float32", E4M3),
    ("bfloat16", E4M3),
    (E4M3, "bfloat16"),
    ("int8", "float16"),
    ("bool", "int32"),
    ("int32", "float32"),
]
DISTINCT_ELEMENTS = 1_000_003
DISTINCT_ROWS = 509

Arrays = list[NDArray[Any]]
Definition = tuple[list[lw.Tensor], list[lw.Tensor]]  # The inputs and the outputs.


@dataclass(frozen=True)
class Workload:
    name: str
    define: Callable[[], Definition]
    make_data: Callable[[], tuple[Arrays, Arrays]]
    """The inputs, and the exact outputs by NumPy and ml_dtypes."""
    peer: tuple[Any, ...] | None
    """A name in `cuda.FORMULAS` and its options. With none, CUDA too is held to the bandwidth."""
    bandwidth: str
    cuda_goal: float
    portable_goal: float


@functools.lru_cache(maxsize=1)
def data(workload: Workload) -> tuple[Arrays, Arrays]:
    return workload.make_data()


def draw(shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    """Random values. A few of the floats overflow e4m3."""
    rng = np.random.default_rng(shape)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if "float" in dtype:
        return (rng.standard_normal(shape, np.float32) * 128).astype(dtype)
    return rng.integers(0, 1 << 32, shape).astype(dtype)


def repeated(block: NDArray[Any], length: int) -> NDArray[Any]:
    return np.resize(block, (length, *block.shape[1:]))


def saturate_to_e4m3(x: NDArray[Any]) -> NDArray[Any]:
    clipped: NDArray[Any] = np.clip(x.astype(np.float32), -E4M3_LARGEST, E4M3_LARGEST)
    return clipped.astype(ml_dtypes.float8_e4m3fn)


def cast(elements: int, source: str, dtype: str, saturate: bool) -> Workload:
    clamps = saturate and dtype == E4M3  # No other cast in the table can overflow.

    def define() -> Definition:
        X = lw.placeholder((elements,), source, name="X")
        Y = lw.compute((elements,), lambda i: X[i].astype(dtype, saturate=saturate), name="Y")
        return [X], [Y]

    def make_data() -> tuple[Arrays, Arrays]:
        x = draw((min(elements, DISTINCT_ELEMENTS),), source)
        y = saturate_to_e4m3(x) if clamps else x.astype(dtype)
        return [repeated(x, elements)], [repeated(y, elements)]

    return Workload(
        name=f"cast {source}>{dtype}{' saturating' * saturate}".replace(E4M3, "e4m3"),
        define=define,
        make_data=make_data,
        peer=("cast", dtype, clamps),
        bandwidth="copy",
        cuda_goal=0.98,
        portable_goal=0.85,
    )


def quantize_rows(rows: int, columns: int) -> Workload:
    def define() -> Definition:
        X = lw.placeholder((rows, columns), "bfloat16", name="X")
        k = lw.reduce_axis(columns, name="k")

        def inverse(i: lw.Expr) -> lw.Expr:
            absmax = lw.max(lw.abs(X[i, k].astype("float32")), axis=k)
            return lw.div_rn(lw.const(E4M3_LARGEST, "float32"), lw.maximum(absmax, SMALLEST_RANGE))

        Inverse = lw.compute((rows,), inverse, name="Inverse")
        Codes = lw.compute(
            (rows, columns),
            lambda i, j: (X[i, j].astype("float32") * Inverse[i]).astype(E4M3, saturate=True),
            name="Codes",
        )
        return [X], [Codes, Inverse]

    def make_data() -> tuple[Arrays, Arrays]:
        x = draw((min(rows, DISTINCT_ROWS), columns), "bfloat16")
        wide = x.astype(np.float32)
        inverse = np.float32(E4M3_LARGEST) / np.maximum(np.abs(wide).max(1), SMALLEST_RANGE)
        codes = saturate_to_e4m3(wide * inverse[:, None])
        return [repeated(x, rows)], [repeated(codes, rows), repeated(inverse, rows)]

    return Workload(
        name=f"quantize bfloat16>e4m3 {rows}x{columns}",
        define=define,
        make_data=make_data,
        peer=("quantize_rows",),
        bandwidth="copy",
        cuda_goal=0.98,
        portable_goal=0.75,
    )


def int8_gemv(rows: int, columns: int) -> Workload:
    def define() -> Definition:
        W = lw.placeholder((rows, columns), "int8", name="W")
        X = lw.placeholder((columns,), "int8", name="X")
        k = lw.reduce_axis(columns, name="k")
        Y = lw.compute(
            (rows,),
            lambda i: lw.sum(W[i, k].astype("int32") * X[k].astype("int32"), axis=k),
            name="Y",
        )
        return [W, X], [Y]

    def make_data() -> tuple[Arrays, Arrays]:
        w, x = draw((min(rows, DISTINCT_ROWS), columns), "int8"), draw((columns,), "int8")
        return [repeated(w, rows), x], [repeated(w.astype(np.int32) @ x.astype(np.int32), rows)]

    return Workload(
        name=f"gemv int8 {rows}x{columns}",
        define=define,
        make_data=make_data,
        peer=None,
        bandwidth="read",
        cuda_goal=0.92,
        portable_goal=0.85,
    )


def table(small: bool = False) -> list[Workload]:
    shrink = 64 if small else 1
    side = 8192 // shrink
    casts = [cast(side * side, *pair, saturate) for pair in CASTS for saturate in (False, True)]
    return [*casts, quantize_rows(side, side), int8_gemv(28672 // shrink, side)]
