"""The products that are timed: each one's definition, and its answer in float64.

Answers and checks use only what NumPy's arrays and PyTorch's tensors have in common.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import lanewise as lw
from benchmarks.results import WrongOutput
from benchmarks.timing import Burst
from benchmarks.workloads import E4M3

Operand = tuple[tuple[int, ...], str]

# Four times an H100's L2.
ROTATED_BYTES = 200 << 20
# One unit in the last place, at most.
ROUNDING = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7, E4M3: 2.0**-3}


def short(dtype: str) -> str:
    names = {"int8": "s8", "uint8": "u8", E4M3: "e4m3"}
    return names.get(dtype, dtype.replace("float", "f"))


@dataclass(frozen=True)
class Product:
    """A @ B.T, where both operands have the depth last unless they are turned."""

    m: int
    n: int
    depth: int
    a: str
    b: str
    fast: bool = False
    turned: str = ""
    """Which have the depth first: "A", "B" or "AB"."""
    batch: tuple[int, ...] = ()
    run_time_m: bool = False

    @property
    def name(self) -> str:
        types = short(self.a) if self.a == self.b else f"{short(self.a)}*{short(self.b)}"
        size = "x".join(map(str, (*self.batch, self.m, self.n, self.depth)))
        notes = {"fast": self.fast, f"{self.turned} turned": self.turned, "any M": self.run_time_m}
        return " ".join([types, size, *(note for note, holds in notes.items() if holds)])

    @property
    def operations(self) -> int:
        return 2 * math.prod(self.batch) * self.m * self.n * self.depth

    @property
    def sets(self) -> int:
        """How many sets of buffers calls rotate over."""
        operands = [*self.inputs(), self.output()]
        size = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in operands)
        return max(2, math.ceil(ROTATED_BYTES / size))

    @property
    def burst(self) -> Burst:
        """About 10 ms in all on an H100: a longer one measures the card's power limit."""
        calls = min(32, math.ceil(2e12 / self.operations))
        return Burst(math.ceil(calls / self.sets) * self.sets, repeats=5, rest_seconds=0.2)

    @property
    def total_dtype(self) -> str:
        return "int32" if "int" in self.a else "float32"

    def inputs(self) -> list[Operand]:
        return [
            (self._order("A", self.batch, self.m, self.depth), self.a),
            (self._order("B", self.batch, self.n, self.depth), self.b),
        ]

    def output(self) -> Operand:
        dtype = "int32" if "int" in self.a else "bfloat16" if self.a == E4M3 else self.a
        return (*self.batch, self.m, self.n), dtype

    def define(self) -> list[lw.Tensor]:
        """The inputs, then the output."""
        m = lw.var("m") if self.run_time_m else self.m
        A = lw.placeholder(self._order("A", self.batch, m, self.depth), self.a, name="A")
        B = lw.placeholder(*self.inputs()[1], name="B")
        k = lw.reduce_axis(self.depth, name="k")

        def element(*index: lw.Expr) -> lw.Expr:
            a = A[self._order("A", index[:-2], index[-2], k)].astype(self.total_dtype)
            b = B[self._order("B", index[:-2], index[-1], k)].astype(self.total_dtype)
            return lw.sum(a * b, axis=k, fast=self.fast).astype(self.output()[1])

        return [A, B, lw.compute((*self.batch, m, self.n), element, name="Y")]

    def answer(self, *inputs: Any) -> Any:
        a, b = inputs
        a = a.swapaxes(-1, -2) if "A" in self.turned else a
        return a @ (b if "B" in self.turned else b.swapaxes(-1, -2))

    def _order(self, operand: str, batch: tuple[Any, ...], side: Any, depth: Any) -> Any:
        return (*batch, depth, side) if operand in self.turned else (*batch, side, depth)


