"""Runs random programs against NumPy, and prints a small reproducer for each kind of failure."""

import argparse
import collections
import contextlib
import functools
import itertools
import math
import random
import time

import lanewise as lw
from fuzz.cases import reduce_case, try_case
from fuzz.choices import Choices
from fuzz.products import try_product
from fuzz.workers import run_each

SIMULATED = "simulated"
FAULTS = ("failed", "crashed", "timed out")
MOST_CRASHES = 20
# Their instructions and their shared memory differ, and so do their default schedules.
WITH_MATRIX_UNITS = ["80", "86", "89", "90", "90a", "90a", "90a", "100a", "120a"]


def simulated_target(seed):
    """The arguments of `lw.Target` for one that needs no device."""
    rng = random.Random(f"target {seed}")
    name = rng.choice(["cuda:sm_75", "cuda:sm_90a", "vulkan:baseline", "webgpu:baseline"])
    optional = {
        "vulkan:baseline": ["f16", "int64", "storage8", "storage16", "dot4", "subgroups"],
        "webgpu:baseline": ["f16", "dot4"],
    }
    enable = [each for each in optional.get(name, []) if rng.random() < 0.35]
    limits = {"subgroup_size": rng.choice([4, 8, 32, 64])} if "subgroups" in enable else {}
    if rng.random() < 0.1:
        limits |= {"grid_x": 5, "grid_yz": 4096}
    if rng.random() < 0.1:
        limits |= {"threads": rng.choice([24, 64, 128]), "shared_bytes": rng.choice([1024, 4096])}
    return {"name": name, "enable": enable, "limits": limits}


def target_for(name, seed, products):
    if name != SIMULATED:
        return {"name": name}
    rng = random.Random(f"architecture {seed}")
    if products and rng.random() < 0.7:
        return {"name": f"cuda:sm_{rng.choice(WITH_MATRIX_UNITS)}"}
    return simulated_target(seed)


def trial_for(name, seed, products=False):
    """The function that takes a case's choices, and gives its outcome."""
    target = lw.Target(**target_for(name, seed, products))
    if products:
        return functools.partial(try_product, target=target)

    def build(schedule, arguments):
        kernel = lw.build(schedule, arguments, target)
        if name == "reference":
            return [kernel, kernel.simulate]
        return [kernel.simulate if target.device is None or name == SIMULATED else kernel]

    return functools.partial(try_case, build=build)


def run_one(name, products, seed):
    started = time.process_time()
    outcome = trial_for(name, seed, products)(Choices(seed))
    return outcome.verdict, outcome.kind(), outcome.compared, time.process_time() - started


def run_all(options):
    """Yields each case's seed and result, until the time is up or the user interrupts."""
    seeds = range(options.seed, options.seed + options.count)
    deadline = time.monotonic() + options.seconds
    timely = itertools.takewhile(lambda _: time.monotonic() < deadline, seeds)
    # A kernel that hangs takes no CPU time, and a busy machine should not fail a simulation.
    clock = "cpu" if options.target == SIMULATED else "wall"
    run = functools.partial(run_one, options.target, options.products)
    with contextlib.suppress(KeyboardInterrupt):
        for seed, result in run_each(run, timely, options.jobs, clock, options.timeout):
            yield seed, *((result, "", 0, 0) if isinstance(result, str) else result)


def show(options, seed, budget):
    case = options.target, seed, options.products
    outcome = reduce_case(seed, trial_for(*case), budget)
    arguments = ", ".join(f"{key}={value!r}" for key, value in target_for(*case).items())
    print(
        f"\n# --seed {seed} --count 1 --target {options.target}{' --products' * options.products}"
    )
    print(f"target = lw.Target({arguments})")
    print(f"{outcome.text}\n# {outcome.message or outcome.verdict}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop early after these")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--target",
        default=SIMULATED,
        help="as for lw.build; by default each program is simulated for a random target",
    )
    parser.add_argument(
        "--products", action="store_true", help="run matrix products, with the tuner's choices"
    )
    parser.add_argument("--timeout", type=int, default=120, help="seconds for one program")
    parser.add_argument("--reduce", type=int, default=1500, help="attempts to shrink a failure")
    parser.add_argument("--refusals", action="store_true", help="also list why cases were refused")
    options = parser.parse_args()

    started = reported = time.monotonic()
    times = {}
    verdicts, kinds, elements = collections.Counter(), collections.defaultdict(list), 0
    for seed, verdict, kind, compared, seconds in run_all(options):
        times[seed] = seconds
        verdicts[verdict] += 1
        if verdict in FAULTS:
            print(f"seed {seed} {verdict}: {kind}", flush=True)
        kinds[verdict, kind].append(seed)
        elements += compared
        if verdicts["crashed"] == MOST_CRASHES:
            break
        if time.monotonic() - reported > 10:
            reported = time.monotonic()
            print(f"{verdicts.total()} of {options.count}: {dict(verdicts)}", flush=True)
    seconds = time.monotonic() - started
    print(f"{len(times)} from seed {options.seed}: {dict(verdicts)} in {seconds:.0f} s", end="; ")
    print(f"{elements} elements compared")
    slowest = sorted(times, key=times.get, reverse=True)[:5]
    print(f"CPU time: {sum(times.values()):.0f} s; most for the seeds", end=" ")
    print(", ".join(f"{seed} ({times[seed]:.1f} s)" for seed in slowest))
    for (verdict, kind), found in sorted(kinds.items(), key=lambda item: -len(item[1])):
        if verdict in FAULTS or (verdict == "refused" and options.refusals):
            print(f"{len(found):6} {verdict}: {kind} (seeds {str(found[:6])[1:-1]})", flush=True)
    for (verdict, _), found in kinds.items():
        if verdict == "failed" or (options.count == 1 and verdict not in FAULTS):
            show(options, found[0], options.reduce if verdict in ("failed", "refused") else 0)
    return int(any(verdicts[fault] for fault in FAULTS))
