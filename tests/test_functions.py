"""The operations that are not exact stay within the bounds that docs/numerics.md lists."""

from pathlib import Path

import numpy as np
import pytest
from support import cases

from benchmarks import accuracy
from lanewise._selftest import oracle
from lanewise._selftest.oracle import FLOAT32, FLOAT64, TYPES, Number

INF, NAN = np.inf, np.nan
# Each argument, and what the function must give there.
LIMITS = {
    "tanh": {-INF: -1, -1000: -1, -50: -1, 0: 0, 89: 1, 1e30: 1, INF: 1, NAN: NAN},
    "erf": {-INF: -1, -1000: -1, 0: 0, 7: 1, 1e30: 1, INF: 1, NAN: NAN},
    "exp": {-INF: 0, -1e30: 0, -1000: 0, 0: 1, 1000: INF, INF: INF, NAN: NAN},
    "log": {0: -INF, 1: 0, INF: INF, -1: NAN, NAN: NAN},
    "sqrt": {0: 0, 4: 2, INF: INF, -1: NAN},
    "rsqrt": {0: INF, INF: 0, -1: NAN},
    "sin": {0: 0, INF: NAN, NAN: NAN},
    "cos": {-INF: NAN, NAN: NAN},
}


def float_types(target):
    return [FLOAT32, FLOAT64] if cases.has_float64(target) else [FLOAT32]


def test_errors_are_within_their_bounds(target):
    for dtype in float_types(target):
        errors = accuracy.measure(target.build, dtype.name, 2000)
        past = {
            str(case): error
            for case, error in zip(accuracy.CASES, errors, strict=True)
            if not error <= case.bound(dtype.name)
        }
        assert not past, dtype


def test_the_manual_lists_the_bounds_that_are_tested():
    manual = (Path(__file__).parent.parent / "docs" / "numerics.md").read_text()
    for case in accuracy.CASES:
        for bound in case.bounds:
            assert f"| {case} | {bound:g} |" in manual


def test_functions_reach_their_limits(target):
    for dtype in float_types(target):
        operands = [dtype.codes(np.resize(np.array([*x], Number), 8)) for x in LIMITS.values()]
        kernels = {
            name: lambda *x, name=name, row=row: accuracy.OPERATIONS[name][0](x[row])
            for row, name in enumerate(LIMITS)
        }
        expected = {
            name: dtype.codes(np.resize(np.array([*limits.values()], Number), 8))
            for name, limits in LIMITS.items()
        }
        cases.check(cases.run(target, dtype, operands, kernels), operands, expected)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float16"])
def test_narrow_floats_compute_in_float32_and_round_once(target, name):
    dtype = TYPES[name]
    operands = [dtype.codes(np.linspace(0.01, 6, 500, dtype=Number))]
    functions = {step: pair[0] for step, pair in accuracy.OPERATIONS.items()}
    wide = {f"wide {step}": lambda x, f=f: f(x.astype("float32")) for step, f in functions.items()}
    results = cases.run(target, dtype, operands, functions | wide)
    expected = {
        step: oracle.convert(results[f"wide {step}"][1], FLOAT32, dtype) for step in functions
    }
    cases.check(results, operands, expected)