class Fused(Product):
    """With row and column scales, a bias, GELU and an FP8 output."""

    @property
    def name(self) -> str:
        return f"{super().name} fused"

    def inputs(self) -> list[Operand]:
        return [*super().inputs(), *(((n,), "float32") for n in (self.m, self.n, self.n))]

    def output(self) -> Operand:
        return (self.m, self.n), E4M3

    def define(self) -> list[lw.Tensor]:
        names = ["A", "B", "RowScale", "ColumnScale", "Bias"]
        inputs = [lw.placeholder(*x, name=n) for x, n in zip(self.inputs(), names, strict=True)]
        A, B, RowScale, ColumnScale, Bias = inputs
        k = lw.reduce_axis(self.depth, name="k")

        def element(i: lw.Expr, j: lw.Expr) -> lw.Expr:
            term = A[i, k].astype("float32") * B[j, k].astype("float32")
            total = lw.sum(term, axis=k, fast=self.fast)
            z = total * (RowScale[i] * self._unit) * ColumnScale[j] + Bias[j]
            return (z * 0.5 * (1 + lw.erf(z * math.sqrt(0.5)))).astype(E4M3, saturate=True)

        return [*inputs, lw.compute((self.m, self.n), element, name="Y")]

    def answer(self, *inputs: Any) -> Any:
        a, b, row_scale, column_scale, bias = inputs
        z = a @ b.T * (row_scale[:, None] * self._unit) * column_scale + bias
        erf = np.vectorize(math.erf) if isinstance(z, np.ndarray) else type(z).erf
        return z * 0.5 * (1 + erf(z * math.sqrt(0.5)))

    @property
    def _unit(self) -> float:
        """Brings a sum of random products to where GELU bends."""
        return 1 / math.sqrt(self.depth)


class Convolution(Product):
    """3x3 and padded, over `batch` images of m by m pixels, from `depth` channels to n."""

    @property
    def name(self) -> str:
        return f"{short(self.a)} conv3x3 {'x'.join(map(str, self.inputs()[0][0]))}>{self.n}"

    @property
    def operations(self) -> int:
        return super().operations * self.m * 9

    def inputs(self) -> list[Operand]:
        image = (*self.batch, self.m, self.m, self.depth)
        return [(image, self.a), ((self.n, 3, 3, self.depth), self.b)]

    def output(self) -> Operand:
        return (*self.batch, self.m, self.m, self.n), self.a

    def define(self) -> list[lw.Tensor]:
        X = lw.placeholder(*self.inputs()[0], name="X")
        F = lw.placeholder(*self.inputs()[1], name="F")
        r, s = lw.reduce_axis(3, name="r"), lw.reduce_axis(3, name="s")
        c = lw.reduce_axis(self.depth, name="c")

        def element(image: lw.Expr, y: lw.Expr, x: lw.Expr, f: lw.Expr) -> lw.Expr:
            row, column = y + r - 1, x + s - 1
            inside = (row >= 0) & (row < self.m) & (column >= 0) & (column < self.m)
            pixel = lw.where(inside, X[image, row, column, c], 0)
            term = pixel.astype("float32") * F[f, r, s, c].astype("float32")
            return lw.sum(term, axis=[r, s, c]).astype(self.a)

        return [X, F, lw.compute(self.output()[0], element, name="Y")]

    def answer(self, *inputs: Any) -> Any:
        images, filters = inputs
        # For each tap along an axis: the outputs that it reaches, and the pixels that they read.
        to = [slice(1, None), slice(None), slice(None, -1)]
        read = to[::-1]
        total = images @ filters[:, 1, 1].T
        for r, s in itertools.product(range(3), repeat=2):
            if (r, s) != (1, 1):
                total[:, to[r], to[s]] += (images @ filters[:, r, s].T)[:, read[r], read[s]]
        return total


def check_close(product: Product, output: Any, answer: Any) -> None:
    """Both are float64. Integers are exact; floats may be off by a rounding, and by a share of the
    typical answer that is less than a dropped step of the sum would cost."""
    dtype = product.output()[1]
    bound = 0.0
    if dtype != "int32":
        typical = float((answer * answer).mean()) ** 0.5
        share = 1 / 8 if product.fast else 1 / 32
        bound = abs(answer) * ROUNDING[dtype] + typical * share
    wrong = ~(abs(output - answer) <= bound)
    if wrong.any():
        raise WrongOutput(
            f"{int(wrong.sum())} of {math.prod(answer.shape)} elements are wrong; element "
            f"{int((wrong * 1).argmax())} is {float(output[wrong][0])}, "
            f"not {float(answer[wrong][0])}"
        )
