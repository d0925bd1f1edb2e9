"""A quick, seeded part of what `python -m fuzz` runs at length."""

import functools
import zlib

import pytest
from fuzz.cases import reduce_case, try_case
from fuzz.choices import Choices
from fuzz.command import SIMULATED, trial_for


def check_cases(seeds, trial_of, budget=200):
    outcomes = {seed: trial_of(seed)(Choices(seed)) for seed in seeds}
    for seed, outcome in outcomes.items():
        if outcome.verdict == "failed":
            small = reduce_case(seed, trial_of(seed), budget)
            pytest.fail(f"seed {seed}:\n{small.text}\n{small.message}")
    assert sum(outcome.compared > 0 for outcome in outcomes.values()) > len(seeds) // 2


def test_random_programs_agree_with_numpy(target):
    def build(schedule, arguments):
        return [target.build(schedule, arguments)]

    first = zlib.crc32(target.name.encode())
    check_cases(range(first, first + 16), lambda _: functools.partial(try_case, build=build))


@pytest.mark.parametrize("first", [0, 150])
def test_random_programs_simulate_cleanly_for_random_capabilities(first):
    check_cases(range(first, first + 150), functools.partial(trial_for, SIMULATED))


def test_random_products_agree_with_numpy(target):
    first = zlib.crc32(target.name.encode())
    trial_of = functools.partial(trial_for, target.name, products=True)
    check_cases(range(first, first + 4), trial_of, budget=20)


def test_random_products_simulate_cleanly_for_random_architectures():
    check_cases(range(40), functools.partial(trial_for, SIMULATED, products=True), budget=20)


def test_a_wrong_value_is_found_and_reduced():
    def build(schedule, arguments):
        return [lambda *arrays: None]  # Writes no output.

    trial = functools.partial(try_case, build=build)
    seed = max(range(10), key=lambda seed: len(trial(Choices(seed)).text))
    found, small = trial(Choices(seed)), reduce_case(seed, trial)
    assert found.message.startswith("WrongValue") and small.message.startswith("WrongValue")
    assert len(small.text) < len(found.text) / 3
