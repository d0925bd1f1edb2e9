"""Choices, the search among them, and the records that later builds follow."""

import json
import random
import shutil
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.process import run_beside
from support.products import product

import lanewise as lw
from lanewise import _core

VERSION_1 = Path(__file__).parent / "data" / "records-v1"
needs_device = pytest.mark.needs("vulkan")


@pytest.fixture(autouse=True)
def records(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_RECORDS_DIR", str(tmp_path / "records"))
    return tmp_path / "records"


def random_bytes(*shape):
    return np.random.default_rng(0).integers(-128, 128, shape, np.int8)


def column_sums(columns=96, dtype="int8", total="int32", rows=None):
    """The version 1 record is of this, with its default arguments."""
    X = lw.placeholder((rows or lw.var("rows"), columns), dtype, name="X")
    k = lw.reduce_axis(X.shape[0])
    Y = lw.compute((columns,), lambda j: lw.sum(X[k, j].astype(total), axis=k), name="Y")
    return Y, [X, Y]


def nibble_case():
    X = lw.placeholder((1001,), "int8", name="X")
    Y = lw.compute(X.shape, lambda i: X[i].astype("int4"), name="Y")
    x = random_bytes(1001)
    return (Y, [X, Y]), [x], x.astype(ml_dtypes.int4)


def product_case(m, n, depth):
    a, b = random_bytes(m, depth), random_bytes(n, depth)[::-1]
    A, B, Y = product(m, n, depth, "int8")
    return (Y, [A, B, Y]), [a, b], a.astype(np.int32) @ b.astype(np.int32).T


@pytest.mark.parametrize(
    "case",
    [nibble_case(), product_case(1, 19, 656), product_case(20, 24, 128)],
    ids=["stream", "rows", "tiles"],
)
def test_a_random_mix_of_choices_gives_the_same_result(target, case):
    definition, inputs, expected = case
    offers = lw.build(*definition, target.name).alternatives
    rng, choices = random.Random(target.name), {}
    for name in offers:
        mix = choices | {name: rng.choice(offers[name])}
        try:
            lw.build(*definition, target.name, mix)
        except (lw.ScheduleError, lw.TargetError):
            continue
        choices = mix
    assert choices or target.kind == "reference"
    kernel = target.build(*definition, choices=choices)
    assert kernel.choices.items() >= choices.items()
    np.testing.assert_array_equal(kernel(*inputs), expected)


def test_the_defaults_offer_tiles_slots_splits_and_vector_widths():
    A, B, Y = product(256, 256, 8192, "int8")
    offers = lw.build(Y, [A, B, Y], "cuda:sm_90a").alternatives
    offers |= lw.build(*nibble_case()[0], "cuda:sm_90a").alternatives
    varied = {name.rpartition(".")[2] for name, values in offers.items() if len(values) > 1}
    assert varied >= {"columns", "slots", "parts", "lanes"}


@pytest.mark.parametrize("choices", [{"Y.threads": 77}, {"Z.threads": 64}, {"frobs": 1}])
def test_a_forced_choice_that_is_not_on_offer_lists_those_that_are(choices):
    with pytest.raises(lw.ScheduleError, match=r"Y\.repeats: 1, 2, 4"):
        lw.build(*column_sums(), "webgpu:baseline", choices)


@needs_device
def test_later_builds_take_the_winner_in_any_process(records):
    x, states = random_bytes(300, 96), []
    start = time.monotonic()
    tuning = lw.tune(*column_sums(), "vulkan", {"X": x}, 2, states.append)
    assert time.monotonic() - start < 20
    assert tuning.tried > 0 and not tuning.rejected and states[-1].tried == tuning.tried
    assert 0 < tuning.seconds <= tuning.default_seconds * (0.98 if tuning.choices else 1)
    np.testing.assert_array_equal(tuning.kernel(x[:77]), x[:77].sum(0))

    assert list(records.iterdir()) == [Path(tuning.record)]
    record = json.loads(Path(tuning.record).read_text())
    assert (record["version"], record["extents"]) == (1, {"rows": 300})
    assert record["choices"] == tuning.choices
    code = "print(lw.build(*column_sums(), 'vulkan').report())"
    assert run_beside(__name__, code) == tuning.kernel.report().strip()
    assert tuning.record in tuning.kernel.report()


@needs_device
def test_candidates_with_another_result_are_rejected():
    """Huge terms cancel before the small ones are added, or swallow them, by the sum's order."""
    x = np.ones((256, 96), np.float32)
    x[0], x[8] = 2.0**60, -(2.0**60)

    def stop_at_the_first(state):
        if state.rejected:
            raise StopIteration(state)

    definition = column_sums(dtype="float32", total="float32", rows=256)
    with pytest.raises(StopIteration) as stop:
        lw.tune(*definition, "vulkan", {"X": x}, 60, stop_at_the_first)
    state = stop.value.value
    assert "96 of 96 elements differ" in state.rejected[0]
    default = lw.build(*definition, "vulkan")
    assert "tuned" not in default.report()
    np.testing.assert_array_equal(state.kernel(x), default(x))


@needs_device
def test_a_kernel_with_no_choices_keeps_its_inputs_and_gets_no_record(records):
    X = lw.placeholder((64,), "int32", name="X")
    Y = lw.update(X, (64,), lambda i: ((i,), X[i] + 1))
    schedule = lw.Schedule(Y)
    schedule[Y].bind(schedule[Y].axes[0], "threadIdx.x")
    x = lw.array(np.arange(64, dtype=np.int32), "vulkan")
    tuning = lw.tune(schedule, [X], "vulkan", {"X": x}, seconds=1)
    assert (tuning.tried, tuning.record, list(records.iterdir())) == (0, "", [])
    np.testing.assert_array_equal(x.numpy(), np.arange(64))


@needs_device
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "extent rows has no value"),
        ({"inputs": {"rows": 8, "cols": 1}}, "called cols. It has: X, Y, rows"),
        ({"inputs": {"rows": 0}}, "positive integer"),
        ({"inputs": {"rows": 2**31 - 1}}, "memory"),
        ({"inputs": {"rows": 8, "X": 3}}, "must be an array"),
        ({"inputs": {"rows": 8, "X": random_bytes(9, 96)}}, "an array makes it 9"),
        ({"inputs": {"X": np.zeros((8, 96), np.float32)}}, "dtype int8"),
        ({"inputs": [random_bytes(8, 96)]}, "a dict"),
        ({"seconds": float("nan")}, "positive number"),
        ({"progress": True}, "a function"),
        ({"target": "reference"}, "interpreter"),
    ],
)
def test_mistakes_are_refused(keywords, message):
    with pytest.raises(lw.Error, match=message):
        lw.tune(*column_sums(), **{"target": "vulkan"} | keywords)


