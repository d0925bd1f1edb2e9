"""The tuner on real devices."""

import numpy as np
import pytest

import lanewise as lw
from benchmarks.tuning import product


@pytest.fixture(autouse=True)
def records(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_RECORDS_DIR", str(tmp_path))


def test_tuning_at_one_number_of_rows_leaves_the_other_variants_alone():
    Y = product(lw.var("m"), 512, 2048, "int8")
    arguments = lw._core.arguments_of(Y)
    default = lw.build(Y, arguments, "cuda").choices
    few = lw.tune(Y, arguments, "cuda", {"m": 16}, seconds=7)
    many = lw.tune(Y, arguments, "cuda", {"m": 2048}, seconds=7)
    assert few.tried and many.tried and not few.rejected + many.rejected
    if any("@" in name for name in default):
        assert all(name.endswith("@128") for name in few.choices)
        assert many.choices.items() >= few.choices.items()

    rng = np.random.default_rng(0)
    a, b = (rng.integers(-128, 128, (rows, 2048), np.int8) for rows in (700, 512))
    expected = a.astype(np.float64) @ b.astype(np.float64).T
    kernel = lw.build(Y, arguments, "cuda")
    assert kernel.choices == many.kernel.choices
    for rows in (16, 300, 700):
        np.testing.assert_array_equal(kernel(a[:rows], b), expected[:rows])


@pytest.mark.parametrize("choices", [{"columns": 2}, {"rows": 2}])
def test_a_slot_is_not_refilled_under_loads_that_are_in_flight(choices):
    """Small tiles give the least work between a step's last load and its release."""
    Y = product(2048, 2048, 2048, "float32")
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 2048, 2048)).astype(np.float32)
    kernel = lw.build(Y, lw._core.arguments_of(Y), "cuda", choices)
    np.testing.assert_array_equal(kernel(a, b), a @ b.T)
