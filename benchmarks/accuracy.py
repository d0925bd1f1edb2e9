"""Measure the error of the operations that are bounded and not exact, on every device here.

Run it as `python -m benchmarks.accuracy`. It prints the tables of docs/numerics.md, and exits
with 1 if an error is past its bound.
"""

import argparse
import functools
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanewise as lw

Numbers = NDArray[Any]
Build = Callable[[lw.Tensor, list[lw.Tensor]], Callable[..., Any]]


@dataclass(frozen=True)
class Case:
    """An operation on one interval, and the most that it may be off there.

    Errors are in units in the last place of the answer, or of 1 if `absolute`. An interval of
    positive numbers is sampled evenly in its logarithm.
    """

    name: str
    low: float
    high: float
    bounds: tuple[float, float]  # For float32 and for float64.
    absolute: bool = False

    def __str__(self) -> str:
        unit = ", absolute" if self.absolute else ""
        return f"`{self.name}` on [{self.low:.3g}, {self.high:.3g}]{unit}"

    def bound(self, dtype: str) -> float:
        return self.bounds[dtype == "float64"]

    def sample(self, rng: np.random.Generator, count: int) -> Numbers:
        if self.low > 0:
            return np.exp(rng.uniform(np.log(self.low), np.log(self.high), count))
        return rng.uniform(self.low, self.high, count)


OPERATIONS: dict[str, tuple[Callable[[lw.Expr], lw.Expr], Callable[[Numbers], Numbers]]] = {
    "3 / x": (lambda x: 3 / x, lambda x: 3 / x),
    "sqrt": (lw.sqrt, np.sqrt),
    "rsqrt": (lw.rsqrt, lambda x: 1 / np.sqrt(x)),
    "exp": (lw.exp, np.exp),
    "log": (lw.log, np.log),
    "tanh": (lw.tanh, np.tanh),
    "erf": (lw.erf, lambda x: np.vectorize(math.erf)(x.astype(np.float64))),
    "sin": (lw.sin, np.sin),
    "cos": (lw.cos, np.cos),
}

CASES = [
    Case("3 / x", 1e-30, 1e30, (2.5, 2.5)),
    Case("sqrt", 1e-30, 1e30, (5, 5)),
    Case("rsqrt", 1e-30, 1e30, (2, 2)),
    Case("exp", -1, 1, (5, 2)),
    Case("exp", -87, 87, (177, 2)),
    Case("log", 0.5, 2, (4, 1), absolute=True),
    Case("log", 2, 1e30, (3, 3)),
    Case("log", 1e-30, 0.5, (4, 3)),
    Case("tanh", 1e-30, 1, (6, 4)),
    Case("tanh", -20, 20, (6, 4)),
    Case("erf", 1e-30, 1, (6, 4)),
    Case("erf", -7, 7, (6, 4)),
    Case("sin", -math.pi, math.pi, (4096, 2), absolute=True),
    Case("cos", -math.pi, math.pi, (4096, 2), absolute=True),
    Case("sin", -1000, 1000, (8192, 2), absolute=True),
    Case("cos", -1000, 1000, (8192, 2), absolute=True),
]


def measure(build: Build, dtype: str, count: int) -> list[float]:
    """The largest error of each case over `count` seeded arguments."""
    rng = np.random.default_rng(0)
    x = np.stack([case.sample(rng, count) for case in CASES]).astype(dtype)
    X = lw.placeholder(x.shape, dtype, name="X")

    def body(b: lw.Builder, source: lw.Buffer, out: lw.Buffer) -> None:
        i = b.index("blockIdx.x", -(-count // 64)) * 64 + b.index("threadIdx.x", 64)
        with b.when(i < count):
            for row, case in enumerate(CASES):
                out[row, i] = OPERATIONS[case.name][0](source[row, i])

    Y = lw.extern(x.shape, dtype, [X], body, name="Y")
    errors = []
    for case, arguments, got in zip(CASES, x, build(Y, [X, Y])(x), strict=True):
        answer = OPERATIONS[case.name][1](arguments.astype(np.longdouble))
        unit = np.spacing(np.abs(np.ones(1) if case.absolute else answer).astype(dtype))
        errors.append(float(np.max(np.abs(got - answer) / unit)))
    return errors


def print_table(dtype: str, count: int) -> bool:
    """Whether every error is within its bound."""
    columns = {}
    for device in lw.devices():
        target = lw.Target(device)
        if device.kind != "reference" and (dtype == "float32" or dtype in target.features):
            build = functools.partial(lw.build, target=target)
            columns[f"{device.kind}: {device.name}"] = measure(build, dtype, count)
    print(f"\n| `{dtype}` | Bound |", *(f"{title} |" for title in columns))
    print("|---" * (len(columns) + 2) + "|")
    within = True
    for row, case in enumerate(CASES):
        errors = [column[row] for column in columns.values()]
        within &= all(error <= case.bound(dtype) for error in errors)
        print(f"| {case} | {case.bound(dtype):g} |", *(f"{error:.1f} |" for error in errors))
    return within


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1 << 19, help="arguments for each row")
    count = parser.parse_args().count
    within = [print_table(dtype, count) for dtype in ("float32", "float64")]
    return 0 if all(within) else 1


if __name__ == "__main__":
    sys.exit(main())