@needs_device
def test_a_folder_that_cannot_take_records_is_refused_before_the_search(records):
    records.write_text("mine")
    with pytest.raises(lw.ArgumentError, match="LANEWISE_RECORDS_DIR"):
        lw.tune(*column_sums(), "vulkan", {"rows": 8}, 60, pytest.fail)
    assert records.read_text() == "mine"


@pytest.fixture
def record(records):
    shutil.copytree(VERSION_1, records)
    return next(records.iterdir())


def test_a_version_1_record_is_followed(record):
    kernel = lw.build(*column_sums(), "vulkan:baseline")
    assert kernel.choices.items() >= {"Y.repeats": 2, "Y.threads": 8}.items()
    assert f"tuned: Y.repeats = 2, Y.threads = 8, from {record}" in kernel.report()
    x = random_bytes(70, 96)
    np.testing.assert_array_equal(kernel.simulate(x), x.sum(0))


def test_a_record_is_for_its_own_definition_and_target_alone(record):
    smaller = lw.Target("vulkan:baseline", limits={"threads": 128})
    for kernel in [
        lw.build(*column_sums(), "vulkan:baseline", choices={}),
        lw.build(*column_sums(), "webgpu:baseline"),
        lw.build(*column_sums(), smaller),
        lw.build(*column_sums(), lw.Target("vulkan:baseline", enable=["dot4"])),
        lw.build(*column_sums(columns=128), "vulkan:baseline"),
        lw.build(*column_sums(dtype="uint8"), "vulkan:baseline"),
    ]:
        assert "tuned" not in kernel.report()


def edited(**members):
    return json.dumps(json.loads(next(VERSION_1.iterdir()).read_text()) | members)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (edited(choices={"Y.threads": 8, "Y.retired": 3}), "no longer fits"),
        (edited(choices={"Y.threads": 8, "Y.repeats": -5}), "no longer fits"),
        (edited(version=2, choices="anything"), "newer release"),
        (edited(choices={"Y.threads": "eight"}), "damaged"),
        (edited()[:60], "damaged"),
        ("[" * 100_000 + "]" * 100_000, "damaged"),
    ],
    ids=["name", "value", "newer", "type", "cut", "deep"],
)
def test_a_record_that_cannot_be_followed_gives_the_default(record, text, reason):
    record.write_text(text)
    kernel = lw.build(*column_sums(), "vulkan:baseline")
    assert reason in kernel.report()
    assert kernel.binary == lw.build(*column_sums(), "vulkan:baseline", choices={}).binary


