"""A quick, seeded part of what `python -m fuzz` runs at length."""

import zlib

import pytest
from fuzz.cases import reduce_case, run_case
from fuzz.command import SIMULATED, builder


def check_cases(seeds, builder_for):
    outcomes = {seed: run_case(seed, builder_for(seed)) for seed in seeds}
    for seed, outcome in outcomes.items():
        if outcome.verdict == "failed":
            small = reduce_case(seed, builder_for(seed), budget=200)
            pytest.fail(f"seed {seed}:\n{small.text}\n{small.message}")
    assert sum(outcome.compared > 0 for outcome in outcomes.values()) > len(seeds) // 2


def test_random_programs_agree_with_numpy(target):
    def build(schedule, arguments):
        return [target.build(schedule, arguments)]

    first = zlib.crc32(target.name.encode())
    check_cases(range(first, first + 16), lambda _: build)


@pytest.mark.parametrize("first", [0, 150])
def test_random_programs_simulate_cleanly_for_random_capabilities(first):
    check_cases(range(first, first + 150), lambda seed: builder(SIMULATED, seed))


def test_a_wrong_value_is_found_and_reduced():
    def build(schedule, arguments):
        return [lambda *arrays: None]  # Writes no output.

    seed = max(range(10), key=lambda seed: len(run_case(seed, build).text))
    found, small = run_case(seed, build), reduce_case(seed, build)
    assert found.message.startswith("WrongValue") and small.message.startswith("WrongValue")
    assert len(small.text) < len(found.text) / 3
