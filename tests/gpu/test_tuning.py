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
    few = lw.tune(Y, arguments, "cuda", {"m": 16}, seconds=6)
    many = lw.tune(Y, arguments, "cuda", {"m": 2048}, seconds=6)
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