@needs_device
def test_tuning_leaves_a_newer_record_alone(record):
    record.write_text(edited(version=2))
    with pytest.raises(lw.ArgumentError, match="newer release"):
        lw.tune(*column_sums(), "vulkan:baseline", {"rows": 8}, seconds=1)
    assert record.read_text() == edited(version=2)


def verdict(dtype, right, other):
    """What the comparison says of `other`, where `right` is expected."""
    X = lw.placeholder((1000,), dtype, name="X")

    def build(body):
        Y = lw.compute(X.shape, lambda i: body(X[i], i), name="Y")
        return lw.build(Y, [X, Y], "reference")

    return _core.Trial(build(right), {}).check(build(other), False)


def test_exact_results_may_not_differ_by_one_bit():
    def flip_last(x, i):
        return (x.reinterpret("uint32") ^ (i // 999).astype("uint32")).reinterpret("float32")

    assert "Y[999]" in verdict("float32", lambda x, i: x, flip_last)[1]
    wide = verdict("int64", lambda x, i: x, lambda x, i: x ^ (i // 999).astype("int64"))
    assert "1 of 1000" in wide[1]


def test_bounded_results_may_differ_by_rounding_and_no_more():
    def scaled(factor):
        return lambda x, i: lw.exp(x) * lw.where(i == 5, factor, 1.0)

    assert verdict("float32", scaled(1.0), scaled(1.00001)) == (False, "")
    assert "Y[5]" in verdict("float32", scaled(1.0), scaled(1.02))[1]
    assert "Y[5] is nan" in verdict("float32", scaled(1.0), scaled(float("nan")))[1]
    with pytest.raises(lw.ArgumentError, match="no finite number"):
        verdict("float32", lambda x, i: lw.log(x - 5), scaled(1.0))


def test_few_elements_may_have_a_tipped_rounding():
    def codes(shift):
        return lambda x, i: lw.floor(x * 50 + shift).astype("int8")

    assert verdict("float32", codes(0.5), codes(0.52)) == (False, "")
    assert "elements differ" in verdict("float32", codes(0.5), codes(0.0))[1]


def test_few_indices_and_flags_may_jump_and_none_may_drift():
    def index(change):
        def body(x, i):
            k = lw.reduce_axis(300)
            return change(lw.argmax(x * (k % 293).astype("float32"), axis=k), i)

        return body

    def flags(threshold):
        return lambda x, i: lw.exp(x) > threshold

    same = index(lambda found, i: found)
    assert verdict("float32", same, index(lambda found, i: lw.where(i == 7, 5, found)))[1] == ""
    assert "1000 of 1000" in verdict("float32", same, index(lambda found, i: found + 1))[1]
    assert verdict("float32", flags(1.0), flags(1.05)) == (False, "")
    assert "elements differ" in verdict("float32", flags(1.0), flags(2.0))[1]


def deviations(dtype, target, terms=1024, mean_of=1024):
    """Each row's sum of deviations from its mean, which is zero but for rounding."""
    X = lw.placeholder((40, 1024), dtype, name="X")
    j, k = lw.reduce_axis(mean_of), lw.reduce_axis(terms)
    Mean = lw.compute((40,), lambda i: lw.sum(X[i, j], axis=j) / 1024)
    Y = lw.compute((40,), lambda i: lw.sum(X[i, k] - Mean[i], axis=k), name="Y")
    return lw.build(Y, [X, Y], target)


@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sums_that_cancel_may_take_any_order_but_lose_no_term(dtype, offset):
    x = (np.random.default_rng(0).uniform(-2, 2, (40, 1024)) + offset).astype(dtype)
    right = deviations(dtype, "cuda:sm_80")
    assert (abs(right.simulate(x)) < 4 * np.finfo(dtype).eps * abs(x).sum(axis=1)).all()
    trial = _core.Trial(deviations(dtype, "reference"), {"X": x})
    assert trial.check(right, True) == (False, "")
    for mistake in ({"terms": 1023}, {"mean_of": 1023}):
        assert "elements differ" in trial.check(deviations(dtype, "cuda:sm_80", **mistake), True)[1]
